"""Snapshots of a dev chain. Each is a full copy, so it can be restored at any time, repeatedly."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from chain.encoding import Record, decode, encode
from node.errors import Refusal
from node.store.chain_store import Store
from node.store.database import open_for_reading, save_copy

MAX_SNAPSHOTS = 1000


class MemoryState(Record, frozen=True):
    """The part of a snapshot that is not in the store: the time and the mempool."""

    time_ms: int
    pool: Sequence[bytes]


class Snapshots:
    """A directory with two files for each snapshot: `N.db` and `N.moment`, numbered from 1."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def take(self, store: Store, memory: MemoryState) -> int:
        self._directory.mkdir(exist_ok=True)
        number = len(list(self._directory.glob("*.moment"))) + 1
        if number > MAX_SNAPSHOTS:
            detail = f"There are {MAX_SNAPSHOTS:,} snapshots already. A reset clears them."
            raise Refusal("too_many_snapshots", detail)
        path = self._directory / f"{number}.db"
        path.unlink(missing_ok=True)
        save_copy(store.db, path)
        partial = path.with_suffix(".partial")
        partial.write_bytes(encode(memory))
        # The snapshot exists only after this rename, so a crash cannot leave a partial one.
        partial.rename(path.with_suffix(".moment"))
        return number

    def restore(self, number: int, store: Store) -> MemoryState:
        """Writes a snapshot over `store`. Raises `Refusal` if there is none of that number."""
        path = self._directory / f"{number}.db"
        if not path.with_suffix(".moment").exists():
            raise Refusal("unknown", f"There is no snapshot {number}.")
        memory = decode(path.with_suffix(".moment").read_bytes(), MemoryState)
        with closing(open_for_reading(path)) as snapshot:
            store.replace_with(snapshot)
        return memory

    def clear(self) -> None:
        if self._directory.exists():
            shutil.rmtree(self._directory)
