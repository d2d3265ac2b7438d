"""Lets requests wait for the chain to change."""

from collections.abc import Callable, Sequence

import trio

from node.errors import Refusal
from node.tracking.submission import Submission


class Waiters:
    """The waiting requests. Each commit wakes them all, to check their conditions again."""

    def __init__(self) -> None:
        self._parked = trio.lowlevel.ParkingLot()
        self._reorgs = 0
        self.reverts = 0
        self.is_closing = False

    async def until(self, condition: Callable[[], bool], seconds: float) -> None:
        """Returns when the condition holds, the time is up or the node is stopping.

        Raises `Refusal` if a dev chain is reverted meanwhile.
        """
        reverts = self.reverts
        with trio.move_on_after(seconds):
            while not (condition() or self.is_closing):
                await self._parked.park()
                self.check_not_reverted(reverts)

    async def until_settled(self, submissions: Sequence[Submission], seconds: float) -> None:
        """Waits like `until` for all to be final or dropped.

        Raises `Refusal` if a reorg hits one.
        """
        reorgs = self._reorgs

        def are_settled() -> bool:
            if self._reorgs != reorgs and any(each.is_forgotten for each in submissions):
                detail = "A reorg removed a transaction from its block. Look it up again."
                raise Refusal("reverted", detail)
            # They settle in order, so checking the last first usually ends the search at once.
            return all(each.is_settled for each in reversed(submissions))

        if are_settled():
            return
        # The pass that settles them has often been woken already. A turn costs less than a timer.
        reverts = self.reverts
        await trio.lowlevel.checkpoint()
        self.check_not_reverted(reverts)
        if not are_settled():
            await self.until(are_settled, seconds)

    def check_not_reverted(self, reverts: int) -> None:
        """Raises `Refusal` if there was a revert since `reverts` was read."""
        if self.reverts != reverts:
            raise Refusal("reverted", "The chain was reverted during this request. Ask again.")

    def notify(self) -> None:
        self._parked.unpark_all()

    def notify_reverted(self) -> None:
        self.reverts += 1
        self.notify()

    def notify_reorg(self) -> None:
        self._reorgs += 1
        self.notify()

    def close(self) -> None:
        """Ends every wait, now and from now on."""
        self.is_closing = True
        self.notify()
