"""Finds damage in a store, alone or beside one that was made again from its blocks."""

from contextlib import suppress
from itertools import zip_longest

from chain.block import Block
from chain.finality import final_height
from node.store.chain_store import REBUILD, Damaged, Store
from node.store.database import POSITIONS_PER_BLOCK, UNREADABLE, page_fault

_HEIGHT_OF_POSITION = f"position / {POSITIONS_PER_BLOCK}"
# For each table: the columns of its key, and the height at which a row was written.
_TABLES = {
    "blocks": ("height", "height"),
    "entries": ("position", _HEIGHT_OF_POSITION),
    "accounts": ("public", "height"),
    "leases": ("sender, resource", "height"),
    "grants": ("account, token", _HEIGHT_OF_POSITION),
    "effects": ("account, key", _HEIGHT_OF_POSITION),
    "history": ("account, position", _HEIGHT_OF_POSITION),
    "hashes": ("prefix, position", _HEIGHT_OF_POSITION),
    "log": ("height", "height"),
}


def read_block(store: Store, height: int) -> Block:
    try:
        return store.block(height)
    except UNREADABLE as error:
        raise Damaged(f"at height {height}: the block cannot be read ({error})") from None


def check_same(store: Store, scratch: Store) -> None:
    """Raises `Damaged` unless `store` holds just what `scratch` does, in sound pages."""
    schema = "SELECT name, sql FROM sqlite_master"
    if odd := set(store.db.execute(schema)) ^ set(scratch.db.execute(schema)):
        name = min(name for name, _ in odd)
        raise Damaged(f"in its schema: {name} is missing or altered", REBUILD)
    if faults := [
        fault for table in _TABLES if (fault := _first_difference(table, store, scratch))
    ]:
        height, table = min(faults)
        raise Damaged(f"at height {height}: its {table} table differs from the blocks", REBUILD)
    if broken := page_fault(store.db):
        raise Damaged(f"in its pages or indexes: {broken}", REBUILD)


def check_no_block_is_missing(store: Store) -> None:
    """Blocks cut from the top leave a sound chain, whose rebuild would undo final payments."""
    tip_height = store.tip_height()
    beyond = final_height(tip_height) + 1
    # Two tables must agree, since either may be the very thing that is damaged.
    query = (
        "SELECT EXISTS (SELECT 1 FROM log WHERE height = ?) "
        f"AND EXISTS (SELECT 1 FROM hashes WHERE {_HEIGHT_OF_POSITION} = ?)"
    )
    with suppress(*UNREADABLE):
        if store.db.execute(query, (beyond, beyond)).get:
            raise Damaged(f"at height {tip_height + 1}: the block is missing")


def _first_difference(table: str, store: Store, scratch: Store) -> tuple[int, str] | None:
    """The lowest height with a row that is wrong, missing or extra. Both tables are streamed."""
    key, height = _TABLES[table]
    rows = f"SELECT CAST(coalesce({height}, 0) AS INTEGER), * FROM {table}"
    in_order = f"{rows} ORDER BY {key}"
    try:
        pairs = zip_longest(store.db.execute(in_order), scratch.db.execute(in_order))
        if all(found == expected for found, expected in pairs):
            return None
    except UNREADABLE as error:
        raise Damaged(f"in its {table} table, which cannot be read ({error})", REBUILD) from None
    # Only now pay for sorting by height, after which the first mismatch is the lowest.
    by_height = f"{rows} ORDER BY 1, {key}"
    pairs = zip_longest(store.db.execute(by_height), scratch.db.execute(by_height))
    mismatch = next(pair for pair in pairs if pair[0] != pair[1])
    return min(row[0] for row in mismatch if row), table
