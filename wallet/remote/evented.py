"""Runs the wallet's logic on Trio or on asyncio, through AnyIO."""

import asyncio
import math
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from ssl import SSLContext
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import anyio
import sniffio
from anyio.abc import ByteStream, SocketAttribute

from wallet.remote.runtime import Link, Runtime, Signal

T = TypeVar("T")

_URGENT_SECONDS = 0.001

_shared_by_loop = WeakKeyDictionary[object, dict[object, Any]]()


class EventedRuntime(Runtime):
    """The runtime for whichever event loop is running. Disk waits go to a worker thread."""

    def shared(self) -> dict[object, Any]:
        loop = _asyncio_loop() or sys.modules["trio"].lowlevel.current_trio_token()
        return _shared_by_loop.setdefault(loop, {})

    async def connect(self, host: str, port: int, tls: SSLContext | None, seconds: float) -> Link:
        with _within(seconds):
            if not tls:
                return _Link(await anyio.connect_tcp(host, port))
            return _Link(
                await anyio.connect_tcp(host, port, ssl_context=tls, tls_standard_compatible=False)
            )

    def signal(self) -> Signal:
        return _AsyncioSignal(loop) if (loop := _asyncio_loop()) else _TrioSignal()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work)

    async def offload_urgent(self, work: Callable[[], T]) -> T:
        """Waits a millisecond for the thread before it lets other tasks run.

        Once they run, the thread competes with them for the GIL, and its caller queues behind them.
        """
        if not (pool := self.shared().get(ThreadPoolExecutor)):
            pool = self.shared()[ThreadPoolExecutor] = ThreadPoolExecutor()
        future: Future[T] = pool.submit(work)
        if not wait([future], _URGENT_SECONDS).done:
            with anyio.CancelScope(shield=True):
                await self.offload(future.exception)
        return future.result()


def _asyncio_loop() -> asyncio.AbstractEventLoop | None:
    """Returns the running loop, or None under Trio."""
    return asyncio.get_running_loop() if sniffio.current_async_library() == "asyncio" else None


class _Link:
    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self.socket: socket.socket = stream.extra(SocketAttribute.raw_socket)

    async def send(self, data: bytes, seconds: float) -> None:
        with _within(seconds):
            await self._stream.send(data)

    async def receive(self, seconds: float) -> bytes:
        with _within(seconds), suppress(anyio.EndOfStream):
            return await self._stream.receive()
        return b""

    async def close(self) -> None:
        await anyio.aclose_forcefully(self._stream)


class _TrioSignal:
    """A signal in plain Trio. Going through AnyIO would be a fifth of a payment's cost."""

    def __init__(self) -> None:
        self._trio = sys.modules["trio"]  # It is running, so it is loaded.
        self._waiter: object = None  # The task that is asleep in `wait`.
        self._is_set = False

    def set(self) -> None:
        self._is_set = True
        if waiter := self._waiter:
            self._waiter = None
            self._trio.lowlevel.reschedule(waiter)

    async def wait(self, seconds: float) -> None:
        lowlevel = self._trio.lowlevel
        if self._is_set:
            await lowlevel.checkpoint()
        else:
            self._waiter = lowlevel.current_task()
            if seconds == math.inf:
                await lowlevel.wait_task_rescheduled(self._abort)
            else:
                with self._trio.CancelScope(relative_deadline=seconds):
                    await lowlevel.wait_task_rescheduled(self._abort)
        self._is_set = False

    def _abort(self, raise_cancel: object) -> object:
        self._waiter = None
        return self._trio.lowlevel.Abort.SUCCEEDED


class _AsyncioSignal:
    """A signal in plain asyncio, for the same reason."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._woken: asyncio.Future[None] = loop.create_future()

    def set(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    async def wait(self, seconds: float) -> None:
        timer = None if seconds == math.inf else self._loop.call_later(seconds, self.set)
        try:
            await self._woken
        finally:
            if timer:
                timer.cancel()
            self._woken = self._loop.create_future()


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream) as error:
        raise ConnectionError from error
