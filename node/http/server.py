"""Accepts connections, up to a limit, until the node stops."""

import logging
import ssl
from contextlib import suppress
from functools import partial

import trio
from hypercorn.config import Config
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp

from chain.display import printable
from node.errors import Refusal
from node.http import limits
from node.http.connection import LAST_ANSWER_SECONDS, Connection
from node.http.views import refusal_response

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
            keep_alive_max_requests=2**62,
            h11_max_incomplete_size=limits.MAX_HEADER_BYTES,
        )
        self._connections: set[Connection] = set()
        self._being_turned_away = 0

    async def serve(self, listener: trio.SocketListener, stop: trio.Event) -> None:
        """After `stop`, requests in progress get a moment to finish, and then are cut off."""
        async with trio.open_nursery() as handlers:
            async with trio.open_nursery() as accepting:
                accept = partial(trio.serve_listeners, handler_nursery=handlers)
                accepting.start_soon(accept, self._handle, [listener])
                await stop.wait()
                accepting.cancel_scope.cancel()
            for connection in self._connections:
                connection.close_when_idle()
            handlers.cancel_scope.relative_deadline = limits.SHUTDOWN_SECONDS

    async def _handle(self, stream: trio.SocketStream) -> None:
        if len(self._connections) >= limits.MAX_CONNECTIONS:
            await self._turn_away(stream)
            return
        connection = Connection(self._app, stream, self._tls)
        self._connections.add(connection)
        try:
            await connection.run(self._config, self._context)
        except Exception as error:  # Whatever one client provokes, the others are still served.
            log.warning("Dropped a connection: %s", printable(repr(error)))
        finally:
            self._connections.remove(connection)

    async def _turn_away(self, stream: trio.SocketStream) -> None:
        if self._tls or self._being_turned_away >= _MAX_BEING_TURNED_AWAY:
            return
        detail = f"The node is at its limit of {limits.MAX_CONNECTIONS:,} connections."
        response = refusal_response(Refusal("busy", detail))
        lines = [b"HTTP/1.1 503 Service Unavailable", b"connection: close"]
        lines += [b"%b: %b" % header for header in response.raw_headers]
        self._being_turned_away += 1
        with trio.move_on_after(LAST_ANSWER_SECONDS), suppress(trio.BrokenResourceError):
            await stream.send_all(b"\r\n".join([*lines, b"", bytes(response.body)]))
            while await stream.receive_some():  # To close on unread bytes would lose the answer.
                pass
        self._being_turned_away -= 1
