"""Injects a dev chain's faults into the routes that read. A real chain does not use this."""

from collections.abc import Awaitable, Mapping
from contextlib import nullcontext
from typing import Any

from node.dev.faults import Faults
from node.dev.routes import controls
from node.errors import Refusal
from node.http.messages import Response
from node.http.routes.accounts import get_deposits
from node.http.routes.events import get_events
from node.http.routing import Call, Route


def run_with_faults(route: Route, call: Call, arguments: Mapping[str, Any]) -> Awaitable[Response]:
    """Calls `Route.run`, so that the planned faults affect the API's reads and streams.

    `/v1/genesis` is exempt, since a wallet must read it before it can use the dev controls.
    """
    faults = controls(call).faults
    # A stream or a long poll is always wrapped, since a fault may be planned while it is open.
    if faults.left or route.handler in (get_events, get_deposits):
        is_read = route.method == "GET" and route.path.startswith("/v1/")
        if is_read and route.path != "/v1/genesis":
            return _read(route, call, arguments, faults)
    return route.run(call, arguments)


async def _read(route: Route, call: Call, arguments: Mapping[str, Any], faults: Faults) -> Response:
    fault, seconds = faults.take("fail_read", "delay"), faults.delay_seconds
    if fault == "fail_read":
        raise Refusal("storage_failed", "The injected fault fail_read hit this read. Ask again.")
    is_long_poll = route.handler is get_deposits and arguments["wait"]
    answer: Response | Refusal
    try:
        with faults.as_stream() if is_long_poll else nullcontext():
            answer = await route.run(call, arguments)
    except Refusal as refusal:
        answer = refusal
    if fault == "delay":  # After the read, so that the answer is stale, as on a slow network.
        await call.node.waiters.until(lambda: False, seconds)
    if isinstance(answer, Refusal):
        raise answer
    if route.handler is get_events and (more := answer.more):

        async def more_unless_dropped() -> bytes:
            with faults.as_stream():
                return await more()

        answer.more = more_unless_dropped
    return answer
