"""An account's pages: its main page, and the whole lists of its holds and leases."""

import datetime
from functools import partial
from typing import Annotated, Literal, assert_never, get_args

from msgspec import Meta

from chain.address import format_address, parse_address
from chain.api import wire
from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.encoding import MAX_UINT, Malformed, Uint
from node.consensus.clock import DAY_MS
from node.explorer.live import window_of
from node.explorer.pages import Pages
from node.explorer.paging import MAX_COUNTED, PAGE_ROWS, KeyedList, Listing, PageRequest, numbered
from node.explorer.render import render
from node.explorer.statement import Statement
from node.http import views
from node.http.access import Limited
from node.http.cursors import Cursor, position_of
from node.http.messages import Response
from node.http.routing import Address, Call
from node.store import listings, queries
from node.store.ledger import Ledger
from node.tracking.context import hold_status
from node.wiring import Parts

PREVIEW_ROWS = 3  # Rows shown of each list above the history.

ListName = Literal["holds", "incoming-holds", "leases", "ended-leases"]
UtcOffset = Annotated[int, Meta(ge=-1440, le=1440)]  # In minutes.
EndKey = Annotated[str, Meta(pattern="^[0-9]{1,30}$")]

routes = Pages()


@routes.page("/account/{address}", limited=Limited.OWN_ADDRESS)
def account_page(
    call: Call,
    address: Address,
    after: Cursor | None = None,
    before: Cursor | None = None,
    date: datetime.date | None = None,
    utc_offset: UtcOffset = 0,  # At the end of `date`.
    start_offset: UtcOffset | None = None,  # At its start, if summer time makes that differ.
) -> Response:
    node, ledger, window = call.node, call.node.ledger, window_of(call)
    wanted = PageRequest(position_of(ledger, after), position_of(ledger, before), window)
    store, statement = ledger.store, Statement(call, public := parse_address(address))
    shown_instead = None
    if date:
        start_ms = _midnight_ms(date, utc_offset if start_offset is None else start_offset)
        end = _position_at(ledger, _midnight_ms(date, utc_offset) + DAY_MS)
        wanted = PageRequest(None, end, window)
        shown_instead = _shown_instead(statement.last_time_before(end), start_ms)
    if window and max(end or 0 for end in window) > MAX_UINT:
        raise Malformed("the lull-window header has a position that is too large")
    held_for, hold_count = listings.held_for(store, public, node.clock.now_ms(), MAX_COUNTED + 1)
    preview = PageRequest(size=PREVIEW_ROWS)
    changes = queries.signer_changes(store, public, queries.Span(None, None, 1))
    return render(
        call,
        "account.html",
        account=views.account(node, public),
        last_change=changes[0] if changes else None,
        signs_for=[*map(format_address, queries.signed_for(store, public, b"", PAGE_ROWS + 1))],
        most_shown=PAGE_ROWS,
        held_for=held_for,
        is_held_for_whole=hold_count <= MAX_COUNTED,
        listing=statement.page(wanted),
        collects_fees=statement.collects_fees,
        lists={name: _list(node, public, name, preview, 0) for name in get_args(ListName)},
        date=date,
        shown_instead=shown_instead,
    )


@routes.page("/account/{address}/{name}", limited=Limited.OWN_ADDRESS)
def account_list_page(
    call: Call,
    address: Address,
    name: ListName,
    start: Uint = 0,
    after: EndKey | None = None,
    before: EndKey | None = None,
) -> Response:
    public, window = parse_address(address), window_of(call)
    wanted = PageRequest(int(after) if after else None, int(before) if before else None, window)
    listing = _list(call.node, public, name, wanted, start)
    return render(
        call, "account_list.html", address=format_address(public), name=name, listing=listing
    )


def _midnight_ms(day: datetime.date, utc_offset_minutes: int) -> int:
    return (day - datetime.date(1970, 1, 1)).days * DAY_MS - utc_offset_minutes * 60_000


def _position_at(ledger: Ledger, time_ms: int) -> int:
    """Returns the position that follows all final entries that are dated before this."""
    height = queries.last_height_before(ledger.store, time_ms, ledger.final.header.height)
    return (height + 1) * POSITIONS_PER_BLOCK


def _shown_instead(last_ms: int | None, start_ms: int) -> Literal["earlier", "oldest"] | None:
    """Returns which rows stand in for a day that has none, given the last row up to its end."""
    if last_ms is None:
        return "oldest"
    return "earlier" if last_ms < start_ms else None


def _list(
    node: Parts, public: bytes, name: ListName, wanted: PageRequest, start: int
) -> Listing[wire.HoldStatus] | Listing[wire.Lease]:
    """Returns a page of holds or leases. Only live leases go by `start`, and not by keys."""
    store, now_ms = node.ledger.store, node.clock.now_ms()
    match name:
        case "holds" | "incoming-holds":
            side: listings.Side = "payer" if name == "holds" else "payee"
            holds = KeyedList(
                read=partial(listings.open_holds, store, public, side),
                count=partial(listings.count_open_holds, store, public, side),
                key=lambda hold: listings.end_key(hold.end_ms, hold.slot),
                is_descending=True,  # So live holds come before those that have expired.
            )
            return holds.page(wanted).map(lambda hold: hold_status(node.ledger, hold, now_ms))
        case "leases":
            read = partial(listings.live_leases, store, public, now_ms)
            total = listings.count_live_leases(store, public, now_ms)
            leases = numbered(total, start, read, wanted.size)
        case "ended-leases":
            leases = KeyedList(
                read=partial(listings.ended_leases, store, public, now_ms),
                count=partial(listings.count_ended_leases, store, public, now_ms),
                key=lambda lease: listings.end_key(lease.expires_ms, lease.slot),
                is_descending=True,
            ).page(wanted)
        case _:
            assert_never(name)
    return leases.map(lambda lease: views.lease(lease, now_ms))
