"""A block's page. That of block 0 shows the genesis header and the opening balances."""

from functools import partial

from chain.address import format_address
from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.encoding import Uint
from node.errors import Refusal
from node.explorer.pages import Pages
from node.explorer.paging import numbered
from node.explorer.render import render
from node.explorer.rows import Row, block_row
from node.http.access import Limited
from node.http.messages import Response
from node.http.routing import Call
from node.store import listings, queries

routes = Pages()


@routes.page("/block/{height}", limited=Limited.CLOSED)
def block_page(call: Call, height: Uint, start: Uint = 0) -> Response:
    store, newest = call.node.ledger.store, call.node.ledger.newest.header.height
    if height > newest:
        raise Refusal("unknown", f"There is no block {height}: the newest is {newest}.")
    if height == 0:
        found = numbered(listings.count_openings(store), start, partial(listings.openings, store))
        openings = found.map(lambda opening: (format_address(opening[0]), opening[1]))
        return render(call, "genesis.html", openings=openings, genesis=store.genesis)

    def read(start: int, limit: int) -> list[Row]:
        span = queries.Span(height * POSITIONS_PER_BLOCK + start - 1, None, limit)
        return [block_row(call, placed) for placed in queries.entries(store, span)]

    block, failures = store.header(height), listings.count_failures(store, height)
    rows = numbered(block.header.transaction_count, start, read)
    return render(call, "block.html", block=block, rows=rows, failures=failures)
