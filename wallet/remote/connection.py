"""One HTTP/1.1 connection: h11 speaks, and a runtime's link carries the bytes."""

import os
import select
import socket
from contextlib import suppress

import h11

from wallet.remote.runtime import Link, Runtime

KEPT_SECONDS = 30.0  # Well within the time for which a node or a proxy keeps a connection.

_SEND_BYTES = 2**16


class Connection:
    """Its waits raise `OSError` or `h11.ProtocolError`, and then it is of no further use."""

    def __init__(self, runtime: Runtime, link: Link) -> None:
        self.link = link
        self.is_reused = False
        self._runtime = runtime
        self._process = os.getpid()
        self._http = h11.Connection(h11.CLIENT)
        self._silence = self._cutoff = self._idle_since = 0.0

    def allow(self, silence: float, cutoff: float) -> None:
        """How long each wait may take, and the moment by which the whole answer must be in."""
        self._silence, self._cutoff = silence, cutoff

    async def ask(self, request: h11.Request, body: bytes) -> int:
        """Returns the answer's status."""
        events = request, h11.Data(body), h11.EndOfMessage()
        data = b"".join(self._http.send(event) or b"" for event in events)
        with suppress(ConnectionError):  # An early refusal may be waiting to be read.
            for at in range(0, len(data), _SEND_BYTES):
                await self.link.send(data[at : at + _SEND_BYTES], self._seconds())
        while not isinstance(event := await self._next_event(), h11.Response):
            pass
        return event.status_code

    async def piece(self) -> bytes:
        """The next part of the answer's body, or no bytes at its end."""
        event = await self._next_event()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def body(self) -> bytes:
        pieces = []
        while piece := await self.piece():
            pieces.append(piece)
        return b"".join(pieces)

    def begin_again(self) -> bool:
        """Whether it can carry another request."""
        if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return False
        self._http.start_next_cycle()
        self.is_reused, self._idle_since = True, self._runtime.now()
        return not self._http.trailing_data[0]

    def is_usable(self) -> bool:
        """An idle connection that has anything to read has been closed at its other end."""
        if self._runtime.now() - self._idle_since > KEPT_SECONDS or self.link.socket.fileno() < 0:
            return False
        (poll := select.poll()).register(self.link.socket, select.POLLIN)
        return not poll.poll(0)

    def interrupt(self) -> None:
        """Ends its wait, from any thread. A child of `fork` leaves its parent's alone."""
        if self._process == os.getpid():
            with suppress(OSError), socket.socket(fileno=os.dup(self.link.socket.fileno())) as raw:
                raw.shutdown(socket.SHUT_RDWR)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.link.receive(self._seconds()))
        if isinstance(event, h11.ConnectionClosed) or event is h11.PAUSED:
            raise ConnectionError
        return event

    def _seconds(self) -> float:
        if (left := self._cutoff - self._runtime.now()) <= 0:
            raise TimeoutError
        return min(left, self._silence)
