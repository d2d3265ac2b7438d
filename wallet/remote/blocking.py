"""Runs the wallet's logic in the caller's thread. Nothing here suspends, so it needs no loop."""

import os
import socket
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import wraps
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from wallet.remote.runtime import Link, Runtime, Signal

if TYPE_CHECKING:
    from ssl import SSLContext

_LONGEST_WAIT_SECONDS = 3600

A = TypeVar("A", covariant=True)
T = TypeVar("T")
P = ParamSpec("P")


def drive(work: Coroutine[Any, Any, T]) -> T:
    """The result of logic that runs on a `BlockingRuntime`."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("A blocking call tried to wait on an event loop.")


def drive_each(items: AsyncGenerator[T, None]) -> Iterator[T]:
    try:
        while True:
            yield drive(anext(items))
    except StopAsyncIteration:
        return
    finally:
        drive(items.aclose())


class Blocking(Generic[A]):
    """The blocking face of `core`, whose methods it takes over with `blocking`."""

    def __init__(self, core: A) -> None:
        self.core = core


def blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[A], P], T]:
    @wraps(method)
    def call(self: Blocking[A], /, *arguments: P.args, **options: P.kwargs) -> T:
        return drive(method(self.core, *arguments, **options))

    return call


def blocking_each(
    method: Callable[Concatenate[A, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[A], P], Iterator[T]]:
    @wraps(method)
    def call(self: Blocking[A], /, *arguments: P.args, **options: P.kwargs) -> Iterator[T]:
        return drive_each(method(self.core, *arguments, **options))

    return call


class BlockingRuntime(Runtime):
    """Each wait holds up the calling thread."""

    def __init__(self) -> None:
        self._shared: dict[int, dict[object, Any]] = {}

    def shared(self) -> dict[object, Any]:
        # A child of `fork` starts afresh: its parent's threads and sockets are not its own.
        return self._shared.setdefault(os.getpid(), {})

    async def connect(self, host: str, port: int, tls: "SSLContext | None", seconds: float) -> Link:
        connected = socket.create_connection((host, port), seconds)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return _Link(tls.wrap_socket(connected, server_hostname=host) if tls else connected)

    def signal(self) -> Signal:
        return _Signal()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()


BLOCKING = BlockingRuntime()


class _Link:
    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected

    async def send(self, data: bytes, seconds: float) -> None:
        self.socket.settimeout(seconds)
        self.socket.sendall(data)

    async def receive(self, seconds: float) -> bytes:
        self.socket.settimeout(seconds)
        return self.socket.recv(2**16)

    async def close(self) -> None:
        self.socket.close()


class _Signal:
    def __init__(self) -> None:
        self._queue: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        if self._queue.empty():
            self._queue.put(None)

    async def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._queue.get(timeout=min(seconds, _LONGEST_WAIT_SECONDS))
