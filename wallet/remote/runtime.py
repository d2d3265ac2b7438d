"""What the wallet's logic needs of the world.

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

_RANDOM = random.SystemRandom()  # Which a fork does not repeat.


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
    """Connections, waits, time and chance."""

    @abstractmethod
    def shared(self) -> dict[object, Any]:
        """One store for all that can wait on each other: a process's threads, or a loop's tasks."""

    @abstractmethod
    async def connect(self, host: str, port: int, tls: "SSLContext | None", seconds: float) -> Link:
        """Raises `OSError`."""

    @abstractmethod
    def signal(self) -> Signal: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[[], T]) -> T:
        """Runs what waits for the disk or derives a key. It runs to its end, even if cancelled."""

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
        """32 hex digits that sort by time, which keeps the node's index of keys compact."""
        return f"{self.wall_ms():012x}{os.urandom(10).hex()}"
