"""Gathers the values for a block's page."""

from functools import partial

from chain.address import format_address
from node.errors import Refusal
from node.explorer.paging import numbered
from node.explorer.rows import Row, block_row
from node.store import listings, queries
from node.store.schema import POSITIONS_PER_BLOCK
from node.wiring import Parts


def block_values(node: Parts, height: int, start: int) -> dict[str, object]:
    """Returns the values for the template, with the block's rows from number `start`."""
    store, newest = node.ledger.store, node.ledger.newest.header.height
    if height > newest:
        raise Refusal("unknown", f"There is no block {height}: the newest is {newest}.")
    block = store.header(height)
    if height == 0:
        openings = numbered(listings.count_openings(store), start, partial(_openings, node))
        return {"block": block, "openings": openings, "genesis": node.ledger.genesis}
    return {
        "block": block,
        "rows": numbered(block.header.transaction_count, start, partial(_rows, node, height)),
        "failures": listings.count_failures(store, height),
    }


def _openings(node: Parts, start: int, limit: int) -> list[tuple[str, int]]:
    found = listings.openings(node.ledger.store, start, limit)
    return [(format_address(public), balance) for public, balance in found]


def _rows(node: Parts, height: int, start: int, limit: int) -> list[Row]:
    span = queries.Span(height * POSITIONS_PER_BLOCK + start - 1, None, limit)
    return [block_row(node, placed) for placed in queries.entries(node.ledger.store, span)]
