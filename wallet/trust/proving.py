"""Proves that transactions are final. The wallet calls nothing paid without such a proof."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from chain.address import format_address, parse_address
from chain.api import described, wire
from chain.block import Header, SignedHeader, entry_leaf, parse_header
from chain.encoding import Malformed
from chain.merkle import are_included, is_included, leaf_hash
from chain.outcome import Outcome
from chain.proofs.checkpoint import Checkpoint
from chain.proofs.receipts import (
    BadProof,
    OtherValidator,
    ProvedBalance,
    ProvedTransaction,
    check_authority,
    check_balance,
    check_changes,
    check_receipt,
    check_transaction,
    permanent,
)
from chain.transaction import Body, Settle, Transaction
from wallet.errors import CheckFailed
from wallet.remote.api import unhex
from wallet.trust.bound_chain import BoundChain
from wallet.trust.pins import Pinned

HASHES_PER_REQUEST = 80  # What fits in a request line.

_past_signers = lru_cache(maxsize=4)(check_changes)  # A batch's payments share their account.


class Claim(Struct, frozen=True, gc=False):
    """The node's statement about one transaction, which has yet to be proved."""

    receipt: wire.Receipt
    own_bytes: bytes | None = None  # The transaction, if this wallet signed it.
    effect: tuple[str, wire.Effect] | None = None  # A sender, and what its key is said to hold.
    body: Body | None = None  # The body that the transaction is said to have.


class Included(Struct, frozen=True, gc=False):
    """A transaction that is proved to stand at `index` in a final, pinned block."""

    transaction: Transaction
    block: SignedHeader
    index: int


async def prove(
    chain: BoundChain, claims: Sequence[Claim], offered: tuple[Pinned, wire.Evidence] | None = None
) -> dict[str, Included]:
    """Raises `CheckFailed` unless each claim is true of a final block that is now pinned.

    Returns, by hash, the transactions whose bytes the claims lacked. `offered` is evidence that
    came with an answer. A dev chain is trusted without proof, so nothing is returned for it.
    """
    if chain.genesis.dev or not claims:
        return {}
    if offered:
        return await _check(chain, claims, *offered)
    included: dict[str, Included] = {}
    for at in range(0, len(claims), HASHES_PER_REQUEST):
        some, pinned = claims[at : at + HASHES_PER_REQUEST], await chain.pins.read()
        hashes = [*{each.receipt.hash: None for each in some}]
        evidence = await chain.api.evidence(hashes, pinned.sizes)
        included |= await _check(chain, some, pinned, evidence)
    return included


async def proved_receipt_file(
    chain: BoundChain, reported: wire.Receipt
) -> tuple[bytes, ProvedTransaction]:
    """Returns a receipt file and its content, or raises `CheckFailed` if it proves less."""
    data = await chain.api.receipt_file(reported.hash)
    try:
        proved = check_receipt(data, chain.id, chain.validator.key())
    except OtherValidator:
        raise chain.validator.other_than(chain.validator.key()) from None
    except BadProof as error:
        raise CheckFailed(f"The receipt is not valid: {error}.") from None
    if (proved.transaction.hash.hex(), proved.outcome) != (reported.hash, reported.outcome):
        raise CheckFailed("The node gave the receipt of another transaction or outcome.")
    header = proved.block.header
    shown = replace(reported, height=header.height, time_ms=header.time_ms)
    await prove(chain, [Claim(shown, proved.transaction.raw)])
    return data, proved


async def proved_balance(chain: BoundChain, public: bytes) -> ProvedBalance:
    """Returns an account as a signed block shows it. Raises `CheckFailed` unless that is pinned."""
    try:
        data = await chain.api.balance_proof(format_address(public))
        proved = check_balance(data, chain.id, chain.validator.key())
    except OtherValidator:
        raise chain.validator.other_than(chain.validator.key()) from None
    except BadProof as error:
        raise CheckFailed(f"The node's proof is false: {error}.") from None
    if proved.account.public != public:
        raise CheckFailed("The node gave the proof of another account.")
    if pin := await chain.audit():
        height = proved.block.header.height
        path = await chain.api.block_proof(height, pin.size) if height < pin.size else []
        check_pinned(pin, height, proved.block.hash, path)
    return proved


