"""The two waits that can delay a takeover although the lease is free."""

import math
from collections.abc import Callable

from node.consensus.clock import seconds_since_boot
from node.mirror.row import LeaseRow

OBJECT_SECONDS = 1.0  # For a node that is connected to read the mirror, and halt it.
FIRST_BACKOFF_SECONDS = 1.0
LONGEST_BACKOFF_SECONDS = 8.0


class ObjectionWait:
    """The time that other nodes get to halt a mirror that may have lost blocks unseen by this one.

    It begins when this node reconnects, or finds that the database is no longer the same. It ends
    early at a write under the lease, since the writer has made these checks itself.
    """

    def __init__(
        self, reconnect_seconds: float, now: Callable[[], float] = seconds_since_boot
    ) -> None:
        self.seconds = reconnect_seconds + OBJECT_SECONDS
        self._now = now
        self._last: LeaseRow | None = None
        self._was_cut_off = False
        self._end = -math.inf

    def note_failure(self) -> None:
        self._was_cut_off = True

    def observe(self, row: LeaseRow) -> None:
        """Notes a row that was just read."""
        if row.chain_id is None:  # Filling an empty mirror has its own rule.
            self._end = -math.inf
        elif self._was_cut_off or _is_other_database(self._last, row):
            self._end = self._now() + self.seconds
        elif self._last and row.writes > self._last.writes:
            self._end = -math.inf
        self._last, self._was_cut_off = row, False

    def is_over(self) -> bool:
        return self._now() >= self._end


class Backoff:
    """The pause before a node tries the lease again, while its writes keep failing.

    The first failure costs nothing. Each further one doubles the pause, until the chain grows.
    """

    def __init__(self, now: Callable[[], float] = seconds_since_boot) -> None:
        self._now = now
        self._height: int | None = None  # Of the chain, at the last failure.
        self._pause = 0.0
        self._end = -math.inf

    def note_failure(self, height: int) -> None:
        longer = min(max(2 * self._pause, FIRST_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS)
        self._pause = longer if height == self._height else 0
        self._height, self._end = height, self._now() + self._pause

    def is_over(self, height: int) -> bool:
        return height != self._height or self._now() >= self._end


def _is_other_database(last: LeaseRow | None, row: LeaseRow) -> bool:
    if last is None:  # A node that has just started has only the row to go by.
        return row.leased_on != row.server
    has_moved = last.home is not None and last.home != row.home
    return last.server != row.server or has_moved
