"""Each answer moves an instruction on, and its verdict says all that is known."""

import pytest
from msgspec.structs import replace

from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Release
from tests.support.sending import attempt, briefing, sent
from tests.support.signing import settle
from wallet import BadInput, Unreachable
from wallet.send.policy import RETRY_LIMIT, Retries
from wallet.send.reasons import Refusal, Stage
from wallet.send.states import State
from wallet.send.verdict import Accepted, Failed, InDoubt, Made, Taken, Unsent

PAYMENT = attempt()
HASH = PAYMENT.hash.hex()
EFFECT = wire.Effect("k", "paid", HASH, 1, 1)
HOLD = wire.Effect("h", "held", "", 1, 1)
TROUBLE = Unreachable("The node is down.")


def receipt(state="final", outcome=None):
    return wire.Receipt(HASH, state, outcome=outcome)


@pytest.mark.parametrize(
    ("answer", "is_proved", "state", "keeps_its_bytes"),
    [
        (receipt("pending"), False, State.ACCEPTED, True),
        (receipt("included", "ok"), False, State.ACCEPTED, True),
        (receipt("final", "ok"), True, State.MADE, True),
        (receipt("final", "ok"), False, State.STOPPING, True),
        (receipt("final", "insufficient_funds"), True, State.STOPPING, True),
        (receipt("final", "already_applied"), True, State.OPEN, False),
        (receipt("final", "nonce_too_low"), False, State.OPEN, False),
        (receipt("dropped", "fee_unaffordable"), False, State.OPEN, True),
        (receipt("dropped"), False, State.STOPPING, True),
    ],
)
def test_only_a_proved_success_makes_a_payment(answer, is_proved, state, keeps_its_bytes):
    progress = sent(PAYMENT)
    progress.on_receipt(answer, is_proved)
    assert (progress.state, progress.receipt) == (state, answer)
    assert progress.attempt == (PAYMENT if keeps_its_bytes else None)


@pytest.mark.parametrize(("is_proved", "state"), [(True, State.MADE), (False, State.STOPPING)])
def test_any_proved_outcome_ends_a_lease_operation(is_proved, state):
    progress = sent(attempt(Release("job", bytes(32)), version=1))
    progress.on_receipt(receipt("final", "not_holder"), is_proved)
    assert (progress.state, progress.reason) == (state, Outcome.NOT_HOLDER)


@pytest.mark.parametrize(
    ("reason", "waits_for_room", "state"),
    [
        (Refusal.POOL_FULL, False, State.STOPPING),
        (Refusal.POOL_FULL, True, State.OPEN),
        (Stage.REPLY_LOST, False, State.OPEN),
    ],
)
def test_retries_end_at_the_limit_unless_they_are_free(reason, waits_for_room, state):
    progress = sent(PAYMENT, retries=Retries(waits_for_room=waits_for_room))
    for _ in range(RETRY_LIMIT):
        assert progress.state is State.OPEN
        progress.on_refusal(reason)
    assert (progress.state, progress.reason) == (state, reason)


def test_a_success_names_the_attempt_that_this_call_signed():
    known = {"receipt": receipt(), "effect": EFFECT, "hold": HOLD, "briefing": briefing()}
    progress = replace(sent(PAYMENT, State.MADE, waits_for_finality=False), **known)
    instruction = progress.instruction
    assert progress.verdict() == Made(instruction, attempt=PAYMENT, **known)
    progress.state = State.ACCEPTED
    assert progress.verdict() == Accepted(instruction, receipt(), PAYMENT, HOLD)
    progress.own = {}
    assert progress.verdict() == Accepted(instruction, receipt(), None, HOLD)


def test_a_taken_key_shows_what_took_it():
    progress = replace(sent(PAYMENT, State.TAKEN), effect=EFFECT, receipt=receipt())
    assert progress.verdict() == Taken(progress.instruction, EFFECT, HASH, receipt())


def test_a_failure_lists_every_dead_attempt_and_what_explains_it():
    own, reason = attempt(settle(5)), Outcome.OVER_HOLD
    progress = replace(sent(own, State.FAILED), reason=reason, receipt=receipt(), balance=7)
    progress.attempts["earlier"] = attempt(settle(4))
    progress.briefing = briefing(holds={progress.instruction.hold_name: HOLD})
    dead = [own.hash.hex(), "earlier"]
    expected = Failed(progress.instruction, reason, dead, dead[0], receipt(), 7, HOLD)
    assert progress.verdict() == expected


