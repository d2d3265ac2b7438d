"""What the chain remembers: accounts, leases, holds, and effect keys with their nonces.

The first three are the leaves of one Merkle tree, each at the `slot` that it was given when it was
created. Effect keys are outside the tree, since they follow from the blocks.
"""

from typing import Protocol

from msgspec import Struct

from chain.encoding import encode
from chain.merkle import leaf_hash
from chain.transaction import NonceKey, Transaction


class Account(Struct, frozen=True, gc=False):
    """A balance in base units, and the nonce of the account's next version-1 transaction."""

    slot: int
    public: bytes
    balance: int
    nonce: int

    def leaf(self) -> bytes:
        return leaf_hash(encode([0, self.public, self.balance, self.nonce]))


class LeaseRecord(Struct, frozen=True, gc=False):
    """A resource's newest lease. It outlives its end, to keep the highest token."""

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
        return leaf_hash(encode([1, *fields, self.expires_ms]))


class HoldName(Struct, frozen=True, gc=False):
    """A hold is named by its payer, and by the effect key that placed it."""

    payer: bytes
    key: str


class HoldRecord(Struct, frozen=True, gc=False):
    """A hold, which is open until it is settled, and live until `end_ms`. It outlives both."""

    slot: int
    payer: bytes
    key: str
    to: bytes
    amount: int
    end_ms: int
    taken: int | None = None
    settled_by: bytes | None = None  # Follows from the blocks, and is not in the leaf.

    @property
    def name(self) -> HoldName:
        return HoldName(self.payer, self.key)

    @property
    def still_held(self) -> int:
        return self.amount if self.taken is None else 0

    def leaf(self) -> bytes:
        fields = [self.payer, self.key, self.to, self.amount, self.end_ms, self.taken]
        return leaf_hash(encode([2, *fields]))


StateRecord = Account | LeaseRecord | HoldRecord


class State(Protocol):
    """What execution reads. Each look-up gives None for what has never existed."""

    def account(self, public: bytes) -> Account | None: ...

    def lease(self, sender: bytes, resource: str) -> LeaseRecord | None: ...

    def hold(self, name: HoldName) -> HoldRecord | None: ...

    def effect(self, sender: Account, key: str) -> Transaction | None:
        """The transaction that took this key."""

    def key_nonce(self, name: NonceKey) -> int:
        """The nonce of the next version-2 transaction under this key, which begins at 0."""


class Changes:
    """What one block changes. It reads as the state `below` with those changes made."""

    def __init__(self, below: State, size: int) -> None:
        self.below = below
        self.size = size
        self.accounts: dict[bytes, Account] = {}
        self.leases: dict[tuple[bytes, str], LeaseRecord] = {}
        self.holds: dict[HoldName, HoldRecord] = {}
        self.effects: dict[tuple[int, str], Transaction] = {}
        self.key_nonces: dict[NonceKey, int] = {}

    def account(self, public: bytes) -> Account | None:
        return self.accounts.get(public) or self.below.account(public)

    def lease(self, sender: bytes, resource: str) -> LeaseRecord | None:
        return self.leases.get((sender, resource)) or self.below.lease(sender, resource)

    def hold(self, name: HoldName) -> HoldRecord | None:
        return self.holds.get(name) or self.below.hold(name)

    def effect(self, sender: Account, key: str) -> Transaction | None:
        return self.effects.get((sender.slot, key)) or self.below.effect(sender, key)

    def key_nonce(self, name: NonceKey) -> int:
        return self.key_nonces.get(name) or self.below.key_nonce(name)

    def leaves(self) -> dict[int, bytes]:
        records: list[StateRecord] = [*self.accounts.values(), *self.leases.values()]
        records += self.holds.values()
        return {record.slot: record.leaf() for record in records}
