"""A payment, and the attempts that were made at it."""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal

from msgspec import Struct, field

from chain import wire
from chain.address import format_address
from chain.transaction import Fence, Transaction, Transfer

# The last three are "not paid". `failed` means that the key is free and every attempt is dead.
State = Literal["open", "parked", "paid", "cancelled", "conflict", "failed"]


class Attempt(Struct, omit_defaults=True, gc=False):
    raw: bytes
    hash: str
    nonce: int
    expires_ms: int
    copies: int = 0  # How often these bytes may have got in.
    refusals: int = 0


class Source(Struct, omit_defaults=True, gc=False):
    """Where a payout's row came from, and how its file was read."""

    run: str
    path: str
    line: int
    decimal_mark: str | None = None
    encoding: str | None = None
    to_column: str | None = None
    amount_column: str | None = None


class Payment(Struct, omit_defaults=True, gc=False):
    id: str
    sender: str
    key: str
    to: bytes
    amount: int
    memo: str = ""
    fence: Fence | None = None
    source: Source | None = None
    state: State = "open"
    reason: str = ""  # How the last attempt ended, as far as is known.
    attempts: list[Attempt] = field(default_factory=list)
    setbacks: int = 0
    receipt: wire.Receipt | None = None  # Of the transfer that paid, else of the last attempt.

    @property
    def is_settled(self) -> bool:
        return self.state not in ("open", "parked")

    @property
    def times_sent(self) -> int:
        return sum(attempt.copies + attempt.refusals for attempt in self.attempts)

    @property
    def last_hash(self) -> str | None:
        return self.attempts[-1].hash if self.attempts else None

    def transfer(self) -> Transfer:
        return Transfer(self.to, self.amount, self.memo, self.key, self.fence)

    def add_attempt(self, signed: Transaction) -> None:
        """Until more is heard it is in doubt. The same bytes may be signed more than once."""
        attempt = Attempt(signed.raw, signed.hash.hex(), signed.nonce, signed.expires_ms)
        if same := [each for each in self.attempts if each.hash == attempt.hash]:
            self.attempts.remove(attempt := same[0])
        attempt.copies += 1
        self.attempts.append(attempt)
        self.reason, self.receipt = "reply_lost", None

    def learn_attempts(self, others: list[Attempt]) -> None:
        known = {attempt.hash for attempt in self.attempts}
        self.attempts[:0] = [attempt for attempt in others if attempt.hash not in known]


def by_sender(payments: Iterable[Payment]) -> list[list[Payment]]:
    groups = defaultdict(list)
    for payment in payments:
        groups[payment.sender].append(payment)
    return list(groups.values())


def payment_of(signed: Transaction) -> Payment | None:
    """The payment that these bytes are an attempt at, if they are a transfer with a key."""
    if not (isinstance(body := signed.body, Transfer) and body.key):
        return None
    identity, sender = (
        payment_id(signed.chain_id, signed.sender, body.key),
        format_address(signed.sender),
    )
    return Payment(identity, sender, body.key, body.to, body.amount, body.memo, body.fence)


def payment_id(chain_id: bytes, sender: bytes, key: str) -> str:
    return sha256(chain_id + sender + key.encode()).hexdigest()[:16]
