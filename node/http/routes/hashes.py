"""The route that completes a short hash."""

from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from chain import wire
from node.http.routing import Call, Routes
from node.store import prefixes
from node.wiring import Parts

Prefix = Annotated[str, Meta(pattern=f"^[0-9a-fA-F]{{{wire.MIN_PREFIX_DIGITS},64}}$")]

routes = Routes()


class PrefixQuery(Struct):
    prefix: Prefix


@routes.get("/v1/hashes/{prefix}", is_bulky=True)
async def get_hashes(call: Call, query: PrefixQuery) -> wire.Page[str]:
    """The hash of every known transaction that begins with these 12 or more hex digits."""
    return wire.Page(hashes_beginning(call.node, query.prefix.strip().lower()), None)


def hashes_beginning(node: Parts, prefix: str) -> list[str]:
    """Every known transaction's hash that has this lower-case prefix, sorted."""
    included = (made.block.entries for made in node.ledger.unfinal)
    start = bytes.fromhex(prefix[: wire.MIN_PREFIX_DIGITS])
    found = prefixes.transaction_hashes(node.ledger.store, prefix) | {
        each.transaction.hash
        for each in (*node.pool, *chain.from_iterable(included))
        if each.transaction.hash.startswith(start)
    }
    return sorted(each.hex() for each in found if each.hex().startswith(prefix))
