"""Finds the pages that a visitor's text could mean."""

import re
from urllib.parse import unquote

from chain.address import PREFIX, format_address, parse_address
from chain.api.wire import MIN_PREFIX_DIGITS
from chain.dev_accounts import ALL_NAMES, dev_key
from chain.encoding import Malformed
from chain.text.sentences import WHY_UNKNOWN
from node.errors import Refusal
from node.explorer.pages import Pages, not_found
from node.explorer.render import PAGE_HEADERS, render
from node.http.access import Limited
from node.http.messages import TEXT, Response
from node.http.routes.transactions import hashes_beginning
from node.http.routing import Call
from node.store import queries
from node.wiring import Parts

MAX_FOUND = 50
MAX_SEARCHED_CHARACTERS = 1000

# Each is looked for anywhere in the text, since people paste quotes, full stops and whole links.
_HASH = rf"(?<![0-9a-z])(?:0x)?([0-9a-f]{{{MIN_PREFIX_DIGITS},64}})(?![0-9a-z])"
_ADDRESS = re.compile(rf"(?<![0-9a-z]){PREFIX}1[0-9a-z]*")
_LINKED_HASH = re.compile(f"/(?:tx|transactions)/{_HASH}")
_LINKED_HEIGHT = re.compile(r"/blocks?/([0-9]{1,18})(?![0-9a-z])")
_HEIGHT = re.compile(r"[^\w-]*(?:block\s*)?#?([0-9][0-9,]{0,14})[^\w/]*")
_SURROUNDINGS = re.compile(r"^\W+|\W+$")

routes = Pages()


@routes.page("/search", limited=Limited.CLOSED)
def search_page(call: Call, q: str = "") -> Response:
    try:
        paths = _paths_for(call, searched := q[:MAX_SEARCHED_CHARACTERS])
    except (Refusal, Malformed) as error:
        return not_found(call, error, searched)
    if len(paths) == 1:
        return Response(b"", TEXT, 303, {**PAGE_HEADERS, "location": paths[0]})
    shown, has_more = paths[:MAX_FOUND], len(paths) > MAX_FOUND
    return render(call, "ambiguous.html", searched=searched, paths=shown, has_more=has_more)


def _paths_for(call: Call, searched: str) -> list[str]:
    """Returns the paths of one page or more. Raises `Refusal` or `Malformed` if there is none."""
    text = unquote(searched).strip().lower()
    # A whole name comes first, since a name may have digits in it.
    if paths := _paths_of_name(call.node, searched) or _paths_of_name(call.node, _bare(searched)):
        return paths
    if found := _LINKED_HASH.search(text):
        return _paths_of_hash(call, found[1])
    if found := _LINKED_HEIGHT.search(text):
        return [f"/block/{int(found[1])}"]
    if found := _ADDRESS.search(text):
        return [f"/account/{format_address(parse_address(found[0]))}"]
    if hashes := re.findall(_HASH, text):
        return _paths_of_hash(call, max(hashes, key=len))
    if found := _HEIGHT.fullmatch(text):
        return [f"/block/{int(found[1].replace(',', ''))}"]
    if addresses := call.node.names.containing(_bare(searched), MAX_FOUND + 1):
        return [f"/account/{address}" for address in addresses]
    raise Refusal(
        "unknown",
        f"Nothing matches. Search for a name, an address, a block's height, or {MIN_PREFIX_DIGITS} "
        "or more of a hash's first digits.",
    )


def _bare(text: str) -> str:
    """Returns the text without the quotes and punctuation around it."""
    return _SURROUNDINGS.sub("", text)


def _paths_of_name(node: Parts, name: str) -> list[str]:
    addresses = [node.names.address_of(name)]
    if node.dev and name.lower() in ALL_NAMES:
        addresses.append(format_address(dev_key(name.lower()).public))
    return [f"/account/{address}" for address in dict.fromkeys(addresses) if address]


def _paths_of_hash(call: Call, prefix: str) -> list[str]:
    node = call.node
    unfinal = (made.block for made in node.ledger.unfinal)
    heights = queries.heights_with_prefix(node.ledger.store, prefix)
    heights += [block.header.height for block in unfinal if block.hash.hex().startswith(prefix)]
    transactions = [f"/tx/{each}" for each in hashes_beginning(call, prefix)]
    if not (transactions or heights):
        detail = "No block has a hash that begins like this, and the node has no such transaction."
        raise Refusal("unknown", f"{detail} {WHY_UNKNOWN}")
    return transactions + [f"/block/{height}" for height in heights]
