"""The routes for accounting: all balances and entries, now or at a past time."""

from typing import Annotated

from msgspec import Meta

from chain.address import format_address, parse_address
from chain.api import wire
from chain.encoding import MAX_UINT, Uint
from node.http import views
from node.http.access import Limited
from node.http.cursors import Cursor, cursor_after, header_at, page_span
from node.http.routing import Address, Call, Limit, Routes
from node.store import balances, queries

At = Annotated[Cursor | None, Meta(description="After this cursor's block. By default, now.")]

routes = Routes()


@routes.get("/v1/moment", limited=Limited.OPEN)
async def get_moment(call: Call, before_ms: Uint = MAX_UINT) -> wire.Moment:
    """Returns the last final block dated before `before_ms`, or genesis if there is none."""
    ledger = call.node.ledger
    height = queries.last_height_before(ledger.store, before_ms, ledger.final.header.height)
    block = ledger.store.header(height)
    return wire.Moment(height=height, time_ms=block.header.time_ms, cursor=cursor_after(block))


@routes.get("/v1/accounts/{address}/balance", limited=Limited.OWN_ADDRESS)
async def get_balance(call: Call, address: Address, at: At = None) -> wire.Balance:
    """Returns an account's balance and its total in holds, now or `at` a past cursor."""
    ledger, public = call.node.ledger, parse_address(address)
    return _shown(balances.balance_at(ledger.store, public, header_at(ledger, at)))


@routes.get("/v1/balances", is_bulky=True, limited=Limited.CLOSED)
async def get_balances(
    call: Call, at: At = None, after: Address | None = None, limit: Limit = 100
) -> wire.Page[wire.Balance]:
    """Lists every account's balance. With the same `at` on each page, they sum to the supply."""
    ledger, start = call.node.ledger, parse_address(after) if after else b""
    found = balances.balances_at(ledger.store, header_at(ledger, at), start, limit + 1)
    return views.page([*map(_shown, found)], limit, lambda each: each.address)


@routes.get("/v1/entries", is_bulky=True, limited=Limited.CLOSED)
async def get_entries(
    call: Call, after: Cursor = "0", before: Cursor | None = None, limit: Limit = 100
) -> wire.Page[wire.Entry]:
    """Lists every final transaction that used its nonce, oldest first."""
    ledger = call.node.ledger
    span = page_span(ledger, after, before, limit)
    places = queries.permanent_entries(ledger.store, ledger.final.header.height, span)
    return views.page_of_entries(ledger, places, limit)


def _shown(found: balances.Balance) -> wire.Balance:
    address = format_address(found.public)
    return wire.Balance(address=address, balance=str(found.balance), held=str(found.held))
