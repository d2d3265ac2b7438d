"""A request and a response, apart from the bytes that carry them."""

from collections.abc import Awaitable, Callable, Mapping

from msgspec import Struct, field

JSON = "application/json"
CBOR = "application/cbor"
TEXT = "text/plain; charset=utf-8"


class Request(Struct, gc=False):
    """Header names are in lower case. `body` grows as it arrives, until it `is_whole`."""

    method: str
    path: str
    query: bytes
    headers: Mapping[str, str]
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = False
    is_last: bool = False  # On its connection.
    is_http_1_0: bool = False


class Response(Struct, gc=False):
    """A stream has `more`, which gives what follows `body` piece by piece, and then no bytes."""

    body: bytes
    content_type: str
    status: int = 200
    headers: Mapping[str, str] | None = None
    more: Callable[[], Awaitable[bytes]] | None = None
