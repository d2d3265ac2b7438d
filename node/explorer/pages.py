"""The explorer's routes."""

import datetime
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Annotated, Literal

from msgspec import Meta, Struct

from chain.address import format_address, parse_address
from chain.encoding import MAX_UINT, Malformed, Uint
from node.errors import Refusal
from node.explorer.account import ListName, account_list, account_values, position_after_day
from node.explorer.block import block_values
from node.explorer.front import front_values, queued
from node.explorer.live import needs_no_refresh, window_of
from node.explorer.paging import PageRequest
from node.explorer.render import LIVE_HEADERS, PAGE_HEADERS, render
from node.explorer.search import MAX_FOUND, paths_for
from node.explorer.transaction import transaction_values
from node.http.cursors import Cursor, position_of
from node.http.messages import CBOR, TEXT, Response
from node.http.routes.proofs import HashQuery, receipt_file
from node.http.routing import Address, Call, Routes

_STATIC_TYPES = {
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "svg": "image/svg+xml",
}

_MAX_SEARCHED_CHARACTERS = 1000

EndKey = Annotated[str, Meta(pattern="^[0-9]{1,30}$")]

routes = Routes()


class StartQuery(Struct, kw_only=True):
    start: Uint = 0


class BlockPageQuery(StartQuery):
    height: Uint


class TransactionPageQuery(Struct):
    hash: str


class AccountPageQuery(Struct):
    address: Address
    after: Cursor | None = None
    before: Cursor | None = None
    date: datetime.date | None = None
    utc_offset: Annotated[int, Meta(ge=-1440, le=1440)] = 0  # In minutes, at the end of `date`.


class AccountListQuery(StartQuery):
    address: Address
    name: ListName
    after: EndKey | None = None
    before: EndKey | None = None


class SearchQuery(Struct):
    q: str = ""


class StaticQuery(Struct):
    name: Literal["explorer.css", "live.js", "morph.js", "times.js", "icon.svg"]


@routes.get("/")
async def front_page(call: Call) -> Response:
    return await _page("front.html", call, lambda: front_values(call.node, call.url))


@routes.get("/pool")
@routes.get("/pool/")
async def pool_page(call: Call, query: StartQuery) -> Response:
    return await _page("pool.html", call, lambda: {"queued": queued(call.node, query.start)})


@routes.get("/block/{height}")
@routes.get("/block/{height}/")
async def block_page(call: Call, query: BlockPageQuery) -> Response:
    template = "block.html" if query.height else "genesis.html"
    return await _page(template, call, lambda: block_values(call.node, query.height, query.start))


@routes.get("/tx/{hash}")
@routes.get("/tx/{hash}/")
async def transaction_page(call: Call, query: TransactionPageQuery) -> Response:
    if not re.fullmatch("[0-9a-fA-F]{64}", query.hash):  # Cut short, or with a full stop after it.
        return await _search(call, f"/tx/{query.hash}")
    values = partial(transaction_values, call.node, query.hash, call.url)
    return await _page("transaction.html", call, values)


@routes.get("/tx/{hash}/receipt")
async def receipt_download(call: Call, query: HashQuery) -> Response:
    _, proof = await receipt_file(call, query.hash)
    name = f'attachment; filename="{query.hash[:16]}.receipt"'
    return Response(proof, CBOR, 200, {**PAGE_HEADERS, "content-disposition": name})


@routes.get("/account/{address}")
@routes.get("/account/{address}/")
async def account_page(call: Call, query: AccountPageQuery) -> Response:
    def values() -> dict[str, object]:
        node, window = call.node, window_of(call.node, call.headers)
        after, before = (position_of(node.ledger, end) for end in (query.after, query.before))
        if query.date:
            after, before = None, position_after_day(node.ledger, query.date, query.utc_offset)
        if window and max(end or 0 for end in window) > MAX_UINT:
            raise Malformed("the lull-window header has a position that is too large")
        found = account_values(
            node, parse_address(query.address), PageRequest(after, before, window)
        )
        return {**found, "date": query.date}

    return await _page("account.html", call, values)


@routes.get("/account/{address}/{name}")
@routes.get("/account/{address}/{name}/")
async def account_list_page(call: Call, query: AccountListQuery) -> Response:
    def values() -> dict[str, object]:
        public = parse_address(query.address)
        after, before = (int(end) if end else None for end in (query.after, query.before))
        wanted = PageRequest(after, before, window_of(call.node, call.headers))
        listing = account_list(call.node, public, query.name, wanted, query.start)
        return {"address": format_address(public), "name": query.name, "listing": listing}

    return await _page("account_list.html", call, values)


@routes.get("/search")
async def search_page(call: Call, query: SearchQuery) -> Response:
    return await _search(call, query.q)


@routes.get("/static/{name}")
async def static_file(call: Call, query: StaticQuery) -> Response:
    content = files("node.explorer").joinpath("static", query.name).read_bytes()
    return Response(content, _STATIC_TYPES[query.name.partition(".")[2]], 200, PAGE_HEADERS)


async def _page(template: str, call: Call, values: Callable[[], Mapping[str, object]]) -> Response:
    if needs_no_refresh(call.node, call.headers):
        return _nothing_new()
    async with call.quotas.bulk_turn(template):
        try:
            return render(template, call.node, call.headers, 200, **values())
        except (Refusal, Malformed) as error:
            return _not_found(call, error)


async def _search(call: Call, text: str) -> Response:
    if needs_no_refresh(call.node, call.headers):
        return _nothing_new()
    searched = text[:_MAX_SEARCHED_CHARACTERS]
    async with call.quotas.bulk_turn("search"):
        try:
            paths = paths_for(call.node, searched)
        except (Refusal, Malformed) as error:
            return _not_found(call, error, searched)
        if len(paths) == 1:
            return _redirect(paths[0])
        values = {"paths": paths[:MAX_FOUND], "has_more": len(paths) > MAX_FOUND}
        return render("ambiguous.html", call.node, call.headers, 200, searched=searched, **values)


def _not_found(call: Call, error: Exception, searched: str = "") -> Response:
    why = str(error)
    if isinstance(error, Refusal) and error.code == "unknown_cursor":
        why = "This page of the history is from blocks that the chain no longer has."
    return render("not_found.html", call.node, call.headers, 404, why=why, searched=searched)


def _nothing_new() -> Response:
    return Response(b"", TEXT, 200, LIVE_HEADERS)


def _redirect(location: str) -> Response:
    return Response(b"", TEXT, 303, {**PAGE_HEADERS, "location": location})
