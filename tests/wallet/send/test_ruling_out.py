"""A payment has failed only if no attempt at it can still succeed."""

import pytest
from msgspec.structs import replace

from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Fence
from tests.support.sending import attempt, briefing, sent
from tests.support.signing import transfer
from wallet.send.instruction import instruction_in
from wallet.send.policy import Covers
from wallet.send.reasons import Refusal
from wallet.send.ruling_out import conclude, is_dead
from wallet.send.states import State


def is_dead_by(transaction, **facts):
    return is_dead(transaction, instruction_in(transaction), briefing(**facts))


def test_an_attempt_dies_with_its_own_nonce_and_no_other():
    of_the_key, of_the_account = attempt(nonce=3), attempt(nonce=3, version=1)
    assert is_dead_by(of_the_key, key_nonces={"k": 4})
    assert not is_dead_by(of_the_key, key_nonces={"k": 3, "other": 4}, nonce=4)
    assert is_dead_by(of_the_account, nonce=4)
    assert not is_dead_by(of_the_account, key_nonces={"k": 4}, nonce=3, next_nonce=4)


def test_an_attempt_dies_only_once_a_final_block_is_past_its_expiry():
    assert not is_dead_by(attempt(expires_ms=50), final_time_ms=50, time_ms=99)
    assert is_dead_by(attempt(expires_ms=50), final_time_ms=51)


@pytest.mark.parametrize(
    ("resource", "token", "expires_ms", "expected"),
    [
        ("job", 6, 2000, True),
        ("job", 5, 1000, True),
        ("job", 5, 1001, False),
        ("job", 4, 1, False),  # The next lease will have the attempt's token.
        ("other", 6, 1, False),
    ],
)
def test_a_fenced_attempt_dies_with_its_lease(resource, token, expires_ms, expected):
    leases = {resource: wire.Lease(resource, "runner", "", token, expires_ms, live=False)}
    fenced = attempt(transfer(key="k", fence=Fence("job", 5)))
    assert is_dead_by(fenced, leases=leases, final_time_ms=1000) == expected


@pytest.mark.parametrize(
    ("covers", "known", "facts", "state"),
    [
        (Covers.JOURNAL, {}, {}, State.FAILED),
        (Covers.JOURNAL, {}, {"final_time_ms": 50}, State.IN_DOUBT),
        (Covers.JOURNAL, {"has_lost_attempts": True}, {}, State.IN_DOUBT),
        (Covers.JOURNAL, {"reason": Outcome.OK}, {}, State.IN_DOUBT),
        (Covers.JOURNAL, {"effect": wire.Effect("k", "paid", "", 1, 1)}, {}, State.IN_DOUBT),
        (Covers.NONCE, {}, {}, State.IN_DOUBT),
        (Covers.NONCE, {}, {"key_nonces": {"k": 1}}, State.FAILED),
        (Covers.NONCE, {}, {"has_account": False}, State.FAILED),
        (Covers.NONCE, {"reason": Refusal.MALFORMED}, {}, State.FAILED),
        (Covers.NOTHING, {}, {"key_nonces": {"k": 1}}, State.IN_DOUBT),
    ],
)
def test_an_expired_attempt_is_a_failure_only_if_no_other_can_pay(covers, known, facts, state):
    progress = replace(sent(attempt(expires_ms=50), State.STOPPING, covers=covers), **known)
    conclude(progress, briefing(**facts))
    assert progress.state is state
