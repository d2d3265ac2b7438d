"""Injects a dev chain's faults into the routes that read. A real chain does not use this."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from node.dev.faults import Faults
from node.errors import Refusal
from node.http.messages import Response
from node.http.routes.accounts import get_deposits
from node.http.routes.events import get_events
from node.http.routing import Call, Route
from node.http.views import respond


def with_faults(route: Route, faults: Faults) -> Route:
    """Returns the route, wrapped so that planned faults affect its reads and streams.

    `/v1/genesis` is exempt, since a wallet must read it before it can use the dev controls.
    """
    if route.method != "GET" or not route.path.startswith("/v1/") or route.path == "/v1/genesis":
        return route
    is_plain = not route.is_bulky and route.handler not in (get_events, get_deposits)

    def handler(call: Call, **arguments: Any) -> Awaitable[object]:
        if is_plain and not faults.left:
            return route.handler(call, **arguments)
        return _call_with_fault(route, faults, call, arguments)

    # `_read` takes the bulk turn itself, so that a delayed answer does not hold up other reads.
    return replace(route, handler=handler, is_bulky=False)


async def _call_with_fault(
    route: Route, faults: Faults, call: Call, arguments: dict[str, Any]
) -> Response:
    fault, seconds = faults.take("fail_read", "delay"), faults.delay_seconds
    if fault == "fail_read":
        raise Refusal("storage_failed", "The injected fault fail_read hit this read. Ask again.")
    answer: Response | Refusal
    try:
        answer = await _read(route, faults, call, arguments)
    except Refusal as refusal:
        answer = refusal
    if fault == "delay":  # After the read, so that the answer is stale, as on a slow network.
        await call.node.waiters.until(lambda: False, seconds)
    if isinstance(answer, Refusal):
        raise answer
    return answer


async def _read(route: Route, faults: Faults, call: Call, arguments: dict[str, Any]) -> Response:
    if route.is_bulky:
        async with call.quotas.bulk_turn(route.path):
            return respond(await route.handler(call, **arguments), call.status)
    if route.handler is get_deposits and arguments["query"].wait:
        with faults.as_stream():
            return respond(await route.handler(call, **arguments), call.status)
    response = respond(await route.handler(call, **arguments), call.status)
    if more := response.more:

        async def more_unless_dropped() -> bytes:
            with faults.as_stream():
                return await more()

        response.more = more_unless_dropped
    return response
