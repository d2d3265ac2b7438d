"""Declares routes. A handler's signature gives both its parsing and its OpenAPI description."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct

from chain.address import parse_address
from chain.api.wire import MAX_LOOK_UPS, MAX_PAGE_ITEMS, MAX_WAIT_SECONDS
from chain.encoding import Malformed, Uint
from node.http.access import NO_ACCESS, Access, Limited
from node.http.connection import Connection
from node.http.limits import MAX_JSON_BYTES, Quota, Quotas
from node.http.messages import CBOR, JSON, Response
from node.wiring import Parts

Hash = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}$", max_length=64)]
Hashes = Annotated[Sequence[Hash], Meta(max_length=MAX_LOOK_UPS)]
Address = Annotated[str, Meta(description="In bech32m, beginning with lull1.", max_length=90)]
Pinned = Annotated[
    Sequence[Uint],
    Meta(
        max_length=MAX_LOOK_UPS, description="The size of a checkpoint that the client has, or 0."
    ),
]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)]
Wait = Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait.")]

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[object]])


class Call(Struct):
    """What a handler is given about its request. The handler may set `status`."""

    node: Parts
    headers: Mapping[str, str]
    connection: Connection
    quotas: Quotas
    access: Access = NO_ACCESS  # Until the guard has checked the request.
    status: int = 200

    @property
    def url(self) -> str:
        """Returns the node's URL, as this client addressed it."""
        return f"{self.connection.scheme}://{self.headers['host']}"

    def take(self, quota: Quota, amount: int = 1) -> None:
        """Reserves part of a quota until the request ends. Raises `Refusal` if it has no room."""
        self.connection.holdings.take(quota, amount)

    def count_as_waiter(self, seconds: float) -> None:
        """Counts a request that will wait against the quota. Raises `Refusal` if that is full."""
        if seconds:
            self.connection.holdings.take(self.quotas.waiters)


class Route:
    """One route, whose handler takes the `Call` and then the request's arguments by name.

    The parameter `body` gets the request's body. Each other one comes from the path or the query,
    where its name has no `_` at the end. One whose default is `()` may be given several times.
    """

    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[object]],
        answer_type: str = JSON,
        statuses: Sequence[int] = (200,),
        max_body_bytes: int = MAX_JSON_BYTES,
        is_bulky: bool = False,  # It may read a whole block or page, so it waits its turn.
        limited: Limited | None = None,
    ) -> None:
        self.method, self.path, self.handler = method, path, handler
        self.answer_type, self.statuses = answer_type, statuses
        self.max_body_bytes, self.is_bulky = max_body_bytes, is_bulky
        self.limited = limited
        self.pattern = re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path)))
        signature = inspect.signature(handler)
        self.answer = signature.return_annotation
        self.body = handler.__annotations__.get("body")
        self.body_type = CBOR if self.body is bytes else JSON
        fields = [
            (
                name,
                each.annotation,
                msgspec.NODEFAULT if each.default is each.empty else each.default,
            )
            for name, each in signature.parameters.items()
            if name not in ("call", "body")
        ]
        self.query = msgspec.defstruct("Query", fields, rename=lambda name: name.rstrip("_"))
        self._repeatable = {name.rstrip("_") for name, _, default in fields if default == ()}
        self._parse_common = lru_cache(maxsize=64)(self._parse)  # Most clients send the same query.

    def check_access(self, access: Access, path_values: Mapping[str, str]) -> None:
        """Raises `Refusal` if the token may not use this route. A bad address is `Malformed`."""
        if self.limited is Limited.OWN_ADDRESS:
            access.require(parse_address(path_values["address"]))
        elif self.limited not in (Limited.OPEN, Limited.FILTERED):
            access.require_full()

    def arguments(
        self, path_values: Mapping[str, str], query: bytes, body: bytes
    ) -> dict[str, Any]:
        """Returns the handler's arguments for a request. Raises `Malformed`."""
        parse = self._parse_common if len(query) < 128 and not path_values else self._parse
        try:
            arguments = msgspec.structs.asdict(parse(query, **path_values))
            if self.body is bytes:
                arguments["body"] = body
            elif self.body:
                arguments["body"] = msgspec.json.decode(body or b"{}", type=self.body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Malformed(str(error).replace("`$.", "`")) from None
        return arguments

    async def run(self, call: Call, arguments: Mapping[str, Any]) -> Response:
        """Calls the handler, and returns its answer as JSON unless that is a response already."""
        if not self.is_bulky:
            return _as_response(await self.handler(call, **arguments), call.status)
        async with call.quotas.bulk_turn(self.path):
            return _as_response(await self.handler(call, **arguments), call.status)

    def _parse(self, query: bytes, **path_values: str) -> Struct:
        values: dict[str, Any] = {}
        for name, value in parse_qsl(query.decode(), keep_blank_values=True):
            if name in self._repeatable:
                values.setdefault(name, []).append(value)
            else:
                values[name] = value
        return msgspec.convert(values | path_values, self.query, strict=False)


class Routes(list[Route]):
    """A module's routes, which its decorators add to. Their options are those of `Route`."""

    def get(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        return self._adder("GET", path, options)

    def post(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        return self._adder("POST", path, options)

    def _adder(self, method: str, path: str, options: Any) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Route(method, path, handler, **options))
            return handler

        return add


def _as_response(answer: object, status: int) -> Response:
    if isinstance(answer, Response):
        return answer
    return Response(msgspec.json.encode(answer), JSON, status)
