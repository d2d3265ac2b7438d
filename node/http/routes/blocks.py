"""The routes for the chain's status, its blocks and its metrics."""

from prometheus_client import CONTENT_TYPE_LATEST

from chain.api import wire
from chain.encoding import Uint
from node.errors import Refusal
from node.http import views
from node.http.access import Limited
from node.http.messages import Response
from node.http.routing import Call, Routes

routes = Routes()


@routes.get("/v1/status", limited=Limited.OPEN)
async def get_status(call: Call) -> wire.Status:
    """Returns the chain's identity, fees, heights and clock, and the mempool's size."""
    return views.status(call.node)


@routes.get("/v1/blocks/{height}", is_bulky=True, limited=Limited.CLOSED)
async def get_block(call: Call, height: Uint) -> wire.Block:
    """Returns a block, with its transactions and their outcomes."""
    if not (block := call.node.ledger.block(height)):
        newest = call.node.ledger.newest.header.height
        raise Refusal("unknown", f"There is no block {height}: the newest is {newest}.")
    return views.block(call.node, block)


@routes.get("/metrics", answer_type="text/plain", limited=Limited.CLOSED)
async def get_metrics(call: Call) -> Response:
    """Returns the node's metrics, in Prometheus's text format."""
    of_mirror = call.node.role.metrics() if call.node.role else b""
    return Response(call.node.reporter.metrics() + of_mirror, CONTENT_TYPE_LATEST)
