"""The root trigger: the only thing that wakes the consensus loop."""

from collections import Counter
from typing import Literal

import trio

Trigger = Literal["submit", "heartbeat", "dev"]


class Wakeup:
    """Where the loop sleeps. It counts each trigger's signals, and those that found it asleep."""

    def __init__(self) -> None:
        self._sleeper = trio.lowlevel.ParkingLot()
        self.signals: Counter[Trigger] = Counter()
        self.wakeups: Counter[Trigger] = Counter()

    def signal(self, trigger: Trigger) -> None:
        """Never waits. While the loop runs this is only recorded: its last check finds the work."""
        self.signals[trigger] += 1
        if self._sleeper and self._sleeper.unpark():
            self.wakeups[trigger] += 1

    async def sleep(self) -> None:
        """Asleep before any other task can run, so no signal falls between a check and this."""
        await self._sleeper.park()
