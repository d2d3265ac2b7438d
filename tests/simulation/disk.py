"""The wallets' disks, which cut writes short, and keep only what was synced at a power cut."""

import os
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tests.simulation.insides import JOURNAL_FILES


class Disk:
    def __init__(self, world):
        self.syncs = 0
        self._world, self._chance = world, world.chance
        self._real_write = os.write
        self._cut_short = set()  # The inodes of the files that have had a short write.
        self._synced = {}  # The size of each file at its last sync, by inode.

    @contextmanager
    def watching(self):
        with (
            ExitStack() as self._kept_open,
            patch.object(os, "write", self._write),
            patch.object(os, "fsync", self._sync),
            patch.object(os, "fdatasync", self._sync, create=True),
            patch("wallet.files._FULL_SYNC", None),
        ):
            yield

    def unsynced_bytes(self, path):
        status = path.stat()
        return status.st_size - self._synced.get(status.st_ino, 0)

    def cut_power(self, home):
        """Cuts each file back to its synced size, or to some place after that."""
        for path in sorted(path for path in home.glob(JOURNAL_FILES) if path.is_file()):
            size, lost = path.stat().st_size, self.unsynced_bytes(path)
            os.truncate(path, size - self._chance.choice([lost, self._chance.randint(0, lost)]))
            if self._chance.random() < 0.2:  # The size reached the disk, and the bytes did not.
                os.truncate(path, size)

    def has_had_a_short_write(self, home):
        return any(path.stat().st_ino in self._cut_short for path in home.glob(JOURNAL_FILES))

    def _write(self, descriptor, data):
        """Writes only the start of the data now and then, as a disk does that is full."""
        if self._world.strikes("short write", 0.02):
            self._cut_short.add(os.fstat(descriptor).st_ino)
            lacks_one_byte = self._chance.random() < 0.2  # The next write then ends its last line.
            data = data[: -1 if lacks_one_byte else self._chance.randrange(len(data))]
        return self._real_write(descriptor, data)

    def _sync(self, descriptor):
        self.syncs += 1
        status = os.fstat(descriptor)
        if status.st_ino not in self._synced:  # While it is open, no other file gets its inode.
            self._kept_open.callback(os.close, os.dup(descriptor))
        self._synced[status.st_ino] = status.st_size
