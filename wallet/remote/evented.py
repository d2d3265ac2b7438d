"""Runs the wallet's logic on Trio or on asyncio, through AnyIO."""

import asyncio
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ssl import SSLContext
from typing import Any, TypeVar

import anyio
import sniffio
from anyio.abc import ByteStream, SocketAttribute
from anyio.lowlevel import RunVar

from wallet.remote.runtime import Link, Runtime, Signal

T = TypeVar("T")

_of_this_loop = RunVar[dict[object, Any]]("lull")


class EventedRuntime(Runtime):
    """It serves whichever loop is running, and waits for the disk in a worker thread."""

    def shared(self) -> dict[object, Any]:
        if (found := _of_this_loop.get(None)) is None:
            _of_this_loop.set(found := {})
        return found

    async def connect(self, host: str, port: int, tls: SSLContext | None, seconds: float) -> Link:
        with _within(seconds):
            if not tls:
                return _Link(await anyio.connect_tcp(host, port))
            return _Link(
                await anyio.connect_tcp(host, port, ssl_context=tls, tls_standard_compatible=False)
            )

    def signal(self) -> Signal:
        if sniffio.current_async_library() == "asyncio":
            return _AsyncioSignal(asyncio.get_running_loop())
        return _TrioSignal()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work)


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
    """Every caller waits on a signal, which through AnyIO would be a fifth of a payment's cost."""

    def __init__(self) -> None:
        self._trio = trio = sys.modules["trio"]  # It is running, so it is loaded.
        self._woken = trio.Event()

    def set(self) -> None:
        self._woken.set()

    async def wait(self, seconds: float) -> None:
        with self._trio.CancelScope(relative_deadline=seconds):
            await self._woken.wait()
            self._woken = self._trio.Event()


class _AsyncioSignal:
    """The same, for asyncio."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._woken: asyncio.Future[None] = loop.create_future()

    def set(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    async def wait(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self.set)
        try:
            await self._woken
        finally:
            timer.cancel()
            self._woken = self._loop.create_future()


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream) as error:
        raise ConnectionError from error
