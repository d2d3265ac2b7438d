"""Where the processes that share a key wait for each other."""

from typing import Annotated

from msgspec import Meta, Struct

from chain import wire
from chain.address import parse_address
from chain.encoding import Uint
from node.http.routes.accounts import AccountQuery
from node.http.routing import Call, Routes

routes = Routes()


class TurnOrder(Struct, forbid_unknown_fields=True):
    wait: Annotated[float, Meta(gt=0, le=wire.MAX_WAIT_SECONDS)]


class UnusedTurn(Struct, forbid_unknown_fields=True):
    nonce: Uint


@routes.post("/v1/accounts/{address}/turn")
async def take_turn(call: Call, query: AccountQuery, body: TurnOrder) -> wire.Turn:
    """Waits until those who asked earlier have used the account's next nonce, or passed."""
    node, public = call.node, parse_address(query.address)
    call.count_as_waiter(body.wait)
    return wire.Turn(nonce=await node.turns.take(public, body.wait))


@routes.post("/v1/accounts/{address}/turn/pass")
async def pass_turn(call: Call, query: AccountQuery, body: UnusedTurn) -> wire.Turn:
    """Ends a turn in which there was nothing to send, so that the next need not wait it out."""
    call.node.turns.pass_on(parse_address(query.address), body.nonce)
    return wire.Turn()
