"""Lets the processes that share a key take turns at its next nonce.

Left to race, all sign for the same nonce and one wins, so n of them waste n - 1 attempts on each
payment, and the unlucky starve. A turn is only advice: the door and the blocks know nothing of it.
"""

from collections import OrderedDict
from typing import NamedTuple
from weakref import WeakValueDictionary

import trio

from node.tracking.tracker import Tracker
from node.tracking.waiters import Waiters

TURN_SECONDS = 0.25  # All that a sender which dies or freezes in its turn can cost the others.


class _Turn(NamedTuple):
    nonce: int
    end: float  # By Trio's clock.


class Turns:
    """A line for each account. A turn ends once its nonce is used, or it is passed or lapses."""

    def __init__(self, tracker: Tracker, waiters: Waiters) -> None:
        self._tracker = tracker
        self._waiters = waiters
        self._lines = WeakValueDictionary[bytes, trio.StrictFIFOLock]()
        self._given = OrderedDict[bytes, _Turn]()  # The first to lapse stands first.

    async def take(self, sender: bytes, seconds: float) -> int | None:
        """The nonce of the caller's turn, or None if that has not come in time."""
        with trio.move_on_after(seconds):
            async with self._lines.setdefault(sender, trio.StrictFIFOLock()):
                if last := self._given.get(sender):
                    left = max(0, last.end - trio.current_time())
                    await self._waiters.until(lambda: self._has_ended(sender, last), left)
                return self._give(sender)
        return None

    def pass_on(self, sender: bytes, nonce: int) -> None:
        """Ends the turn for that nonce, if it has not ended."""
        if (turn := self._given.get(sender)) and turn.nonce == nonce:
            del self._given[sender]
            self.look_again()

    def look_again(self) -> None:
        """A turn may have ended. The next need not wait for a commit, which a pause puts off."""
        if self._lines:
            self._waiters.notify()

    def _has_ended(self, sender: bytes, turn: _Turn) -> bool:
        return sender not in self._given or self._tracker.next_nonce(sender) != turn.nonce

    def _give(self, sender: bytes) -> int:
        now = trio.current_time()
        self._given[sender] = turn = _Turn(self._tracker.next_nonce(sender), now + TURN_SECONDS)
        self._given.move_to_end(sender)
        while next(iter(self._given.values())).end <= now:
            self._given.popitem(last=False)
        return turn.nonce
