"""The explorer's routes."""

import re
from collections.abc import Callable
from importlib.resources import files
from typing import Literal

from msgspec import Struct

from chain import described
from chain.address import format_address, looks_like_address, parse_address
from chain.dev_accounts import ALL_NAMES, dev_key
from chain.encoding import Malformed, Uint
from chain.outcome import Outcome
from chain.state import HoldName
from chain.transaction import Hold, Settle
from node.errors import Refusal
from node.explorer.render import PAGE_HEADERS, render
from node.http import views
from node.http.cursors import Cursor, position_of
from node.http.messages import CBOR, TEXT, Response
from node.http.routes.blocks import BlockQuery, block_or_refuse
from node.http.routes.proofs import HashQuery, receipt_file
from node.http.routes.transactions import find_or_refuse
from node.http.routing import Address, Call, Routes
from node.store import queries
from node.wiring import Parts

BLOCKS_DRAWN = 6
LATEST_SHOWN = 10
PAGE_ROWS = 50
REFRESH_SECONDS = 1

_STATIC_TYPES = {
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "svg": "image/svg+xml",
}

routes = Routes()


class LiveQuery(Struct):
    seen: Uint


class BlockPageQuery(BlockQuery):
    start: Uint = 0


class AccountPageQuery(Struct):
    address: Address
    before: Cursor | None = None


class SearchQuery(Struct):
    q: str = ""


class StaticQuery(Struct):
    name: Literal["explorer.css", "live.js", "icon.svg"]


@routes.get("/", is_bulky=True)
async def front_page(call: Call) -> Response:
    return _front("front.html", call)


@routes.get("/live")
async def live_part(call: Call, query: LiveQuery) -> Response:
    """The changing part of the front page: at the next block, or else after a second."""
    call.count_as_waiter(REFRESH_SECONDS)
    ledger = call.node.ledger
    await call.node.waiters.until(
        lambda: ledger.newest.header.height != query.seen, REFRESH_SECONDS
    )
    return _front("live.html", call)


@routes.get("/block/{height}", is_bulky=True)
async def block_page(call: Call, query: BlockPageQuery) -> Response:
    def values() -> dict[str, object]:
        block = views.block(call.node, block_or_refuse(call.node, query.height))
        return {
            "block": block,
            "start": query.start,
            "end": query.start + PAGE_ROWS,
            "rows": PAGE_ROWS,
        }

    return _page("block.html", call.node, values)


@routes.get("/tx/{hash}")
async def transaction_page(call: Call, query: HashQuery) -> Response:
    def values() -> dict[str, object]:
        submission = find_or_refuse(call.node, query.hash)
        signed, receipt = submission.transaction, submission.receipt()
        body, hold = signed.body, None
        if isinstance(body, Hold | Settle) and receipt.outcome == Outcome.OK:
            payer = body.payer if isinstance(body, Settle) else signed.sender
            hold = call.node.ledger.hold(HoldName(payer, body.key))
        return {
            "receipt": receipt,
            "hold": hold,
            "tx": described.decoded(submission.transaction),
        }

    return _page("transaction.html", call.node, values)


@routes.get("/tx/{hash}/receipt")
async def receipt_download(call: Call, query: HashQuery) -> Response:
    _, proof = await receipt_file(call, query.hash)
    name = f'attachment; filename="{query.hash[:16]}.receipt"'
    return Response(proof, CBOR, 200, {**PAGE_HEADERS, "content-disposition": name})


@routes.get("/account/{address}", is_bulky=True)
async def account_page(call: Call, query: AccountPageQuery) -> Response:
    node, store = call.node, call.node.ledger.store

    def values() -> dict[str, object]:
        public = parse_address(query.address)
        places = queries.history(
            store, public, queries.Span(None, position_of(node.ledger, query.before), PAGE_ROWS + 1)
        )
        entries = [views.entry(placed, node.ledger, public) for placed in places]
        leases = queries.leases(store, public, "", "", PAGE_ROWS + 1)
        shown = [views.lease(lease, node.clock.now_ms()) for lease in leases]
        return {
            "account": views.account(node, public),
            "history": views.page(entries, PAGE_ROWS, lambda entry: entry.cursor),
            "is_first_page": query.before is None,
            "leases": views.page(shown, PAGE_ROWS, lambda lease: lease.resource),
        }

    return _page("account.html", node, values)


@routes.get("/search")
async def search(call: Call, query: SearchQuery) -> Response:
    try:
        location = _locate(call.node, query.q.strip().lower())
        return Response(b"", TEXT, 303, {**PAGE_HEADERS, "location": location})
    except (Refusal, Malformed) as error:
        return _not_found(call.node, error, query.q)


@routes.get("/static/{name}")
async def static_file(call: Call, query: StaticQuery) -> Response:
    content = files("node.explorer").joinpath("static", query.name).read_bytes()
    return Response(content, _STATIC_TYPES[query.name.partition(".")[2]], 200, PAGE_HEADERS)


def _locate(node: Parts, text: str) -> str:
    if match := re.fullmatch(r"(?:0x)?([0-9a-f]{64})", text):
        wanted = bytes.fromhex(match[1])
        if node.tracker.find(wanted):
            return f"/tx/{match[1]}"
        unfinal = {each.block.hash: each.block.header.height for each in node.ledger.unfinal}
        height = unfinal.get(wanted) or queries.find_block(node.ledger.store, wanted)
        if height is None:
            raise Refusal("unknown", "No transaction or block has this hash.")
        return f"/block/{height}"
    if match := re.fullmatch(r"#?([0-9]{1,18})", text.replace(",", "")):
        return f"/block/{int(match[1])}"
    if looks_like_address(text):
        return f"/account/{format_address(parse_address(text))}"
    if node.dev and text in ALL_NAMES:
        return f"/account/{format_address(dev_key(text).public)}"
    raise Refusal("unknown", "Search for a block's height, a hash or an address.")


def _front(template: str, call: Call) -> Response:
    ledger = call.node.ledger
    newest, final = ledger.newest.header.height, ledger.final.header.height
    heights = range(max(0, newest - BLOCKS_DRAWN + 1), newest + 1)
    latest = queries.permanent_entries(ledger.store, final, queries.Span(None, None, LATEST_SHOWN))
    return render(
        template,
        views.status(call.node),
        blocks=[ledger.store.header(height) for height in heights],
        latest=[views.entry(placed, ledger) for placed in latest],
        url=call.url,
    )


def _page(template: str, node: Parts, values: Callable[[], dict[str, object]]) -> Response:
    try:
        return render(template, views.status(node), 200, **values())
    except (Refusal, Malformed) as error:
        return _not_found(node, error)


def _not_found(node: Parts, error: Exception, searched: str = "") -> Response:
    return render(
        "not_found.html", views.status(node), 404, why=str(error), searched=searched[:200]
    )
