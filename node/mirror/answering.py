"""This module answers requests on a node that has a mirror, and so may be active or a standby.

The lease is checked after each answer is made, and before it is sent. If the lease is held then, no
other node had taken over when the answer was made, so the answer is not stale.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

import trio
from prometheus_client import CONTENT_TYPE_LATEST

from node.errors import HangUp, Refusal
from node.http.app import Application
from node.http.connection import Connection
from node.http.guard import Guard
from node.http.messages import Request, Response, health, refusal_response
from node.mirror.lease import Lease
from node.mirror.role import Role

T = TypeVar("T")


class _NotActive(HangUp):
    """Raised in place of a result that may be stale. In mid-stream, it ends the connection."""


class FailoverApplication:
    """This passes requests to the real application while the node is active, or answers 503."""

    def __init__(self, lease: Lease, role: Role, guard: Guard) -> None:
        self._lease = lease
        self._role = role
        self._guard = guard
        self._active: Application | None = None
        self._in_progress: set[trio.CancelScope] = set()

    @contextmanager
    def serving(self, app: Application) -> Iterator[None]:
        """Passes requests to `app` inside this. At the end, those still in progress get 503."""
        self._active = app
        try:
            yield
        finally:
            self._active = None
            for scope in self._in_progress:
                scope.cancel()

    async def answer(self, request: Request, connection: Connection) -> Response:
        if app := self._active:
            with suppress(_NotActive):
                response = await self._while_active(app, partial(app.answer, request, connection))
                if response.more:
                    response.more = partial(self._while_active, app, response.more)
                return response
        return self._answer_as_standby(request, connection)

    async def _while_active(self, app: Application, work: Callable[[], Awaitable[T]]) -> T:
        """Returns the result of `work`, if `app` is active both before and after."""
        if self._is_active(app):
            with trio.CancelScope() as scope:
                self._in_progress.add(scope)
                try:
                    result = await work()
                finally:
                    self._in_progress.remove(scope)
                if self._is_active(app):
                    return result
        raise _NotActive

    def _is_active(self, app: Application) -> bool:
        return self._active is app and self._lease.is_held()

    def _answer_as_standby(self, request: Request, connection: Connection) -> Response:
        if request.reads("/healthz"):
            return health(is_serving=False)
        try:
            access = self._guard.check(request.headers, connection.own_address)
            if request.reads("/metrics"):
                access.require_full()
                return Response(self._role.metrics(), CONTENT_TYPE_LATEST)
            status = self._role.status(is_serving=False)
            raise Refusal("standby", self._role.refusal_detail(), mirror=status)
        except Refusal as refusal:
            return refusal_response(refusal)
