"""Parses HTTP/1.1 requests from bytes, and turns responses into bytes. It uses no sockets."""

import time
from collections import deque
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import unquote, urlsplit
from wsgiref.handlers import format_date_time

import httptools

from node.errors import Refusal
from node.http import limits
from node.http.messages import Request, Response, refusal_response

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class RequestParser:
    """Parses bytes into `requests`, and refuses a request whose length is ambiguous.

    After a `fault`, nothing more can be read, since the start of the next request is unknown.
    """

    def __init__(self) -> None:
        self.requests: deque[Request] = deque()
        self.fault: Refusal | None = None
        self.is_in_head = False
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._fields: list[tuple[bytes, bytes]] = []
        self._reading: Request | None = None
        self._bytes_without_progress = 0

    def feed(self, data: bytes) -> None:
        self._bytes_without_progress += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(rest=data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            if not isinstance(error.__context__, Refusal):
                raise
            self.fault = error.__context__
        except httptools.HttpParserError as error:
            self.fault = _malformed(str(error).rstrip("."))
        if self._bytes_without_progress > limits.MAX_HEADER_BYTES:
            detail = f"A request's line and headers have at most {limits.MAX_HEADER_BYTES:,} bytes."
            self.fault = Refusal("headers_too_large", detail)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parses the request again without its Upgrade header, since httptools skipped the body."""
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        fields = [b"%b: %b\r\n" % each for each in self._fields if each[0].lower() != b"upgrade"]
        head = b"%b %b HTTP/%b\r\n%b\r\n" % (method, self._target, version, b"".join(fields))
        self._parser = httptools.HttpRequestParser(self)
        self.feed(head + rest)

    # What follows is called by httptools.

    def on_message_begin(self) -> None:
        self.is_in_head, self._target, self._fields = True, b"", []

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.is_in_head:  # Ignore trailers, which arrive after the guard's checks.
            self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        parser = self._parser
        method, version = parser.get_method().decode(), parser.get_http_version()
        if method == "CONNECT" or version not in ("1.0", "1.1"):
            raise _malformed("the node speaks HTTP/1.1, and is no proxy")
        if parser.should_upgrade():
            return
        headers = _headers(self._fields, version)
        path, query = _split_target(self._target, headers)
        request = Request(method, path, query, headers, is_http_1_0=version == "1.0")
        request.is_last = request.is_http_1_0 or not parser.should_keep_alive()
        self.requests.append(request)
        self._reading, self.is_in_head, self._bytes_without_progress = request, False, 0

    def on_body(self, part: bytes) -> None:
        self._bytes_without_progress = 0
        if self._reading:
            self._reading.body += part

    def on_message_complete(self) -> None:
        if self._reading:
            self._reading.is_whole, self._reading = True, None


def head_of(response: Response, is_chunked: bool, is_last: bool) -> bytes:
    """Returns the status line and headers. A stream that is not chunked ends at disconnection."""
    head = _common_head(response.status, response.content_type, int(time.time()))
    if is_chunked:
        head += "transfer-encoding: chunked\r\n"
    elif not response.more:
        head += f"content-length: {len(response.body)}\r\n"
    if response.headers:
        head += "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
    return (head + ("connection: close\r\n\r\n" if is_last else "\r\n")).encode("ascii")


def closing_refusal(refusal: Refusal) -> bytes:
    """Returns the whole of a refusal after which the connection is closed."""
    response = refusal_response(refusal)
    return head_of(response, is_chunked=False, is_last=True) + response.body


def chunk_of(data: bytes) -> bytes:
    """Returns one chunk of a chunked stream. An empty chunk ends the stream."""
    return b"%x\r\n%b\r\n" % (len(data), data)


@lru_cache(maxsize=16)
def _common_head(status: int, content_type: str, second: int) -> str:
    return (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"date: {format_date_time(second)}\r\n"
        f"content-type: {content_type}\r\n"
        "cache-control: no-store\r\n"  # Or the Back button would show an old page as current.
        "x-content-type-options: nosniff\r\n"
    )


def _headers(fields: list[tuple[bytes, bytes]], version: str) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in fields:
        name, value = raw_name.decode().lower(), raw_value.decode("latin-1").rstrip(" \t")
        if name in headers:
            if name == "host":
                raise _malformed("it has two Host headers")
            value = f"{headers[name]}, {value}"
        headers[name] = value
    if version == "1.1" and "host" not in headers:
        raise _malformed("it has no Host header")
    coding = headers.get("transfer-encoding")
    if coding is not None and (coding.lower(), version) != ("chunked", "1.1"):
        raise _malformed("the only transfer coding is chunked, in HTTP/1.1")
    return headers


def _split_target(target: bytes, headers: dict[str, str]) -> tuple[str, bytes]:
    """Returns the path and the query. An absolute URL overrides `Host`, as RFC 9112 asks."""
    path, _, query = target.partition(b"?")
    if not path.startswith((b"/", b"*")):
        try:
            url = urlsplit(path)
        except ValueError:
            raise _malformed("its target is not a URL") from None
        path, headers["host"] = url.path or b"/", url.netloc.decode()
    return unquote(path.decode("latin-1")), query


def _malformed(fault: str) -> Refusal:
    return Refusal("malformed", f"This is not an HTTP request that can be read: {fault}.")
