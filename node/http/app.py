"""This module answers a request: it checks access, finds the route, and calls its handler."""

from collections.abc import Mapping

import trio

from chain.encoding import Malformed
from node.dev.faulty_reads import run_with_faults
from node.dev.routes import routes as dev_routes
from node.errors import Refusal
from node.explorer import account, block, front, pages, search, transaction
from node.http import limits, openapi
from node.http.connection import Connection
from node.http.guard import Guard
from node.http.messages import Request, Response, health, refusal_response
from node.http.routes import (
    accounts,
    blocks,
    books,
    briefings,
    events,
    export,
    proofs,
    transactions,
)
from node.http.routing import Call, Route
from node.store.damage import STORE_FAILURES, store_failed
from node.wiring import Parts

_API = (transactions, briefings, accounts, blocks, books, events, proofs, export)
_EXPLORER = (front, block, transaction, account, search, pages)


class Application:
    """This serves the API and the explorer, and on a dev chain also the dev routes."""

    def __init__(self, node: Parts, guard: Guard) -> None:
        self._node = node
        self._guard = guard
        self._quotas = limits.Quotas()
        self._run = run_with_faults if node.dev else Route.run
        api = [route for module in _API for route in module.routes]
        api += dev_routes if node.dev else []
        explorer = [route for module in _EXPLORER for route in module.routes]
        self.routes = [*api, *openapi.routes_describing(api), *explorer]

    async def answer(self, request: Request, connection: Connection) -> Response:
        """Returns the response to a request. If it is a refusal, the body may be left unread.

        Raises `HangUp` when the connection must be closed.
        """
        if request.reads("/healthz"):
            return health(is_serving=not self._node.waiters.is_closing)
        call = Call(self._node, request.headers, connection, self._quotas)
        try:
            call.access = self._guard.check(request.headers, connection.own_address)
            return await self._call(request, call)
        except Refusal as refusal:
            self._node.reporter.refusals[refusal.code] += 1
            page = pages.refusal_page(call, request.path, refusal)
            return page or refusal_response(refusal, self._methods(request.path))

    async def _call(self, request: Request, call: Call) -> Response:
        route, path_values = self._route(request.method, request.path)
        content_type = call.headers.get("content-type", "").partition(";")[0].strip().lower()
        if route.method == "POST" and content_type != route.body_type:
            raise Refusal("wrong_content_type", f"Send this with Content-Type: {route.body_type}.")
        if not request.is_whole or len(request.body) > route.max_body_bytes:
            await _read_body(request, route.max_body_bytes, call)
        try:
            if call.access.is_limited:
                route.check_access(call.access, path_values)
            arguments = route.arguments(path_values, request.query, bytes(request.body))
            request.body.clear()
            response = await self._run(route, call, arguments)
        except Malformed as error:
            raise Refusal("malformed", f"The request cannot be used: {error}.") from None
        except STORE_FAILURES as error:
            raise store_failed(error) from None
        if route.method == "GET" and len(response.body) > limits.SMALL_BYTES:
            call.take(call.quotas.answer_bytes, len(response.body))
        return response

    def _route(self, method: str, path: str) -> tuple[Route, Mapping[str, str]]:
        wanted = "GET" if method == "HEAD" else method
        for route in self.routes:
            if route.method == wanted and (match := route.pattern.fullmatch(path)):
                return route, match.groupdict()
        if self._methods(path):
            raise Refusal("wrong_method", f"This route does not take {method:.20}.")
        if path.startswith("/v1/dev/") and not self._node.dev:
            raise Refusal("not_found", "Only a dev chain has dev controls, and this is not one.")
        raise Refusal("not_found", "There is no such route. /openapi.json lists them.")

    def _methods(self, path: str) -> list[str]:
        methods = [route.method for route in self.routes if route.pattern.fullmatch(path)]
        return methods + (["HEAD"] if "GET" in methods else [])


async def _read_body(request: Request, limit: int, call: Call) -> None:
    declared, counted = int(request.headers.get("content-length", 0)), limits.SMALL_BYTES
    with trio.move_on_after(limits.BODY_SECONDS):
        while max(declared, size := len(request.body)) <= limit:
            if size > counted:
                call.take(call.quotas.request_bytes, size - counted)
                counted = size
            if request.is_whole:
                return
            await call.connection.read_more()
        raise Refusal("too_large", f"This route takes a body of at most {limit:,} bytes.")
    raise Refusal("too_slow", f"The body took over {limits.BODY_SECONDS} seconds to arrive.")
