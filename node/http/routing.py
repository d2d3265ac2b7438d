"""Declares routes. A handler's annotations give both its parsing and its OpenAPI description."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from chain.encoding import Uint
from chain.wire import MAX_LOOK_UPS, MAX_PAGE_ITEMS, MAX_WAIT_SECONDS
from node.http.limits import MAX_JSON_BYTES, Holdings, Quotas
from node.http.messages import CBOR, JSON
from node.wiring import Parts

Hash = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}$", max_length=64)]
Address = Annotated[str, Meta(description="In bech32m, beginning with lull1.", max_length=90)]
Pinned = Annotated[
    list[Uint],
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
    scheme: str
    headers: Mapping[str, str]
    quotas: Quotas
    holdings: Holdings
    status: int = 200

    @property
    def url(self) -> str:
        """Returns the node's URL, as this client addressed it."""
        return f"{self.scheme}://{self.headers['host']}"

    def count_as_waiter(self, seconds: float) -> None:
        """Counts a request that will wait against the quota. Raises `Refusal` if that is full."""
        if seconds:
            self.holdings.take(self.quotas.waiters)


@dataclass(frozen=True)
class Route:
    """One route. Its handler takes the `Call`, then `query` (path and query values) and `body`."""

    path: str
    handler: Callable[..., Awaitable[object]]
    query: type[Struct] | None
    body: type | None
    answer: Any
    method: str
    answer_type: str = JSON
    statuses: tuple[int, ...] = (200,)
    max_body_bytes: int = MAX_JSON_BYTES
    is_bulky: bool = False

    @property
    def body_type(self) -> str:
        return CBOR if self.body is bytes else JSON


class Routes(list[Route]):
    """A module's routes, which its `get` and `post` decorators add to."""

    def get(
        self, path: str, answer_type: str = JSON, is_bulky: bool = False
    ) -> Callable[[Handler], Handler]:
        """Declares a GET route.

        A bulky one may read a whole block or page, so it waits its turn.
        """
        return self._adder(path, method="GET", answer_type=answer_type, is_bulky=is_bulky)

    def post(
        self, path: str, max_body_bytes: int = MAX_JSON_BYTES, statuses: tuple[int, ...] = (200,)
    ) -> Callable[[Handler], Handler]:
        return self._adder(path, method="POST", max_body_bytes=max_body_bytes, statuses=statuses)

    def _adder(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            types = inspect.get_annotations(handler)
            shapes = types.get("query"), types.get("body"), types["return"]
            self.append(Route(path, handler, *shapes, **options))
            return handler

        return add
