"""The ASGI application: guard, route, read, call, answer."""

from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from functools import cache
from typing import Any, get_origin, get_type_hints
from urllib.parse import parse_qsl

import msgspec
import trio
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from chain.encoding import Malformed
from node.errors import STORE_FAILURES, HangUp, Refusal, store_failed
from node.explorer import pages
from node.http import limits, openapi
from node.http.guard import Guard
from node.http.limits import Holdings, Quotas
from node.http.routes import accounts, blocks, dev, events, proofs, transactions
from node.http.routing import Call, Route
from node.http.views import refusal_response, respond
from node.wiring import Parts

_LINGER_SECONDS = 2


class Application:
    def __init__(self, node: Parts, guard: Guard) -> None:
        self._node = node
        self._guard = guard
        api = [*transactions.routes, *accounts.routes, *blocks.routes, *events.routes]
        api += [*proofs.routes, *(dev.routes if node.dev else [])]
        self.routes = [*api, *openapi.routes_describing(api), *pages.routes]
        self._patterns = [(compile_path(route.path)[0], route) for route in self.routes]
        self._quotas = Quotas()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Raises `HangUp` when the connection is to be cut."""
        if scope["type"] != "http":
            raise HangUp
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        body = _Body(receive)
        with closing(Holdings()) as holdings:
            call = Call(self._node, scope["scheme"], headers, self._quotas, holdings)
            try:
                response = await self._answer(scope, call, body)
            except Refusal as refusal:
                self._node.reporter.refusals[refusal.code] += 1
                allowed = {route.method for route, _ in self._matches(scope["path"])}
                response = refusal_response(refusal, allowed)
            if body.is_read:
                await response(scope, receive, send)
            else:
                await _refuse_early(response, body, send)

    async def _answer(self, scope: Scope, call: Call, body: "_Body") -> Response:
        self._guard.check(call.headers, own_address=scope["server"][0])
        route, path_values = self._route(scope["method"], scope["path"])
        content_type = call.headers.get("content-type", "").partition(";")[0].strip().lower()
        if route.method == "POST" and content_type != route.body_type:
            raise Refusal("wrong_content_type", f"Send this with Content-Type: {route.body_type}.")
        content = await body.read(route.max_body_bytes, call)
        try:
            arguments = _arguments(route, path_values, scope["query_string"], content)
            async with self._quotas.bulk_turn() if route.is_bulky else nullcontext():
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


class _Body:
    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self.is_read = False

    async def read(self, limit: int, call: Call) -> bytes:
        declared = int(call.headers.get("content-length", 0))
        content = bytearray()
        with trio.move_on_after(limits.BODY_SECONDS):
            while max(declared, len(content)) <= limit:
                if self.is_read:
                    return bytes(content)
                content += (chunk := await self.next_chunk())
                if len(content) > limits.SMALL_BYTES:
                    call.holdings.take(call.quotas.request_bytes, len(chunk))
            raise Refusal("too_large", f"This route takes a body of at most {limit:,} bytes.")
        raise Refusal("too_slow", f"The body took over {limits.BODY_SECONDS} seconds to arrive.")

    async def next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise HangUp
        self.is_read = not message["more_body"]
        return bytes(message["body"])


def _arguments(
    route: Route, path_values: Mapping[str, str], query_string: bytes, content: bytes
) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    try:
        if route.query:
            values: dict[str, Any] = {}
            for name, value in parse_qsl(query_string.decode(), keep_blank_values=True):
                if name in _repeatable(route.query):
                    values.setdefault(name, []).append(value)
                else:
                    values[name] = value
            arguments["query"] = msgspec.convert(
                {**values, **path_values}, route.query, strict=False
            )
        if route.body is bytes:
            arguments["body"] = content
        elif route.body:
            arguments["body"] = msgspec.json.decode(content or b"{}", type=route.body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(str(error).replace("`$.", "`")) from None
    return arguments


@cache
def _repeatable(query: type[msgspec.Struct]) -> set[str]:
    return {name for name, kind in get_type_hints(query).items() if get_origin(kind) is list}


async def _refuse_early(response: Response, body: _Body, send: Send) -> None:
    """Answer at once, then discard what is still coming: to close on it would lose the answer."""
    start = {"status": response.status_code, "headers": response.raw_headers}
    await send({"type": "http.response.start", **start})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with trio.move_on_after(_LINGER_SECONDS):
        while not body.is_read:
            await body.next_chunk()
    if not body.is_read:
        raise HangUp
    await send({"type": "http.response.body", "body": b""})
