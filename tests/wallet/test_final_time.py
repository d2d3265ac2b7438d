"""Only a final block's time ends a hold or an attempt. The node's clock runs ahead of that."""

import pytest

from wallet import NotKnownYet


def leave_a_block_that_is_not_final(lull, seconds_later):
    lull.step()
    lull.time(seconds_later)


def test_a_hold_is_not_unpaid_while_a_settle_from_before_its_end_is_not_final(lull):
    lull.alice.hold("bob", 5, ttl=60, key="deposit")
    lull.pause()
    lull.bob.settle("alice", "deposit", 3, wait=False)
    leave_a_block_that_is_not_final(lull, seconds_later=61)
    with pytest.raises(NotKnownYet):
        lull.alice.payment("deposit")
    lull.step(2)
    assert lull.alice.payment("deposit").amount == 3


def test_an_attempt_has_not_expired_while_a_block_from_before_its_expiry_is_not_final(lull):
    lull.pause()
    lull.alice.send("bob", 5, key="rent", wait=False)
    leave_a_block_that_is_not_final(lull, seconds_later=3600)
    with pytest.raises(NotKnownYet):
        lull.alice.payment("rent")
    lull.step(2)
    assert lull.alice.payment("rent").amount == 5
