"""The routes for accounting: all balances and entries, now or at a past time."""

from typing import Annotated

from msgspec import Meta, Struct

from chain import wire
from chain.address import format_address, parse_address
from chain.encoding import MAX_UINT, Uint
from node.http import views
from node.http.cursors import Cursor, cursor_after, header_at, position_of
from node.http.routes.accounts import AccountQuery
from node.http.routing import Address, Call, Limit, Routes
from node.store import balances, queries

At = Annotated[Cursor | None, Meta(description="After this cursor's block. By default, now.")]

routes = Routes()


class MomentQuery(Struct):
    before_ms: Uint = MAX_UINT


class BalanceQuery(AccountQuery):
    at: At = None


class BalancesQuery(Struct):
    at: At = None
    after: Address | None = None
    limit: Limit = 100


class EntriesQuery(Struct):
    after: Cursor = "0"
    before: Cursor | None = None
    limit: Limit = 100


@routes.get("/v1/moment")
async def get_moment(call: Call, query: MomentQuery) -> wire.Moment:
    """Returns the last final block dated before `before_ms`, or genesis if there is none."""
    ledger = call.node.ledger
    height = queries.last_height_before(ledger.store, query.before_ms, ledger.final.header.height)
    block = ledger.store.header(height)
    return wire.Moment(height=height, time_ms=block.header.time_ms, cursor=cursor_after(block))


@routes.get("/v1/accounts/{address}/balance")
async def get_balance(call: Call, query: BalanceQuery) -> wire.Balance:
    """Returns an account's balance and its total in holds, now or `at` a past cursor."""
    ledger, public = call.node.ledger, parse_address(query.address)
    return _shown(balances.balance_at(ledger.store, public, header_at(ledger, query.at)))


@routes.get("/v1/balances", is_bulky=True)
async def get_balances(call: Call, query: BalancesQuery) -> wire.Page[wire.Balance]:
    """Lists every account's balance. With the same `at` on each page, they sum to the supply."""
    ledger, after = call.node.ledger, parse_address(query.after) if query.after else b""
    found = balances.balances_at(ledger.store, header_at(ledger, query.at), after, query.limit + 1)
    return views.page([*map(_shown, found)], query.limit, lambda each: each.address)


@routes.get("/v1/entries", is_bulky=True)
async def get_entries(call: Call, query: EntriesQuery) -> wire.Page[wire.Entry]:
    """Lists every final transaction that used its nonce, oldest first."""
    ledger = call.node.ledger
    ends = position_of(ledger, query.after), position_of(ledger, query.before)
    span = queries.Span(*ends, query.limit + 1)
    places = queries.permanent_entries(ledger.store, ledger.final.header.height, span)
    items = [views.entry(placed, ledger) for placed in places]
    return views.page(items, query.limit, lambda entry: entry.cursor)


def _shown(found: balances.Balance) -> wire.Balance:
    address = format_address(found.public)
    return wire.Balance(address=address, balance=str(found.balance), held=str(found.held))
