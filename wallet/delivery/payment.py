"""A payment, where it stands, and what each answer about an attempt at it means.

An attempt is signed bytes. Once it has left it may arrive at any time, so silence settles nothing.
Only the ledger does: it holds the payment's key, or lacks that key when every attempt is dead.

    OPEN <--> ACCEPTED
     |  \\         |                     any state --key taken--> DONE, CANCELLED or CONFLICT
     v   v        v
    REFUSED    STOPPING --look at the journal, then read--> FAILED, IN_DOUBT or PARKED

To sign again is always safe, because the chain lets a key pay once. Every kind of transaction takes
this way. For a settle, the hold that it names stands in for a key, since a hold is settled once.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from msgspec import Struct, field

from chain import wire
from chain.address import format_address
from chain.described import body_of, format_place
from chain.outcome import FENCE_FAILURES, KEY_TAKEN, Outcome
from chain.state import HoldName
from chain.transaction import Body, Cancel, Debit, Fence, Settle, Transaction, is_repeat
from wallet.errors import LullError
from wallet.journal.records import Origin, id_of

RETRY_LIMIT = 20

# Any copy of the request would be refused alike. That is not so for lack of room: a proxy may have
# repeated the request, and the other copy may yet get in.
REFUSED_FOR_GOOD = frozenset(
    {"too_large", "malformed", "wrong_chain", "bad_signature"}
    | {"unauthorized", "foreign_host", "foreign_origin", "wrong_content_type"}
)
NO_ROOM = frozenset({"pool_full", "busy", "too_slow"})
NO_ANSWER = frozenset({"reply_lost", "duplicate", "reverted", "storage_failed", "batch_too_large"})
LOST_RACE = frozenset({Outcome.NONCE_TOO_LOW, Outcome.NONCE_TOO_HIGH})
_WORTH_A_NEW_ATTEMPT = KEY_TAKEN | {Outcome.EXPIRED, Outcome.HOLD_SETTLED}

Guard = Callable[[wire.Briefing], None]


class State(Enum):
    OPEN = auto()  # It is to be sent, or sent again.
    ACCEPTED = auto()  # The node has an attempt, which is not final.
    REFUSED = auto()  # It is sure to fail. The journal may hold a reason to send it all the same.
    STOPPING = auto()  # Nothing more is sent. The journal and the ledger give the verdict.
    IN_DOUBT = auto()  # The ledger lacks its key, and an attempt may still arrive.
    PARKED = auto()  # It waits in the review queue for a person.
    DONE = auto()
    CANCELLED = auto()
    CONFLICT = auto()  # Its key has done something else.
    FAILED = auto()  # Its key is free, and every attempt is dead.


AWAITING_A_VERDICT = (State.REFUSED, State.STOPPING)
_SETTLED = (State.DONE, State.CANCELLED, State.CONFLICT, State.FAILED)
_OVER = (*_SETTLED, State.IN_DOUBT, State.PARKED)


class Payment(Struct, eq=False):
    """One call's order: a payment of any kind, a cancel or a lease operation."""

    id: str  # Follows from its chain, sender and key. Empty if it has no key.
    sender: str
    body: Body
    origin: Origin | None = None  # If it is a payout's row.
    is_all: bool = False  # It is meant to empty the account.
    is_key_new: bool = False  # Its key is known to be free, so the first read need not ask.
    is_awaited: bool = True  # If not, its caller leaves once the node has accepted it.
    guard: Guard | None = None  # Sees each read before anything is sent, and may raise.
    guard_keys: Sequence[str] = ()  # Other effect keys that each read must show its guard.
    guard_hashes: Sequence[str] = ()  # The same, for transactions.
    state: State = State.OPEN
    reason: str = ""  # How its last attempt ended, as far as is known.
    attempt: Transaction | None = None  # The bytes to send. They are synced in the journal.
    own: dict[str, Transaction] = field(default_factory=dict)  # All that this call signed, by hash.
    attempts: dict[str, Transaction] = field(default_factory=dict)  # Any call's that may have left.
    has_lost_attempts: bool = False  # The journal cannot list them all, so it never fails.
    has_replicas: bool = False  # Stateless processes may have signed attempts that nobody lists.
    is_abandoned: bool = False  # Its caller has left, so nothing more may be sent.
    setbacks: int = 0
    error: LullError | None = None  # What cut its last trip short.
    balance: int | None = None  # The sender's, if it was refused unsent.
    receipt: wire.Receipt | None = None  # Of what settled it, else of its last attempt.
    effect: wire.Effect | None = None  # What its key holds, if the ledger was seen to hold it.
    briefing: wire.Briefing | None = None  # The last in which it was asked about.
    # For one that was read from the journal:
    times_sent: int = 0
    was_made: tuple[int, int] = (0, 0)  # The height and time of the block that a restore has lost.

    @property
    def key(self) -> str:
        return key_of(self.body)

    @property
    def fence(self) -> Fence | None:
        return fence_of(self.body)

    @property
    def hold_name(self) -> str | None:
        """What a settle asks the ledger about, in place of a key of its sender's own."""
        body = self.body
        return format_place(HoldName(body.payer, body.key)) if isinstance(body, Settle) else None

    @property
    def payer(self) -> str:
        return format_address(self.body.payer) if isinstance(self.body, Settle) else self.sender

    @property
    def moves_coins(self) -> bool:
        """False for a cancel or a lease operation, whose attempts need no record."""
        return bool(self.id) and not isinstance(self.body, Cancel)

    @property
    def is_settled(self) -> bool:
        return self.state in _SETTLED

    @property
    def is_over(self) -> bool:
        return self.state in _OVER

    @property
    def is_accepted_for_good(self) -> bool:
        """Whether the node has accepted it, and its caller has asked for no more."""
        return self.state is State.ACCEPTED and not self.is_awaited

    @property
    def last_hash(self) -> str | None:
        return next(reversed(self.own or self.attempts), None)

    @property
    def known_receipt(self) -> wire.Receipt:
        """The receipt of one that is done or accepted."""
        if not self.receipt:
            raise RuntimeError(f"A payment that is {self.state.name} has no receipt.")
        return self.receipt

    @property
    def memo(self) -> str:
        """The memo of the attempt that its receipt is for, which another call may have signed."""
        receipt = self.known_receipt
        shown = (
            self.body
            if receipt.hash in self.own
            else self.effect or receipt.transaction or self.body
        )
        return getattr(shown, "memo", None) or ""

    def effect_in(self, briefing: wire.Briefing) -> wire.Effect | None:
        """What has decided it for good, one way or the other."""
        if name := self.hold_name:
            return hold if (hold := briefing.holds.get(name)) and hold.settlement else None
        return briefing.effects.get(self.key)

    def nonce_in(self, briefing: wire.Briefing) -> int:
        """The nonce that a version-2 attempt at it must have now."""
        return briefing.key_nonces.get(self.hold_name or self.key, 0)

    def transition(self, state: State, reason: str) -> None:
        if self.is_settled:
            raise RuntimeError(f"A payment that is {self.state.name} cannot become {state.name}.")
        self.state, self.reason = state, str(reason)

    def on_receipt(self, receipt: wire.Receipt, is_proved: bool = False) -> None:
        """Acts on the receipt of this call's own attempt."""
        self.receipt, outcome = receipt, receipt.outcome or "poison"
        if not receipt.is_settled:
            self.transition(State.ACCEPTED, reason_of(receipt))
        elif is_proved and (outcome == Outcome.OK or not self.id):
            self.effect = None  # Any that the node has named was never proved.
            self.transition(State.DONE, outcome)  # A lease operation is done whatever its outcome.
        elif outcome in LOST_RACE:  # That counts against the deadline alone.
            self.attempt = None
            self.transition(State.OPEN, outcome)
        elif outcome in _WORTH_A_NEW_ATTEMPT or (self.origin and outcome in FENCE_FAILURES):
            self.attempt = None  # The next read shows what took its key, or that its lease is gone.
            self.on_setback(outcome)
        elif receipt.state == "dropped" and receipt.outcome:
            self.on_setback(outcome)
        else:  # This includes any outcome that this version does not know. It never guesses.
            self.transition(State.STOPPING, outcome)

    def on_refusal(self, code: str) -> None:
        if code in NO_ANSWER:
            self.transition(State.OPEN, code)
        elif code in NO_ROOM:
            self.on_setback(code)
        else:
            self.transition(State.STOPPING, code)

    def on_setback(self, reason: str) -> None:
        """Tries again, up to a limit. A run waits for a full node, and parks no row for that."""
        self.setbacks += not (self.origin and reason in NO_ROOM)
        self.transition(State.OPEN if self.setbacks < RETRY_LIMIT else State.STOPPING, reason)


def payment_for(chain_id: bytes, sender: bytes, body: Body) -> Payment:
    return Payment(id_of(chain_id, sender, body), format_address(sender), body)


def key_of(body: Body) -> str:
    return getattr(body, "key", "")


def fence_of(body: Body) -> Fence | None:
    return body.fence if isinstance(body, Debit) else None


def is_effect_of(body: Body, effect: wire.Effect) -> bool:
    if isinstance(body, Settle):
        return effect.amount == str(body.amount)
    return is_repeat(body, body_of(effect))


def reason_of(answer: wire.Receipt | wire.Problem) -> str:
    if isinstance(answer, wire.Problem):
        return answer.code
    if not answer.is_settled:
        return "included" if answer.state == "included" else "pending"
    return answer.outcome or "poison"
