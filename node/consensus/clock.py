"""The chain's clock."""

import time
from collections.abc import Callable

import trio


class Clock:
    """The wall clock, but never less than the last block's time plus the time elapsed since.

    A wall clock that was set back must not freeze it, or leases would never end.
    """

    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self._wall = wall
        self.offset_ms = 0  # From the wall clock. Only dev controls move it.
        self._floor_lead_ms = float("-inf")  # How far the floor is ahead of Trio's clock.

    def restart(self, last_block_ms: int, offset_ms: int) -> None:
        self.offset_ms = offset_ms
        self._floor_lead_ms = last_block_ms - _elapsed_ms()

    def now_ms(self) -> int:
        return round(max(self.wall_ms() + self.offset_ms, _elapsed_ms() + self._floor_lead_ms))

    def stamp_block(self) -> int:
        # The floor keeps its fractions, or blocks under a millisecond apart would stop time.
        elapsed_ms = _elapsed_ms()
        self._floor_lead_ms = max(self._floor_lead_ms, self.wall_ms() + self.offset_ms - elapsed_ms)
        return round(elapsed_ms + self._floor_lead_ms)

    def wall_ms(self) -> int:
        return round(self._wall() * 1000)


def _elapsed_ms() -> float:
    return trio.current_time() * 1000