def claims_of(chain: BoundChain, sender: str, effect: wire.Effect) -> list[Claim]:
    """Returns the claims behind an effect: the transaction that took the key, and any settle."""

    def receipt(of: wire.Effect | wire.Settlement, body: Body) -> wire.Receipt:
        return wire.Receipt(
            hash=of.hash,
            state="final",
            height=of.height,
            time_ms=of.time_ms,
            outcome=Outcome.OK.value,
            permanent=True,
            fee=str(chain.genesis.fee(body.kind)),
        )

    try:
        taken = receipt(effect, described.body_of(effect))
        if not effect.settlement and effect.state in ("paid", "held", "cancelled"):
            return [Claim(taken, effect=(sender, effect))]
        settle = Settle(parse_address(sender), effect.key, int(effect.amount or 0))
        is_settled = (effect.state, effect.amount) == ("settled", str(settle.amount))
        if not (effect.settlement and is_settled):
            raise ValueError("its state does not fit its other fields")
    except ValueError as error:
        raise CheckFailed(f"What the node says of a key is malformed: {error}.") from None
    as_placed = replace(effect, state="held", amount=None, settlement=None)
    return [
        Claim(taken, effect=(sender, as_placed)),
        Claim(receipt(effect.settlement, settle), body=settle),
    ]


def check_pinned(pin: Checkpoint, height: int, block_hash: bytes, path: Sequence[bytes]) -> None:
    """Raises `CheckFailed` unless the Merkle path shows that the pin covers this block."""
    if not is_included(leaf_hash(block_hash), height, pin.size, path, pin.root):
        raise CheckFailed(f"The node's checkpoint does not hold its own block {height}.")


async def _check(
    chain: BoundChain, claims: Sequence[Claim], pinned: Pinned, evidence: wire.Evidence
) -> dict[str, Included]:
    chain.check_id(evidence.chain_id)
    included: dict[str, Included] = {}
    by_hash: dict[str, list[Claim]] = {}
    blocks, shown = [], set()
    for claim in claims:  # The node may give one hash for several keys, so each claim is checked.
        by_hash.setdefault(claim.receipt.hash, []).append(claim)
    try:
        for block in evidence.blocks:
            final = _header_of(block)
            header = final.header
            leaves = {}
            for entry in block.entries:
                if entry.hash not in by_hash:
                    raise BadProof("it is that of another transaction")
                shown.add(entry.hash)
                for claim in by_hash[entry.hash]:
                    leaves[entry.index], transaction = _leaf(chain, claim, entry, header, evidence)
                    if transaction:
                        included[entry.hash] = Included(transaction, final, entry.index)
            count, root = header.transaction_count, header.transactions_root
            is_one_each = len(leaves) == len(block.entries)
            if not is_one_each or not are_included(leaves, count, unhex(block.others), root):
                raise BadProof("the transactions and outcomes do not lead to their block's root")
            blocks.append((header.height, final.hash, unhex(block.log_path)))
    except BadProof as error:
        raise CheckFailed(f"The node's receipt is false: {error}.") from None
    if shown != by_hash.keys():
        raise CheckFailed("The node gave no receipt for a transaction that it called final.")
    pin = await chain.pins.advance(pinned, evidence.head)
    for held in blocks:
        check_pinned(pin, *held)
    return included


def _header_of(block: wire.BlockEvidence) -> SignedHeader:
    """Returns the block's header. Its signature is skipped, as the checkpoint covers it."""
    try:
        return parse_header(*unhex(block.headers[0]))
    except (Malformed, IndexError) as error:
        raise BadProof(f"its block's header is malformed: {error}") from None


def _leaf(
    chain: BoundChain, claim: Claim, entry: wire.Inclusion, header: Header, evidence: wire.Evidence
) -> tuple[bytes, Transaction | None]:
    """Returns the Merkle leaf that the block must hold if the claim is true.

    With it comes the transaction, unless the leaf is made of the wallet's own bytes.
    """
    reported, transaction = claim.receipt, None
    shown = entry.outcome, header.height, header.time_ms
    if (reported.outcome, reported.height, reported.time_ms) != shown:
        raise BadProof("it shows another outcome or block than the node reported")
    # The block may hold this wallet's own payload with other approvals, which has the same hash.
    if not (raw := claim.own_bytes) or (entry.transaction and entry.transaction != raw.hex()):
        (raw,) = unhex([entry.transaction or ""])
        transaction = check_transaction(raw, chain.id)
        sender = format_address(transaction.sender)
        changes = tuple(unhex(evidence.changes.get(sender, ())))
        check_authority(transaction, _past_signers(changes, transaction.sender, chain.id))
        if transaction.hash.hex() != reported.hash:
            raise BadProof("it is that of another transaction")
        effect = claim.effect and described.effect_of(transaction, header.height, header.time_ms)
        has_effect = claim.effect in (None, (sender, effect))
        if not (has_effect and claim.body in (None, transaction.body)):
            raise BadProof("it does not show the payment that the node reported")
    return leaf_hash(entry_leaf(raw, permanent(entry.outcome))), transaction
