"""This module checks that a mirror holds the same chain as a data directory."""

from bisect import bisect_left

from node.errors import NodeError
from node.mirror.database import MirrorError
from node.mirror.tables import LeaseRow, Tables
from node.store.chain_store import Store
from node.store.mark import Mark


def check_same_history(tables: Tables, row: LeaseRow, store: Store, mark: Mark | None) -> None:
    """Raises `NodeError` unless the two agree on every block that both have. It blocks.

    The mark may name a block that the store has lost, and the mirror must agree with that too.
    """

    def differs_at(height: int) -> bool:
        return _hash_at(tables, row, height) != store.header(height).hash

    if row.chain_id is None:
        return
    if differs_at(0):
        height = 0
    elif differs_at(shared := min(row.height, store.tip_height())):
        # A block's hash covers its parent's, so the two differ at every height above the first.
        height = bisect_left(range(shared), True, key=differs_at)
    elif mark and shared < mark.height <= row.height and not _has_block(tables, row, mark):
        height = mark.height
    else:
        return
    what = "another history of this chain" if height else "another chain"
    raise NodeError(
        f"The mirror at {tables.database.name} holds {what}: it differs from this directory at "
        f"height {height:,}. Check the mirror's URL. If that is right, start from a backup of a "
        "node that uses this mirror."
    )


def mirror_has(tables: Tables, mark: Mark) -> bool:
    """Returns whether the mirror has the block in a mark. Raises `NodeError` if it cannot tell."""
    try:
        return _has_block(tables, tables.read_row(), mark)
    except MirrorError as error:
        raise NodeError(
            f"The store has lost blocks, and needs the mirror at {tables.database.name} to get "
            f"them back, but cannot use it: {error}. Nothing was changed. Try again once it is up."
        ) from None


def bad_block(tables: Tables, fault: object) -> NodeError:
    """Returns the error for a block that cannot be used. `fault` begins with its height."""
    return NodeError(
        f"The mirror at {tables.database.name} is damaged at {fault}. This node has neither stored "
        "nor served that block. If a newer Lull made it, upgrade this node. Otherwise start from "
        "a backup that has the block."
    )


def _has_block(tables: Tables, row: LeaseRow, mark: Mark) -> bool:
    return mark.height <= row.height and _hash_at(tables, row, mark.height) == mark.hash


def _hash_at(tables: Tables, row: LeaseRow, height: int) -> bytes | None:
    if height in (0, row.height):
        return row.hash if height else row.chain_id
    if found := tables.hash_at(height):
        return found
    raise bad_block(tables, f"height {height}: the block is missing")
