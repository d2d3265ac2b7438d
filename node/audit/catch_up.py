"""This module adds the later blocks of an export to a backup, so that a restore loses less."""

from collections.abc import Iterator

from chain.block import Block
from chain.tip import BadBlock
from node.audit.maintenance import rebuild
from node.audit.replay import BrokenRule, Progress, Transcript, replaying
from node.errors import NodeError
from node.store.chain_store import Store
from node.store.database import shed_wal
from node.store.directory import DataDirectory
from node.store.ledger import Ledger
from node.store.schema import FORMAT_VERSION


async def catch_up(directory: DataDirectory, export: Transcript, progress: Progress) -> int:
    """Verifies and adds the blocks that the directory lacks, and returns how many there were.

    The caller must hold the directory's lock. It adds all of them, or raises `NodeError` and adds
    none.
    """
    blocks = iter(export.blocks)
    try:
        with directory.reading_all_that_was_synced() as store:
            _skip_shared(blocks, export, store, progress)
            added, is_old = export.tip_height - store.tip_height(), store.version < FORMAT_VERSION
        if added <= 0:
            return 0
        if is_old:
            await rebuild(directory, progress)
        with directory.writing() as store:
            ledger = Ledger(store)
            async with replaying(ledger.tip, store) as replayer:
                with store.writing():
                    await replayer.replay(blocks, lambda at: progress(at, export.tip_height))
            ledger.note_replayed()
    except BadBlock as error:
        raise NodeError(f"The export is bad at {error}. No block was added.") from None
    except BrokenRule as error:
        raise NodeError(f"{error} No block was added.") from None
    shed_wal(directory.database)  # A backup is one file, which can be copied or made read-only.
    return added


def _skip_shared(
    blocks: Iterator[Block], export: Transcript, store: Store, progress: Progress
) -> None:
    """Reads past the blocks that the store has too. Raises `NodeError` if one of them differs."""
    if export.genesis.chain_id != store.genesis.chain_id:
        raise NodeError(
            f"The export is of another chain: its id is {export.genesis.chain_id.hex()}, and the "
            f"directory's is {store.genesis.chain_id.hex()}. No block was added."
        )
    if export.validator != store.validator:
        raise NodeError(
            "The export is signed by another validator's key than the directory, so one of them is "
            "from before a `rekey`, or is forged. No block was added."
        )
    for height, block in zip(range(1, store.tip_height() + 1), blocks, strict=False):
        if block.hash != store.header(height).hash:
            raise NodeError(
                f"The export differs from the directory at height {height:,}, so it is damaged or "
                "has another history. `lull-node verify` on it tells which. No block was added."
            )
        progress(height, export.tip_height)
