"""Where a payment stands, what the node can say of it, and what follows.

A payment is made by attempts: signed bytes, each with a nonce. An attempt that has left may arrive
at any time until it is dead, so no answer about an attempt ever settles the payment. Only the
ledger does that, by holding the payment's key or by lacking it when every attempt is dead.

    READY --signed--> IN_DOUBT <--> ACCEPTED        any state --key taken--> DONE
      ^                  |             |                                     CANCELLED
      `---- try again ---+-------------'                                     CONFLICT
                         `-- dead end --> STOPPED --> PARKED     any state --all dead--> FAILED

Signing again is always safe, because the chain lets a key pay once. It is put off while an attempt
is on its way only to save a fee. Every other kind takes the same way. For a settle, the hold that
it names stands in for a key, since a hold is settled once.
"""

from enum import Enum, StrEnum, auto

from chain import wire
from chain.outcome import KEY_TAKEN, Outcome

RETRY_LIMIT = 20
LOST = "lost_in_restore"  # The reason of what was done, until the ledger went back to a backup.


class State(StrEnum):
    """Where a payment stands. The outbox stores these names."""

    READY = "ready"  # No attempt is known to be on its way.
    IN_DOUBT = "in_doubt"  # One has left, and its end is not known. Look before signing again.
    ACCEPTED = "accepted"  # The node has one, which is not final.
    STOPPED = "stopped"  # No more will be made. The ledger is still to be asked.
    PARKED = "parked"  # The ledger lacks it, and it is for a person to decide.
    DONE = "done"
    CANCELLED = "cancelled"
    CONFLICT = "conflict"  # Its key has done something else.
    FAILED = "failed"  # Its key is free, and every attempt is dead.


class News(Enum):
    """What the wallet has done or learnt. `news_of` sorts the node's codes into these."""

    SIGNED = auto()
    ACCEPTED = auto()
    SILENCE = auto()  # Nothing that can be relied on: look it up, and ask the ledger.
    RACE = auto()  # Counts against the deadline alone: twenty senders may need twenty rounds.
    NO_ROOM = auto()  # The node's trouble, and nothing to do with this payment.
    SETBACK = auto()
    DEAD_END = auto()  # Also any code that this version does not know. It never guesses.
    HELD_BACK = auto()  # The ledger lacks it, and it must not go out without a person's word.
    ALL_DEAD = auto()
    PROVED = auto()
    KEY_CANCELLED = auto()
    KEY_CONFLICT = auto()


SETTLED = frozenset({State.DONE, State.CANCELLED, State.CONFLICT, State.FAILED})

_FROM_THE_LEDGER = {
    News.PROVED: State.DONE,
    News.KEY_CANCELLED: State.CANCELLED,
    News.KEY_CONFLICT: State.CONFLICT,
    News.ALL_DEAD: State.FAILED,
}
_OF_AN_ATTEMPT = {
    News.ACCEPTED: State.ACCEPTED,
    News.SILENCE: State.IN_DOUBT,
    News.RACE: State.READY,
    News.NO_ROOM: State.READY,
    News.SETBACK: State.READY,
    News.DEAD_END: State.STOPPED,
}
_TRANSITIONS: dict[State, dict[News, State]] = {
    State.READY: {
        News.SIGNED: State.IN_DOUBT,
        News.ACCEPTED: State.ACCEPTED,  # An attempt of an earlier call, or of another process.
        News.DEAD_END: State.STOPPED,  # Before signing: no funds, or no time.
        News.HELD_BACK: State.PARKED,
        **_FROM_THE_LEDGER,
    },
    State.IN_DOUBT: _OF_AN_ATTEMPT | _FROM_THE_LEDGER,
    State.ACCEPTED: _OF_AN_ATTEMPT | _FROM_THE_LEDGER,
    State.STOPPED: {News.HELD_BACK: State.PARKED, **_FROM_THE_LEDGER},
    State.PARKED: _FROM_THE_LEDGER,
}

# Any copy of the request would be refused alike. That is not so for lack of room: a proxy may have
# repeated the request, and the other copy may yet get in.
REFUSED_FOR_GOOD = frozenset(
    {"too_large", "malformed", "wrong_chain", "bad_signature"}
    | {"unauthorized", "foreign_host", "foreign_origin", "wrong_content_type"}
)
FENCE_FAILURES = frozenset(
    {Outcome.NO_LEASE, Outcome.STALE_TOKEN, Outcome.UNKNOWN_TOKEN, Outcome.LEASE_ENDED}
)
_NEWS_OF_REASON: dict[str, News] = {
    **dict.fromkeys(["pending", "included"], News.ACCEPTED),
    **dict.fromkeys(["reply_lost", "duplicate", "reverted", "storage_failed"], News.SILENCE),
    **dict.fromkeys([Outcome.OK, Outcome.HOLD_SETTLED, *KEY_TAKEN], News.SILENCE),  # Until proved.
    **dict.fromkeys([Outcome.NONCE_TOO_LOW, Outcome.NONCE_TOO_HIGH, "batch_too_large"], News.RACE),
    **dict.fromkeys(["unreachable", "pool_full", "busy", "too_slow"], News.NO_ROOM),
    **dict.fromkeys(["forgotten", Outcome.EXPIRED], News.SETBACK),
}


def after(state: State, news: News) -> State:
    """Raises on news that cannot come in this state, which would be a bug."""
    try:
        return _TRANSITIONS[state][news]
    except KeyError:
        raise RuntimeError(f"A payment that is {state} cannot hear {news.name}.") from None


def reason_of(answer: wire.Receipt | wire.Problem) -> str:
    if isinstance(answer, wire.Problem):
        return answer.code
    if not answer.is_settled:
        return "included" if answer.state == "included" else "pending"
    return answer.outcome or "poison"


def news_of(reason: str) -> News:
    return _NEWS_OF_REASON.get(reason, News.DEAD_END)
