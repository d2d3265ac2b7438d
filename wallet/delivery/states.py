"""Why an attempt did not pay: whether to try again, and what would help."""

from chain import wire
from chain.outcome import Outcome

RETRY_LIMIT = 20

ACCEPTED = frozenset({"pending", "included"})
# Nothing has been heard of the attempt, or it is on its way. Look it up before anything else.
IN_DOUBT = ACCEPTED | {"reply_lost", "duplicate", "reverted", "storage_failed"}
# These count against the deadline alone: twenty senders on one key may need twenty rounds.
NONCE_RACE = frozenset({Outcome.NONCE_TOO_LOW, Outcome.NONCE_TOO_HIGH})
# The node's trouble, and nothing to do with this payment.
NO_ROOM = frozenset({"unreachable", "pool_full", "busy", "too_slow"})
TEMPORARY = NO_ROOM | {"forgotten", Outcome.EXPIRED}
# Any copy of the request would be refused alike. That is not so for lack of room: a proxy may have
# repeated the request, and the other copy may yet get in. An unknown code promises nothing.
REFUSED_FOR_GOOD = frozenset(
    {"too_large", "malformed", "wrong_chain", "bad_signature"}
    | {"unauthorized", "foreign_host", "foreign_origin", "wrong_content_type"}
)

_WAITING = "Wait for the node, then look again. Cancel it to be sure that it never pays."
_TOP_UP = "Top up the sender, then replay it."
_NEW_LEASE = "Its lease is gone. Do not retry under that token."
_HELP: dict[str, str] = {
    **dict.fromkeys(IN_DOUBT, _WAITING),
    **dict.fromkeys(TEMPORARY | NONCE_RACE, "Replay it once the node is well, or cancel it."),
    Outcome.INSUFFICIENT_FUNDS: _TOP_UP,
    Outcome.FEE_UNAFFORDABLE: _TOP_UP,
    Outcome.STALE_TOKEN: _NEW_LEASE,
    Outcome.LEASE_ENDED: _NEW_LEASE,
    "poison": "The node could not execute it. See `lull-node quarantine`, then fix or cancel it.",
}


def reason_of(answer: wire.Receipt | wire.Problem) -> str:
    if isinstance(answer, wire.Problem):
        return answer.code
    if not answer.is_settled:
        return "included" if answer.state == "included" else "pending"
    return answer.outcome or "poison"


def what_would_help(reason: str) -> str:
    return _HELP.get(reason, "The wallet does not guess at this cause. Look into it, then decide.")
