"""Gathers the values for an account's pages."""

from datetime import date
from functools import partial
from typing import Literal, assert_never, get_args

from chain import wire
from chain.address import format_address
from chain.state import HoldRecord, LeaseRecord
from node.consensus.clock import DAY_MS
from node.explorer.paging import MAX_COUNTED, PAGE_ROWS, KeyedList, Listing, PageRequest, numbered
from node.explorer.statement import Statement
from node.http import views
from node.store import listings, queries
from node.store.ledger import Ledger
from node.store.queries import Side
from node.store.schema import POSITIONS_PER_BLOCK
from node.tracking.context import hold_status
from node.wiring import Parts

PREVIEW_ROWS = 3  # Rows shown of each list above the history.

ListName = Literal["holds", "incoming-holds", "leases", "ended-leases"]


def account_values(node: Parts, public: bytes, wanted: PageRequest) -> dict[str, object]:
    """Returns the values for the template of an account's main page."""
    statement, store = Statement(node, public), node.ledger.store
    held_for, hold_count = listings.held_for(store, public, node.clock.now_ms(), MAX_COUNTED + 1)
    preview = partial(account_list, node, public, wanted=PageRequest(), start=0, size=PREVIEW_ROWS)
    return {
        "account": views.account(node, public),
        "signs_for": [*map(format_address, queries.signed_for(store, public, b"", PAGE_ROWS + 1))],
        "most_shown": PAGE_ROWS,
        "held_for": held_for,
        "is_held_for_whole": hold_count <= MAX_COUNTED,
        "listing": statement.page(wanted),
        "collects_fees": statement.collects_fees,
        "lists": {name: preview(name) for name in get_args(ListName)},
    }


def position_after_day(ledger: Ledger, day: date, utc_offset_minutes: int) -> int:
    """Returns the position that follows all final entries of a day, in the reader's time zone."""
    end_ms = ((day - date(1970, 1, 1)).days + 1) * DAY_MS - utc_offset_minutes * 60_000
    height = queries.last_height_before(ledger.store, end_ms, ledger.final.header.height)
    return (height + 1) * POSITIONS_PER_BLOCK


def account_list(
    node: Parts,
    public: bytes,
    name: ListName,
    wanted: PageRequest,
    start: int,
    size: int = PAGE_ROWS,
) -> Listing[wire.HoldStatus] | Listing[wire.Lease]:
    """Returns a page of holds or leases. Live leases use `start`, and the others `wanted`."""
    match name:
        case "holds" | "incoming-holds":
            return _holds(node, public, "payer" if name == "holds" else "payee", wanted, size)
        case "leases":
            return _live_leases(node, public, start, size)
        case "ended-leases":
            return _ended_leases(node, public, wanted, size)
        case _:
            assert_never(name)


def _holds(
    node: Parts, public: bytes, side: Side, wanted: PageRequest, size: int
) -> Listing[wire.HoldStatus]:
    store, now_ms = node.ledger.store, node.clock.now_ms()
    read = partial(listings.open_holds, store, public, side)
    count = partial(listings.count_open_holds, store, public, side)
    page = KeyedList(read, count, _hold_key, _hold_key, is_descending=False).page(wanted, size)
    return page.with_items([hold_status(node.ledger, hold, now_ms) for hold in page.items])


def _live_leases(node: Parts, public: bytes, start: int, size: int) -> Listing[wire.Lease]:
    store, now_ms = node.ledger.store, node.clock.now_ms()

    def read(start: int, limit: int) -> list[wire.Lease]:
        found = listings.live_leases(store, public, now_ms, start, limit)
        return [views.lease(lease, now_ms) for lease in found]

    return numbered(listings.count_live_leases(store, public, now_ms), start, read, size)


def _ended_leases(
    node: Parts, public: bytes, wanted: PageRequest, size: int
) -> Listing[wire.Lease]:
    store, now_ms = node.ledger.store, node.clock.now_ms()
    read = partial(listings.ended_leases, store, public, now_ms)
    count = partial(listings.count_ended_leases, store, public, now_ms)
    page = KeyedList(read, count, _lease_key, _lease_key, is_descending=True).page(wanted, size)
    return page.with_items([views.lease(each, now_ms) for each in page.items])


def _hold_key(hold: HoldRecord) -> int:
    return listings.end_key(hold.end_ms, hold.slot)


def _lease_key(lease: LeaseRecord) -> int:
    return listings.end_key(lease.expires_ms, lease.slot)
