"""Tells an open page how the chain has changed since the page was drawn.

A page polls its own URL, and sends back the `lull-seen` header that it was last given. That names
blocks by their hashes, since a revert, a reorg or a restore puts other blocks at the same heights.
A page of a list also sends `lull-window`, so that it keeps the rows which it has shown.
"""

import re
from typing import Literal

from chain.finality import final_height
from node.explorer.paging import Window
from node.http.routing import Call

SEEN_HEADER = "lull-seen"
WINDOW_HEADER = "lull-window"
IF_NEW_BLOCK_HEADER = "lull-if-new-block"

Rewrite = Literal["other-chain", "reverted", "replaced", "replaced-with-loss"]

_SEEN = re.compile(
    r"(?P<chain>\w{64}) (?P<height>[0-9]{1,18}) (?P<tip>\w{64}) (?P<final>\w{64}) "
    r"(?P<removed>[0-9]{1,18})"
)
_WINDOW = re.compile(r"([0-9]{0,30}):([0-9]{0,30})")


def seen_now(call: Call) -> str:
    """Returns the value of the `lull-seen` header for the chain as it is now."""
    ledger, tip = call.node.ledger, call.node.ledger.newest
    blocks = f"{tip.header.height} {tip.hash.hex()} {ledger.final.hash.hex()}"
    return f"{ledger.chain_id.hex()} {blocks} {_removed_count(call)}"


def needs_no_refresh(call: Call) -> bool:
    """Returns whether the page wants a refresh only for a new block, and there is none."""
    return IF_NEW_BLOCK_HEADER in call.headers and call.headers.get(SEEN_HEADER) == seen_now(call)


def rewrite_since(call: Call) -> Rewrite | None:
    """Returns how the chain was rewritten since the page was drawn, or None if it only grew."""
    ledger = call.node.ledger
    if not (seen := _SEEN.fullmatch(call.headers.get(SEEN_HEADER, ""))):
        return None
    if seen["chain"] != ledger.chain_id.hex():
        return "other-chain"
    height, header = int(seen["height"]), ledger.store.header
    if (
        height > ledger.newest.header.height
        or header(final_height(height)).hash.hex() != seen["final"]
    ):
        return "reverted"
    if header(height).hash.hex() == seen["tip"]:
        return None
    return "replaced-with-loss" if _removed_count(call) > int(seen["removed"]) else "replaced"


def format_window(window: Window) -> str:
    return ":".join("" if end is None else str(end) for end in window)


def window_of(call: Call) -> Window | None:
    """Returns the rows that an open page has shown, unless final blocks have gone since."""
    found = _WINDOW.fullmatch(call.headers.get(WINDOW_HEADER, ""))
    if not found or rewrite_since(call) in ("other-chain", "reverted"):
        return None
    low, high = (int(end) if end else None for end in found.groups())
    return low, high


def _removed_count(call: Call) -> int:
    """Returns how many transactions reorgs have removed. A limited token is not told."""
    return 0 if call.access.is_limited else call.node.tracker.removed_count
