"""Serves one client's connection, with a deadline on every wait."""

import math
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import trio

from node.errors import HangUp, Refusal
from node.http import limits
from node.http.framing import CONTINUE, RequestParser, chunk_of, closing_refusal, head_of
from node.http.messages import Request, Response
from node.http.sockets import RECEIVE_BYTES, PromptStream

LAST_ANSWER_SECONDS = 0.5

_LINGER_SECONDS = 2
_PARSE_BYTES = 4096  # Parsed at a time, so that few pipelined requests are in memory at once.
_SEND_BYTES = 65_536

Answerer = Callable[[Request, "Connection"], Awaitable[Response]]


class Connection:
    """Reads requests from one socket, and answers them in order.

    While it waits for a request it is listed in `idle`, which has the longest-idle connections
    first.
    """

    def __init__(
        self,
        answer: Answerer,
        accepted: socket.socket,
        tls: ssl.SSLContext | None,
        idle: dict["Connection", None],
    ) -> None:
        self.holdings = limits.Holdings()
        self.scheme = "https" if tls else "http"
        self.own_address: str = accepted.getsockname()[0]
        self._make_answer = answer
        self._idle = idle
        self._socket = PromptStream(accepted)
        self._stream: trio.abc.Stream = self._socket
        if tls:
            self._stream = trio.SSLStream(self._socket, tls, server_side=True)
        self._parser = RequestParser()
        self._unparsed = bytearray()
        self._watcher, self._answerer = trio.lowlevel.ParkingLot(), trio.lowlevel.ParkingLot()
        self._cancel_scope = trio.CancelScope()
        self._deadline = math.inf
        self._is_watcher_asleep = False
        self._is_receiving = self._has_left = self._is_closing = self._owes_continue = False
        self._answering_since: float | None = None
        self._headers: Mapping[str, str] | None = None  # Of the request that is being answered.
        idle[self] = None

    async def run(self) -> None:
        """Serves until the client leaves or stalls, which cancels its request. Then closes."""
        try:
            with self._cancel_scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._watch)
                    with suppress(HangUp, trio.BrokenResourceError):
                        await self._answer_all()
                    self._cancel_scope.cancel()
        finally:
            self._idle.pop(self, None)
            await self._close()

    @property
    def is_silent(self) -> bool:
        """Returns whether the client has sent nothing that is still unread."""
        return not (self._unparsed or self._socket.has_unread_bytes())

    async def read_more(self) -> None:
        """Waits for more of the request's body. Raises `HangUp` if the client has left."""
        if self._owes_continue:  # Sent this late so that a refused client sends no body.
            self._owes_continue = False
            await self._send(CONTINUE)
        await self._parse_more()

    def close_when_idle(self) -> None:
        self._is_closing = True
        if self in self._idle:
            del self._idle[self]
            self._cancel_scope.cancel()

    def cut_off_unless(self, may_go_on: Callable[[Mapping[str, str]], bool]) -> None:
        """Closes the connection if `may_go_on` rejects the headers of the request in progress."""
        if self._headers is not None and not may_go_on(self._headers):
            self._cancel_scope.cancel()

    async def _close(self) -> None:
        """Closes the socket. Over TLS it first sends `close_notify`, and waits for no reply."""
        with (
            trio.move_on_after(LAST_ANSWER_SECONDS, shield=True),
            suppress(trio.BrokenResourceError),
        ):
            await self._stream.aclose()

    async def _watch(self) -> None:
        """Keeps reading during a slow request, in order to notice if the client disconnects."""
        while not self._has_left:
            if self._answering_since is None:
                await self._watcher.park()
            await self._sleep_without_timer()
            while self._answering_since is not None and self._may_receive():
                await self._receive()
        # A client that closed only its sending half may still want a quick answer.
        since = trio.current_time() if self._answering_since is None else self._answering_since
        self._cancel_scope.deadline = since + LAST_ANSWER_SECONDS

    async def _sleep_without_timer(self) -> None:
        """Sleeps briefly, and only then sets the connection's timer to its latest deadline.

        A busy connection moves its deadline twice for each request, and moving a timer is costly.
        Every limit is longer than this sleep, so none is enforced late.
        """
        self._cancel_scope.deadline, self._is_watcher_asleep = math.inf, True
        await trio.sleep(LAST_ANSWER_SECONDS)
        self._cancel_scope.deadline, self._is_watcher_asleep = self._deadline, False

    def _may_receive(self) -> bool:
        return not (self._is_receiving or self._has_left) and len(self._unparsed) < RECEIVE_BYTES

    async def _receive(self) -> None:
        self._is_receiving = True
        try:
            data = await self._stream.receive_some(RECEIVE_BYTES)
        except trio.BrokenResourceError as error:
            data = b""
            if getattr(error.__cause__, "reason", None) == "HTTP_REQUEST":
                self._stream = self._socket
                raise Refusal("needs_tls", "This node speaks TLS, so use https://.") from None
        finally:
            self._is_receiving = False
        self._unparsed += data
        self._has_left = not data
        if self._answerer:
            self._answerer.unpark()

    async def _answer_all(self) -> None:
        try:
            while not self._is_closing and await self._answer(await self._next_request()):
                if self._parser.requests or self._unparsed:
                    await trio.lowlevel.checkpoint()  # Let other connections run in between.
        except Refusal as refusal:
            await self._send(closing_refusal(refusal))
            await self._linger()

    async def _next_request(self) -> Request:
        parser = self._parser
        if not (parser.requests or parser.is_in_head or parser.fault or self._unparsed):
            self._idle[self] = None
            self._set_deadline(limits.IDLE_SECONDS)
            await self._wait_for_bytes()
        self._idle.pop(self, None)
        self._parse()
        if not parser.requests:
            self._set_deadline(limits.HEADERS_SECONDS)
        while not parser.requests:
            await self._parse_more()
        self._set_deadline(math.inf)
        return parser.requests.popleft()

    async def _answer(self, request: Request) -> bool:
        """Answers one request, and returns whether another may follow."""
        expectation = request.headers.get("expect", "").lower()
        self._owes_continue = expectation == "100-continue" and not request.is_http_1_0
        self._answering_since, self._headers = trio.current_time(), request.headers
        if self._watcher:
            self._watcher.unpark()
        try:
            response = await self._make_answer(request, self)
            is_last = request.is_last or self._is_closing or not request.is_whole
            await self._respond(request, response, is_last)
        finally:
            self.holdings.give_back()
            self._answering_since = self._headers = None
        if not request.is_whole or (is_last and self._unparsed):
            await self._linger()
        return not is_last

    async def _respond(self, request: Request, response: Response, is_last: bool) -> None:
        is_chunked = bool(response.more) and not request.is_http_1_0
        head = head_of(response, is_chunked, is_last)
        if request.method == "HEAD":
            await self._send(head)
            return
        if not response.more:
            await self._send(head + response.body)
            return
        framed = chunk_of if is_chunked else bytes
        await self._send(head + framed(piece := response.body))
        while piece:
            await self._send(framed(piece := await response.more()))

    async def _send(self, data: bytes) -> None:
        for at in range(0, len(data), _SEND_BYTES):
            await self._stream.send_all(data[at : at + _SEND_BYTES])

    async def _linger(self) -> None:
        """Discards input for a while. Closing with unread input could make TCP lose the answer."""
        self._set_deadline(_LINGER_SECONDS)
        while True:
            self._unparsed.clear()
            await self._wait_for_bytes()

    async def _parse_more(self) -> None:
        if self._parser.fault:
            raise self._parser.fault
        await self._wait_for_bytes()
        self._parse()

    def _parse(self) -> None:
        if not (self._parser.requests or self._parser.fault):
            self._parser.feed(bytes(self._unparsed[:_PARSE_BYTES]))
            del self._unparsed[:_PARSE_BYTES]

    async def _wait_for_bytes(self) -> None:
        while not self._unparsed:
            if self._has_left:
                raise HangUp
            await (self._answerer.park() if self._is_receiving else self._receive())

    def _set_deadline(self, seconds: float) -> None:
        if not self._has_left:
            self._deadline = trio.current_time() + seconds
            if not self._is_watcher_asleep:
                self._cancel_scope.deadline = self._deadline
