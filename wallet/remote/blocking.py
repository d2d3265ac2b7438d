"""Runs the wallet's logic in the caller's thread. Nothing here suspends, so it needs no loop."""

import os
import queue
import socket
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from wallet.remote.runtime import Link, Runtime, Signal

if TYPE_CHECKING:
    from ssl import SSLContext

_LONGEST_WAIT_SECONDS = 3600

T = TypeVar("T")

Address = tuple[socket.AddressFamily, Any]  # The second is what `socket.connect` takes.


def drive(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that uses a `BlockingRuntime`, and returns its result."""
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


class BlockingRuntime(Runtime):
    """The runtime in which each wait blocks the calling thread."""

    def __init__(self) -> None:
        self._shared: dict[int, dict[object, Any]] = {}

    def shared(self) -> dict[object, Any]:
        # A child of `fork` starts afresh: its parent's threads and sockets are not its own.
        return self._shared.setdefault(os.getpid(), {})

    async def connect(self, host: str, port: int, tls: "SSLContext | None", seconds: float) -> Link:
        end = time.monotonic() + seconds
        connected = _connect_to_any(_resolve(host, port, seconds, self.shared()), end)
        connected.settimeout(_seconds_until(end))  # For the whole handshake.
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return _Link(tls.wrap_socket(connected, server_hostname=host) if tls else connected)

    def signal(self) -> Signal:
        return _Signal()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()


BLOCKING = BlockingRuntime()


def _connect_to_any(addresses: list[Address], end: float) -> socket.socket:
    """Returns a connection to the first that answers. Each gets a share of the time left."""
    for tried, address in enumerate(addresses[:-1]):
        share = _seconds_until(end) / (len(addresses) - tried)
        with suppress(OSError):
            return _connect_to(address, share)
    return _connect_to(addresses[-1], _seconds_until(end))


def _connect_to(address: Address, seconds: float) -> socket.socket:
    family, target = address
    connected = socket.socket(family)
    try:
        connected.settimeout(seconds)
        connected.connect(target)
    except BaseException:
        connected.close()
        raise
    return connected


def _seconds_until(end: float) -> float:
    return max(0.001, end - time.monotonic())  # A socket takes 0 to mean that it never waits.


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
        # Looked up now and not on import, since gevent may have replaced the class in between.
        self._queue: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        if self._queue.empty():
            self._queue.put(None)

    async def wait(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._queue.get(timeout=min(seconds, _LONGEST_WAIT_SECONDS))


def _resolve(host: str, port: int, seconds: float, shared: dict[object, Any]) -> list[Address]:
    """Returns a host's addresses. Raises `OSError`, and `TimeoutError` after `seconds`.

    The system's resolver takes no timeout, so it runs in a thread. A lookup that times out goes on,
    and the next caller joins it through `shared`. So a slow resolver still gets to answer, and a
    dead one holds only one thread for each name.
    """
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            socket.inet_pton(family, host)
            return [(family, (host, port))]
    lookup: _Lookup | None = shared.get((_Lookup, host, port))
    if lookup is None or lookup.done.is_set():
        lookup = shared[_Lookup, host, port] = _Lookup(host, port)
    if not lookup.done.wait(seconds):
        raise TimeoutError(None, "the lookup of its name timed out")
    if lookup.error:
        raise lookup.error
    return lookup.addresses


class _Lookup:
    """One call of `getaddrinfo`, in a thread that does not keep the process from exiting."""

    def __init__(self, host: str, port: int) -> None:
        self.done = threading.Event()
        self.addresses: list[Address] = []
        self.error: OSError | None = None
        threading.Thread(target=self._run, args=(host, port), daemon=True).start()

    def _run(self, host: str, port: int) -> None:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            self.addresses = [(family, address) for family, *_, address in found]
        except OSError as error:
            self.error = error
        finally:
            self.done.set()
