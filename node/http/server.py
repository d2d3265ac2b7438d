"""Accepts connections and hands each to Hypercorn, within limits that Hypercorn lacks.

Left to itself it would take any number of connections, keep working for a client that has left,
and wait for ever on one that has stopped reading.
"""

import logging
import ssl
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chain.display import printable
from node.errors import HangUp, Refusal
from node.http import limits
from node.http.views import refusal_response

_SEND_CHUNK_BYTES = 65_536
_LAST_ANSWER_SECONDS = 0.5
_MAX_BEING_TURNED_AWAY = 100

log = logging.getLogger(__name__)


class Server:
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None = None) -> None:
        self._app = app
        self._tls = tls
        self._context = WorkerContext(max_requests=None)
        self._config = Config.from_mapping(
            errorlog=log,
            include_server_header=False,
            keep_alive_timeout=limits.HEADERS_SECONDS,
            keep_alive_max_requests=2**62,
            ssl_handshake_timeout=limits.HEADERS_SECONDS,
            h2_max_concurrent_streams=8,
        )
        self.connections: set[_Connection] = set()
        self._being_turned_away = 0

    async def serve(self, listener: trio.SocketListener, stop: trio.Event) -> None:
        """After `stop`, requests in progress get a moment to finish, and then are cut off."""
        async with trio.open_nursery() as handlers:
            async with trio.open_nursery() as accepting:
                accept = partial(trio.serve_listeners, handler_nursery=handlers)
                accepting.start_soon(accept, self._handle, [listener])
                await stop.wait()
                accepting.cancel_scope.cancel()
            await self._context.terminated.set()
            handlers.cancel_scope.relative_deadline = limits.SHUTDOWN_SECONDS

    async def _handle(self, stream: trio.SocketStream) -> None:
        if len(self.connections) >= limits.MAX_CONNECTIONS:
            await self._turn_away(stream)
            return
        connection = _Connection(self._app, stream, self._tls)
        self.connections.add(connection)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(connection.cut_when_cancelled)
                with connection.scope:
                    app = ASGIWrapper(connection.run_request)  # type: ignore[arg-type]
                    await TCPServer(app, self._config, self._context, {}, connection).run()  # type: ignore[arg-type]
                nursery.cancel_scope.cancel()
        except Exception as error:  # Whatever one client provokes, the others are still served.
            log.warning("Dropped a connection: %s", printable(repr(error)))
        finally:
            self.connections.remove(connection)

    async def _turn_away(self, stream: trio.SocketStream) -> None:
        if self._tls or self._being_turned_away >= _MAX_BEING_TURNED_AWAY:
            return
        detail = f"The node is at its limit of {limits.MAX_CONNECTIONS:,} connections."
        response = refusal_response(Refusal("busy", detail))
        lines = [b"HTTP/1.1 503 Service Unavailable", b"connection: close"]
        lines += [b"%b: %b" % header for header in response.raw_headers]
        self._being_turned_away += 1
        with trio.move_on_after(_LAST_ANSWER_SECONDS), suppress(trio.BrokenResourceError):
            await stream.send_all(b"\r\n".join([*lines, b"", bytes(response.body)]))
            while await stream.receive_some():  # To close on unread bytes would lose the answer.
                pass
        self._being_turned_away -= 1


class _Connection:
    """Stands between Hypercorn and the stream, and between Hypercorn and the application."""

    def __init__(self, app: ASGIApp, stream: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        self.scope = trio.CancelScope()
        self._app = app
        self._socket = stream.socket
        self._stream: trio.abc.Stream = stream
        if tls:
            self._stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        self._requests = 0
        self._has_left = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def cut(self) -> None:
        self._socket.close()  # Hypercorn shields its sends, so cancelling is not enough.
        self.scope.cancel()

    async def cut_when_cancelled(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            self.cut()

    async def run_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            with trio.move_on_after(limits.SEND_SECONDS):
                return await send(message)
            raise HangUp

        self._requests += 1
        try:
            # An HTTP/2 client can stall one answer while its socket stays open for others.
            await self._app(scope, receive, send_in_time if scope["http_version"] == "2" else send)
        except HangUp:
            self.cut()
        finally:
            self._requests -= 1
            if self._has_left and not self._requests:
                self.cut()

    async def receive_some(self, max_bytes: int) -> bytes | bytearray:
        data: bytes | bytearray = b""
        try:
            data = await self._stream.receive_some(max_bytes)
            return data
        finally:
            if not data:
                # A client that closed only its sending half may still want a quick answer.
                self._has_left = True
                self.scope.relative_deadline = _LAST_ANSWER_SECONDS if self._requests else 0

    async def send_all(self, data: bytes) -> None:
        try:
            for at in range(0, len(data), _SEND_CHUNK_BYTES):
                with trio.fail_after(limits.SEND_SECONDS):
                    await self._stream.send_all(data[at : at + _SEND_CHUNK_BYTES])
        except (trio.TooSlowError, trio.BrokenResourceError):
            self.cut()
