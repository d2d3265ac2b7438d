"""The states of an instruction in the loop, and every transition between them.

Once an attempt has been sent, it may reach the node at any time, so a timeout proves nothing. A
payment is paid when the ledger holds its effect key. It has failed when the ledger lacks that key
and every attempt is dead. Signing a new attempt is always safe, because the chain lets each effect
key pay once.

    OPEN <--> ACCEPTED
     |  \\         |                         any of these four --key taken--> MADE or TAKEN
     v   v        v
    DOOMED     STOPPING --look at the journal, then read--> FAILED or IN_DOUBT
"""

from enum import StrEnum, auto


class State(StrEnum):
    """Where an instruction stands."""

    OPEN = auto()  # It is to be sent, or sent again.
    ACCEPTED = auto()  # The node has an attempt, which is not final.
    DOOMED = auto()  # Preflight expects it to fail. It is sent only to kill earlier attempts.
    STOPPING = auto()  # Nothing more is sent. The journal and the ledger give the verdict.
    MADE = auto()
    TAKEN = auto()  # Its effect key was cancelled, or used for something else.
    FAILED = auto()  # Its key is free, and every attempt is dead.
    IN_DOUBT = auto()  # Its key is free, and an attempt may still arrive.
    VETOED = auto()


class Event(StrEnum):
    """What a trip has done or found out."""

    SENT = auto()
    ACCEPTED = auto()
    RETRY = auto()  # The attempt did not succeed, and another may.
    FAILURE_PREDICTED = auto()
    GIVEN_UP = auto()  # The attempt failed for good, or the retries or the time ran out.
    VETOED = auto()
    PROVED = auto()  # The ledger holds this very instruction.
    KEY_TAKEN = auto()
    RULED_OUT = auto()
    NOT_RULED_OUT = auto()


# The ledger may show a key as taken at any read, and the time may run out at any moment.
_AT_ANY_TIME = {
    Event.PROVED: State.MADE,
    Event.KEY_TAKEN: State.TAKEN,
    Event.GIVEN_UP: State.STOPPING,
}
# Only an instruction that is about to be signed goes through the veto and preflight.
_BEFORE_SENDING = {
    Event.VETOED: State.VETOED,
    Event.FAILURE_PREDICTED: State.DOOMED,
    Event.ACCEPTED: State.ACCEPTED,
    Event.SENT: State.OPEN,
    Event.RETRY: State.OPEN,
}
# Only an instruction that has no attempt on its way can get a verdict while its key is free.
_VERDICTS = {
    Event.RULED_OUT: State.FAILED,
    Event.NOT_RULED_OUT: State.IN_DOUBT,
}

# A state that is not listed here is final.
TRANSITIONS: dict[State, dict[Event, State]] = {
    State.OPEN: _AT_ANY_TIME | _BEFORE_SENDING,
    State.ACCEPTED: _AT_ANY_TIME | {Event.ACCEPTED: State.ACCEPTED, Event.RETRY: State.OPEN},
    State.DOOMED: _AT_ANY_TIME | _BEFORE_SENDING | _VERDICTS,
    # The last read may bring a late outcome, such as `already_applied`, that needs one more.
    State.STOPPING: _AT_ANY_TIME | _VERDICTS | {Event.RETRY: State.OPEN},
}


def state_after(state: State, event: Event) -> State:
    """Returns the next state. Raises `RuntimeError` if the event cannot happen in this one."""
    try:
        return TRANSITIONS[state][event]
    except KeyError:
        raise RuntimeError(f"{event.name} cannot happen in the state {state.name}.") from None
