"""Routes that only a dev chain has."""

from typing import Annotated, cast

from msgspec import Meta, Struct
from msgspec.structs import asdict

from chain.address import parse_address
from chain.amounts import parse_payable
from chain.api import wire
from chain.encoding import Uint
from node.dev.controls import DevChain
from node.dev.faults import DEFAULT_DELAY_SECONDS
from node.http import views
from node.http.access import Limited
from node.http.routing import Address, Call, Routes

routes = Routes()


class Nothing(Struct, forbid_unknown_fields=True):
    """An empty JSON object, for a control that takes no arguments."""


class Steps(Struct, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1, le=wire.MAX_STEPS)] = 1


class TimeStep(Struct, forbid_unknown_fields=True):
    seconds: Annotated[float, Meta(ge=0, le=100 * 366 * 86_400)]


class FaucetOrder(Struct, forbid_unknown_fields=True):
    to: Address
    amount: Annotated[str, Meta(pattern="^[0-9]{1,19}$")] | Uint


class Fault(Struct, forbid_unknown_fields=True):
    kind: wire.FaultKind
    count: Uint = 1
    seconds: Annotated[float, Meta(ge=0, le=wire.MAX_WAIT_SECONDS)] | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None and self.kind != "delay":
            raise ValueError("only the fault `delay` takes `seconds`")


@routes.post("/v1/dev/pause", limited=Limited.CLOSED)
async def pause(call: Call, body: Nothing) -> wire.Status:
    """Stops making blocks. Transactions are still admitted to the mempool."""
    await controls(call).pause()
    return views.status(call.node)


@routes.post("/v1/dev/resume", limited=Limited.CLOSED)
async def resume(call: Call, body: Nothing) -> wire.Status:
    """Starts making blocks again."""
    controls(call).resume()
    return views.status(call.node)


@routes.post("/v1/dev/step", limited=Limited.CLOSED)
async def step(call: Call, body: Steps) -> wire.Status:
    """Runs exactly `count` rounds of a paused chain. A round with no work is a heartbeat."""
    controls(call).step(body.count)
    return views.status(call.node)


@routes.post("/v1/dev/reorg", limited=Limited.CLOSED)
async def reorg(call: Call, body: Nothing) -> wire.Reorg:
    """Empties the two blocks that are not final. Waits for their transactions get `reverted`."""
    forgotten = [each.transaction.hash.hex() for each in controls(call).reorg()]
    return wire.Reorg(**asdict(views.status(call.node)), forgotten=forgotten)


@routes.post("/v1/dev/time", limited=Limited.CLOSED)
async def advance_time(call: Call, body: TimeStep) -> wire.Status:
    """Moves the chain's clock forward. A heartbeat that falls due is made at once."""
    controls(call).advance_time(round(body.seconds * 1000))
    return views.status(call.node)


@routes.post("/v1/dev/faucet", limited=Limited.CLOSED)
async def faucet(call: Call, body: FaucetOrder) -> wire.Receipt:
    """Pays from the faucet. Answers once the payment is final or, while paused, queued."""
    amount = parse_payable(str(body.amount), decimals=0)
    return (await controls(call).faucet(parse_address(body.to), amount)).receipt()


@routes.post("/v1/dev/snapshots", limited=Limited.CLOSED)
async def snapshot(call: Call, body: Nothing) -> wire.Snapshot:
    """Saves the blocks, state, mempool and clock, and returns the snapshot's id."""
    return wire.Snapshot(id=controls(call).snapshot())


@routes.post("/v1/dev/snapshots/{id}/revert", limited=Limited.CLOSED)
async def revert(call: Call, body: Nothing, id_: Uint) -> wire.Status:
    """Restores a snapshot. Waiting requests and open streams get `reverted`."""
    controls(call).revert(id_)
    return views.status(call.node)


@routes.post("/v1/dev/reset", limited=Limited.CLOSED)
async def reset(call: Call, body: Nothing) -> wire.Status:
    """Goes back to genesis, and clears the pause, the faults and the snapshots."""
    controls(call).reset()
    return views.status(call.node)


@routes.post("/v1/dev/faults", limited=Limited.CLOSED)
async def faults(call: Call, body: Fault) -> dict[str, int]:
    """Injects a fault into the next `count` requests. Returns the faults that are left."""
    planned = controls(call).faults
    if body.kind == "delay":
        planned.delay_seconds = DEFAULT_DELAY_SECONDS if body.seconds is None else body.seconds
    planned.expect(body.kind, body.count)
    return {str(kind): count for kind, count in planned.left.items()}


def controls(call: Call) -> DevChain:
    return cast(DevChain, call.node.dev)  # Only a dev chain's routes call this.
