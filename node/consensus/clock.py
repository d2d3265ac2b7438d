"""The chain's clock. It never stops or goes back, because leases must end on time."""

import logging
import time
from collections.abc import Callable

import trio

from chain.text.display import format_duration, format_time
from node.errors import NodeError

DAY_MS = 24 * 60 * 60 * 1000
LONGEST_JUMP_MS = DAY_MS
LONGEST_GAP_DAYS = 30
PACE_WHEN_AHEAD = 0.9
NOTABLE_MS = 1000

_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

log = logging.getLogger(__name__)


def seconds_since_boot() -> float:
    """Returns a time that nobody can set, and that keeps counting while the machine sleeps."""
    return time.clock_gettime(_SINCE_BOOT)


def seconds_suspended() -> float:
    """Returns how long the machine has slept, which Trio's clock leaves out."""
    return round(seconds_since_boot() - time.monotonic())


def check_not_long_after(last_block_ms: int, now_ms: int) -> None:
    """Raises `NodeError` if so much time has passed that the wall clock may well be wrong."""
    if (gap_ms := now_ms - last_block_ms) > LONGEST_GAP_DAYS * DAY_MS:
        raise NodeError(
            f"The clock says {format_time(now_ms)}, which is {format_duration(gap_ms)} after the "
            f"last block, of {format_time(last_block_ms)}. A block's date can never be taken "
            "back, so nothing was signed. If the clock is right, start once with --accept-clock."
        )


class Clock:
    """Follows the wall clock, but guards against a wall clock that is set wrongly.

    A real chain does not follow a jump of over a day, and while it is ahead it runs a tenth slower
    until the two meet. A dev chain follows any jump forward, and stays ahead.
    """

    def __init__(
        self,
        wall: Callable[[], float] = time.time,
        suspended: Callable[[], float] = seconds_suspended,
    ) -> None:
        self._wall = wall
        self._suspended = suspended
        self._is_real = False
        # Floats, or rapid reads would round to no time passing.
        self._time_ms = self._read_at_ms = 0.0
        self._lead_ms = 0.0
        self.offset_ms = 0  # From the wall clock. Only dev controls move it.

    def restart(self, last_block_ms: int, offset_ms: int, is_real: bool = False) -> None:
        """Begins at the wall clock plus the offset, or at the last block's time if later."""
        self.offset_ms, self._is_real = offset_ms, is_real
        self._time_ms = max(last_block_ms, self.wall_ms() + offset_ms)
        self._read_at_ms = self._elapsed_ms()
        self.now_ms()

    def now_ms(self) -> int:
        """Returns the chain's time, which is never below an earlier reading since `restart`."""
        elapsed_ms, wall_ms = self._elapsed_ms(), self.wall_ms() + self.offset_ms
        passed_ms, self._read_at_ms = max(0, elapsed_ms - self._read_at_ms), elapsed_ms
        if not self._is_real:
            self._time_ms = max(wall_ms, self._time_ms + passed_ms)
        elif wall_ms - (self._time_ms + passed_ms) > LONGEST_JUMP_MS:
            self._time_ms += passed_ms
        else:
            self._time_ms = max(wall_ms, self._time_ms + passed_ms * PACE_WHEN_AHEAD)
        self._note_lead(self._time_ms - wall_ms if self._is_real else 0)
        return round(self._time_ms)

    def lead_ms(self) -> int:
        """Returns how far the chain is ahead of the wall clock. Below 0, it ignored a jump."""
        self.now_ms()
        return round(self._lead_ms)

    def wall_ms(self) -> int:
        return round(self._wall() * 1000)

    def _elapsed_ms(self) -> float:
        return (trio.current_time() + self._suspended()) * 1000

    def _note_lead(self, lead_ms: float) -> None:
        before, self._lead_ms = self._lead_ms, lead_ms if abs(lead_ms) >= NOTABLE_MS else 0
        if self._lead_ms < 0 <= before:
            log.warning(
                "The wall clock has jumped %s ahead, and the chain keeps its own time. Fix the "
                "clock or, if it is right, restart the node.",
                format_duration(round(-lead_ms)),
            )
        elif self._lead_ms > 0 >= before:
            log.warning(
                "The chain is %s ahead of the wall clock, and runs a tenth slower until they meet.",
                format_duration(round(lead_ms)),
            )
