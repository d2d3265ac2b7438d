"""Compares a mirror with a data directory, and halts a mirror that has lost blocks.

Every function here blocks.
"""

from bisect import bisect_left
from collections.abc import Iterable

from node.audit.export import encode_stored_block
from node.errors import NodeError
from node.mirror.database import MirrorError
from node.mirror.halts import holds_given_up, with_objection
from node.mirror.row import LeaseRow
from node.mirror.tables import PAGE_BLOCKS, PAGE_BYTES, BlockRow, Tables
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.mark import Mark, has_block

_KEEP_DIRECTORY = (
    "Keep this directory, since it may hold the only copy of those blocks. `lull-node export` "
    'saves them. To recover their payments, see "Blocks that were given up" in docs/mirror.md.'
)


def read_and_object(tables: Tables, store: Store, mark: Mark | None, seen: Mark) -> LeaseRow:
    """Returns the lease's row, once it records any of this node's blocks that the mirror has lost.

    `seen` is the highest block that this node knows of, which its store may lack. Raises
    `NodeError` if this directory can never use this mirror. Such a directory changes nothing.
    """
    newest = Mark(tip_height := store.tip_height(), store.header(tip_height).hash)
    while (row := tables.read_row()).chain_id is not None:
        check_same_history(tables, row, store, mark)
        if row.home is None:
            tables.install()
        elif (objection := with_objection(row, [newest, seen])) != row:
            tables.set_halts(objection)
        else:
            break
    return row


def check_same_history(tables: Tables, row: LeaseRow, store: Store, mark: Mark | None) -> None:
    """Raises `NodeError` unless a mirror that is not empty agrees with a store on all they share.

    The mark may name a block that the store has lost, and the mirror must agree with that too.
    """

    def differs_at(height: int) -> bool:
        return _hash_at(tables, row, height) != store.header(height).hash

    def has_alone(block: Mark) -> bool:
        # Lull 0.3.0 knows of no blocks that were given up, and may have uploaded them after all.
        return has_block(store, block) and not _mirror_has(tables, row, block)

    mirror = f"The mirror at {tables.database.name}"
    if differs_at(0):
        raise NodeError(
            f"{mirror} holds another chain: it differs from this directory at height 0. Check the "
            "mirror's URL, and --data."
        )
    if row.validator != store.identity.validator:
        raise NodeError(
            f"{mirror} holds this chain under another validator's key, so either it or this "
            "directory is from before a `rekey`. A rekeyed ledger needs an empty mirror, and its "
            "standby needs a new backup."
        )
    if holds_given_up(row, has_alone):
        raise NodeError(
            f"{mirror} lost this directory's newest blocks, and they were given up with "
            f"--clear-halt. The chain goes on without them. {_KEEP_DIRECTORY}"
        )
    if differs_at(shared := min(row.height, store.tip_height())):
        # A block's hash covers its parent's, so the two differ at every height above the first.
        height = bisect_left(range(shared), True, key=differs_at)
    elif mark and shared < mark.height <= row.height and not _mirror_has(tables, row, mark):
        height = mark.height
    else:
        return
    raise NodeError(
        f"{mirror} holds another history of this chain: it differs from this directory at height "
        f"{height:,}. Check the mirror's URL. If that is right, the chain has gone on without this "
        f"directory's blocks from that height. {_KEEP_DIRECTORY}"
    )


def mirror_makes_good(tables: Tables, directory: DataDirectory, mark: Mark) -> bool:
    """Returns whether the mirror has the marked block, which the directory's store has lost.

    If the mirror has lost it too, this halts it. Raises `NodeError` if it cannot tell.
    """
    try:
        if _mirror_has(tables, tables.read_row(), mark):
            return True
        with directory.reading(past_checksums=True) as store:
            read_and_object(tables, store, None, mark)
        return False
    except MirrorError as error:
        raise NodeError(
            f"The store has lost blocks, and needs the mirror at {tables.database.name} to get "
            f"them back, but cannot use it: {error}. Nothing was changed. Try again once it is up."
        ) from None


def page_of(store: Store, heights: Iterable[int]) -> dict[int, BlockRow]:
    """Returns the first of these blocks, by height: as many as one statement should carry."""
    page, size = dict[int, BlockRow](), 0
    for height in heights:
        page[height] = BlockRow(store.header(height).hash, encode_stored_block(store, height))
        size += len(page[height].block)
        if size >= PAGE_BYTES or len(page) >= PAGE_BLOCKS:
            break
    return page


def missing_block(tables: Tables, row: LeaseRow, height: int) -> NodeError | MirrorError:
    """Returns the error for a block that `row` counts, but that could not be read."""
    now = tables.read_row()
    if now.height < height or (now.server, now.place) != (row.server, row.place):
        return MirrorError("the database changed while it was being read")
    return NodeError(
        f"The mirror at {tables.database.name} is damaged at height {height}: the block is "
        "missing. Start the node that has the most blocks with --promote, and it will put back all "
        "that are missing."
    )


def bad_block(tables: Tables, fault: object) -> NodeError:
    """Returns the error for a block that cannot be used. `fault` begins with its height."""
    return NodeError(
        f"The mirror at {tables.database.name} is damaged at {fault}. If a newer Lull made that "
        "block, upgrade this one. Otherwise delete its row from lull_blocks, and start the node "
        "that has the most blocks with --promote, which puts it back."
    )


def _mirror_has(tables: Tables, row: LeaseRow, mark: Mark) -> bool:
    return mark.height <= row.height and _hash_at(tables, row, mark.height) == mark.hash


def _hash_at(tables: Tables, row: LeaseRow, height: int) -> bytes | None:
    if height in (0, row.height):
        return row.hash if height else row.chain_id
    if found := tables.hash_at(height):
        return found
    raise missing_block(tables, row, height)
