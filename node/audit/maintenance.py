"""Verifies, rebuilds and migrates a data directory. All three rest on a replay of its blocks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from chain.genesis import Genesis
from node.audit.replay import Progress, replayed_store
from node.errors import NodeError
from node.store import inspection
from node.store.chain_store import Store
from node.store.damage import (
    ASK_VERIFY,
    REBUILD,
    RESTORE,
    STORE_FAILURES,
    Damaged,
    explained,
    unreadable,
)
from node.store.database import read_free_pages
from node.store.directory import DataDirectory, reading
from node.store.schema import FORMAT_VERSION

_FAILURES = (*STORE_FAILURES, UnicodeDecodeError)


async def verify_store(store: Store, progress: Progress) -> None:
    """Raises `Damaged` at the first block or derived row that is wrong."""
    async with replayed_store(store, progress) as scratch:
        with _mended_by(REBUILD):
            inspection.check_same(store, scratch)


async def verify_directory(directory: DataDirectory, progress: Progress) -> tuple[Genesis, int]:
    """Returns the genesis header and the tip's height.

    The blocks come first, past any bad checksum, since they decide what will mend the rest.
    """
    with _mended_by(RESTORE), directory.reading_all_that_was_synced(past_checksums=True) as store:
        await verify_store(store, progress)
        verified = store.genesis, store.tip_height()
    with _mended_by(REBUILD, in_any_case=True), directory.reading() as store:
        inspection.check_pages(store)
        read_free_pages(store.db)
    return verified


async def rebuild(directory: DataDirectory, progress: Progress, accept_loss: bool = False) -> None:
    """Makes the store again from its blocks, in today's format. Only under `locked`.

    That is also the migration from any older format, so no old damage gets a good checksum. The
    store is replaced in one step at the very end, so a failure leaves it as it was.
    """
    if not accept_loss:  # Or the damaged log, in which the lost blocks still are, would be gone.
        with _mended_by(RESTORE), directory.reading_all_that_was_synced(past_checksums=True):
            pass
    for snapshot in directory.snapshot_stores():
        try:
            with reading(snapshot) as store:
                is_old = store.version < FORMAT_VERSION
            if is_old:
                await _prepare(directory, snapshot, progress)
        except STORE_FAILURES as error:
            raise NodeError(
                f"The snapshot {snapshot} cannot be carried over: {explained(error)} To go on "
                f"without the snapshots, delete {directory.snapshots}."
            ) from None
    with _mended_by(RESTORE):
        await _prepare(directory, directory.database, progress)
    directory.replace_store()
    directory.replace_snapshots()


async def _prepare(directory: DataDirectory, path: Path, progress: Progress) -> None:
    with reading(path, past_checksums=True) as store:
        async with replayed_store(store, progress) as scratch:
            # Nothing signs the notes, so they are kept only as far as their checksums hold.
            with suppress(*_FAILURES), reading(path) as checked:
                scratch.copy_notes_from(checked)
            inspection.drop_damaged_poison(scratch)
            directory.prepare_replacement(scratch, path)


@contextmanager
def _mended_by(remedy: str, in_any_case: bool = False) -> Iterator[None]:
    """Gives damage its remedy, where it would otherwise say to ask `verify`."""
    try:
        yield
    except _FAILURES as error:
        cause = unreadable(error) if isinstance(error, UnicodeDecodeError) else explained(error)
        if isinstance(cause, Damaged) and (in_any_case or cause.remedy == ASK_VERIFY):
            raise Damaged(cause.fault, remedy) from None
        raise
