"""A payment, its states, and how each answer from the node changes its state.

Once an attempt has been sent, it may reach the node at any time, so a timeout proves nothing. A
payment is paid when the ledger holds its effect key. It is not paid when the ledger lacks that key
and every attempt is dead. `deliver.py` defines these words.

    OPEN <--> ACCEPTED
     |  \\         |                     any state --key taken--> DONE, CANCELLED or CONFLICT
     v   v        v
    REFUSED    STOPPING --look at the journal, then read--> FAILED, IN_DOUBT or PARKED

Signing a new attempt is always safe, because the chain lets each effect key pay once. Every kind of
transaction goes through these states. A settle has no effect key of its own. The hold that it names
serves as one, since a hold can be settled only once.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from msgspec import Struct, field

from chain import wire
from chain.address import format_address
from chain.described import body_of, format_place
from chain.encoding import Malformed
from chain.outcome import FENCE_FAILURES, KEY_TAKEN, Outcome
from chain.state import HoldName
from chain.transaction import Body, Cancel, Debit, Fence, Settle, Signers, Transaction, is_repeat
from wallet.errors import CheckFailed, LullError
from wallet.journal.records import Origin, id_of

RETRY_LIMIT = 20

# The node would refuse any copy of the request for these reasons. `NO_ROOM` is different: a proxy
# may have repeated the request, and the other copy may still get into the mempool.
REFUSED_FOR_GOOD = frozenset(
    {"too_large", "malformed", "wrong_chain", "bad_signature"}
    | {"unauthorized", "foreign_host", "foreign_origin", "wrong_content_type"}
)
NO_ROOM = frozenset({"pool_full", "busy", "too_slow"})
NO_ANSWER = frozenset(
    {"reply_lost", "duplicate", "reverted", "storage_failed", "standby", "batch_too_large"}
)
LOST_RACE = frozenset({Outcome.NONCE_TOO_LOW, Outcome.NONCE_TOO_HIGH})
_WORTH_A_NEW_ATTEMPT = KEY_TAKEN | {Outcome.EXPIRED, Outcome.HOLD_SETTLED}

Guard = Callable[[wire.Briefing], None]


class State(Enum):
    """Where a payment stands. The last four states are final."""

    OPEN = auto()  # It is to be sent, or sent again.
    ACCEPTED = auto()  # The node has an attempt, which is not final.
    REFUSED = auto()  # Preflight expects it to fail. It is sent only to kill earlier attempts.
    STOPPING = auto()  # Nothing more is sent. The journal and the ledger give the verdict.
    IN_DOUBT = auto()  # The ledger lacks its key, and an attempt may still arrive.
    PARKED = auto()  # It waits in the review queue for a person.
    DONE = auto()
    CANCELLED = auto()
    CONFLICT = auto()  # Its effect key was used for a different transaction.
    FAILED = auto()  # Its key is free, and every attempt is dead.


AWAITING_A_VERDICT = (State.REFUSED, State.STOPPING)
_SETTLED = (State.DONE, State.CANCELLED, State.CONFLICT, State.FAILED)
_OVER = (*_SETTLED, State.IN_DOUBT, State.PARKED)


class Payment(Struct, eq=False):
    """The working state of one call's order: a payment, a cancel or a lease operation."""

    id: str  # A hash of its chain, sender and effect key. It is empty if there is no key.
    sender: str
    body: Body
    origin: Origin | None = None  # The file and line, if it is a payout's row.
    is_all: bool = False  # It is meant to empty the account.
    is_key_new: bool = False  # Its key is known to be free, so the first read need not ask.
    is_awaited: bool = True  # False if the caller waits only until the node accepts it.
    guard: Guard | None = None  # Checks each briefing before anything is sent, and may raise.
    guard_keys: Sequence[str] = ()  # Other effect keys that its guard needs in each briefing.
    guard_hashes: Sequence[str] = ()  # The same, for transactions.
    state: State = State.OPEN
    reason: str = ""  # How its last attempt ended, as far as is known.
    attempt: Transaction | None = None  # The bytes to send. They are synced in the journal.
    own: dict[str, Transaction] = field(default_factory=dict)  # All that this call signed, by hash.
    attempts: dict[str, Transaction] = field(default_factory=dict)  # Maybe sent, by any call.
    has_lost_attempts: bool = False  # Some attempts are unknown, so it can never be FAILED.
    has_replicas: bool = False  # Stateless processes may have signed attempts that nobody lists.
    is_abandoned: bool = False  # Its caller has stopped waiting, so nothing more may be sent.
    setbacks: int = 0  # The retries so far, which `RETRY_LIMIT` bounds.
    error: LullError | None = None  # The error that interrupted its last trip.
    balance: int | None = None  # The sender's balance, if preflight refused the payment.
    receipt: wire.Receipt | None = None  # Of the deciding transaction, or the last attempt.
    effect: wire.Effect | None = None  # What the ledger holds under its effect key.
    hold: wire.Effect | None = None  # The hold that a settle names, once that is proved.
    briefing: wire.Briefing | None = None  # The latest briefing that covered it.
    # These are set only on a payment that was read back from the journal.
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
        """The hold that a settle names, which serves as its effect key. It is otherwise None."""
        body = self.body
        return format_place(HoldName(body.payer, body.key)) if isinstance(body, Settle) else None

    @property
    def payer(self) -> str:
        return format_address(self.body.payer) if isinstance(self.body, Settle) else self.sender

    @property
    def moves_coins(self) -> bool:
        """Whether it is a real payment, and not a cancel or a lease operation.

        Only the attempts of real payments are recorded in the journal.
        """
        return bool(self.id) and not isinstance(self.body, (Cancel, Signers))

    @property
    def is_settled(self) -> bool:
        """Whether its state is final."""
        return self.state in _SETTLED

    @property
    def is_over(self) -> bool:
        """Whether this call has finished with it, even if the outcome is not known."""
        return self.state in _OVER

    @property
    def is_accepted_for_good(self) -> bool:
        """Whether the node has accepted it, and its caller has asked for no more."""
        return self.state is State.ACCEPTED and not self.is_awaited

    @property
    def is_through(self) -> bool:
        return self.state in _OVER or self.is_accepted_for_good

    @property
    def last_hash(self) -> str | None:
        return next(reversed(self.own or self.attempts), None)

    @property
    def known_receipt(self) -> wire.Receipt:
        """The receipt of a payment that is done or accepted."""
        if not self.receipt:
            raise RuntimeError(f"A payment that is {self.state.name} has no receipt.")
        return self.receipt

    @property
    def memo(self) -> str:
        """The memo of the attempt that its receipt is for, which another call may have signed."""
        receipt = self.known_receipt
        theirs = None if receipt.hash in self.own else self.effect or receipt.transaction
        return getattr(theirs or self.body, "memo", None) or ""

    def effect_in(self, briefing: wire.Briefing) -> wire.Effect | None:
        """Returns what the ledger holds under its effect key, or None if the key is free."""
        if name := self.hold_name:
            return hold if (hold := briefing.holds.get(name)) and hold.settlement else None
        return briefing.effects.get(self.key)

    def nonce_in(self, briefing: wire.Briefing) -> int:
        """Returns its effect key's next nonce, which a new attempt must use."""
        return briefing.key_nonces.get(self.hold_name or self.key, 0)

    def transition(self, state: State, reason: str) -> None:
        """Changes the state. Raises `RuntimeError` if the state was already final."""
        if self.is_settled:
            raise RuntimeError(f"A payment that is {self.state.name} cannot become {state.name}.")
        self.state, self.reason = state, str(reason)

    def on_receipt(self, receipt: wire.Receipt, is_proved: bool = False) -> None:
        """Acts on the receipt of this call's own attempt."""
        self.receipt, outcome = receipt, receipt.outcome or "poison"
        if not receipt.is_settled:
            self.transition(State.ACCEPTED, reason_of(receipt))
        elif is_proved and (outcome == Outcome.OK or not self.id):
            self.effect = None  # An effect that the node reported earlier was never proved.
            self.transition(State.DONE, outcome)  # A lease operation is done whatever its outcome.
        elif outcome in LOST_RACE:  # Only the deadline limits these retries, not `RETRY_LIMIT`.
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
        """Acts on the node's refusal to take an attempt into its mempool."""
        if code in NO_ANSWER:
            self.transition(State.OPEN, code)
        elif code in NO_ROOM:
            self.on_setback(code)
        else:
            self.transition(State.STOPPING, code)

    def on_setback(self, reason: str) -> None:
        """Schedules a retry, up to a limit. A full node never counts against a payout's row."""
        self.setbacks += not (self.origin and reason in NO_ROOM)
        self.transition(State.OPEN if self.setbacks < RETRY_LIMIT else State.STOPPING, reason)


def payment_for(chain_id: bytes, sender: bytes, body: Body) -> Payment:
    return Payment(id_of(chain_id, sender, body), format_address(sender), body)


def key_of(body: Body) -> str:
    return getattr(body, "key", "")


def fence_of(body: Body) -> Fence | None:
    return body.fence if isinstance(body, Debit) else None


def is_effect_of(body: Body, effect: wire.Effect) -> bool:
    """Returns whether the ledger's effect is this order, and not another with the same key."""
    if isinstance(body, Settle):
        return effect.amount == str(body.amount)
    try:
        return is_repeat(body, body_of(effect))
    except Malformed as error:
        raise CheckFailed(f"What the node says of a key is malformed: {error}.") from None


def reason_of(answer: wire.Receipt | wire.Problem) -> str:
    """Returns one word for an answer: a refusal's code, an outcome, or how far it has come."""
    if isinstance(answer, wire.Problem):
        return answer.code
    if not answer.is_settled:
        return "included" if answer.state == "included" else "pending"
    return answer.outcome or "poison"
