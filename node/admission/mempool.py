"""First in, first out: no reordering, replacement or eviction, and no idea of nonces."""

from collections import deque
from collections.abc import Iterator

from node.tracking.submission import Submission

CAPACITY = 10_000


class Mempool:
    """The submissions that have passed the door and wait for a block. It is lost at a restart."""

    def __init__(self) -> None:
        self._queue: deque[Submission] = deque()
        self.drained = 0  # Gives each entry a place in line that does not shift.

    def __len__(self) -> int:
        return len(self._queue)

    def __iter__(self) -> Iterator[Submission]:
        return iter(self._queue)

    def offer(self, submission: Submission) -> bool:
        """Queues a submission. False if the pool is full."""
        if len(self._queue) >= CAPACITY:
            return False
        self._queue.append(submission)
        return True

    def drain(self, limit: int) -> list[Submission]:
        """Takes out the oldest, up to `limit`."""
        count = min(limit, len(self._queue))
        self.drained += count
        return [self._queue.popleft() for _ in range(count)]
