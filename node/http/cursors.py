"""Makes the cursors of `chain.api.cursors`, and checks that one is from this chain."""

from typing import Annotated

from msgspec import Meta

from chain.api.cursors import POSITIONS_PER_BLOCK, cursor_at
from chain.api.wire import CURSOR_PATTERN
from chain.block import Header, SignedHeader
from node.errors import Refusal
from node.store.ledger import Ledger
from node.store.queries import Placed, Span
from node.store.schema import BLOCK_INDEX

Cursor = Annotated[str, Meta(pattern=CURSOR_PATTERN, max_length=36)]


def cursor_of(placed: Placed) -> str:
    return cursor_at(placed.position, placed.block_hash)


def cursor_after(block: SignedHeader) -> str:
    """Returns the cursor that comes after all of a block's entries."""
    position = block.header.height * POSITIONS_PER_BLOCK + BLOCK_INDEX
    return cursor_at(position, block.hash)


def header_at(ledger: Ledger, cursor: str | None) -> Header:
    """Returns the header of a cursor's block, or of the newest final block if there is none."""
    if (position := position_of(ledger, cursor)) is None:
        return ledger.final.header
    return ledger.store.header(position // POSITIONS_PER_BLOCK).header


def page_span(ledger: Ledger, after: str | None, before: str | None, limit: int) -> Span:
    """Returns the span between two cursors, with the one extra row that `views.page` needs."""
    return Span(position_of(ledger, after), position_of(ledger, before), limit + 1)


def position_of(ledger: Ledger, cursor: str | None) -> int | None:
    """Returns a cursor's position. Raises `Refusal` if it is not from this chain's final blocks.

    A position without a hash is accepted, unless it is past the last final block.
    """
    if cursor is None:
        return None
    digits, _, block_hash = cursor.strip().partition("-")
    height, final_height = int(digits) // POSITIONS_PER_BLOCK, ledger.final.header.height
    if height > final_height or not ledger.store.header(height).hash.hex().startswith(block_hash):
        raise Refusal(
            "unknown_cursor",
            f"The cursor {cursor} is not from this chain's history, which is final to height "
            f"{final_height}. The node may have been restored from a backup. "
            "Use an earlier cursor.",
        )
    return int(digits)
