"""The interface through which the wallet's logic reaches sockets, clocks and randomness.

That logic is written once, as `async def`. `blocking.py` runs it with no event loop, and
`evented.py` runs it on Trio or asyncio. A simulation stands in for either.
"""

import os
import random
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from ssl import SSLContext

T = TypeVar("T")

_RANDOM = random.SystemRandom()  # Unlike a seeded generator, it differs after a fork.


class Link(Protocol):
    """One connection. Its waits raise `OSError`, and `TimeoutError` after `seconds`."""

    @property
    def socket(self) -> socket.socket: ...

    async def send(self, data: bytes, seconds: float) -> None: ...

    async def receive(self, seconds: float) -> bytes: ...

    async def close(self) -> None: ...


class Signal(Protocol):
    """Wakes one waiter. If nobody is waiting, the next wait ends at once."""

    def set(self) -> None: ...

    async def wait(self, seconds: float) -> None: ...


class Runtime(ABC):
    """The source of connections, waits, time and random numbers."""

    @abstractmethod
    def shared(self) -> dict[object, Any]:
        """Returns a dict that is shared by a process's threads, or by an event loop's tasks."""

    @abstractmethod
    async def connect(self, host: str, port: int, tls: "SSLContext | None", seconds: float) -> Link:
        """Opens a connection. Raises `OSError` if that fails."""

    @abstractmethod
    def signal(self) -> Signal: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[[], T]) -> T:
        """Runs slow work, such as a disk sync. The work finishes even if this is cancelled."""

    async def offload_urgent(self, work: Callable[[], T]) -> T:
        """Runs like `offload`, for quick work that a whole batch of payments is waiting for."""
        return await self.offload(work)

    def now(self) -> float:
        return time.monotonic()

    def wall_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def between(self, low: float, high: float) -> float:
        return _RANDOM.uniform(low, high)

    def process_name(self) -> str:
        return f"{socket.gethostname()[:40]}/{os.getpid()}"

    def unique_name(self) -> str:
        """Returns 32 hex digits. They sort by time, to keep the node's index of keys compact."""
        return f"{self.wall_ms():012x}{os.urandom(10).hex()}"
