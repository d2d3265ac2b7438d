"""Cursors, which mark a place in the chain's history for paging.

A cursor is a position, a dash, and the start of its block's hash. After a restore from a backup,
the same position may hold another entry. The hash lets the node refuse such a cursor, where the
reader would otherwise miss some entries and repeat others.
"""

# A position is a block's height times this, plus an index within the block.
POSITIONS_PER_BLOCK = 10_000

_HASH_BYTES = 8


def cursor_at(position: int, block_hash: bytes) -> str:
    return f"{position}-{block_hash[:_HASH_BYTES].hex()}"
