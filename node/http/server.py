"""This module accepts connections, up to a limit, until the node stops."""

import errno
import logging
import socket
from contextlib import suppress

import trio

from chain.text.display import printable
from node.errors import Refusal
from node.http import limits
from node.http.connection import LAST_ANSWER_SECONDS, Answerer, Connection
from node.http.endpoint import Endpoint
from node.http.framing import closing_refusal
from node.http.guard import MayGoOn
from node.http.sockets import PromptStream

_ACCEPTS_PER_TURN = 500
_MAX_BEING_TURNED_AWAY = 100
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
_SHORTAGE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Server:
    """This runs a task for each connection. At the limit, it closes the one idle for longest."""

    def __init__(self, answer: Answerer, endpoint: Endpoint) -> None:
        self._answer = answer
        self._endpoint = endpoint
        self._connections: set[Connection] = set()
        self._idle: dict[Connection, None] = {}
        self._being_turned_away = 0
        endpoint.guard.on_tokens_replaced = self._cut_off_unless

    async def serve(self, stop: trio.Event) -> None:
        """Serves until `stop` is set. Requests in progress then get a moment to finish."""
        async with trio.open_nursery() as handlers:
            async with trio.open_nursery() as accepting:
                accepting.start_soon(self._accept, self._endpoint.socket, handlers)
                await stop.wait()
                accepting.cancel_scope.cancel()
            self._endpoint.close()
            for connection in self._connections:
                connection.close_when_idle()
            handlers.cancel_scope.relative_deadline = limits.SHUTDOWN_SECONDS

    def _cut_off_unless(self, may_go_on: MayGoOn) -> None:
        """Ends each stream, wait or other request whose token was removed, or now sees less."""
        for connection in self._connections:
            connection.cut_off_unless(may_go_on)

    async def _accept(self, listener: socket.socket, handlers: trio.Nursery) -> None:
        """Accepts every waiting connection at once, so that their payments can share a commit.

        Trio's own listener accepts only one in each turn of the event loop.
        """
        listener.setblocking(False)
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                for _ in range(_ACCEPTS_PER_TURN):
                    self._let_in(listener.accept()[0], handlers)
            except OSError as error:  # Nobody else is waiting, or one has left already.
                if error.errno in _SHORTAGES:
                    log.warning("Cannot accept a connection: %s.", error.strerror)
                    self._make_room()
                    await trio.sleep(_SHORTAGE_SECONDS)

    def _let_in(self, accepted: socket.socket, handlers: trio.Nursery) -> None:
        accepted.setblocking(False)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if len(self._connections) < limits.MAX_CONNECTIONS or self._make_room():
            connection = Connection(self._answer, accepted, self._endpoint.tls, self._idle)
            self._connections.add(connection)
            handlers.start_soon(self._run, connection)
        elif self._endpoint.tls or self._being_turned_away >= _MAX_BEING_TURNED_AWAY:
            accepted.close()
        else:
            self._being_turned_away += 1
            handlers.start_soon(self._turn_away, PromptStream(accepted))

    def _make_room(self) -> bool:
        """Closes the connection that has been idle longest. Returns False if none is idle."""
        if longest := next((each for each in self._idle if each.is_silent), None):
            longest.close_when_idle()
            self._connections.remove(longest)
        return bool(longest)

    async def _run(self, connection: Connection) -> None:
        try:
            await connection.run()
        except Exception as error:  # An error on one connection must not end the others.
            log.warning("Dropped a connection: %s", printable(repr(error)))
        finally:
            self._connections.discard(connection)

    async def _turn_away(self, stream: PromptStream) -> None:
        detail = f"The node is at its limit of {limits.MAX_CONNECTIONS:,} busy connections."
        async with stream:
            with trio.move_on_after(LAST_ANSWER_SECONDS), suppress(trio.BrokenResourceError):
                await stream.send_all(closing_refusal(Refusal("busy", detail)))
                while await stream.receive_some():  # Closing early could lose the answer.
                    pass
        self._being_turned_away -= 1
