"""Verifies, rebuilds and migrates a data directory. All three rest on a replay of its blocks."""

from contextlib import closing, suppress
from pathlib import Path

from chain.genesis import Genesis
from node.audit.replay import Progress, replayed_store
from node.errors import NodeError
from node.store import inspection
from node.store.chain_store import Store
from node.store.damage import REBUILD, STORE_FAILURES, Damaged, explained
from node.store.database import open_for_reading
from node.store.directory import DataDirectory
from node.store.schema import FORMAT_VERSION


async def verify_store(store: Store, progress: Progress) -> None:
    """Raises `Damaged` at the first block or derived row that is wrong."""
    async with replayed_store(store, progress) as scratch:
        inspection.check_same(store, scratch)


async def verify_directory(directory: DataDirectory, progress: Progress) -> tuple[Genesis, int]:
    """Returns the genesis header and the tip's height.

    The blocks come first, past any bad checksum, since they decide what will mend the rest.
    """
    with directory.reading_all_that_was_synced(past_checksums=True) as store:
        await verify_store(store, progress)
        verified = store.genesis, store.tip_height()
    try:
        with directory.reading() as store:
            inspection.check_pages(store, REBUILD)
    except STORE_FAILURES as error:
        cause = explained(error)
        raise Damaged(cause.fault, REBUILD) if isinstance(cause, Damaged) else cause from None
    return verified


async def rebuild(directory: DataDirectory, progress: Progress) -> None:
    """Makes the store again from its blocks, in today's format. Only under `locked`.

    That is also the migration from any older format, so no old damage gets a good checksum. The
    store is replaced in one step at the very end, so a failure leaves it as it was.
    """
    for snapshot in directory.snapshot_stores():
        try:
            with closing(Store(open_for_reading(snapshot))) as store:
                is_old = store.version < FORMAT_VERSION
            if is_old:
                await _prepare(directory, snapshot, progress)
        except STORE_FAILURES as error:
            raise NodeError(
                f"The snapshot {snapshot} cannot be carried over: {explained(error)} To go on "
                f"without the snapshots, delete {directory.snapshots}."
            ) from None
    await _prepare(directory, directory.database, progress)
    directory.replace_store()
    directory.replace_snapshots()


async def _prepare(directory: DataDirectory, path: Path, progress: Progress) -> None:
    with closing(Store(open_for_reading(path, past_checksums=True))) as store:
        async with replayed_store(store, progress) as scratch:
            # Nothing signs the notes, so they are kept only as far as their checksums hold.
            with suppress(*STORE_FAILURES), closing(Store(open_for_reading(path))) as checked:
                scratch.copy_notes_from(checked)
            directory.prepare_replacement(scratch, path)
