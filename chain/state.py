"""The chain's state: accounts, leases, holds, signers, and effect keys with their nonces.

All but the effect keys are the leaves of one Merkle tree. Each gets the next free leaf index, its
`slot`, when it is created. Effect keys are not in the tree: they can be derived from the blocks.
"""

from typing import Protocol

from msgspec import Struct

from chain.encoding import encode_plain
from chain.merkle import leaf_hash
from chain.transaction import NonceKey, Signers, Transaction


class Account(Struct, frozen=True, gc=False):
    """A balance in base units, and the nonce of the account's next version-1 transaction."""

    slot: int
    public: bytes
    balance: int
    nonce: int

    def leaf(self) -> bytes:
        return leaf_hash(encode_plain([0, self.public, self.balance, self.nonce]))


class LeaseRecord(Struct, frozen=True, gc=False):
    """A resource's newest lease. It is kept after it ends, for its fencing token."""

    slot: int
    sender: bytes
    resource: str
    holder: str
    lease_id: bytes
    token: int
    expires_ms: int  # A release moves this to the time of its block.

    def is_live(self, time_ms: int) -> bool:
        return time_ms < self.expires_ms

    def leaf(self) -> bytes:
        fields = [self.sender, self.resource, self.holder, self.lease_id, self.token]
        return leaf_hash(encode_plain([1, *fields, self.expires_ms]))


class HoldName(Struct, frozen=True, gc=False):
    """The name of a hold: its payer, and the effect key that placed it."""

    payer: bytes
    key: str


class HoldRecord(Struct, frozen=True, gc=False):
    """Coins set aside for `to`, who can collect them until `end_ms`.

    The hold is open until it is settled, which sets `taken`. The record is kept afterwards.
    """

    slot: int
    payer: bytes
    key: str
    to: bytes
    amount: int
    end_ms: int
    taken: int | None = None
    settled_by: bytes | None = None  # The settle's hash. It is not part of the leaf.

    @property
    def name(self) -> HoldName:
        return HoldName(self.payer, self.key)

    @property
    def still_held(self) -> int:
        return self.amount if self.taken is None else 0

    def leaf(self) -> bytes:
        fields = [self.payer, self.key, self.to, self.amount, self.end_ms, self.taken]
        return leaf_hash(encode_plain([2, *fields]))


class SignersRecord(Struct, frozen=True, gc=False):
    """The signers that an account has set. Without this record, its own key signs for it."""

    slot: int
    account: bytes
    signers: Signers

    def leaf(self) -> bytes:
        return leaf_hash(encode_plain([3, self.account, self.signers.need, self.signers.keys]))


StateRecord = Account | LeaseRecord | HoldRecord | SignersRecord


class State(Protocol):
    """The state as execution reads it. A look-up returns None for what has never existed."""

    def account(self, public: bytes) -> Account | None: ...

    def lease(self, sender: bytes, resource: str) -> LeaseRecord | None: ...

    def hold(self, name: HoldName) -> HoldRecord | None: ...

    def signers(self, account: bytes) -> SignersRecord | None: ...

    def effect(self, sender: Account, key: str) -> Transaction | None:
        """Returns the transaction that used this effect key."""

    def key_nonce(self, name: NonceKey) -> int:
        """Returns the next version-2 nonce under this effect key. The first is 0."""


class Changes:
    """One block's changes, as a layer over the state `below`. Reads see both."""

    def __init__(self, below: State, size: int) -> None:
        self.below = below
        self.size = size
        self.accounts: dict[bytes, Account] = {}
        self.leases: dict[tuple[bytes, str], LeaseRecord] = {}
        self.holds: dict[HoldName, HoldRecord] = {}
        self.new_signers: dict[bytes, SignersRecord] = {}
        self.effects: dict[tuple[int, str], Transaction] = {}
        self.key_nonces: dict[NonceKey, int] = {}

    def account(self, public: bytes) -> Account | None:
        return self.accounts.get(public) or self.below.account(public)

    def lease(self, sender: bytes, resource: str) -> LeaseRecord | None:
        return self.leases.get((sender, resource)) or self.below.lease(sender, resource)

    def hold(self, name: HoldName) -> HoldRecord | None:
        return self.holds.get(name) or self.below.hold(name)

    def signers(self, account: bytes) -> SignersRecord | None:
        return self.new_signers.get(account) or self.below.signers(account)

    def effect(self, sender: Account, key: str) -> Transaction | None:
        return self.effects.get((sender.slot, key)) or self.below.effect(sender, key)

    def key_nonce(self, name: NonceKey) -> int:
        return self.key_nonces.get(name) or self.below.key_nonce(name)

    def leaves(self) -> dict[int, bytes]:
        """Returns the new leaf hash of every changed record, by slot."""
        records: list[StateRecord] = [*self.accounts.values(), *self.leases.values()]
        records += [*self.holds.values(), *self.new_signers.values()]
        return {record.slot: record.leaf() for record in records}
