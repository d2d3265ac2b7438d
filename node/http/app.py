"""This module answers a request: it checks access, finds the route, and calls its handler."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, Protocol, get_origin, get_type_hints
from urllib.parse import parse_qsl

import msgspec
import trio

from chain.encoding import Malformed
from node.errors import Refusal
from node.explorer import pages, refusals
from node.http import limits, openapi
from node.http.faulty_reads import with_faults
from node.http.guard import Guard
from node.http.health import health, is_health_check
from node.http.limits import Holdings, Quotas
from node.http.messages import Request, Response
from node.http.routes import (
    accounts,
    blocks,
    books,
    briefings,
    dev,
    events,
    export,
    proofs,
    transactions,
)
from node.http.routing import Call, Route
from node.http.views import refusal_response, respond
from node.store.damage import STORE_FAILURES, store_failed
from node.wiring import Parts

# Waits for more of a request, and adds it to its body. Raises `HangUp` if the client has left.
ReadMore = Callable[[], Awaitable[None]]


class Answerer(Protocol):
    """This is what a connection needs of an application. `Application.answer` describes it."""

    async def answer(
        self,
        request: Request,
        read_more: ReadMore,
        holdings: Holdings,
        scheme: str,
        own_address: str,
    ) -> Response: ...


class Application:
    """This serves the API and the explorer, and on a dev chain also the dev routes."""

    def __init__(self, node: Parts, guard: Guard) -> None:
        self._node = node
        self._guard = guard
        modules = (transactions, briefings, accounts, blocks, books, events, proofs, export)
        api: list[Route] = [route for module in modules for route in module.routes]
        if node.dev:
            api += dev.routes
        self.routes = [*api, *openapi.routes_describing(api), *pages.routes]
        if node.dev:
            self.routes = [with_faults(route, node.dev.faults) for route in self.routes]
        self._patterns = [(_pattern(route.path), route) for route in self.routes]
        self._quotas = Quotas()

    async def answer(
        self,
        request: Request,
        read_more: ReadMore,
        holdings: Holdings,
        scheme: str,
        own_address: str,
    ) -> Response:
        """Returns the response to a request. If it is a refusal, the body may be left unread.

        Raises `HangUp` when the connection must be closed. The caller releases the quotas in
        `holdings`, once the response is sent or this is cancelled.
        """
        if is_health_check(request):
            return health(is_serving=not self._node.waiters.is_closing)
        try:
            self._guard.check(request.headers, own_address)
            call = Call(self._node, scheme, request.headers, self._quotas, holdings)
            return await self._call(request, read_more, call)
        except Refusal as refusal:
            self._node.reporter.refusals[refusal.code] += 1
            if page := refusals.for_browser(self._node, request, refusal):
                return page
            methods = [route.method for route, _ in self._matches(request.path)]
            return refusal_response(refusal, methods + (["HEAD"] if "GET" in methods else []))

    async def _call(self, request: Request, read_more: ReadMore, call: Call) -> Response:
        route, path_values = self._route(request.method, request.path)
        content_type = call.headers.get("content-type", "").partition(";")[0].strip().lower()
        if route.method == "POST" and content_type != route.body_type:
            raise Refusal("wrong_content_type", f"Send this with Content-Type: {route.body_type}.")
        if not request.is_whole or len(request.body) > route.max_body_bytes:
            await _read_body(request, read_more, route.max_body_bytes, call)
        try:
            arguments = _arguments(route, path_values, request.query, bytes(request.body))
            request.body.clear()
            if route.is_bulky:
                async with self._quotas.bulk_turn(route.path):
                    response = respond(await route.handler(call, **arguments), call.status)
            else:
                response = respond(await route.handler(call, **arguments), call.status)
        except Malformed as error:
            raise Refusal("malformed", f"The request cannot be used: {error}.") from None
        except STORE_FAILURES as error:
            raise store_failed(error) from None
        if route.method == "GET" and len(response.body) > limits.SMALL_BYTES:
            call.holdings.take(call.quotas.answer_bytes, len(response.body))
        return response

    def _route(self, method: str, path: str) -> tuple[Route, Mapping[str, str]]:
        is_known = False
        for route, values in self._matches(path):
            if route.method == ("GET" if method == "HEAD" else method):
                return route, values
            is_known = True
        if is_known:
            raise Refusal("wrong_method", f"This route does not take {method:.20}.")
        if path.startswith("/v1/dev/") and not self._node.dev:
            raise Refusal("not_found", "Only a dev chain has dev controls, and this is not one.")
        raise Refusal("not_found", "There is no such route. /openapi.json lists them.")

    def _matches(self, path: str) -> Iterator[tuple[Route, Mapping[str, str]]]:
        for pattern, route in self._patterns:
            if match := pattern.fullmatch(path):
                yield route, match.groupdict()


def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path)))


async def _read_body(request: Request, read_more: ReadMore, limit: int, call: Call) -> None:
    declared, counted = int(request.headers.get("content-length", 0)), limits.SMALL_BYTES
    with trio.move_on_after(limits.BODY_SECONDS):
        while max(declared, size := len(request.body)) <= limit:
            if size > counted:
                call.holdings.take(call.quotas.request_bytes, size - counted)
                counted = size
            if request.is_whole:
                return
            await read_more()
        raise Refusal("too_large", f"This route takes a body of at most {limit:,} bytes.")
    raise Refusal("too_slow", f"The body took over {limits.BODY_SECONDS} seconds to arrive.")


def _arguments(
    route: Route, path_values: Mapping[str, str], query_string: bytes, content: bytes
) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    try:
        if route.query:
            is_common = len(query_string) < 128 and not path_values
            parse = _parse_common_query if is_common else _parse_query
            arguments["query"] = parse(route.query, query_string, **path_values)
        if route.body is bytes:
            arguments["body"] = content
        elif route.body:
            arguments["body"] = msgspec.json.decode(content or b"{}", type=route.body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(str(error).replace("`$.", "`")) from None
    return arguments


def _parse_query(shape: type[msgspec.Struct], query_string: bytes, **path_values: str) -> object:
    values: dict[str, Any] = {}
    for name, value in parse_qsl(query_string.decode(), keep_blank_values=True):
        if name in _repeatable(shape):
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return msgspec.convert(values | path_values, shape, strict=False)


_parse_common_query = lru_cache(maxsize=64)(_parse_query)  # Most clients send the same query.


@cache
def _repeatable(query: type[msgspec.Struct]) -> set[str]:
    return {name for name, kind in get_type_hints(query).items() if get_origin(kind) is list}
