"""Runs the wallet's logic on Trio or on asyncio, through AnyIO."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ssl import SSLContext
from typing import Any, TypeVar

import anyio
from anyio.abc import ByteStream, SocketAttribute
from anyio.lowlevel import RunVar

from wallet.remote.runtime import Link, Runtime, Signal

T = TypeVar("T")

_of_this_loop = RunVar[dict[object, Any]]("lull")


class EventedRuntime(Runtime):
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
        return _Signal()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work)

    def now(self) -> float:
        return anyio.current_time()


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


class _Signal:
    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._event.wait()
            self._event = anyio.Event()


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except (anyio.BrokenResourceError, anyio.ClosedResourceError) as error:
        raise ConnectionError from error
