"""Deadlines and jittered backoff."""

import os
import random
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from wallet.errors import BadInput, LullError, is_passing

DEFAULT_TIMEOUT_SECONDS = 10.0
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
RACE_PAUSE_SECONDS = 0.02
LONGEST_WAIT_SECONDS = 2.0  # Of one long poll. Between two, a lease can be renewed.

T = TypeVar("T")

_in_force: ContextVar["Patience | None"] = ContextVar("patience", default=None)


class Timing:
    """All that differs from run to run, in one place so that a simulation can stand in for it."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def jitter(self, seconds: float) -> float:
        return random.SystemRandom().uniform(seconds / 2, seconds)

    def process_name(self) -> str:
        return f"{socket.gethostname()[:40]}/{os.getpid()}"

    def unique_name(self) -> str:
        """32 hex digits that sort by time, which keeps the node's index of keys compact."""
        return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


class Patience:
    def __init__(self, timing: Timing, seconds: float) -> None:
        if not seconds >= 0:
            raise BadInput(f"A timeout is a number of seconds, and cannot be {seconds}.")
        self.timing = timing
        self._seconds = seconds
        self.renew()

    def renew(self) -> None:
        """Progress was made, so start the wait afresh."""
        self._deadline = self.timing.now() + self._seconds
        self._pause = FIRST_PAUSE_SECONDS

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - self.timing.now())

    @property
    def is_over(self) -> bool:
        return not self.left

    @property
    def long_poll(self) -> float:
        return min(self.left, LONGEST_WAIT_SECONDS)

    def back_off(self) -> None:
        self.pause(self._pause)
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def pause(self, seconds: float = RACE_PAUSE_SECONDS) -> None:
        self.timing.sleep(min(self.left, self.timing.jitter(seconds)))

    def retry(self, read: Callable[[], T]) -> T:
        """For requests that are safe to repeat."""
        while True:
            try:
                with self.in_force():
                    return read()
            except LullError as error:
                if self.is_over or not is_passing(error):
                    raise
            self.back_off()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Inside this, a node that hangs cannot hold a request far past the deadline."""
        outer = _in_force.set(self)
        try:
            yield
        finally:
            _in_force.reset(outer)


def seconds_left() -> float:
    patience = _in_force.get()
    return patience.left if patience else DEFAULT_TIMEOUT_SECONDS
