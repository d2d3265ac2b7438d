"""How far one call has got with one instruction, and how each answer moves it on.

Only the loop sees this. Its caller gets a `Verdict`.
"""

from typing import assert_never

from msgspec import Struct, field

from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Transaction
from wallet.errors import LullError
from wallet.send.instruction import Instruction
from wallet.send.policy import RETRY_LIMIT, Policy
from wallet.send.reasons import LOST_RACE, NO_ANSWER, NO_ROOM, Reason, Stage, reason_of
from wallet.send.states import TRANSITIONS, Event, State, state_after
from wallet.send.verdict import Accepted, Failed, InDoubt, Made, Taken, Unsent, Verdict


class Progress(Struct, eq=False):
    """The loop's working state for one instruction."""

    instruction: Instruction
    policy: Policy
    state: State = State.OPEN
    reason: Reason = Stage.UNSENT

    attempt: Transaction | None = None  # The bytes to send. They are synced in the journal.
    own: dict[str, Transaction] = field(default_factory=dict)  # All that this call signed, by hash.
    attempts: dict[str, Transaction] = field(default_factory=dict)  # Maybe sent, by any call.
    has_lost_attempts: bool = False  # Some attempts are unknown, so it can never have failed.
    was_repeated: bool = False  # Bytes were sent again, so an answer speaks for one copy only.

    is_abandoned: bool = False  # Its caller has stopped waiting, so nothing more may be sent.
    setbacks: int = 0  # The retries so far, which `RETRY_LIMIT` bounds.
    error: LullError | None = None  # The error that interrupted its last trip, or its veto.

    briefing: wire.Briefing | None = None  # The latest that covered it.
    receipt: wire.Receipt | None = None  # Of the deciding transaction, or the last attempt.
    effect: wire.Effect | None = None  # What the node shows under its effect key.
    hold: wire.Effect | None = None  # The hold that a settle names, once that is proved.
    balance: int | None = None  # The sender's balance, if preflight predicted a failure.

    @property
    def is_over(self) -> bool:
        """Whether its state is final."""
        return self.state not in TRANSITIONS

    @property
    def is_through(self) -> bool:
        """Whether the loop has nothing more to do for it."""
        if self.state is State.ACCEPTED:
            return not self.policy.waits_for_finality
        return self.is_over

    def on(self, event: Event, reason: Reason | None = None) -> None:
        """Makes a transition. Nothing else changes `state`."""
        self.state = state_after(self.state, event)
        if reason is not None:
            self.reason = reason

    def on_receipt(self, receipt: wire.Receipt, is_proved: bool = False) -> None:
        """Acts on the receipt of this call's own attempt."""
        self.receipt, reason = receipt, reason_of(receipt)
        if not receipt.is_settled:
            self.on(Event.ACCEPTED, reason)
        elif is_proved and (reason is Outcome.OK or not self.instruction.key):
            self.effect = None  # An effect that the node reported earlier was never proved.
            self.on(Event.PROVED, reason)
        elif reason in LOST_RACE:
            self.attempt = None
            self.on(Event.RETRY, reason)
        elif reason in self.policy.retries.outcomes:
            self.attempt = None
            self.on_setback(reason)
        elif receipt.state == "dropped" and receipt.outcome:
            self.on_setback(reason)
        else:
            self.on(Event.GIVEN_UP, reason)

    def on_refusal(self, reason: Reason) -> None:
        """Acts on the node's refusal to take an attempt into its mempool."""
        if reason in NO_ANSWER:
            self.on(Event.RETRY, reason)
        elif reason in NO_ROOM:
            self.on_setback(reason)
        else:
            self.on(Event.GIVEN_UP, reason)

    def on_setback(self, reason: Reason) -> None:
        """Schedules a retry, up to the limit."""
        if not (reason in NO_ROOM and self.policy.retries.waits_for_room):
            self.setbacks += 1
        self.on(Event.RETRY if self.setbacks < RETRY_LIMIT else Event.GIVEN_UP, reason)

    def verdict(self, trouble: LullError | None = None) -> Verdict:
        """Returns what is known now. `trouble` is the error that stopped the loop, if one did."""
        instruction, receipt, state = self.instruction, self.receipt, self.state
        match state:
            case State.MADE if receipt:
                own = self.own.get(receipt.hash)
                return Made(instruction, receipt, own, self.effect, self.hold, self.briefing)
            case State.ACCEPTED if receipt and self.is_through:
                return Accepted(instruction, receipt, self.own.get(receipt.hash), self.hold)
            case State.TAKEN if self.effect:
                return Taken(instruction, self.effect, self._last_hash, receipt)
            case State.FAILED if self.attempts or self.reason is not Stage.UNREACHABLE:
                return self._failure()
            case State.MADE | State.TAKEN:
                raise RuntimeError(f"An instruction that is {state.name} lacks its evidence.")
            case State.VETOED:
                return self._doubt(self.error)
            case State.OPEN | State.ACCEPTED | State.DOOMED | State.STOPPING:
                return self._doubt(trouble)
            case State.FAILED | State.IN_DOUBT:
                return self._doubt(trouble)
            case _:
                assert_never(state)

    @property
    def _last_hash(self) -> str | None:
        return next(reversed([*(self.own or self.attempts)]), None)

    def _failure(self) -> Failed:
        instruction, dead = self.instruction, [*(self.own | self.attempts)]
        hold = self.briefing.holds.get(instruction.hold_name or "") if self.briefing else None
        return Failed(
            instruction, self.reason, dead, self._last_hash, self.receipt, self.balance, hold
        )

    def _doubt(self, trouble: LullError | None) -> InDoubt | Unsent:
        if not (self.attempts or self.effect or self.has_lost_attempts):
            return Unsent(self.instruction, self.reason, [*self.own], trouble)
        return InDoubt(
            self.instruction,
            Outcome.OK if self.effect else self.reason,  # The node's word, which is not proved.
            self._last_hash,
            self.receipt,
            trouble,
            has_signed=bool(self.own),
            was_repeated=self.was_repeated,
            has_lost_attempts=self.has_lost_attempts,
            is_doomed=self.state is State.IN_DOUBT and self.balance is not None,
        )
