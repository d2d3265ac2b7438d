"""The front page, and the mempool's page."""

import shlex
from collections.abc import Iterator
from itertools import islice

from chain.encoding import Uint
from chain.transaction import Debit, Settle
from node.explorer.pages import Pages
from node.explorer.paging import PAGE_ROWS, Listing, numbered
from node.explorer.render import redirect, render
from node.explorer.rows import Row, block_row, pool_row
from node.http import views
from node.http.access import Limited
from node.http.messages import Response
from node.http.routing import Call
from node.store import listings, queries
from node.store.chain_store import Store
from node.wiring import Parts

BLOCKS_DRAWN = 6
QUEUED_SHOWN = 5
PAYMENTS_SHOWN = 10
OTHERS_SHOWN = 5
MAX_SEARCHED = 1000  # Bounds the scan for payments, since no index goes by kind.

routes = Pages()


@routes.page("/", limited=Limited.FILTERED)
def front_page(call: Call) -> Response:
    if call.access.is_limited:
        return _own_accounts(call)
    node = call.node
    store, newest = node.ledger.store, node.ledger.newest.header.height
    heights = range(max(0, newest - BLOCKS_DRAWN + 1), newest + 1)
    payments: list[queries.Placed] = []
    others: list[queries.Placed] = []
    for placed in islice(_newest_first(store), MAX_SEARCHED):
        is_payment = isinstance(placed.entry.transaction.body, Debit | Settle)
        (payments if is_payment else others).append(placed)
        if len(payments) == PAYMENTS_SHOWN:
            break
    return render(
        call,
        "front.html",
        blocks=[(store.header(each), listings.count_failures(store, each)) for each in heights],
        queued=_queued(call, 0, QUEUED_SHOWN),
        payments=[block_row(call, placed) for placed in payments],
        others=[block_row(call, placed) for placed in others[:OTHERS_SHOWN]],
        searched_in_vain=MAX_SEARCHED if len(others) == MAX_SEARCHED else 0,
        first_command=_first_command(node, call.url),
    )


@routes.page("/pool", limited=Limited.CLOSED)
def pool_page(call: Call, start: Uint = 0) -> Response:
    return render(call, "pool.html", queued=_queued(call, start, PAGE_ROWS))


def _own_accounts(call: Call) -> Response:
    """Returns a limited token's front page: its one account, or a list of its accounts."""
    accounts = [views.account(call.node, public) for public in call.access.accounts]
    if len(accounts) == 1:
        return redirect(f"/account/{accounts[0].address}")
    return render(call, "own_accounts.html", accounts=accounts)


def _queued(call: Call, start: int, size: int) -> Listing[Row]:
    """Returns a page of the mempool, in the order in which it will run."""

    def read(start: int, limit: int) -> list[Row]:
        line = islice(enumerate(call.node.pool, 1), start, start + limit)
        return [pool_row(call, place, each) for place, each in line]

    return numbered(len(call.node.pool), start, read, size)


def _first_command(node: Parts, url: str) -> str:
    amount = "1.5" if node.ledger.genesis.decimals else "1"
    parties = "--from alice --to bob" if node.dev else "--from KEY --to ADDRESS"
    return f"lull-wallet send {amount} {parties} --node {shlex.quote(url)}"


def _newest_first(store: Store) -> Iterator[queries.Placed]:
    before = None
    while places := queries.entries(store, queries.Span(None, before, PAGE_ROWS)):
        yield from places
        before = places[-1].position
