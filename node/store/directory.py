"""This module manages the data directory, which holds a chain's store, signing key and settings.

A directory is created whole or not at all. Only its owner can read it, and one node can run it.
"""

import fcntl
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

import platformdirs

from chain.keys import PrivateKey
from node.errors import BadInput, NodeError
from node.store.chain_store import Store
from node.store.database import (
    open_for_reading,
    open_for_writing,
    resume_checking,
    save_copy,
    shed_wal,
    sync,
)
from node.store.inspection import check_has_every_block, check_pages
from node.store.mark import Mark, MarkWriter, check_not_behind, mark_line, read_mark, shortfall

log = logging.getLogger(__name__)


class DataDirectory:
    """This names the files of one chain. Making it touches no file, and `path` need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "chain.db"
        self.key_file = path / "validator.key"
        self.settings_file = path / "node.toml"
        self.backup_label = path / "BACKUP"
        self.mark_file = path / "chain.mark"
        self.mirror_label = path / "MIRRORED"
        self.ticket_file = path / "mirror.ticket"
        self.snapshots = path / "snapshots"

    @property
    def has_chain(self) -> bool:
        return self.database.exists()

    @property
    def has_had_mirror(self) -> bool:
        """Returns whether a mirror may hold blocks that this directory lacks."""
        return self.mirror_label.exists()

    def require_chain(self) -> None:
        if not self.has_chain:
            raise BadInput(
                f"There is no chain in {self.path}. Name its directory with --data, make one "
                "with `lull-node init`, or use --dev for a dev chain."
            )

    def reading(self, past_checksums: bool = False) -> AbstractContextManager[Store]:
        """Opens the store for reading, even while a node runs, with no check for lost blocks."""
        self.require_chain()
        return reading(self.database, past_checksums)

    @contextmanager
    def reading_all_that_was_synced(self, past_checksums: bool = False) -> Iterator[Store]:
        """Opens the store for reading. Raises `NodeError` if its mark shows that it lost blocks."""
        self.require_chain()
        mark = read_mark(self.mark_file)
        with self.reading(past_checksums) as store:
            if mark:
                if past_checksums and shortfall(store, mark):
                    self._rule_out_bad_pages(mark)
                check_not_behind(store, mark)
            elif store.version > 1 and not store.genesis.dev:
                log.warning(
                    "Warning: %s is missing or torn, so blocks lost from the end of the store "
                    "cannot be told. The next start writes it again.",
                    self.mark_file,
                )
            yield store

    def loss(self) -> str | None:
        """Returns a description of the synced blocks that the store has lost, or None."""
        mark = read_mark(self.mark_file)
        with self.reading(past_checksums=True) as store:
            if not (mark and (lost := shortfall(store, mark))):
                return None
        self._rule_out_bad_pages(mark)
        return lost

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """Opens the store for writing, under `locked`. A real chain's commits update its mark."""
        with closing(open_for_writing(self.database)) as db, ExitStack() as stack:
            store = Store(db)
            if not store.genesis.dev:
                store.on_synced = stack.enter_context(closing(MarkWriter(self.mark_file))).write
            yield store

    def prepare_replacement(self, store: Store, path: Path) -> None:
        """Saves a copy of `store` beside `path`. Nothing uses the copy until `replace_store`."""
        partial = path.with_name(f"{path.name}.partial")
        for leftover in (_replacement_of(path), partial, Path(f"{partial}-journal")):
            leftover.unlink(missing_ok=True)
        try:
            save_copy(store.db, partial)
            partial.rename(_replacement_of(path))
        finally:
            partial.unlink(missing_ok=True)  # On a full disk, it would take the last of the room.
        sync(path.parent)

    def replace_store(self) -> None:
        """Swaps in the prepared store, under `locked`. A kill leaves the old one or the new."""
        shed_wal(self.database)
        _replacement_of(self.database).replace(self.database)
        sync(self.path)

    def replace_snapshots(self) -> None:
        """Renames prepared snapshots into place: after `replace_store`, or at the next start."""
        for path in self.snapshot_stores():
            if _replacement_of(path).exists():
                _replacement_of(path).replace(path)

    def snapshot_stores(self) -> list[Path]:
        return sorted(moment.with_suffix(".db") for moment in self.snapshots.glob("*.moment"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Locks the directory for writing. Raises `NodeError` at once if it is locked already."""
        self.require_chain()
        busy = f"{self.path} is locked by a running node. Stop it, or choose another --data."
        with _lock(self.path, busy):
            yield

    def validator_key(self, public: bytes) -> PrivateKey:
        """Returns the key that the store names. Raises `NodeError` if it is missing or wrong."""
        return PrivateKey(self._seed_of(public))

    def prepare_key(self, seed: bytes) -> None:
        """Saves a new key beside the old. It counts from the moment that the store names it."""
        (path := _replacement_of(self.key_file)).unlink(missing_ok=True)
        _write_key(path, seed)
        sync(self.path)

    def adopt_new_key(self, public: bytes) -> None:
        """Renames a prepared key over the old one, under `locked`, if the store names it."""
        if _seed_in(path := _replacement_of(self.key_file), public):
            path.replace(self.key_file)
            sync(self.path)

    def create(self, store: Store, seed: bytes, settings: bytes) -> None:
        """Creates the directory, whole or not at all. Raises `BadInput` if the path is in use."""
        with self._building() as new:
            _write_key(new.key_file, seed)
            _write_private(new.settings_file, settings)
            new._write_store(store)

    def back_up_to(self, destination: "DataDirectory") -> None:
        """Makes `destination` a copy that runs only once it is promoted. Refuses a bad store."""
        with self.reading_all_that_was_synced() as store, destination._building() as new:
            # A backup that could never start is worse than none.
            seed = self._seed_of(store.validator)
            check_pages(store)
            check_has_every_block(store)
            _write_key(new.key_file, seed)
            _write_private(new.settings_file, self.settings_file.read_bytes())
            _write_private(new.backup_label, b"A backup: `lull-node start --promote` runs it.\n")
            new._write_store(store)
            if self.has_had_mirror:
                new.note_mirror()

    def note_mirror(self) -> None:
        """Labels the directory as one that must not run without a mirror."""
        if not self.has_had_mirror:
            _write_private(self.mirror_label, b"This chain has a mirror, and needs it to start.\n")
            sync(self.path)

    def ticket(self) -> str | None:
        """Returns the name under which this directory retires a mirror, if it has begun to."""
        return self.ticket_file.read_text() if self.ticket_file.exists() else None

    def new_ticket(self) -> str:
        """Saves a ticket that no other directory has. A backup does not copy it."""
        self.void_ticket()
        _write_private(self.ticket_file, (ticket := secrets.token_hex(16)).encode())
        sync(self.path)
        return ticket

    def void_ticket(self) -> None:
        if self.ticket_file.exists():
            self.ticket_file.unlink()
            sync(self.path)

    def leave_mirror(self) -> None:
        self.mirror_label.unlink(missing_ok=True)
        sync(self.path)

    def promote(self) -> None:
        """Takes away a backup's label, so that it starts like any other directory."""
        self.backup_label.unlink(missing_ok=True)
        sync(self.path)

    def _seed_of(self, public: bytes) -> bytes:
        # After a killed `rekey`, the store may already name the prepared key.
        for path in (_replacement_of(self.key_file), self.key_file):
            if seed := _seed_in(path, public):
                return seed
        if self.key_file.exists():
            raise NodeError(f"{self.key_file} is not this chain's key. Restore it from a backup.")
        raise NodeError(
            f"{self.key_file} is missing. If the node has moved, run it only in its new "
            "place, since two copies fork the chain. Otherwise restore the key from a backup."
        )

    def _rule_out_bad_pages(self, mark: Mark) -> None:
        """Raises if a bad page hides blocks that are there, which `--promote` would throw away."""
        with closing(open_for_reading(self.database, past_checksums=True)) as db:
            resume_checking(db, self.database)
            shortfall(Store(db), mark)  # Only for its reads, which now raise at a bad page.

    def _write_store(self, store: Store) -> None:
        save_copy(store.db, self.database)
        if not store.genesis.dev:
            _write_private(self.mark_file, mark_line(store.header(store.tip_height())))

    @contextmanager
    def _building(self) -> Iterator["DataDirectory"]:
        """Gives a temporary directory to fill, and renames it to `path` at the end.

        If a kill interrupts this, the next attempt clears what was left.
        """
        place = self.path.resolve()
        if self.has_chain:
            raise BadInput(f"{self.path} already holds a chain, which is never overwritten.")
        if place.exists() and (not place.is_dir() or any(place.iterdir()) or place.is_mount()):
            raise BadInput(f"{self.path} is in use. Name a new directory, such as one inside it.")
        if place.exists() and place.samefile(os.curdir):  # A shell there would be cut off.
            raise BadInput(f"{place} is the working directory. Name a new one inside it.")
        partial = place.with_name(f".{place.name}.partial")
        partial.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock(partial, f"Another process is building {self.path}. Let it finish."):
            try:
                _clear(partial)
                yield DataDirectory(partial)
                sync(partial)
                partial.rename(place)
            except BaseException:
                _clear(partial)
                partial.rmdir()
                raise
        sync(place.parent)


@contextmanager
def reading(path: Path, past_checksums: bool = False) -> Iterator[Store]:
    """Opens a store's file for reading. It always closes it, as an open file blocks a rebuild."""
    with closing(open_for_reading(path, past_checksums)) as db:
        yield Store(db)


def default_path(dev: bool) -> Path:
    return platformdirs.user_data_path("lull") / ("dev" if dev else "ledger")


def _replacement_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.new")


@contextmanager
def _lock(directory: Path, busy: str) -> Iterator[None]:
    """Locks a directory. The system unlocks it when the process dies, so no lock goes stale."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NodeError(busy) from None
        yield
    finally:
        os.close(descriptor)


def _seed_in(path: Path, public: bytes) -> bytes | None:
    """Returns the seed in a key's file, or None if the file is missing or holds another."""
    try:
        seed = bytes.fromhex(path.read_text())
        return seed if PrivateKey(seed).public == public else None
    except (FileNotFoundError, ValueError):
        return None


def _write_key(path: Path, seed: bytes) -> None:
    _write_private(path, seed.hex().encode() + b"\n")


def _write_private(path: Path, data: bytes) -> None:
    path.touch(mode=0o600, exist_ok=False)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _clear(directory: Path) -> None:
    for leftover in directory.iterdir():
        leftover.unlink()
