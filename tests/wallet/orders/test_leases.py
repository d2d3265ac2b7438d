from decimal import Decimal

import pytest

from tests.support.stand_ins import (
    hurried_wallet,
)
from wallet import (
    FencedOut,
    LeaseHeld,
    LeaseLapsed,
    NotPaid,
)
from wallet.send.policy import RETRY_LIMIT


def test_a_lease_s_nonce_races_count_against_the_deadline_and_not_the_retry_limit(lull):
    def lose_the_race(send, body):
        if transport.submissions <= RETRY_LIMIT + 5:
            lull.alice.lease(f"other {transport.submissions}")
        return send()

    alice, transport = hurried_wallet(lull, lose_the_race)
    assert alice.lease("job").token == RETRY_LIMIT + 6


def test_a_lease_is_held_renewed_and_released(lull):
    with lull.alice.lease("job", ttl=100) as lease:
        assert lull.alice.send("bob", 1, fence=lease.fence).outcome == "ok"
        with pytest.raises(LeaseHeld, match=lease.holder):
            lull.alice.lease("job", wait=False)
        for _ in range(3):
            lull.time(60)
            lease.keep()
    assert lull.alice.lease("job", wait=False).token > lease.token


def test_a_worker_that_was_replaced_moves_and_releases_nothing(lull):
    with lull.alice.lease("job", ttl=10) as old:
        lull.time(10)
        with pytest.raises(LeaseLapsed):
            old.keep()
        new = lull.alice.lease("job", ttl=1000)
        with pytest.raises(FencedOut):
            old.keep()
        with pytest.raises(NotPaid) as error:
            lull.alice.send("bob", 1, fence=old.fence)
    assert (error.value.code, lull.bob.balance()) == ("stale_token", 1_000_000)
    new.keep()


@pytest.mark.parametrize("fault", ["lose_reply", "forget"])
def test_a_doubtful_acquire_takes_the_lease_once(lull, fault):
    lull.faults(fault, 2)
    assert hurried_wallet(lull)[0].lease("job").token == 1
    assert lull.alice.balance() == Decimal("999999.9999")


def test_a_request_that_a_proxy_repeats_takes_and_releases_a_lease_once(lull):
    alice, _ = hurried_wallet(lull, lambda send, body: send() and send())
    lease = alice.lease("job", holder="w1")
    lease.release()
    assert not alice.send("bob", 1).already_paid
    assert [each.kind for each in alice.history()] == ["transfer", "release", "acquire"]
