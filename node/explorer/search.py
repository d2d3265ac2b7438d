"""Finds the pages that a visitor's text could mean."""

import re
import string
from itertools import chain
from urllib.parse import unquote

from msgspec import Struct

from chain.address import PREFIX, format_address, parse_address
from chain.api.wire import MIN_PREFIX_DIGITS
from chain.dev_accounts import ALL_NAMES, dev_key
from chain.encoding import Malformed
from chain.text.sentences import WHY_UNKNOWN
from node.errors import Refusal
from node.explorer.name_search import is_sure_match
from node.explorer.pages import Pages, not_found
from node.explorer.render import redirect, render
from node.http.access import Limited
from node.http.messages import Response
from node.http.routes.transactions import hashes_beginning
from node.http.routing import Call
from node.store import listings, queries
from node.wiring import Parts

MAX_FOUND = 50
MAX_SAME_START = 1000  # Of the accounts whose addresses begin as a short one does.
MAX_SEARCHED_CHARACTERS = 1000

# Each is looked for anywhere in the text, since people paste quotes, full stops and whole links.
_HASH = rf"(?<![0-9a-z])(?:0x)?([0-9a-f]{{{MIN_PREFIX_DIGITS},64}})(?![0-9a-z])"
_ADDRESS = re.compile(rf"(?<![0-9a-z]){PREFIX}1[0-9a-z]*")
_LINKED_HASH = re.compile(f"/(?:tx|transactions)/{_HASH}")
_LINKED_HEIGHT = re.compile(r"/blocks?/([0-9]{1,18})(?![0-9a-z])")
_HEIGHT = re.compile(r"[^\w-]*(?:block\s*)?#?([0-9][0-9,]{0,14})[^\w/]*")
_SURROUNDINGS = string.whitespace + string.punctuation + "“”‘’«»„…\N{NO-BREAK SPACE}"  # noqa: RUF001
# Each character after an address's prefix stands for five bits of the public key, in their order.
_BITS = {
    format_address(bytes([n << 3]) + bytes(31))[len(PREFIX) + 1]: f"{n:05b}" for n in range(32)
}
_DIGIT = f"[{''.join(_BITS)}]"
_SHORT_ADDRESS = re.compile(rf"({PREFIX}1{_DIGIT}{{5,}})(?:…|\.\.\.)({_DIGIT}{{4,}})")
_NOTHING_MATCHES = (
    f"Nothing matches. Search for a name, an address, a block's height, or {MIN_PREFIX_DIGITS} or "
    "more of a hash's first digits."
)

routes = Pages()


class _Found(Struct, frozen=True):
    """The paths of the pages that match. Even a lone one is only offered, unless `is_sure`."""

    paths: list[str]
    is_sure: bool = True


@routes.page("/search", limited=Limited.FILTERED)
def search_page(call: Call, q: str = "") -> Response:
    try:
        found = _search(call, searched := q[:MAX_SEARCHED_CHARACTERS])
    except (Refusal, Malformed) as error:
        return not_found(call, error, searched)
    if len(found.paths) == 1 and found.is_sure:
        return redirect(found.paths[0])
    shown, has_more = found.paths[:MAX_FOUND], len(found.paths) > MAX_FOUND
    return render(call, "ambiguous.html", searched=searched, paths=shown, has_more=has_more)


def _search(call: Call, searched: str) -> _Found:
    """Returns one page or more. Raises `Refusal` or `Malformed` if there is none."""
    # A whole name comes first, since a name may have digits in it.
    named = [
        each for each in _addresses_named(call.node, searched) if call.access.sees_address(each)
    ]
    if not named and (paths := _paths_of_identifier(call, unquote(searched).strip().lower())):
        return _Found(paths)
    addresses, is_sure = dict.fromkeys(named), bool(named)
    for name, address in call.node.names.matching(searched):
        if len(addresses) > MAX_FOUND:
            break
        if call.access.sees_address(address):
            addresses[address] = None
            is_sure = is_sure or is_sure_match(searched, name)
    if not addresses:
        raise _nothing_found(call, _NOTHING_MATCHES)
    return _Found([f"/account/{address}" for address in addresses], is_sure)


def _addresses_named(node: Parts, searched: str) -> list[str]:
    """Returns the accounts whose whole name is the text, with or without the quotes around it."""
    bare = searched.strip(_SURROUNDINGS)
    addresses = [node.names.address_of(searched), node.names.address_of(bare)]
    if node.dev and bare.lower() in ALL_NAMES:
        addresses.append(format_address(dev_key(bare.lower()).public))
    return [address for address in addresses if address]


def _paths_of_identifier(call: Call, text: str) -> list[str]:
    """Returns the pages of a hash, an address or a height, or nothing if the text has none."""
    if found := _LINKED_HASH.search(text):
        return _paths_of_hash(call, found[1])
    if found := _LINKED_HEIGHT.search(text):
        return _paths_of_height(call, int(found[1]))
    if found := _SHORT_ADDRESS.search(text):
        return _paths_of_short_address(call, found[1], found[2])
    if found := _ADDRESS.search(text):
        call.access.require(public := parse_address(found[0]))
        return [f"/account/{format_address(public)}"]
    if hashes := re.findall(_HASH, text):
        return _paths_of_hash(call, max(hashes, key=len))
    if found := _HEIGHT.fullmatch(text):
        return _paths_of_height(call, int(found[1].replace(",", "")))
    return []


def _paths_of_height(call: Call, height: int) -> list[str]:
    call.access.require_full()
    return [f"/block/{height}"]


def _paths_of_short_address(call: Call, start: str, end: str) -> list[str]:
    """Returns the pages of the accounts that have a record or a name, and these ends."""
    bits = "".join(_BITS[character] for character in start.removeprefix(f"{PREFIX}1"))
    lowest, highest = (int(bits[:256].ljust(256, bit), 2).to_bytes(32) for bit in "01")
    keys = listings.accounts_between(call.node.ledger.store, lowest, highest, MAX_SAME_START)
    known = chain(map(format_address, keys), call.node.names.addresses())
    alike = dict.fromkeys(each for each in known if each.startswith(start) and each.endswith(end))
    found = [each for each in alike if call.access.sees_address(each)]
    if not found:
        raise _nothing_found(call, "No account has an address that begins and ends like this.")
    return [f"/account/{address}" for address in found]


def _paths_of_hash(call: Call, prefix: str) -> list[str]:
    heights = [] if call.access.is_limited else _heights_of_hash(call.node, prefix)
    transactions = [f"/tx/{each}" for each in hashes_beginning(call, prefix)]
    if not (transactions or heights):
        detail = "No block has a hash that begins like this, and the node has no such transaction."
        raise _nothing_found(call, f"{detail} {WHY_UNKNOWN}")
    return transactions + [f"/block/{height}" for height in heights]


def _heights_of_hash(node: Parts, prefix: str) -> list[int]:
    unfinal = (made.block for made in node.ledger.unfinal)
    heights = queries.heights_with_prefix(node.ledger.store, prefix)
    return heights + [each.header.height for each in unfinal if each.hash.hex().startswith(prefix)]


def _nothing_found(call: Call, why: str) -> Refusal:
    """Returns the refusal of a search. A limited token's is the same whatever others have."""
    if call.access.is_limited:
        why = "Nothing matches among your access token's accounts and their transactions."
    return Refusal("unknown", why)
