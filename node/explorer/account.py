"""What an account's pages show."""

from typing import Literal, assert_never, get_args

from chain import wire
from node.explorer.paging import PAGE_ROWS, Listing, numbered
from node.explorer.statement import Statement
from node.http import views
from node.store import listings
from node.store.queries import Side
from node.wiring import Parts

PREVIEW_ROWS = 3  # Of each list that stands above the history.

ListName = Literal["holds", "incoming-holds", "leases", "ended-leases"]


def account_values(
    node: Parts, public: bytes, after: int | None, before: int | None
) -> dict[str, object]:
    statement = Statement(node.ledger, public)
    return {
        "account": views.account(node, public),
        "history": statement.page(after, before),
        "collects_fees": statement.collects_fees,
        "lists": {
            name: account_list(node, public, name, 0, PREVIEW_ROWS) for name in get_args(ListName)
        },
    }


def account_list(
    node: Parts, public: bytes, name: ListName, start: int, size: int = PAGE_ROWS
) -> Listing[wire.OpenHold] | Listing[wire.Lease]:
    match name:
        case "holds" | "incoming-holds":
            return _holds(node, public, "payer" if name == "holds" else "payee", start, size)
        case "leases" | "ended-leases":
            return _leases(node, public, name == "leases", start, size)
        case _:
            assert_never(name)


def _holds(node: Parts, public: bytes, side: Side, start: int, size: int) -> Listing[wire.OpenHold]:
    store, now_ms = node.ledger.store, node.clock.now_ms()

    def read(start: int, limit: int) -> list[wire.OpenHold]:
        found = listings.open_holds(store, public, side, start, limit)
        return [views.open_hold(store, hold, now_ms) for hold in found]

    return numbered(listings.count_open_holds(store, public, side), start, read, size)


def _leases(node: Parts, public: bytes, live: bool, start: int, size: int) -> Listing[wire.Lease]:
    store, now_ms = node.ledger.store, node.clock.now_ms()

    def read(start: int, limit: int) -> list[wire.Lease]:
        found = listings.leases(store, public, live, now_ms, start, limit)
        return [views.lease(lease, now_ms) for lease in found]

    return numbered(listings.count_leases(store, public, live, now_ms), start, read, size)
