"""What a caller tells the loop, beside the instructions themselves."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from chain.api import wire
from chain.outcome import KEY_TAKEN, Outcome
from wallet.errors import LullError
from wallet.send.instruction import Instruction
from wallet.send.reasons import Reason
from wallet.trust.bound_chain import BoundChain

RETRY_LIMIT = 20

# Returns an error for each of one sender's instructions that must not be sent. That ends them.
Veto = Callable[[BoundChain, Sequence[Instruction], wire.Briefing], Mapping[Instruction, LullError]]


class Covers(Enum):
    """Which attempts must be dead before the loop may say that a payment has failed."""

    JOURNAL = auto()  # This call's own, and those that the journal lists under its effect key.
    NONCE = auto()  # Any with the nonce that this call saw, since no journal lists them all.
    NOTHING = auto()  # The caller needs no such verdict, so the loop spends nothing to get one.


class Retries(Struct, frozen=True):
    """When the loop tries again, up to `RETRY_LIMIT` times.

    A lost reply and a lost race for a nonce are always retried, until the deadline.
    """

    # After these the attempt is signed anew. The read before that shows what has taken its key.
    outcomes: frozenset[Reason] = KEY_TAKEN | {Outcome.EXPIRED, Outcome.HOLD_SETTLED}
    waits_for_room: bool = False  # A full mempool does not count against the limit.


class Guard(Struct, frozen=True, eq=False):
    """A check of each briefing before anything is sent. If it raises, the loop is interrupted.

    The briefing also covers the effect keys in `keys`, and the transactions in `hashes`.
    """

    check: Callable[[wire.Briefing], None]
    keys: Sequence[str] = ()
    hashes: Sequence[str] = ()


class Policy(Struct, frozen=True):
    """How one call wants its instructions delivered."""

    covers: Covers
    veto: Veto | None = None
    guard: Guard | None = None
    waits_for_finality: bool = True  # Otherwise the node's acceptance is enough.
    expires_ms: Callable[[], int] | None = None  # By default, an attempt lasts ten minutes.
    retries: Retries = Retries()
