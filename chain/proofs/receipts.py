"""Receipts and balance proofs: small files that verify against a chain id alone."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Any, TypeVar

from msgspec import Struct

from chain.authority import is_authorized, own_key
from chain.block import (
    SignedHeader,
    entry_leaf,
    genesis_block,
    is_signed_by_validator,
    parse_header,
)
from chain.encoding import Bytes32, Bytes64, Malformed, Record, Uint, conform, decode
from chain.execution import fee_charged
from chain.finality import ROUNDS_TO_FINALITY
from chain.genesis import Genesis
from chain.merkle import is_included, leaf_hash
from chain.outcome import FREE_FAILURES, Outcome
from chain.state import Account
from chain.transaction import (
    MAX_APPROVED_BYTES,
    Signers,
    Transaction,
    has_good_signature,
    parse_transaction,
)

RECEIPT_LABEL = "lull receipt"
BALANCE_LABEL = "lull balance"
FORMAT_VERSION = 1
APPROVED_VERSION = 2  # Of a receipt whose transaction has a list of approvals.
REKEYED_VERSION = 3  # Of either file, once the validator's key has been replaced.
MAX_PROOF_BYTES = 8192 + 200 * (3 + MAX_APPROVED_BYTES)  # With room for 200 changes of signers.

P = TypeVar("P", bound="Proof")


class BadProof(Exception):
    """Raised when a proof is invalid. The message names the check that failed."""


class OtherValidator(BadProof):
    """Raised when a proof names another validator's key than the verifier trusts."""


class Proof(Record, frozen=True):
    """The fields that both kinds of file share. `path` is the Merkle path of leaf `index`."""

    label: str
    version: Uint
    genesis: bytes
    headers: list[tuple[bytes, Bytes64]]  # The block's own, then the two on top of it.
    index: Uint
    path: list[Bytes32]


class ReceiptProof(Proof, frozen=True):
    """A receipt file, which proves that a final block holds a transaction and its outcome."""

    transaction: bytes
    outcome: str


class ApprovedReceiptProof(ReceiptProof, frozen=True):
    """The receipt file of a transaction with approvals.

    `changes` are its account's earlier changes of signers, oldest first. They show that the keys
    which approve are the account's own choice, and not the validator's.
    """

    changes: list[bytes]


class RekeyedReceiptProof(ApprovedReceiptProof, frozen=True):
    """The receipt file of any transaction, from a chain whose validator's key has been replaced.

    `validator` only says who signed the headers. It never makes that key count.
    """

    validator: Bytes32


class BalanceProof(Proof, frozen=True):
    """A balance proof, which proves an account's balance and nonce after a final block."""

    public: Bytes32
    balance: Uint
    nonce: Uint


class RekeyedBalanceProof(BalanceProof, frozen=True):
    """A balance proof from a chain whose validator's key has been replaced."""

    validator: Bytes32


_RECEIPTS: Mapping[int, type[ReceiptProof]] = {
    FORMAT_VERSION: ReceiptProof,
    APPROVED_VERSION: ApprovedReceiptProof,
    REKEYED_VERSION: RekeyedReceiptProof,
}
_BALANCES: Mapping[int, type[BalanceProof]] = {
    FORMAT_VERSION: BalanceProof,
    REKEYED_VERSION: RekeyedBalanceProof,
}


class ProvedTransaction(Struct, frozen=True):
    """What a valid receipt file proves."""

    genesis: Genesis
    block: SignedHeader
    transaction: Transaction
    outcome: Outcome
    fee: int


class ProvedBalance(Struct, frozen=True):
    """What a valid balance proof proves."""

    genesis: Genesis
    block: SignedHeader
    account: Account


def check_receipt(
    data: bytes, chain_id: bytes, validator: bytes | None = None
) -> ProvedTransaction:
    """Returns what a receipt file proves on this chain. Raises `BadProof`.

    Only `validator` counts as the chain's, which is by default the key in genesis. A failure can be
    proved as well as a payment: the caller must read `outcome`.
    """
    proof = read_receipt(data)
    genesis = check_genesis(proof.genesis, chain_id)
    block = check_final(proof.headers, genesis, _check_signer(proof, genesis, validator))
    header, leaf = block.header, leaf_hash(entry_leaf(proof.transaction, proof.outcome))
    count, root = header.transaction_count, header.transactions_root
    if not is_included(leaf, proof.index, count, proof.path, root):
        raise BadProof("the transaction, outcome and path do not lead to the block's root")
    transaction, outcome = check_transaction(proof.transaction, chain_id), permanent(proof.outcome)
    changes = proof.changes if isinstance(proof, ApprovedReceiptProof) else []
    other_form = FORMAT_VERSION if transaction.approvals else APPROVED_VERSION
    if proof.version == other_form or (changes and not transaction.approvals):
        raise BadProof("its format version does not match the form of its transaction")
    check_authority(transaction, check_changes(changes, transaction.sender, chain_id)[-1:])
    fee = fee_charged(transaction, outcome, genesis)
    return ProvedTransaction(genesis, block, transaction, outcome, fee)


def read_receipt(data: bytes) -> ReceiptProof:
    """Returns the fields of a receipt file, unchecked. Raises `BadProof` if it is none."""
    return _open(data, RECEIPT_LABEL, _RECEIPTS)


def named_validator(proof: Proof) -> bytes | None:
    """Returns the key that a file says has signed it, or None for the key in genesis."""
    return proof.validator if isinstance(proof, RekeyedReceiptProof | RekeyedBalanceProof) else None


