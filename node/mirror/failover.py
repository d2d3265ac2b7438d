"""This module runs a node that has a mirror, which is a standby and the active node in turn."""

import logging
from collections.abc import Callable

import trio

from node.http.app import Application
from node.http.endpoint import Endpoint
from node.http.server import Server
from node.mirror.answering import FailoverApplication
from node.mirror.database import MirrorError
from node.mirror.standby import Standby
from node.wiring import Parts

log = logging.getLogger(__name__)


async def run_with_mirror(
    standby: Standby,
    endpoint: Endpoint,
    start_parts: Callable[[trio.Nursery], Parts],
    stop: trio.Event,
) -> None:
    """Runs the node until `stop` is set. It then stops answering, and releases the lease.

    It returns sooner if the node leaves the mirror, and the endpoint is then still open.
    """
    app = FailoverApplication(standby.lease, standby.role, endpoint.guard)
    server = Server(app.answer, endpoint)

    async def be_active() -> None:
        # Each term gets new parts, so nothing that an earlier one held in memory can be shown.
        async with trio.open_nursery() as parts:
            with app.serving(Application(start_parts(parts), endpoint.guard)):
                await standby.lease.keep()

    async def alternate() -> None:
        try:
            while True:
                await standby.wait_for_lease()
                if standby.has_left:
                    serving.cancel_scope.cancel()
                    return
                try:
                    await be_active()
                except* MirrorError as doubts:
                    standby.step_down(doubts.exceptions[0])
        finally:
            try:
                standby.lease.release()
            except MirrorError as error:
                log.warning("The lease was not released, and will run out by itself: %s.", error)

    async with trio.open_nursery() as serving:
        serving.start_soon(server.serve, stop)
        async with trio.open_nursery() as roles:
            roles.start_soon(alternate)
            await stop.wait()
            roles.cancel_scope.cancel()
