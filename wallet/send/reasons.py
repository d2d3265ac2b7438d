"""The last thing that the wallet has heard of an attempt.

That is an `Outcome` in a block, a `Refusal` before the mempool, or the `Stage` that it has reached.
Each has a code as its text, which is what the journal and `--json` show.
"""

from enum import StrEnum

from msgspec import Struct

from chain.api import wire
from chain.outcome import Outcome


class Stage(StrEnum):
    """How far an attempt has come, while it has neither an outcome nor a refusal."""

    UNSENT = ""
    SIGNED = "signed"  # It is in a file, which anyone may submit.
    UNREACHABLE = "unreachable"  # The request certainly did not arrive.
    REPLY_LOST = "reply_lost"
    PENDING = "pending"
    INCLUDED = "included"
    FORGOTTEN = "forgotten"  # The node had accepted it, and no longer has it.
    POISON = "poison"  # The node dropped it, because executing it raised an error.
    RECORD_DAMAGED = "damaged_record"  # The journal has lost whatever was heard.


class Refusal(StrEnum):
    """Why the node, or a proxy, did not take an attempt into the mempool."""

    TOO_LARGE = "too_large"
    MALFORMED = "malformed"
    WRONG_CHAIN = "wrong_chain"
    BAD_SIGNATURE = "bad_signature"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    FOREIGN_HOST = "foreign_host"
    FOREIGN_ORIGIN = "foreign_origin"
    WRONG_CONTENT_TYPE = "wrong_content_type"
    POOL_FULL = "pool_full"
    BUSY = "busy"
    TOO_SLOW = "too_slow"
    DUPLICATE = "duplicate"
    REVERTED = "reverted"
    STORAGE_FAILED = "storage_failed"
    STANDBY = "standby"
    BATCH_TOO_LARGE = "batch_too_large"  # The attempt may fit in a smaller request.


class OtherCode(Struct, frozen=True):
    """A code that this version does not know. The wallet never guesses what it means."""

    code: str

    def __str__(self) -> str:
        return self.code


Reason = Outcome | Refusal | Stage | OtherCode

# The node would refuse any copy of the request for these reasons.
REFUSED_FOR_GOOD = frozenset[Reason](
    {Refusal.TOO_LARGE, Refusal.MALFORMED, Refusal.WRONG_CHAIN, Refusal.BAD_SIGNATURE}
    | {Refusal.UNAUTHORIZED, Refusal.FORBIDDEN, Refusal.FOREIGN_HOST, Refusal.FOREIGN_ORIGIN}
    | {Refusal.WRONG_CONTENT_TYPE}
)
# These rule nothing out: a proxy may have repeated the request, and the other copy may get in.
NO_ROOM = frozenset[Reason]({Refusal.POOL_FULL, Refusal.BUSY, Refusal.TOO_SLOW})
# These do not say how the attempt has ended, so the same bytes are simply sent again.
NO_ANSWER = frozenset[Reason](
    {Refusal.DUPLICATE, Refusal.REVERTED, Refusal.STORAGE_FAILED, Refusal.STANDBY}
    | {Refusal.BATCH_TOO_LARGE, Stage.REPLY_LOST}
)
NO_END_HEARD = NO_ANSWER | {Stage.PENDING, Stage.INCLUDED, Stage.FORGOTTEN, Stage.SIGNED}
LOST_RACE = frozenset[Reason]({Outcome.NONCE_TOO_LOW, Outcome.NONCE_TOO_HIGH})
WORTH_A_RETRY = (
    NO_END_HEARD | NO_ROOM | LOST_RACE | {Stage.UNSENT, Stage.UNREACHABLE, Outcome.EXPIRED}
)

_OUTCOMES = {each.value: each for each in Outcome}
# The node checks an account's signers at the door too, under the outcome's own code.
_REFUSALS: dict[str, Reason] = {each.value: each for each in (*Refusal, Outcome.NOT_AUTHORIZED)}
_ALL: dict[str, Reason] = {each.value: each for each in (*Outcome, *Refusal, *Stage)}


def reason_of(answer: wire.Receipt | wire.Problem) -> Reason:
    """Returns what the node's answer says of an attempt."""
    if isinstance(answer, wire.Problem):
        return _REFUSALS.get(answer.code) or OtherCode(answer.code)
    if not answer.is_settled:
        return Stage.INCLUDED if answer.state == "included" else Stage.PENDING
    if not answer.outcome:
        return Stage.POISON
    return _OUTCOMES.get(answer.outcome) or OtherCode(answer.outcome)


def reason_named(code: str) -> Reason:
    """Returns the reason that the journal has recorded under this code."""
    return _ALL[code] if code in _ALL else OtherCode(code)
