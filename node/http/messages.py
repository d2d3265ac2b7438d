"""The types of an HTTP request and response, and the responses that belong to no route."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from http import HTTPStatus

import msgspec
from msgspec import Struct, field

from chain.api import wire
from node.errors import RETRYABLE, Refusal

JSON = "application/json"
CBOR = "application/cbor"
TEXT = "text/plain; charset=utf-8"
NOT_BUFFERED = {"x-accel-buffering": "no"}  # Without this header, nginx holds a stream back.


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

    def reads(self, path: str) -> bool:
        return self.path == path and self.method in ("GET", "HEAD")


class Response(Struct, gc=False):
    """An HTTP response. For a stream, `more` returns each piece after `body`, and then b""."""

    body: bytes
    content_type: str
    status: int = 200
    headers: Mapping[str, str] | None = None
    more: Callable[[], Awaitable[bytes]] | None = None


def refusal_response(refusal: Refusal, allowed_methods: Iterable[str] = ()) -> Response:
    headers = {}
    if refusal.code in RETRYABLE:
        headers["retry-after"] = "1"
    elif refusal.code == "unauthorized":
        headers["www-authenticate"] = 'Basic realm="Lull", Bearer realm="Lull"'
    elif refusal.code == "wrong_method":
        headers["allow"] = ", ".join(sorted(allowed_methods))
    content = msgspec.json.encode(problem(refusal))
    return Response(content, "application/problem+json", refusal.status, headers)


def problem(refusal: Refusal) -> wire.Problem:
    """Returns a refusal as an RFC 9457 problem."""
    return wire.Problem(
        title=HTTPStatus(refusal.status).phrase,
        status=refusal.status,
        code=refusal.code,
        detail=refusal.detail,
        retryable=refusal.code in RETRYABLE,
        receipt=refusal.receipt,
        mirror=refusal.mirror,
    )


def health(is_serving: bool) -> Response:
    """Returns the answer to `GET /healthz`, which tells a load balancer where to send requests.

    A load balancer has no access token, and may send any `Host`. So this request skips the guard,
    and its answer says nothing about the chain.
    """
    return Response(b"", TEXT, 200 if is_serving else 503)
