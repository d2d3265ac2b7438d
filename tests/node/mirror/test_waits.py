"""The waits before a takeover, on a clock that the test moves."""

import pytest

from node.mirror.waits import Backoff, ObjectionWait
from tests.node.mirror.rows import EMPTY, row_at


class Clock:
    seconds = 100.0

    def __call__(self):
        return self.seconds


def wait_after(*events):
    """Returns the wait and its clock after some rows. None stands for a failure."""
    wait = ObjectionWait(6, clock := Clock())
    for row in events:
        wait.observe(row) if row else wait.note_failure()
    return wait, clock


@pytest.mark.parametrize(
    "events",
    [
        [row_at(3), None, row_at(3)],
        [None, row_at(3)],
        [None, row_at(3, upload_height=6)],
        [row_at(3), None, row_at(3, writes=9)],
        [row_at(3), None, row_at(3), row_at(3, epoch=1, holder=None)],
        [row_at(3, writes=2), None, row_at(3, writes=2), row_at(3, writes=1)],
        [row_at(3), row_at(3, server="second", writes=9)],
        [row_at(3, server="second")],
        [row_at(3, place="there"), row_at(3, home="there", place="there")],
    ],
    ids=[
        "reconnected",
        "connected late",
        "back in an upload",
        "written to while cut off",
        "released since",
        "gone back since",
        "failed over behind a pooler",
        "started after a failover",
        "a copy was accepted",
    ],
)
def test_others_get_time_to_reconnect_and_object(events):
    wait, clock = wait_after(*events)
    clock.seconds += 6.99
    assert not wait.is_over()
    wait.observe(events[-1])
    clock.seconds = 107
    assert wait.is_over()


@pytest.mark.parametrize(
    "events",
    [
        [],
        [row_at(3)],
        [row_at(3), row_at(3)],
        [None, row_at(3), row_at(3, writes=1)],
        [None, row_at(3), EMPTY],
        [EMPTY, row_at(3)],
    ],
)
def test_there_is_no_wait_if_nothing_can_have_been_lost_unseen(events):
    assert wait_after(*events)[0].is_over()


def test_the_pause_doubles_to_a_limit_and_ends_when_the_chain_grows():
    backoff = Backoff(clock := Clock())
    assert backoff.is_over(3)
    for pause in (0, 1, 2, 4, 8, 8):
        backoff.note_failure(3)
        clock.seconds += pause - 0.25
        assert not backoff.is_over(3) and backoff.is_over(4)
        clock.seconds += 0.25
        assert backoff.is_over(3)
    backoff.note_failure(4)
    assert backoff.is_over(4)
