"""HTTP requests to one node.

A POST is never repeated here. It raises `Unreachable` if it was certainly not sent, and `NoReply`
if it may have arrived.
"""

import math
import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from wallet.errors import BadInput, LullError, NoReply, Unreachable
from wallet.remote.connection import Connection
from wallet.remote.deadline import LONGEST_PAUSE_SECONDS, cutoff_in_force
from wallet.remote.refusals import Headers, error_for, is_compressed
from wallet.remote.runtime import Runtime
from wallet.remote.urls import split_url

if TYPE_CHECKING:
    from ssl import SSLContext

SILENCE_SECONDS = 10.0  # Beyond what the request asks the node to wait.
LONGEST_REQUEST_SECONDS = 120.0
STREAM_SILENCE_SECONDS = 45.0  # Three of the node's keep-alive comments.
CONNECTIONS_KEPT = 16

_PLAIN_IN_TARGET = "/?&=%+:,;@!$'()*"
_NO_HEADERS: Headers = {}

_stream_closings: ContextVar[int | None] = ContextVar("stream_closings", default=None)


@contextmanager
def ending_on_close(closings: int) -> Iterator[None]:
    """Makes the reads in this context end once the transport's `closings` passes this count."""
    outer = _stream_closings.set(closings)
    try:
        yield
    finally:
        _stream_closings.reset(outer)


