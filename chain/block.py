"""Blocks: a signed header over transactions and their outcomes."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from chain.encoding import Bytes32, Record, Uint, decode, encode, encode_plain
from chain.genesis import Genesis
from chain.keys import Claim, PrivateKey, is_signed_by
from chain.merkle import EMPTY_ROOT, Tree, tree_of
from chain.outcome import Outcome
from chain.transaction import Transaction, signature_claims

SIGNING_PREFIX = b"lull/block\x00"
MAX_BLOCK_TRANSACTIONS = 2000

Reason = Literal["genesis", "transactions", "finality", "heartbeat"]


class Header(Record, frozen=True):
    """The part of a block that the validator signs.

    `transactions_root` is the Merkle root of the block's entries, and `state_root` is that of the
    state after them.
    """

    version: Literal[1]
    chain_id: Bytes32
    height: Uint
    parent: Bytes32
    time_ms: Uint
    reason: Reason
    transaction_count: Uint
    transactions_root: Bytes32
    state_size: Uint
    state_root: Bytes32


class SignedHeader(Struct, frozen=True, gc=False):
    """A header with its bytes, their hash, and a signature that may not have been checked yet."""

    header: Header
    raw: bytes
    hash: bytes
    signature: bytes


class Entry(Struct, frozen=True, gc=False):
    """A transaction and its outcome in one block.

    A transaction that failed without using its nonce may appear again, with another outcome.
    """

    transaction: Transaction
    outcome: Outcome


class Block(SignedHeader, frozen=True):
    """A signed header together with its entries."""

    entries: Sequence[Entry]


def sign_block(key: PrivateKey, header: Header, entries: Sequence[Entry]) -> Block:
    raw = encode(header)
    return Block(header, raw, sha256(raw).digest(), sign_header(key, raw), entries)


def sign_header(key: PrivateKey, raw: bytes) -> bytes:
    """Returns the signature of an encoded header. The block's hash does not cover it."""
    return key.sign(SIGNING_PREFIX + raw)


def parse_header(raw: bytes, signature: bytes) -> SignedHeader:
    """Returns a decoded header, or raises `Malformed`. It does not check the signature."""
    return SignedHeader(decode(raw, Header), raw, sha256(raw).digest(), signature)


def with_entries(signed: SignedHeader, entries: Sequence[Entry]) -> Block:
    """Returns the block that has this signed header and these entries."""
    return Block(signed.header, signed.raw, signed.hash, signed.signature, entries)


def is_signed_by_validator(signed: SignedHeader, validator: bytes) -> bool:
    return is_signed_by(*_validator_claim(signed, validator))


def claims_of(block: Block, validator: bytes) -> list[Claim]:
    """Returns every signature to check in a block: the validator's, then each entry's."""
    senders = signature_claims(entry.transaction for entry in block.entries)
    return [_validator_claim(block, validator), *senders]


def genesis_block(genesis: Genesis) -> Block:
    """Returns genesis as an unsigned block at height 0, whose hash is the chain id."""
    header = Header(
        version=genesis.version,
        chain_id=genesis.chain_id,
        height=0,
        parent=bytes(32),
        time_ms=genesis.time_ms,
        reason="genesis",
        transaction_count=0,
        transactions_root=EMPTY_ROOT,
        state_size=genesis.state_size,
        state_root=genesis.state_root,
    )
    return Block(header, encode(genesis), genesis.chain_id, b"", ())


def entry_leaf(raw_transaction: bytes, outcome: str) -> bytes:
    """Returns an entry's leaf in the transactions tree, before it is hashed."""
    return encode_plain([raw_transaction, str(outcome)])


def transactions_tree(entries: Sequence[Entry]) -> Tree:
    """Returns the Merkle tree whose root is a header's `transactions_root`."""
    return tree_of([entry_leaf(entry.transaction.raw, entry.outcome) for entry in entries])


def _validator_claim(signed: SignedHeader, validator: bytes) -> Claim:
    return validator, signed.signature, SIGNING_PREFIX + signed.raw
