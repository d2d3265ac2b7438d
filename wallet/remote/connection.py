"""One HTTP/1.1 connection, and the parser of its answers."""

import os
import select
import socket
from contextlib import suppress

import httptools

from wallet.remote.runtime import Link, Runtime

KEPT_SECONDS = 30.0  # Well within the time for which a node or a proxy keeps a connection.
MAX_HEAD_BYTES = 2**16

_SEND_BYTES = 2**16


class Connection:
    """An HTTP connection over a runtime's link. After any `OSError` it must be discarded."""

    def __init__(self, runtime: Runtime, link: Link) -> None:
        self.link = link
        self.is_reused = False
        self.owner = runtime.shared()  # Stands for the process or event loop that may use it.
        self._runtime = runtime
        self._process = os.getpid()
        self._answer = AnswerParser()
        self._silence = self._cutoff = self._idle_since = 0.0

    async def ask(
        self, request: bytes, silence: float, cutoff: float, is_stream: bool = False
    ) -> "AnswerParser":
        """Sends a request, and returns the answer, which lasts until the next request.

        If `is_stream` is set, the body of a good answer is left for `piece` to read.
        Each wait may take `silence` seconds, and the answer must be complete at the time `cutoff`.
        """
        self._silence, self._cutoff = silence, cutoff
        answer = self._answer
        answer.reset()
        try:
            for at in range(0, len(request), _SEND_BYTES):
                await self.link.send(request[at : at + _SEND_BYTES], self._seconds())
        except ConnectionError:
            pass  # An early refusal may be waiting to be read.
        while not (answer.is_whole or (is_stream and answer.status == 200)):
            answer.feed(await self.link.receive(self._seconds()))
        return answer

    async def piece(self) -> bytes:
        """Returns the next part of the answer's body, or no bytes at its end."""
        answer = self._answer
        while not (answer.body or answer.is_whole):
            answer.feed(await self.link.receive(self._seconds()))
        return answer.take_body()

    def begin_again(self) -> bool:
        """Marks the connection as idle, and returns whether it can carry another request."""
        self.is_reused, self._idle_since = True, self._runtime.now()
        return self._answer.allows_another

    def is_usable(self) -> bool:
        """Returns whether it can be reused. If it is readable while idle, the peer closed it."""
        if self._runtime.now() - self._idle_since > KEPT_SECONDS or self.link.socket.fileno() < 0:
            return False
        (poll := select.poll()).register(self.link.socket, select.POLLIN)
        return not poll.poll(0)

    def interrupt(self) -> None:
        """Ends its wait, from any thread. A child of `fork` leaves its parent's alone."""
        if self._process == os.getpid():
            with suppress(OSError), socket.socket(fileno=os.dup(self.link.socket.fileno())) as raw:
                raw.shutdown(socket.SHUT_RDWR)

    def _seconds(self) -> float:
        if (left := self._cutoff - self._runtime.now()) <= 0:
            raise TimeoutError
        return min(left, self._silence)


class AnswerParser:
    """Parses an HTTP answer from bytes. `feed` raises `ConnectionError` if they are not one.

    `status` is 0 until the headers have arrived. The caller takes bytes from `body` as it grows.
    """

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self.reset()

    def reset(self) -> None:
        """Gets ready for the connection's next answer."""
        self.status = 0
        self.headers: dict[bytes, bytes] = {}  # The names are in lower case.
        self.body = bytearray()
        self.is_whole = False
        self.allows_another = False
        self._head_bytes = 0

    def take_body(self) -> bytes:
        """Returns the body's bytes so far, and keeps none of them."""
        taken = bytes(self.body)
        self.body.clear()
        return taken

    def feed(self, data: bytes) -> None:
        """Parses more bytes. Empty `data` means that the connection has ended."""
        if not data:
            if not self.status or self.headers.keys() & {b"content-length", b"transfer-encoding"}:
                raise ConnectionError
            self.is_whole = True
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.allows_another = False
            if not self.is_whole:
                raise ConnectionError from None
        self._head_bytes += 0 if self.status else len(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            raise ConnectionError

    # What follows is called by httptools.

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ConnectionError  # A second answer to one request.

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # 1xx is an interim answer.
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        if self.status:
            self.is_whole, self.allows_another = True, self._parser.should_keep_alive()
