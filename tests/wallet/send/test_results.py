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
