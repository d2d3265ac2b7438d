"""One thing that a key must get done, and the attempts that were made at it."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from chain import wire
from chain.address import format_address
from chain.described import body_of, format_place
from chain.encoding import encode
from chain.state import HoldName
from chain.transaction import (
    Body,
    Cancel,
    Debit,
    Fence,
    Settle,
    Transaction,
    is_repeat,
    parse_transaction,
)
from wallet.delivery.states import (
    FENCE_FAILURES,
    LOST,
    RETRY_LIMIT,
    SETTLED,
    News,
    State,
    after,
    news_of,
)
from wallet.errors import KeyInUse

REFUND_PREFIX = "refund/"
KEY_DIGITS = 8  # So many of an id follow from its key, whatever its kind.

# `signed` bytes are in a file, from which anyone may send them. The last two can never arrive.
Fate = Literal["sent", "signed", "refused", "unsent"]


class Attempt(Struct, frozen=True, gc=False):
    """Signed bytes that were made for an errand, and how far they got."""

    raw: bytes
    hash: str
    nonce: int
    expires_ms: int
    fate: Fate = "sent"
    times: int = 1  # A row may be signed into the same bytes more than once.

    @property
    def may_arrive(self) -> bool:
        return self.fate in ("sent", "signed")

    @property
    def body(self) -> Body:
        """What was signed, which may be another call's order under the same key."""
        return parse_transaction(self.raw).body


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a payout's row came from, and how its file was read."""

    run: str
    path: str
    line: int
    decimal_mark: str | None = None
    encoding: str | None = None
    to_column: str | None = None
    amount_column: str | None = None


