"""What an open page has seen, and what has become of that since.

A page asks for itself again and again, with the `lull-seen` header that it was last given. It names
blocks by their hashes, since a revert, a reorg or a restore puts other blocks at the same heights.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from chain.finality import final_height
from node.errors import Refusal
from node.http.routing import Call
from node.store.ledger import Ledger

SEEN_HEADER = "lull-seen"
REFRESH_SECONDS = 1

Upset = Literal["other-chain", "reverted", "replaced"]

_SEEN = re.compile(r"(?P<chain>\w{64}) (?P<height>[0-9]{1,18}) (?P<tip>\w{64}) (?P<final>\w{64})")


def seen_now(ledger: Ledger) -> str:
    tip = ledger.newest
    return f"{ledger.chain_id.hex()} {tip.header.height} {tip.hash.hex()} {ledger.final.hash.hex()}"


async def until_news(call: Call) -> None:
    """Holds an open page until the next block, or for a second: the pool and clock move too."""
    if seen := call.headers.get(SEEN_HEADER):
        call.count_as_waiter(REFRESH_SECONDS)
        ledger = call.node.ledger
        with suppress(Refusal):  # A revert is news like any other.
            await call.node.waiters.until(lambda: seen_now(ledger) != seen, REFRESH_SECONDS)


def upset_since(ledger: Ledger, headers: Mapping[str, str]) -> Upset | None:
    """None if the chain has only grown since the page was drawn."""
    if not (seen := _SEEN.fullmatch(headers.get(SEEN_HEADER, ""))):
        return None
    if seen["chain"] != ledger.chain_id.hex():
        return "other-chain"
    height, header = int(seen["height"]), ledger.store.header
    if (
        height > ledger.newest.header.height
        or header(final_height(height)).hash.hex() != seen["final"]
    ):
        return "reverted"
    return None if header(height).hash.hex() == seen["tip"] else "replaced"