def test_what_never_left_is_unsent_unless_an_attempt_may_be_hidden():
    progress = replace(sent(PAYMENT), attempts={}, reason=Stage.UNREACHABLE)
    known = progress.instruction, Stage.UNREACHABLE
    assert progress.verdict(TROUBLE) == Unsent(*known, [HASH], TROUBLE)
    progress.has_lost_attempts = True
    assert progress.verdict(TROUBLE) == InDoubt(
        *known, HASH, trouble=TROUBLE, has_signed=True, has_lost_attempts=True
    )


def test_an_earlier_call_s_attempt_leaves_a_doubt_although_this_call_signed_nothing():
    progress = replace(sent(PAYMENT), own={}, reason=Stage.UNREACHABLE)
    expected = InDoubt(progress.instruction, Stage.UNREACHABLE, HASH, trouble=TROUBLE)
    assert progress.verdict(TROUBLE) == expected


def test_a_veto_is_the_trouble_and_does_not_hide_an_earlier_attempt():
    veto = BadInput("Its cancel is in the queue.")
    progress = replace(sent(PAYMENT, State.VETOED), own={}, error=veto)
    known = progress.instruction, Stage.UNSENT
    assert progress.verdict(TROUBLE) == InDoubt(*known, HASH, trouble=veto)
    progress.attempts = {}
    assert progress.verdict(TROUBLE) == Unsent(*known, [], veto)


@pytest.mark.parametrize("state", [State.FAILED, State.IN_DOUBT])
def test_a_payment_that_never_reached_the_node_is_unsent_and_has_not_failed(state):
    progress = replace(sent(PAYMENT, state), attempts={}, reason=Stage.UNREACHABLE)
    expected = Unsent(progress.instruction, Stage.UNREACHABLE, [HASH], TROUBLE)
    assert progress.verdict(TROUBLE) == expected


@pytest.mark.parametrize(
    ("attempts", "reason"), [({HASH: PAYMENT}, Stage.UNREACHABLE), ({}, Outcome.INSUFFICIENT_FUNDS)]
)
def test_a_payment_that_was_sent_or_refused_for_a_cause_has_failed(attempts, reason):
    progress = replace(sent(PAYMENT, State.FAILED), attempts=attempts, reason=reason)
    assert progress.verdict() == Failed(progress.instruction, reason, [HASH], HASH)


def test_an_accepted_attempt_is_a_doubt_for_a_caller_that_waits_for_finality():
    pending = receipt("pending")
    progress = replace(sent(PAYMENT, State.ACCEPTED, waits_for_finality=True), receipt=pending)
    expected = InDoubt(progress.instruction, Stage.UNSENT, HASH, pending, has_signed=True)
    assert progress.verdict() == expected


@pytest.mark.parametrize("state", [State.MADE, State.TAKEN])
def test_no_verdict_is_given_without_its_evidence(state):
    with pytest.raises(RuntimeError, match="lacks its evidence"):
        sent(PAYMENT, state).verdict()


def test_an_effect_that_is_not_proved_leaves_a_doubt_that_quotes_the_node():
    progress = replace(sent(PAYMENT), own={}, attempts={}, effect=EFFECT)
    assert progress.verdict(TROUBLE) == InDoubt(progress.instruction, Outcome.OK, trouble=TROUBLE)


@pytest.mark.parametrize(
    ("state", "balance", "is_doomed"),
    [(State.IN_DOUBT, 0, True), (State.IN_DOUBT, None, False), (State.DOOMED, 0, False)],
)
def test_a_doubt_says_whether_preflight_is_what_stopped_it(state, balance, is_doomed):
    known = {"receipt": receipt("pending"), "was_repeated": True}
    progress = replace(sent(PAYMENT, state), balance=balance, **known)
    assert progress.verdict() == InDoubt(
        progress.instruction, Stage.UNSENT, HASH, has_signed=True, is_doomed=is_doomed, **known
    )
