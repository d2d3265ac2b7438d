"""Rows and blocks for the tests of the mirror's rules, which need no database."""

from node.mirror.row import LeaseRow
from node.store.mark import Mark

EMPTY = LeaseRow(server="first", clock_seconds=0)


def mark(height, branch=b"main"):
    return Mark(height, b"%b %d" % (branch, height))


def chain_to(height, branch=b"main"):
    """The `has` of a store that ends at this height."""
    return {mark(each, branch) for each in range(height + 1)}.__contains__


def row_at(height, **changes):
    """A sound and complete mirror."""
    usual = {
        "chain_id": b"chain",
        "hash": mark(height).hash,
        "home": "here",
        "place": "here",
        "server": "first",
        "leased_on": "first",
        "clock_seconds": 0,
    }
    return LeaseRow(height=height, **(usual | changes))


def lost(height, *missing, **changes):
    return row_at(height, missing=tuple(map(mark, missing)), halt_id="ID", **changes)
