"""The data directory: whole or absent, private, and locked to one node."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import platformdirs

from chain.genesis import Genesis
from chain.keys import PrivateKey
from node.errors import BadInput, NodeError
from node.store.chain_store import Damaged, Store
from node.store.database import open_for_reading, open_for_writing, page_fault, save_copy


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "chain.db"
        self.key_file = path / "validator.key"
        self.settings_file = path / "node.toml"
        self.backup_mark = path / "BACKUP"
        self.snapshots = path / "snapshots"

    @property
    def has_chain(self) -> bool:
        return self.database.exists()

    def require_chain(self) -> None:
        if not self.has_chain:
            raise BadInput(
                f"There is no chain in {self.path}. Name its directory with --data, make one "
                "with `lull-node init --config FILE`, or use --dev for a dev chain."
            )

    def reading(self) -> closing[Store]:
        self.require_chain()
        return closing(Store(open_for_reading(self.database)))

    def writing(self) -> closing[Store]:
        """Only under `locked`."""
        return closing(Store(open_for_writing(self.database)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.require_chain()
        busy = f"{self.path} is locked by a running node. Stop it, or choose another --data."
        with _lock(self.path, busy):
            yield

    def validator_key(self, genesis: Genesis) -> PrivateKey:
        try:
            key = PrivateKey(bytes.fromhex(self.key_file.read_text()))
        except ValueError:
            key = None
        if not key or key.public != genesis.validator:
            raise NodeError(f"{self.key_file} is not this chain's key. Restore it from a backup.")
        return key

    def create(self, store: Store, seed: bytes, settings: bytes) -> None:
        with self._building() as new:
            _write_private(new.key_file, seed.hex().encode() + b"\n")
            _write_private(new.settings_file, settings)
            save_copy(store.db, new.database)

    def back_up_to(self, destination: "DataDirectory") -> None:
        with self.reading() as store, destination._building() as new:
            self.validator_key(store.genesis)  # A backup that could never start is worse than none.
            count = store.db.execute("SELECT count(*) FROM blocks").get
            if fault := page_fault(store.db) or (
                count <= store.tip_height() and "a block is missing"
            ):
                raise Damaged(f"({fault}), so no backup was made")
            _write_private(new.key_file, self.key_file.read_bytes())
            _write_private(new.settings_file, self.settings_file.read_bytes())
            _write_private(new.backup_mark, b"A backup: `lull-node start --promote` runs it.\n")
            save_copy(store.db, new.database)

    def promote(self) -> None:
        self.backup_mark.unlink(missing_ok=True)
        _sync_directory(self.path)

    @contextmanager
    def _building(self) -> Iterator["DataDirectory"]:
        """Built beside its place and renamed into it. The next try clears what a kill left."""
        place = self.path.resolve()
        if self.has_chain:
            raise BadInput(f"{self.path} already holds a chain, which is never overwritten.")
        if place.exists() and (not place.is_dir() or any(place.iterdir()) or place.is_mount()):
            raise BadInput(f"{self.path} is in use. Name a new directory, such as one inside it.")
        partial = place.with_name(f".{place.name}.partial")
        partial.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock(partial, f"Another process is building {self.path}. Let it finish."):
            try:
                _clear(partial)
                yield DataDirectory(partial)
                _sync_directory(partial)
                partial.rename(place)
            except BaseException:
                _clear(partial)
                partial.rmdir()
                raise
        _sync_directory(place.parent)


def default_path(dev: bool) -> Path:
    return platformdirs.user_data_path("lull") / ("dev" if dev else "ledger")


@contextmanager
def _lock(directory: Path, busy: str) -> Iterator[None]:
    """The system drops the lock when its process dies, so none is ever left stale."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NodeError(busy) from None
        yield
    finally:
        os.close(descriptor)


def _write_private(path: Path, data: bytes) -> None:
    path.touch(mode=0o600, exist_ok=False)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _clear(directory: Path) -> None:
    for leftover in directory.iterdir():
        leftover.unlink()
