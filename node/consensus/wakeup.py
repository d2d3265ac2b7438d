"""The wake-up signal, which is the only thing that wakes the consensus loop."""

from collections import Counter
from typing import Literal

import trio

Trigger = Literal["submit", "heartbeat", "dev"]


class Wakeup:
    """The signal that the loop sleeps on. It counts signals, and those that woke the loop."""

    def __init__(self) -> None:
        self._sleeper = trio.lowlevel.ParkingLot()
        self.signals: Counter[Trigger] = Counter()
        self.wakeups: Counter[Trigger] = Counter()

    def signal(self, trigger: Trigger) -> None:
        """Wakes the loop if it is asleep. A running loop finds the work before it sleeps again."""
        self.signals[trigger] += 1
        if self._sleeper and self._sleeper.unpark():
            self.wakeups[trigger] += 1

    async def sleep(self) -> None:
        """Waits for a signal. No other task runs before the wait begins, so none is missed."""
        await self._sleeper.park()