class Errand(Struct, eq=False, omit_defaults=True):
    """A payment of any kind, a cancel or a lease operation. `take` and `hear` change its state."""

    id: str  # Follows from its chain, sender and key. Empty if it has no key.
    sender: str
    body: Body
    origin: Origin | None = None
    state: State = State.READY
    reason: str = ""  # How its last attempt ended, as far as is known.
    attempts: tuple[Attempt, ...] = ()
    tended_until_ms: int = 0  # Until then, some other call may make another attempt.
    is_unattended: bool = False  # Its caller took "accepted" for an answer, and will not ask again.
    # What follows is not kept in the outbox.
    is_key_new: bool = False  # Known to be free, until the first attempt.
    has_lost_attempts: bool = False  # Its record is damaged, so it can never be called not paid.
    own: dict[str, bytes] = field(default_factory=dict)  # This call's attempts, by hash.
    own_until_ms: int = 0  # Until then, this call may.
    spent: frozenset[str] = frozenset()  # The attempts of which there is no more to hear.
    setbacks: int = 0
    clash: KeyInUse | None = None  # Why it is refused, if its key is another order's.
    balance: int | None = None  # The sender's, if it was not sent because that is too little.
    receipt: wire.Receipt | None = None  # Of what settled it, else of its last attempt.
    effect: wire.Effect | None = None  # What its key holds, if the ledger was seen to hold it.
    briefing: wire.Briefing | None = None  # The last in which it was asked about.

    @property
    def key(self) -> str:
        return key_of(self.body)

    @property
    def fence(self) -> Fence | None:
        return self.body.fence if isinstance(self.body, Debit) else None

    @property
    def hold_name(self) -> str | None:
        """What a settle asks the ledger about, in place of a key of its sender's own."""
        body = self.body
        return format_place(HoldName(body.payer, body.key)) if isinstance(body, Settle) else None

    @property
    def payer(self) -> str:
        return format_address(self.body.payer) if isinstance(self.body, Settle) else self.sender

    @property
    def is_payment(self) -> bool:
        return bool(self.id) and not isinstance(self.body, Cancel)

    @property
    def is_settled(self) -> bool:
        return self.state in SETTLED

    @property
    def times_sent(self) -> int:
        return sum(each.times for each in self.attempts if each.fate in ("sent", "refused"))

    @property
    def may_arrive(self) -> bool:
        is_lost = self.has_lost_attempts or (self.reason == LOST and self.is_payment)
        return is_lost or any(attempt.may_arrive for attempt in self.attempts)

    @property
    def is_unheard_of(self) -> bool:
        """Nothing is known of it, not even that its key is free."""
        return not (self.is_settled or self.is_key_new or self.attempts or self.has_lost_attempts)

    @property
    def told(self) -> wire.Receipt:
        """The receipt of one that is done or accepted."""
        if not self.receipt:
            raise RuntimeError(f"An errand that is {self.state} has no receipt.")
        return self.receipt

    @property
    def memo(self) -> str:
        """Of the attempt that its receipt is for, which another call may have signed."""
        if self.effect:
            return self.effect.memo or ""
        other = None if self.told.hash in self.own else self.attempt_with(self.told.hash)
        return getattr(other.body if other else self.body, "memo", "")

    @property
    def last_hash(self) -> str | None:
        return self.attempts[-1].hash if self.attempts else None

    def attempt_with(self, transaction_hash: str) -> Attempt | None:
        return next((each for each in self.attempts if each.hash == transaction_hash), None)

    def kept(self) -> "Errand":
        """A copy of the part that the outbox keeps."""
        what = self.id, self.sender, self.body, self.origin, self.state, self.reason
        until_ms = max(self.tended_until_ms, self.own_until_ms)
        return Errand(*what, self.attempts, until_ms, self.is_unattended)

    def parked(self, reason: str) -> "Errand":
        """The same order anew, held back for review."""
        errand = Errand(self.id, self.sender, self.body, self.origin, attempts=self.attempts)
        errand.take(News.HELD_BACK, reason)
        return errand

    def effect_in(self, briefing: wire.Briefing) -> wire.Effect | None:
        """What has decided it for good, one way or the other."""
        if name := self.hold_name:
            return hold if (hold := briefing.holds.get(name)) and hold.settlement else None
        return briefing.effects.get(self.key)

    def take(self, news: News, reason: str | None = None) -> None:
        self.state = after(self.state, news)
        self.reason = self.reason if reason is None else str(reason)

    def hear(self, reason: str, receipt: wire.Receipt | None = None) -> None:
        """Takes in what became of its last attempt."""
        news = news_of(reason)
        if not self.id and receipt and receipt.permanent and receipt.is_settled:
            news = News.SILENCE  # With no key to ask about, its earlier attempts are looked up.
        elif self.origin and reason in FENCE_FAILURES:
            news = News.SETBACK  # The run's lease is at fault, and not this row.
        # A run waits as a whole for a node that is down or full, and parks no row for that.
        if news is News.SETBACK or (news is News.NO_ROOM and not self.origin):
            self.setbacks += 1
            news = news if self.setbacks < RETRY_LIMIT else News.DEAD_END
        self.receipt = receipt
        self.take(news, reason)

    def add_attempt(self, signed: Transaction, fate: Fate = "sent") -> None:
        attempt = Attempt(signed.raw, signed.hash.hex(), signed.nonce, signed.expires_ms, fate)
        if same := self.attempt_with(attempt.hash):
            attempt = replace(attempt, times=1 + same.times * same.may_arrive)
        self.attempts = *(each for each in self.attempts if each is not same), attempt
        self.own[attempt.hash] = signed.raw
        self.is_key_new, self.receipt = False, None
        self.take(News.SIGNED, "reply_lost" if fate == "sent" else "signed")

    def end_attempt(self, fate: Fate) -> None:
        """Its last attempt was refused or never left. An earlier copy of it may still arrive."""
        *earlier, last = self.attempts
        left = replace(last, times=last.times - 1) if last.times > 1 else replace(last, fate=fate)
        self.attempts = *earlier, left

    def learn_attempts(self, others: tuple[Attempt, ...]) -> None:
        known = {attempt.hash for attempt in self.attempts}
        self.attempts = *(each for each in others if each.hash not in known), *self.attempts


def errand_for(chain_id: bytes, sender: bytes, body: Body) -> Errand:
    identity = payment_id(chain_id, sender, key) if (key := key_of(body)) else ""
    if isinstance(body, Settle):  # Its key names another's hold, so the rest tells it apart.
        identity = identity[:KEY_DIGITS] + sha256(identity.encode() + encode(body)).hexdigest()[:16]
    return Errand(identity, format_address(sender), body)


def payment_id(chain_id: bytes, sender: bytes, key: str) -> str:
    return sha256(chain_id + sender + key.encode()).hexdigest()[:16]


def key_of(body: Body) -> str:
    return getattr(body, "key", "")


def questions(errands: Iterable[Errand]) -> tuple[list[str], list[str]]:
    """The keys and the holds on which these depend."""
    keys, holds = dict[str, None](), dict[str, None]()
    for errand in errands:
        if errand.id and not errand.is_key_new:
            (holds if (name := errand.hold_name) else keys)[name or errand.key] = None
    return [*keys], [*holds]


def is_effect_of(body: Body, effect: wire.Effect) -> bool:
    if isinstance(body, Settle):
        return effect.amount == str(body.amount)
    return is_repeat(body, body_of(effect))
