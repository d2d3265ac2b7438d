"""The table of transitions, and the rules that the verdicts rest on."""

import pytest

from wallet.send.states import TRANSITIONS, Event, State, state_after

FINAL = {State.MADE, State.TAKEN, State.FAILED, State.IN_DOUBT, State.VETOED}


@pytest.mark.parametrize("state", sorted(FINAL, key=str))
@pytest.mark.parametrize("event", Event)
def test_a_final_state_never_changes(state, event):
    with pytest.raises(RuntimeError, match="cannot happen"):
        state_after(state, event)


def test_nothing_fails_straight_from_a_state_with_an_attempt_on_its_way():
    sources = {state for state, moves in TRANSITIONS.items() if State.FAILED in moves.values()}
    assert sources == {State.DOOMED, State.STOPPING}


def test_nothing_is_sent_once_the_loop_has_given_up_or_the_node_has_accepted_it():
    senders = {state for state, moves in TRANSITIONS.items() if Event.SENT in moves}
    assert senders == {State.OPEN, State.DOOMED}


def test_only_a_proof_makes_an_instruction():
    events = {at for moves in TRANSITIONS.values() for at in moves if moves[at] is State.MADE}
    assert events == {Event.PROVED}
