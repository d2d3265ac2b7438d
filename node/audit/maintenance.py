"""This module verifies, rebuilds and migrates a data directory, each by replaying its blocks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from chain.genesis import Genesis
from chain.keys import PrivateKey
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
    """Compares a store with a replay of its blocks. Raises `Damaged` at the first difference."""
    async with replayed_store(store, progress) as scratch:
        with _mended_by(REBUILD):
            inspection.check_same(store, scratch)


async def verify_directory(
    directory: DataDirectory, progress: Progress
) -> tuple[Genesis, bytes, int]:
    """Verifies a data directory. Returns its genesis header, validator and newest block's height.

    The blocks are checked first, with page checksums ignored, because they decide the advice: if
    they are sound, `rebuild` repairs any other damage, and otherwise only a backup does.
    """
    with _mended_by(RESTORE), directory.reading_all_that_was_synced(past_checksums=True) as store:
        await verify_store(store, progress)
        verified = store.genesis, store.validator, store.tip_height()
    with _mended_by(REBUILD, in_any_case=True), directory.reading() as store:
        inspection.check_pages(store)
        read_free_pages(store.db)
    return verified


async def rebuild(directory: DataDirectory, progress: Progress, accept_loss: bool = False) -> None:
    """Makes a new store from the old one's blocks. The caller must hold the directory's lock.

    This is also how an older format is migrated. Copying the old tables instead would give any
    damage in them a good checksum. The store is replaced in one step at the very end, so a failure
    leaves it as it was.
    """
    if not accept_loss:
        check_has_lost_nothing(directory)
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
    await prepare_store(directory, progress)
    directory.replace_store()
    directory.replace_snapshots()


def check_has_lost_nothing(directory: DataDirectory) -> None:
    """Replacing a store deletes its log, which may still hold any blocks that are missing."""
    with _mended_by(RESTORE), directory.reading_all_that_was_synced(past_checksums=True):
        pass


async def prepare_store(
    directory: DataDirectory, progress: Progress, sign_with: PrivateKey | None = None
) -> None:
    """Replays the blocks into a store for `replace_store`, under a new key if one is given."""
    with _mended_by(RESTORE):
        await _prepare(directory, directory.database, progress, sign_with)


async def _prepare(
    directory: DataDirectory, path: Path, progress: Progress, sign_with: PrivateKey | None = None
) -> None:
    with reading(path, past_checksums=True) as store:
        # Signing a header costs less than checking it, so a rekey checks only the newest.
        signed_from = store.tip_height() if sign_with else 0
        async with replayed_store(store, progress, signed_from) as scratch:
            # No signature covers the node's notes, so they are kept only if their checksums match.
            with suppress(*_FAILURES), reading(path) as checked:
                scratch.copy_notes_from(checked)
            inspection.drop_damaged_poison(scratch)
            if sign_with:
                with scratch.writing():
                    scratch.sign_again(sign_with)
            directory.prepare_replacement(scratch, path)


@contextmanager
def _mended_by(remedy: str, in_any_case: bool = False) -> Iterator[None]:
    """Makes a `Damaged` error advise `remedy`, where it would otherwise advise running `verify`."""
    try:
        yield
    except _FAILURES as error:
        cause = unreadable(error) if isinstance(error, UnicodeDecodeError) else explained(error)
        if isinstance(cause, Damaged) and (in_any_case or cause.remedy == ASK_VERIFY):
            raise Damaged(cause.fault, remedy) from None
        raise
