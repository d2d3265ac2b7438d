"""The explorer's routes."""

from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Literal

from msgspec import Struct

from chain.address import format_address, parse_address
from chain.encoding import Malformed, Uint
from node.errors import Refusal
from node.explorer.account import ListName, account_list, account_values
from node.explorer.block import block_values
from node.explorer.front import front_values, queued
from node.explorer.live import until_news
from node.explorer.render import PAGE_HEADERS, render
from node.explorer.search import paths_for
from node.explorer.transaction import transaction_values
from node.http.cursors import Cursor, position_of
from node.http.messages import CBOR, TEXT, Response
from node.http.routes.hashes import Prefix
from node.http.routes.proofs import HashQuery, receipt_file
from node.http.routing import Address, Call, Routes

_STATIC_TYPES = {
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "svg": "image/svg+xml",
}

routes = Routes()


class StartQuery(Struct, kw_only=True):
    start: Uint = 0


class BlockPageQuery(StartQuery):
    height: Uint


class TransactionPageQuery(Struct):
    hash: Prefix


class AccountPageQuery(Struct):
    address: Address
    after: Cursor | None = None
    before: Cursor | None = None


class AccountListQuery(StartQuery):
    address: Address
    name: ListName


class SearchQuery(Struct):
    q: str = ""


class StaticQuery(Struct):
    name: Literal["explorer.css", "live.js", "morph.js", "icon.svg"]


@routes.get("/")
async def front_page(call: Call) -> Response:
    return await _page("front.html", call, lambda: {**front_values(call.node), "url": call.url})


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
    if len(digits := query.hash.strip()) < 64:
        return _redirect(f"/search?q={digits}")
    return await _page("transaction.html", call, lambda: transaction_values(call.node, digits))


@routes.get("/tx/{hash}/receipt")
async def receipt_download(call: Call, query: HashQuery) -> Response:
    _, proof = await receipt_file(call, query.hash)
    name = f'attachment; filename="{query.hash[:16]}.receipt"'
    return Response(proof, CBOR, 200, {**PAGE_HEADERS, "content-disposition": name})


@routes.get("/account/{address}")
@routes.get("/account/{address}/")
async def account_page(call: Call, query: AccountPageQuery) -> Response:
    def values() -> dict[str, object]:
        after, before = (position_of(call.node.ledger, end) for end in (query.after, query.before))
        return account_values(call.node, parse_address(query.address), after, before)

    return await _page("account.html", call, values)


@routes.get("/account/{address}/{name}")
@routes.get("/account/{address}/{name}/")
async def account_list_page(call: Call, query: AccountListQuery) -> Response:
    def values() -> dict[str, object]:
        public = parse_address(query.address)
        listing = account_list(call.node, public, query.name, query.start)
        return {"address": format_address(public), "name": query.name, "listing": listing}

    return await _page("account_list.html", call, values)


@routes.get("/search")
async def search_page(call: Call, query: SearchQuery) -> Response:
    searched = query.q[:200]
    await until_news(call)
    async with call.quotas.bulk_turn("search"):
        try:
            paths = paths_for(call.node, searched)
        except (Refusal, Malformed) as error:
            return _not_found(call, error, searched)
        if len(paths) == 1:
            return _redirect(paths[0])
        return render("ambiguous.html", call.node, call.headers, paths=paths, searched=searched)


@routes.get("/static/{name}")
async def static_file(call: Call, query: StaticQuery) -> Response:
    content = files("node.explorer").joinpath("static", query.name).read_bytes()
    return Response(content, _STATIC_TYPES[query.name.partition(".")[2]], 200, PAGE_HEADERS)


async def _page(template: str, call: Call, values: Callable[[], Mapping[str, object]]) -> Response:
    """It takes its turn among long reads only once it has done waiting."""
    await until_news(call)
    async with call.quotas.bulk_turn(template):
        try:
            return render(template, call.node, call.headers, 200, **values())
        except (Refusal, Malformed) as error:
            return _not_found(call, error)


def _not_found(call: Call, error: Exception, searched: str = "") -> Response:
    why = str(error)
    if isinstance(error, Refusal) and error.code == "unknown_cursor":
        why = "This page of the history is from blocks that the chain no longer has."
    return render("not_found.html", call.node, call.headers, 404, why=why, searched=searched)


def _redirect(location: str) -> Response:
    return Response(b"", TEXT, 303, {**PAGE_HEADERS, "location": location})
