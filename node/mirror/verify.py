"""Replays a mirror's blocks, and compares them with a data directory's. It changes neither."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from chain.block import Block
from chain.tip import BadBlock
from node.audit.export import decode_blocks
from node.audit.replay import Progress, Transcript, verify_transcript
from node.config import read_settings, with_environment
from node.errors import BadInput, NodeError
from node.mirror.database import Database, MirrorError
from node.mirror.halts import explain, halt_of
from node.mirror.history import bad_block, check_same_history, missing_block
from node.mirror.row import LeaseRow
from node.mirror.tables import Tables
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.mark import has_block


def mirror_url(directory: DataDirectory) -> str:
    """Returns the URL that a node would use in this directory. Raises `BadInput` if it has none."""
    if directory.path.is_file():
        raise BadInput("--mirror goes with a data directory or a backup, and not with an export.")
    directory.require_chain()
    if url := with_environment(read_settings(directory.settings_file)).mirror:
        return url
    raise BadInput(f"No mirror is set. Set LULL_MIRROR, or `mirror` in {directory.settings_file}.")


async def verify_mirror(directory: DataDirectory, url: str, progress: Progress) -> tuple[str, int]:
    """Returns the mirror's name and height, if it could bring back every block of the directory.

    Raises `NodeError` if it is damaged, halted, behind the directory, or of another history.
    """
    # The store is read first. A block reaches the mirror before any store, so even while the nodes
    # run, a sound mirror has every block in this snapshot.
    with closing(Database(url)) as database, directory.reading_all_that_was_synced() as store:
        tables = Tables(database)
        try:
            row = tables.read_row()
            if row.chain_id is None:
                raise NodeError(f"The mirror at {database.name} is empty. Check its URL.")
            check_same_history(tables, row, store, None)
            blocks = _blocks(tables, row)
            transcript = Transcript(
                store.genesis, store.validator, store.openings(), row.height, blocks
            )
            await verify_transcript(transcript, progress)
        except MirrorError as error:
            raise NodeError(f"Cannot use the mirror at {database.name}: {error}.") from None
        except BadBlock as error:
            raise bad_block(tables, error) from None
        _check_is_usable(database.name, row, store)
    return database.name, row.height


def _blocks(tables: Tables, row: LeaseRow) -> Iterator[Block]:
    """Yields the mirror's blocks. Each must have the hash by which the nodes compare it."""
    height = 0
    while height < row.height:
        if not (page := tables.read_page(height)[: row.height - height]):
            raise missing_block(tables, row, height + 1)
        blocks = decode_blocks([each.block for each in page], height + 1)
        for stored, block in zip(page, blocks, strict=True):
            height += 1
            if block.hash != stored.hash or (height == row.height and block.hash != row.hash):
                raise BadBlock(height, "the block does not have the hash that is stored for it")
            yield block


def _check_is_usable(name: str, row: LeaseRow, store: Store) -> None:
    sound = f"The mirror at {name} has sound blocks to height {row.height:,}"
    if halt := halt_of(row):
        why = explain(halt, row, store.tip_height(), partial(has_block, store))
        raise NodeError(f"{sound}, but no node can use it. {why}")
    if not row.is_complete:
        raise NodeError(f"{sound}, but its upload of {row.upload_height:,} is not complete.")
    if row.height < store.tip_height():
        raise NodeError(
            f"{sound}, but has lost the later ones: this directory has {store.tip_height():,}. "
            "Start the node that has the most blocks with --promote, and it will upload them."
        )
