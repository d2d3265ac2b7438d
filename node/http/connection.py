"""One client's connection: Hypercorn speaks HTTP/1.1, and this moves its bytes and keeps time.

Hypercorn's own socket loop goes on working for a client that has left, and waits for ever on one
that has stopped reading.
"""

import math
import ssl
from contextlib import suppress

import h11
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol import events as http_events
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.task_group import TaskGroup
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.types import ASGIApp, Receive, Scope, Send

from node.errors import HangUp
from node.http import limits

LAST_ANSWER_SECONDS = 0.5

_CHUNK_BYTES = 65_536


class Connection:
    def __init__(self, app: ASGIApp, stream: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        self._app = app
        self._socket = stream.socket
        self._stream: trio.abc.Stream = stream
        if tls:
            self._stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        self._life = trio.CancelScope(relative_deadline=limits.HEADERS_SECONDS)
        self._is_idle = True
        self._is_closing = False
        self._has_left = False
        self._unsent = b""

    async def run(self, config: Config, context: WorkerContext) -> None:
        """Until the client leaves or stalls. Its request is then cancelled, and frees its share."""
        with self._life, suppress(OSError):
            addresses = self._socket.getpeername()[:2], self._socket.getsockname()[:2]
            is_tls = isinstance(self._stream, trio.SSLStream)
            app = ASGIWrapper(self._run_request)  # type: ignore[arg-type]
            async with TaskGroup() as tasks:
                state = ConnectionState({})
                self._http = _Http1(
                    app, config, context, tasks, state, is_tls, *addresses, self._act
                )
                # Read by another task, which sees the client leave even while Hypercorn is busy.
                put, chunks = trio.open_memory_channel[bytes](1)
                tasks.spawn(self._read, put)
                async for chunk in chunks:
                    await self._http.handle(RawData(chunk))
                    if not chunk:
                        self.close_when_idle()

    def close_when_idle(self) -> None:
        self._is_closing = True
        if self._is_idle:
            self._life.cancel()

    async def _read(self, put: trio.MemorySendChannel[bytes]) -> None:
        with suppress(trio.BrokenResourceError):
            while data := await self._stream.receive_some(_CHUNK_BYTES):
                await put.send(bytes(data))
        # A client that closed only its sending half may still want a quick answer.
        self._has_left = True
        self._life.relative_deadline = LAST_ANSWER_SECONDS
        await put.send(b"")

    async def _run_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except HangUp:
            self._life.cancel()

    async def _act(self, event: Event) -> None:
        match event:
            case RawData(data) if self._http.is_writing_head:
                self._unsent = data  # Leaves with the body, in one packet.
            case RawData(data):
                data, self._unsent = self._unsent + data, b""
                await self._send(data)
            case Updated(idle):
                self._is_idle = idle
                if idle and self._is_closing:
                    self._life.cancel()
                elif not self._has_left:
                    self._life.relative_deadline = limits.HEADERS_SECONDS if idle else math.inf
            case Closed():
                self._life.cancel()

    async def _send(self, data: bytes) -> None:
        try:
            for at in range(0, len(data), _CHUNK_BYTES):
                with trio.fail_after(limits.SEND_SECONDS):
                    await self._stream.send_all(data[at : at + _CHUNK_BYTES])
        except (trio.TooSlowError, trio.BrokenResourceError, trio.BusyResourceError):
            self._life.cancel()
            await trio.lowlevel.checkpoint()


class _Http1(H11Protocol):
    is_writing_head = False

    async def stream_send(self, event: http_events.Event) -> None:
        self.is_writing_head = isinstance(event, http_events.Response)
        await super().stream_send(event)
        self.is_writing_head = False

    async def _check_protocol(self, event: h11.Request) -> None:
        """Never switch to HTTP/2, whose many streams would slip past the limit on connections."""