class Transport:
    """A pool of connections that is safe to share. A cancelled request closes its connection."""

    def __init__(
        self,
        runtime: Runtime,
        url: str,
        token: str | None = None,
        ca_file: str | Path | None = None,
    ) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise BadInput("An access token is one line of ASCII.")
        self.runtime = runtime
        self.address = split_url(url)
        self.url = self.address.url
        self.has_token = bool(token)
        self.identity = self.url, token, ca_file  # Equal for two that would be answered alike.
        self.closings = 0  # How often it was closed. A stream ends when this changes.
        self.timeout: float | None = None  # For a request that has no deadline of its own.
        self._ca_file = ca_file
        self._tls_by_process: dict[int, SSLContext] = {}
        self._headers = f"host: {self.address.authority}\r\naccept-encoding: identity\r\n"
        self._headers += f"authorization: Bearer {token.strip()}\r\n" if token else ""
        self._owner: dict[object, Any] | None = None
        self._kept: list[Connection] = []
        self._waiting: set[Connection] = set()

    async def get(self, path: str, wait: float = 0) -> bytes:
        closings, request = _stream_closings.get(), self._head("GET", path)
        while True:
            connection = await self._take(closings)
            try:
                answer = await connection.ask(request, *self._limits(wait))
                return self.content(answer.status, answer.take_body(), Unreachable, answer.headers)
            except OSError as error:
                # A kept connection may have been closed just as it was used again.
                is_stale = connection.is_reused and not isinstance(error, TimeoutError)
                if not is_stale or closings not in (None, self.closings):
                    raise self._unreachable(error) from None
            finally:
                await self._put_back(connection)

    async def post(self, path: str, body: bytes, content_type: str, wait: float = 0) -> bytes:
        more = f"content-type: {content_type}\r\ncontent-length: {len(body)}\r\n"
        request = self._head("POST", path, more) + body
        connection = await self._take()
        try:
            answer = await connection.ask(request, *self._limits(wait))
            return self.content(answer.status, answer.take_body(), NoReply, answer.headers)
        except OSError:
            raise NoReply(f"No reply came from {self.url}.") from None
        finally:
            await self._put_back(connection)

    async def stream(self, path: str, closings: int) -> AsyncGenerator[bytes, None]:
        """Yields the body as it arrives, until the connection ends or the transport is closed."""
        connection = await self._take(closings)
        try:
            request = self._head("GET", path)
            answer = await connection.ask(request, STREAM_SILENCE_SECONDS, math.inf, is_stream=True)
            if answer.status != 200 or is_compressed(answer.headers):
                body = b"" if answer.status == 200 else answer.take_body()  # Or it has no end.
                raise error_for(self.url, answer.status, answer.headers, body, Unreachable)
            while closings == self.closings and (piece := await connection.piece()):
                yield piece
        except OSError:
            return
        finally:
            await self._put_back(connection)

    def content(
        self, status: int, data: bytes, otherwise: type[LullError], headers: Headers = _NO_HEADERS
    ) -> bytes:
        """Returns the body of a good answer, and raises what any other stands for."""
        if status in (200, 202) and not (b"content-encoding" in headers and is_compressed(headers)):
            return data
        raise error_for(self.url, status, headers, data, otherwise)

    async def pause(self, seconds: float, closings: int) -> None:
        """Waits before a stream's next try. It ends early if the transport is closed."""
        while seconds > 0 and closings == self.closings:
            await self.runtime.sleep(min(seconds, LONGEST_PAUSE_SECONDS))
            seconds -= LONGEST_PAUSE_SECONDS

    def end_waits(self) -> None:
        """Ends every stream. It may be called from any thread."""
        self.closings += 1
        for connection in list(self._waiting):
            connection.interrupt()

    async def close(self) -> None:
        """Ends every stream, and closes the connections. A later request opens a new one."""
        self.end_waits()
        while connection := self._take_kept():
            await connection.link.close()

    def _head(self, method: str, path: str, more_headers: str = "") -> bytes:
        """Returns a request up to its body. The path is escaped, so it cannot inject a header."""
        target = quote(self.address.path + path, _PLAIN_IN_TARGET, errors="replace")
        return f"{method} {target} HTTP/1.1\r\n{self._headers}{more_headers}\r\n".encode()

    def _limits(self, wait: float) -> tuple[float, float]:
        """Returns how long the node may stay silent, and when its answer must be complete."""
        silence = wait + max(SILENCE_SECONDS, self.timeout or 0)
        seconds = wait + (self.timeout or LONGEST_REQUEST_SECONDS)
        return silence, cutoff_in_force() or self.runtime.now() + seconds

    async def _take(self, closings: int | None = None) -> Connection:
        """Returns a connection. With `closings`, closing the transport ends its waits."""
        while (connection := self._take_kept()) and not connection.is_usable():
            await connection.link.close()
        connection = connection or await self._connect()
        if closings is not None:
            self._waiting.add(connection)
            if closings != self.closings:
                connection.interrupt()
        return connection

    async def _put_back(self, connection: Connection) -> None:
        self._waiting.discard(connection)
        has_room = len(self._kept) < CONNECTIONS_KEPT and connection.owner is self._owner
        if has_room and connection.begin_again():
            self._kept.append(connection)
        else:
            await connection.link.close()

    def _take_kept(self) -> Connection | None:
        if self._owner is not (owner := self.runtime.shared()):  # A fork, or another event loop.
            self._owner, self._kept = owner, []
        try:
            return self._kept.pop()
        except IndexError:
            return None

    async def _connect(self) -> Connection:
        address, runtime = self.address, self.runtime
        _, cutoff = self._limits(0)
        seconds = max(0.001, min(SILENCE_SECONDS, cutoff - runtime.now()))
        tls = self._tls() if address.is_tls else None
        try:
            link = await runtime.connect(address.host, address.port, tls, seconds)
            return Connection(runtime, link)
        except OSError as error:
            raise self._unreachable(error) from None

    def _tls(self) -> "SSLContext":
        """Returns this process's context. One from before a fork fails once gevent has patched."""
        import ssl  # A command that needs none starts sooner without it.

        if context := self._tls_by_process.get(os.getpid()):
            return context
        try:
            context = ssl.create_default_context(cafile=self._ca_file)
        except OSError as error:
            raise BadInput(f"Cannot load a certificate from {self._ca_file}: {error}.") from None
        self._tls_by_process = {os.getpid(): context}
        return context

    def _unreachable(self, error: BaseException) -> LullError:
        while isinstance(error.__cause__, OSError):
            error = error.__cause__
        match getattr(error, "reason", None):
            case "CERTIFICATE_VERIFY_FAILED":
                why = getattr(error, "verify_message", error)
                words = f"The certificate of {self.url} is not trusted: {why}."
                return BadInput(words, code="untrusted_certificate")
            case "WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE":
                return BadInput(f"What answers at {self.url} does not speak TLS, so use http://.")
        cause = error.strerror if isinstance(error, OSError) else None
        return Unreachable(f"Cannot reach a node at {self.url} ({cause or 'no answer'}).")
