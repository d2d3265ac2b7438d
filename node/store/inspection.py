"""Finds damage in a store, by itself or by comparing it with a replay of its blocks."""

from contextlib import suppress
from itertools import zip_longest

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import Block
from chain.finality import final_height
from chain.transaction import parse_transaction
from node.store.chain_store import Store
from node.store.damage import REBUILD, RESTORE, Damaged, take_bad_page
from node.store.database import UNREADABLE, page_fault
from node.store.schema import FORMAT_VERSION

_HEIGHT_OF_POSITION = f"position / {POSITIONS_PER_BLOCK}"
# For each table: the columns of its key, and the height at which a row was written.
_TABLES = {
    "blocks": ("height", "height"),
    "entries": ("position", _HEIGHT_OF_POSITION),
    "accounts": ("public", "height"),
    "leases": ("sender, resource", "height"),
    "holds": ("payer, key", "height"),
    "held": ("account, height", "height"),
    "key_nonces": ("account, payer, key", "height"),
    "signers": ("account", "height"),
    "signer_keys": ("account, key", "height"),
    "signer_changes": ("account, position", _HEIGHT_OF_POSITION),
    "grants": ("account, token", _HEIGHT_OF_POSITION),
    "effects": ("account, key", _HEIGHT_OF_POSITION),
    "deposits": ("account, position", _HEIGHT_OF_POSITION),
    "sent": ("account, position", _HEIGHT_OF_POSITION),
    "fee_payments": ("position", _HEIGHT_OF_POSITION),
    "history": ("account, position", _HEIGHT_OF_POSITION),
    "hashes": ("prefix, position", _HEIGHT_OF_POSITION),
    "log": ("height", "height"),
}
# What an older format had in tables of its own, as views of today's.
_FORMER_TABLES = {
    1: "CREATE TEMP VIEW history AS "
    "SELECT account, position FROM sent UNION ALL SELECT account, position FROM deposits",
}
_FIRST_FORMAT_WITH = dict.fromkeys(["deposits", "sent", "holds", "held"], 2)
_FIRST_FORMAT_WITH |= dict.fromkeys(["key_nonces", "fee_payments"], 3)
_FIRST_FORMAT_WITH |= dict.fromkeys(["signers", "signer_keys", "signer_changes"], 3)
_FORMER_COLUMNS = {(1, "log"): "height, subtrees"}
_LAST_FORMAT_WITH = {"history": 1}


def read_block(store: Store, height: int) -> Block:
    """Returns a stored block. Raises `Damaged`, with the height, if SQLite cannot read it."""
    try:
        return store.block(height)
    except UNREADABLE as error:
        raise Damaged(f"at height {height}: the block cannot be read ({error})") from None


def check_same(store: Store, scratch: Store) -> None:
    """Raises `Damaged` unless `store` holds just what `scratch` does, in its own format."""
    schema = "SELECT name, sql FROM sqlite_master"
    if store.version in _FORMER_TABLES:
        scratch.db.execute(_FORMER_TABLES[store.version])
    odd = set(store.db.execute(schema)) ^ set(scratch.db.execute(schema))
    if odd and store.version == FORMAT_VERSION:
        name = min(str(name) for name, _ in odd)
        raise Damaged(f"in its schema: {name} is missing or altered", REBUILD)
    tables = [table for table in _TABLES if _is_in_format(table, store.version)]
    if faults := [fault for table in tables if (fault := _first_difference(table, store, scratch))]:
        height, table = min(faults)
        raise Damaged(f"at height {height}: its {table} table differs from the blocks", REBUILD)


def check_pages(store: Store) -> None:
    if broken := page_fault(store.db):
        raise Damaged(take_bad_page() or f"in its pages or indexes: {broken}")


def check_has_every_block(store: Store) -> None:
    if store.db.execute("SELECT count(*) FROM blocks").get <= store.tip_height():
        raise Damaged("in its blocks, of which one is missing", RESTORE)


def check_top_is_not_cut(store: Store) -> None:
    """Raises `Damaged` if the derived tables refer to blocks above the newest stored one.

    A chain that lost its newest blocks is still valid, but rebuilding it would undo final payments.
    """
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


def drop_damaged_poison(store: Store) -> None:
    """Deletes each quarantined row that does not match its hash, as format 1 has no checksums."""
    for number, stored_hash, raw in list(store.db.execute("SELECT id, hash, raw FROM quarantine")):
        with suppress(ValueError, TypeError):
            if parse_transaction(raw).hash == stored_hash:
                continue
        store.db.execute("DELETE FROM quarantine WHERE id = ?", (number,))


def _is_in_format(table: str, version: int) -> bool:
    first, last = _FIRST_FORMAT_WITH.get(table, 1), _LAST_FORMAT_WITH.get(table, FORMAT_VERSION)
    return first <= version <= last


def _first_difference(table: str, store: Store, scratch: Store) -> tuple[int, str] | None:
    """Returns the lowest height with a row that is wrong, missing or extra.

    Both tables are streamed.
    """
    key, height = _TABLES[table]
    columns = _FORMER_COLUMNS.get((store.version, table), "*")
    rows = f"SELECT CAST(coalesce({height}, 0) AS INTEGER), {columns} FROM {table}"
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
