"""Deadlines and jittered backoff."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from wallet.errors import BadInput, LullError, is_transient
from wallet.remote.runtime import Runtime

DAY_SECONDS = 86_400
CENTURY_SECONDS = 100 * 366 * DAY_SECONDS
DEFAULT_TIMEOUT_SECONDS = 10.0
GRACE_SECONDS = 1.0  # Extra time after a deadline, to finish a request and read once more.
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
# A standby takes over after 3 seconds, and a payment should then go through within one more.
LONGEST_PAUSE_FOR_A_NODE_SECONDS = 0.4
LONGEST_WAIT_SECONDS = 2.0  # Of one long poll.

T = TypeVar("T")

_in_force: ContextVar["Deadline | None"] = ContextVar("deadline", default=None)


class Deadline:
    """The time that a piece of work has left, and how long it pauses between tries."""

    def __init__(self, runtime: Runtime, seconds: float) -> None:
        if not (isinstance(seconds, int | float) and seconds >= 0):
            raise BadInput(f"A timeout is a number of seconds, and cannot be {seconds!r:.40}.")
        self._runtime = runtime
        self._seconds = seconds
        self.renew()

    def renew(self) -> None:
        """Restarts the timeout and the backoff, after progress was made."""
        self._end = self._runtime.now() + self._seconds
        self._pause = FIRST_PAUSE_SECONDS

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the clock, as while a person types a password."""
        left = self.left
        yield
        self._end = self._runtime.now() + left

    @property
    def left(self) -> float:
        return max(0.0, self._end - self._runtime.now())

    @property
    def is_over(self) -> bool:
        return not self.left

    @property
    def cutoff(self) -> float:
        """The time at which even a request in progress is abandoned."""
        return self._end + GRACE_SECONDS

    @property
    def long_poll(self) -> float:
        return min(self.left, LONGEST_WAIT_SECONDS)

    def jittered(self, seconds: float = FIRST_PAUSE_SECONDS) -> float:
        return min(self.left, self._runtime.between(seconds / 2, seconds))

    def backoff(self, error: Exception | None = None) -> float:
        """Returns how long to pause: longer each time, plus the wait that `error` asks for.

        No pause goes past the deadline.
        """
        pause, self._pause = self._pause, min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        if isinstance(error, LullError) and error.code in ("unreachable", "standby"):
            pause = min(pause, LONGEST_PAUSE_FOR_A_NODE_SECONDS)
        asked = error.retry_after if isinstance(error, LullError) else 0
        return min(self.left, asked + self.jittered(pause))

    async def retry(self, read: Callable[[], Awaitable[T]]) -> T:
        """Returns `read`'s result, and repeats it after transient errors until time is up."""
        while True:
            try:
                with self.in_force():
                    return await read()
            except LullError as error:
                if self.is_over or not is_transient(error):
                    raise
                import logging  # A command that meets no trouble starts sooner without it.

                pause = self.backoff(error)
                logging.getLogger("lull").info("Reading again in %.2f s. %s", pause, error)
            await self._runtime.sleep(pause)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Makes every request in this context end by the cutoff, even if its answer trickles."""
        outer = _in_force.set(self)
        try:
            yield
        finally:
            _in_force.reset(outer)


def cutoff_in_force() -> float | None:
    deadline = _in_force.get()
    return deadline.cutoff if deadline else None
