"""The types of an HTTP request and an HTTP response."""

from collections.abc import Awaitable, Callable, Mapping

from msgspec import Struct, field

JSON = "application/json"
CBOR = "application/cbor"
TEXT = "text/plain; charset=utf-8"


class Request(Struct, gc=False):
    """An HTTP request, with header names in lower case. `body` grows until `is_whole` is set."""

    method: str
    path: str
    query: bytes
    headers: Mapping[str, str]
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = False
    is_last: bool = False  # On its connection.
    is_http_1_0: bool = False


class Response(Struct, gc=False):
    """An HTTP response. For a stream, `more` returns each piece after `body`, and then b""."""

    body: bytes
    content_type: str
    status: int = 200
    headers: Mapping[str, str] | None = None
    more: Callable[[], Awaitable[bytes]] | None = None
