"""How a route is declared. Its annotations give its parsing and its OpenAPI description."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from chain.wire import MAX_PAGE_ITEMS, MAX_WAIT_SECONDS
from node.http.limits import MAX_JSON_BYTES, Holdings, Quota
from node.parts import Parts

JSON = "application/json"
CBOR = "application/cbor"

Hash = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}$", max_length=64)]
Address = Annotated[str, Meta(description="In bech32m, beginning with lull1.", max_length=90)]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)]
Wait = Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait.")]

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[object]])


class Quotas(Struct, frozen=True):
    waiters: Quota
    streams: Quota
    held_bytes: Quota


class Call(Struct):
    """One request. A route may set `status`."""

    node: Parts
    scheme: str
    headers: Mapping[str, str]
    quotas: Quotas
    holdings: Holdings
    status: int = 200

    @property
    def url(self) -> str:
        """The node's address as this client knows it."""
        return f"{self.scheme}://{self.headers['host']}"

    def count_as_waiter(self, seconds: float) -> None:
        if seconds:
            self.holdings.take(self.quotas.waiters)


@dataclass(frozen=True)
class Route:
    """A handler takes the `Call`, then `query` (the path's and query's values) and `body`."""

    method: str
    path: str
    handler: Callable[..., Awaitable[object]]
    query: type[Struct] | None
    body: type | None
    answer: Any
    answer_type: str
    statuses: tuple[int, ...]
    max_body_bytes: int

    @property
    def body_type(self) -> str:
        return CBOR if self.body is bytes else JSON


class Routes(list[Route]):
    def get(self, path: str, answer_type: str = JSON) -> Callable[[Handler], Handler]:
        return self._add("GET", path, answer_type, (200,), MAX_JSON_BYTES)

    def post(
        self, path: str, max_body_bytes: int = MAX_JSON_BYTES, statuses: tuple[int, ...] = (200,)
    ) -> Callable[[Handler], Handler]:
        return self._add("POST", path, JSON, statuses, max_body_bytes)

    def _add(
        self, method: str, path: str, answer_type: str, statuses: tuple[int, ...], max_bytes: int
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            types = inspect.get_annotations(handler)
            shapes = types.get("query"), types.get("body"), types["return"]
            self.append(Route(method, path, handler, *shapes, answer_type, statuses, max_bytes))
            return handler

        return register
