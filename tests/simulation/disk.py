"""The wallets' disks, which keep only what was synced when the power is cut."""

import fcntl
import os
from contextlib import ExitStack, contextmanager
from unittest.mock import patch


class Disk:
    def __init__(self, chance):
        self.syncs = 0
        self._chance = chance
        self._synced = {}  # The size of each file at its last sync, by inode.

    @contextmanager
    def watching(self):
        with (
            ExitStack() as self._kept_open,
            patch.object(os, "fsync", self._sync),
            patch.object(os, "fdatasync", self._sync, create=True),
            patch.object(fcntl, "F_FULLFSYNC", None, create=True),
        ):
            yield

    def unsynced_bytes(self, path):
        status = path.stat()
        return status.st_size - self._synced.get(status.st_ino, 0)

    def cut_power(self, home):
        """Cuts each file back to its synced size, or to some place after that."""
        for path in sorted(path for path in home.glob("journal/*/*") if path.is_file()):
            size, lost = path.stat().st_size, self.unsynced_bytes(path)
            os.truncate(path, size - self._chance.choice([lost, self._chance.randint(0, lost)]))
            if self._chance.random() < 0.2:  # The size reached the disk, and the bytes did not.
                os.truncate(path, size)

    def _sync(self, descriptor):
        self.syncs += 1
        status = os.fstat(descriptor)
        if status.st_ino not in self._synced:  # While it is open, no other file gets its inode.
            self._kept_open.callback(os.close, os.dup(descriptor))
        self._synced[status.st_ino] = status.st_size
