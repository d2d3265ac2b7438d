"""Version 2, whose nonce is that of its effect key."""

import pytest

from chain.encoding import Malformed
from chain.transaction import Acquire, Cancel, Release, Renew
from tests.support.memory_chain import FEE_KEY, MemoryChain
from tests.support.signing import ALICE, BOB, CAROL, hold, key_of, settle, signed, split, transfer


@pytest.fixture
def chain():
    return MemoryChain({ALICE: 1000, CAROL: 9})


def outcomes(chain, *attempts, sender=ALICE):
    return [chain.outcome(body, sender=sender, nonce=nonce, version=2) for body, nonce in attempts]


def test_different_keys_never_compete_and_leave_the_account_s_nonce_alone(chain):
    bodies = [transfer(key="t"), split({BOB: 1, CAROL: 1}, key="s"), hold(), Cancel("c")]
    assert outcomes(chain, *((body, 0) for body in bodies)) == ["ok"] * 4
    assert chain.nonce(ALICE) == 0


def test_two_attempts_with_one_key_and_nonce_exclude_each_other(chain):
    large, small = transfer(amount=5000, key="k"), transfer(key="k")
    assert outcomes(chain, (small, 1), (large, 0), (small, 0), (small, 1), (small, 2)) == [
        "nonce_too_high",
        "insufficient_funds",
        "nonce_too_low",
        "ok",
        "already_applied",
    ]
    assert chain.balance(ALICE) == 1000 - 3 * 10 - 1


def test_both_versions_share_the_effect_keys_and_no_nonce(chain):
    assert chain.outcome(transfer(key="one")) == "ok"
    assert outcomes(chain, (transfer(key="one"), 0), (transfer(key="two"), 0)) == [
        "already_applied",
        "ok",
    ]
    assert chain.outcome(transfer(key="two"), nonce=1) == "already_applied"


def test_nobody_can_use_up_another_s_nonce_for_a_settle(chain):
    chain.run(transfer(to=CAROL, amount=100))
    assert outcomes(chain, (hold(), 0), (settle(0), 0)) == ["ok", "not_payee"]
    assert outcomes(chain, (settle(5), 0), (transfer(key="h"), 0), sender=CAROL) == [
        "not_payee",
        "ok",
    ]
    assert outcomes(chain, (settle(35), 0), sender=BOB) == ["ok"]


def test_an_unpaid_fee_uses_the_nonce_and_changes_no_leaf(chain):
    leaves = chain.state.leaves()
    result = chain.run(transfer(key="k"), CAROL, nonce=0, version=2)
    assert (result.outcome, result.fee, chain.state.leaves()) == ("fee_unpaid", 0, leaves)
    assert chain.state.account(FEE_KEY.public) is None
    chain.run(transfer(to=CAROL, amount=100))
    assert outcomes(chain, (transfer(key="k"), 0), (transfer(key="k"), 1), sender=CAROL) == [
        "nonce_too_low",
        "ok",
    ]


def test_a_sender_with_no_account_fails_for_free_as_in_version_1(chain):
    attempt = transfer(key="k"), 0
    assert outcomes(chain, attempt, attempt, sender=key_of("new")) == ["fee_unaffordable"] * 2


@pytest.mark.parametrize(
    "body",
    [
        transfer(),
        split({BOB: 1, CAROL: 1}),
        Acquire("job", "me", 1),
        Renew("job", bytes(32), 1),
        Release("job", bytes(32)),
    ],
)
def test_what_has_no_key_is_malformed(body):
    with pytest.raises(Malformed, match="needs an effect key"):
        signed(bytes(32), 0, body, version=2)