def check_changes(changes: Sequence[bytes], account: bytes, chain_id: bytes) -> list[Signers]:
    """Returns each set of signers that an account has had, from its own key on.

    Raises `BadProof` unless each change was authorized by the set before it.
    """
    sets, nonce = [own_key(account)], -1
    for number, raw in enumerate(changes, 1):
        change = check_transaction(raw, chain_id)
        if not isinstance(change.body, Signers) or change.sender != account:
            raise BadProof(f"change {number} is no change of this account's signers")
        if change.nonce <= nonce or not is_authorized(change, sets[-1]):
            raise BadProof(f"change {number} of signers does not follow from the one before it")
        sets.append(change.body)
        nonce = change.nonce
    return sets


def check_authority(transaction: Transaction, sets: Sequence[Signers]) -> None:
    """Raises `BadProof` unless one of these sets of signers authorizes the transaction."""
    if not any(is_authorized(transaction, signers) for signers in reversed(sets)):
        raise BadProof("the keys that approve it are not shown to be its account's signers")


def check_transaction(raw: bytes, chain_id: bytes) -> Transaction:
    """Returns a parsed transaction. Raises `BadProof` if its format, chain or signature is bad.

    Any key can make a valid approval, so the caller must also call `check_authority`.
    """
    try:
        transaction = parse_transaction(raw)
    except Malformed as error:
        raise BadProof(f"the transaction is malformed: {error}") from None
    if transaction.chain_id != chain_id:
        raise BadProof("the transaction is for another chain")
    if not has_good_signature(transaction):
        raise BadProof("the sender's signature is bad")
    return transaction


def permanent(code: str) -> Outcome:
    """Returns the outcome with this code. Raises `BadProof` if it is unknown, or a free failure."""
    try:
        outcome = Outcome(code)
    except ValueError as error:
        raise BadProof(f"the outcome is malformed: {error}") from None
    if outcome in FREE_FAILURES:
        raise BadProof(f"the outcome {outcome} is not permanent, so it proves nothing")
    return outcome


def check_balance(data: bytes, chain_id: bytes, validator: bytes | None = None) -> ProvedBalance:
    """Returns the account that a balance proof shows after a final block. Raises `BadProof`."""
    proof = _open(data, BALANCE_LABEL, _BALANCES)
    genesis = check_genesis(proof.genesis, chain_id)
    signer = _check_signer(proof, genesis, validator)
    block = check_final(proof.headers, genesis, signer) if proof.headers else genesis_block(genesis)
    account = Account(proof.index, proof.public, proof.balance, proof.nonce)
    size, root = block.header.state_size, block.header.state_root
    if not is_included(account.leaf(), proof.index, size, proof.path, root):
        raise BadProof("the account and path do not lead to the block's state root")
    return ProvedBalance(genesis, block, account)


def check_genesis(raw: bytes, chain_id: bytes) -> Genesis:
    """Returns the genesis header, if its bytes hash to the chain id. Raises `BadProof`."""
    if sha256(raw).digest() != chain_id:
        raise BadProof("the genesis header does not hash to this chain id")
    try:
        return decode(raw, Genesis)
    except Malformed as error:
        raise BadProof(f"the genesis header is malformed: {error}") from None


def check_final(
    headers: Sequence[tuple[bytes, bytes]], genesis: Genesis, validator: bytes
) -> SignedHeader:
    """Returns the first of these signed headers, if the others make it final. Raises `BadProof`."""
    if len(headers) != 1 + ROUNDS_TO_FINALITY:
        raise BadProof(
            f"the block is not shown to be final: that takes its header and "
            f"{ROUNDS_TO_FINALITY} rounds on top, and this holds {len(headers)} in all"
        )
    try:
        rounds = [parse_header(raw, signature) for raw, signature in headers]
    except Malformed as error:
        raise BadProof(f"a block header is malformed: {error}") from None
    for number, signed in enumerate(rounds, 1):
        if not is_signed_by_validator(signed, validator):
            raise BadProof(f"the validator's signature on header {number} is bad")
        if signed.header.chain_id != genesis.chain_id:
            raise BadProof(f"header {number} is from another chain")
    for below, above in pairwise(rounds):
        if (above.header.parent, above.header.height) != (below.hash, below.header.height + 1):
            raise BadProof("a header is not the parent of the next")
    return rounds[0]


def _check_signer(proof: Proof, genesis: Genesis, validator: bytes | None) -> bytes:
    """Returns the key that counts. Raises `OtherValidator` if the file names another."""
    trusted, named = validator or genesis.validator, named_validator(proof)
    if named == genesis.validator:
        raise BadProof("its format version is for a replaced key, but it names the first one")
    if (named or genesis.validator) == trusted:
        return trusted
    if trusted == genesis.validator:
        raise OtherValidator(
            "it is signed by another key than the chain's first. If the operator has replaced that "
            "key, check it against the full chain id, CHAIN_ID.KEY, which you must get from them"
        )
    raise OtherValidator(
        "it is not signed by the validator's key that you were given. If it is from before the key "
        "was replaced, it proves nothing now, so fetch it again"
    )


def _open(data: bytes, label: str, shapes: Mapping[int, type[P]]) -> P:
    if len(data) > MAX_PROOF_BYTES:
        raise BadProof(f"this is not a {label}: it has over {MAX_PROOF_BYTES:,} bytes")
    try:
        fields = decode(data, list[Any])
        found_label, version = conform(fields[:2], tuple[str, int])
        if found_label != label:
            raise Malformed("it has another label")
        if version not in shapes:
            raise BadProof(
                f"this {label} has format version {version}, and this Lull reads version "
                f"{max(shapes)}; a newer file needs a newer Lull"
            )
        return conform(fields, shapes[version])
    except Malformed as error:
        raise BadProof(f"this is not a {label}: {error}") from None
