"""What the loop has found out about an instruction, as its caller gets it.

`Made` is paid. `Taken` and `Failed` are not paid. `InDoubt` is not known yet.
"""

from collections.abc import Sequence

from msgspec import Struct

from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Transaction
from wallet.errors import LullError
from wallet.send.instruction import Instruction
from wallet.send.reasons import Reason


class Made(Struct, frozen=True):
    """It is final, and proved. A lease operation counts as made whatever its receipt's outcome."""

    instruction: Instruction
    receipt: wire.Receipt
    attempt: Transaction | None = None  # The one that made it, if this call signed that.
    effect: wire.Effect | None = None  # Set if a read found its key taken.
    hold: wire.Effect | None = None  # The hold that a settle names.
    briefing: wire.Briefing | None = None


class Accepted(Struct, frozen=True):
    """The node has an attempt, which is all that the caller has asked for."""

    instruction: Instruction
    receipt: wire.Receipt
    attempt: Transaction | None = None  # Set if this call signed it.
    hold: wire.Effect | None = None


class Taken(Struct, frozen=True):
    """Its effect key was cancelled, or used for something else."""

    instruction: Instruction
    effect: wire.Effect
    hash: str | None = None  # Of its last attempt.
    receipt: wire.Receipt | None = None

    @property
    def reason(self) -> Outcome:
        if self.effect.state == "cancelled":
            return Outcome.KEY_CANCELLED
        return Outcome.HOLD_SETTLED if self.instruction.hold_name else Outcome.KEY_CONFLICT


class Failed(Struct, frozen=True):
    """The ledger lacks its key, and the attempts with the hashes in `dead` can never succeed."""

    instruction: Instruction
    reason: Reason
    dead: Sequence[str] = ()
    hash: str | None = None
    receipt: wire.Receipt | None = None
    balance: int | None = None  # The sender's, if preflight predicted the failure.
    hold: wire.Effect | None = None  # The hold that a settle names, as the node shows it.


class InDoubt(Struct, frozen=True):
    """It may have been made, or may still be."""

    instruction: Instruction
    reason: Reason
    hash: str | None = None
    receipt: wire.Receipt | None = None
    trouble: LullError | None = None  # The error that kept the loop from finding out.
    has_signed: bool = False  # This call has signed an attempt.
    was_repeated: bool = False  # It sent the same bytes twice, and a refusal is of one copy only.
    has_lost_attempts: bool = False  # The journal may not list every earlier attempt.
    is_doomed: bool = False  # Preflight predicted a failure, so this call sent nothing more.


class Unsent(Struct, frozen=True):
    """Nothing that this call signed has left. `dead` has the hashes of what it did sign."""

    instruction: Instruction
    reason: Reason
    dead: Sequence[str] = ()
    trouble: LullError | None = None


Success = Made | Accepted
Verdict = Made | Accepted | Taken | Failed | InDoubt | Unsent
