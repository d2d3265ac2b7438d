"""What the front page and the pool's page show."""

from collections.abc import Iterator
from itertools import islice

from chain import described, wire
from chain.transaction import Debit, Settle
from node.explorer.paging import PAGE_ROWS, Listing, numbered
from node.explorer.rows import row_of
from node.store import listings, queries
from node.store.chain_store import Store
from node.wiring import Parts

BLOCKS_DRAWN = 6
QUEUED_SHOWN = 5
PAYMENTS_SHOWN = 10
OTHERS_SHOWN = 5
MOST_SEARCHED = 1000  # No index tells kinds apart, and a chain may hold little but leases.


def front_values(node: Parts) -> dict[str, object]:
    store, newest = node.ledger.store, node.ledger.newest.header.height
    heights = range(max(0, newest - BLOCKS_DRAWN + 1), newest + 1)
    payments: list[queries.Placed] = []
    others: list[queries.Placed] = []
    for placed in islice(_newest_first(store), MOST_SEARCHED):
        is_payment = isinstance(placed.entry.transaction.body, Debit | Settle)
        (payments if is_payment else others).append(placed)
        if len(payments) == PAYMENTS_SHOWN:
            break
    return {
        "blocks": [(store.header(each), listings.count_failures(store, each)) for each in heights],
        "queued": queued(node, 0, QUEUED_SHOWN),
        "payments": [row_of(node, placed) for placed in payments],
        "others": [row_of(node, placed) for placed in others[:OTHERS_SHOWN]],
        "searched_in_vain": MOST_SEARCHED if len(others) == MOST_SEARCHED else 0,
    }


def queued(node: Parts, start: int, size: int = PAGE_ROWS) -> Listing[tuple[int, wire.Fields]]:
    """Each with its place in line."""

    def read(start: int, limit: int) -> list[tuple[int, wire.Fields]]:
        line = islice(enumerate(node.pool, 1), start, start + limit)
        return [(place, described.decoded(each.transaction)) for place, each in line]

    return numbered(len(node.pool), start, read, size)


def _newest_first(store: Store) -> Iterator[queries.Placed]:
    before = None
    while places := queries.entries(store, queries.Span(None, before, PAGE_ROWS)):
        yield from places
        before = places[-1].position
