"""The timer that asks for an empty block when the chain has been idle."""

import math

import trio

from node.consensus.clock import Clock
from node.consensus.wakeup import Wakeup
from node.store.ledger import Ledger


class Heartbeat:
    """Signals the loop once the newest block is `seconds` old, by the chain's clock."""

    def __init__(self, seconds: float, ledger: Ledger, clock: Clock, wakeup: Wakeup) -> None:
        self._interval_ms = round(seconds * 1000)
        self._ledger = ledger
        self._clock = clock
        self._wakeup = wakeup
        self._timer = trio.CancelScope()

    @property
    def due_ms(self) -> int:
        return self._ledger.tip.newest.header.time_ms + self._interval_ms

    def is_due(self) -> bool:
        return self._clock.now_ms() >= self.due_ms

    async def run(self) -> None:
        while True:
            with trio.CancelScope() as self._timer:
                self.rearm()
                await trio.sleep_forever()

    def postpone(self) -> None:
        """Restarts the timer after a block, unless it is running.

        If it fires early, `run` resets it.
        """
        if self._timer.deadline == math.inf:
            self.rearm()

    def rearm(self) -> None:
        """Sets the timer anew. Call it when the clock has moved, or the chain has gone back."""
        left_ms = self.due_ms - self._clock.now_ms()
        self._timer.deadline = trio.current_time() + left_ms / 1000 if left_ms > 0 else math.inf
        if left_ms <= 0:
            self._wakeup.signal("heartbeat")
