"""The mempool: a first-in, first-out queue that never reorders, replaces or evicts."""

from collections import deque
from collections.abc import Iterator

from node.tracking.submission import Submission

CAPACITY = 10_000


class Mempool:
    """The admitted transactions that are waiting for a block. They are lost at a restart."""

    def __init__(self) -> None:
        self._queue: deque[Submission] = deque()
        self.drained = 0  # How many have ever left, which keeps the API's page cursors stable.

    def __len__(self) -> int:
        return len(self._queue)

    def __iter__(self) -> Iterator[Submission]:
        return iter(self._queue)

    def offer(self, submission: Submission) -> bool:
        """Queues a submission. Returns False if the mempool is full."""
        if len(self._queue) >= CAPACITY:
            return False
        self._queue.append(submission)
        return True

    def drain(self, limit: int) -> list[Submission]:
        """Removes and returns the oldest submissions, up to `limit`."""
        count = min(limit, len(self._queue))
        self.drained += count
        return [self._queue.popleft() for _ in range(count)]
