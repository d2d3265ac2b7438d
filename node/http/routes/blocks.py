"""The routes for the chain's status, its blocks and its metrics."""

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST

from chain import wire
from chain.block import Block
from chain.encoding import Uint
from node.errors import Refusal
from node.http import views
from node.http.messages import Response
from node.http.routing import Call, Routes
from node.wiring import Parts

routes = Routes()


class BlockQuery(Struct):
    height: Uint


@routes.get("/v1/status")
async def get_status(call: Call) -> wire.Status:
    """Returns the chain's identity, fees, heights and clock, and the mempool's size."""
    return views.status(call.node)


@routes.get("/v1/blocks/{height}", is_bulky=True)
async def get_block(call: Call, query: BlockQuery) -> wire.Block:
    """Returns a block, with its transactions and their outcomes."""
    return views.block(call.node, block_or_refuse(call.node, query.height))


@routes.get("/metrics", answer_type="text/plain")
async def get_metrics(call: Call) -> Response:
    """Returns the node's metrics, in Prometheus's text format."""
    of_mirror = call.node.role.metrics() if call.node.role else b""
    return Response(call.node.reporter.metrics() + of_mirror, CONTENT_TYPE_LATEST)


def block_or_refuse(node: Parts, height: int) -> Block:
    if block := node.ledger.block(height):
        return block
    newest = node.ledger.newest.header.height
    raise Refusal("unknown", f"There is no block {height}: the newest is {newest}.")
