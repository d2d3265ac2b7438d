"""The journal's one file, to which every process appends. No process ever locks or rewrites it."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from wallet.files import sync
from wallet.journal.lines import checksum

_READ_BYTES = 2**22
_TAIL_BYTES = 48

_unsynced: set[str] = set()  # The files to which this process has appended since it synced them.


class Position(Struct, frozen=True):
    """The end of a line. `tail` holds the bytes before it, to detect a replaced file."""

    offset: int = 0
    tail: bytes = b""


class Log:
    """A file of lines, and a mark beside it that says how much of it was synced.

    Each call opens the file anew, so a `Log` can be shared by threads and survives a `fork`.
    """

    def __init__(self, directory: Path) -> None:
        self.path = str(directory / "log")
        self._mark = str(directory / "mark")

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return 0

    def append(self, data: bytes, is_synced: bool) -> int:
        """Appends in one write, and returns the offset of its end. The file must exist."""
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        try:
            if os.write(descriptor, data) < len(data):  # Another process could append in between.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self.path)
            end = os.lseek(descriptor, 0, os.SEEK_CUR)
            if is_synced:
                _unsynced.discard(self.path)
                sync(descriptor)
                self._write_mark(end)
            else:
                _unsynced.add(self.path)
            return end
        finally:
            os.close(descriptor)

    def flush(self) -> None:
        """Syncs what this process has appended without a sync."""
        if self.path in _unsynced:
            self.append(b"\n", is_synced=True)

    def read(self, position: Position, end: int) -> Iterator[tuple[bytes, Position]]:
        """Yields the whole lines up to `end` in pieces, each with the position after it.

        Raises `Replaced` if the file is no longer the one that the position came from.
        """
        while True:
            start = position.offset - len(position.tail)
            wanted = max(len(position.tail), min(_READ_BYTES, end - start))
            if not (data := self._read(start, wanted)).startswith(position.tail):
                raise Replaced
            # The last line may still be being written. One longer than a whole piece is damage.
            whole = data.rfind(b"\n", len(position.tail)) + 1
            whole = whole or (len(data) if len(data) == _READ_BYTES else 0)
            if not whole:
                return
            piece = data[max(0, len(position.tail) - 1) : whole]
            position = Position(start + whole, data[max(0, whole - _TAIL_BYTES) : whole])
            yield piece, position
            if start + len(data) >= end:
                return

    def is_cut_short(self) -> bool:
        """Returns whether the end of a synced write is missing. A damaged mark gives False."""
        with suppress(OSError, ValueError, IndexError):
            end = int((mark := Path(self._mark).read_bytes()).split()[0])
            return mark == _mark_of(end) and self._read(end - 1, 1) != b"\n"
        return False

    def _read(self, start: int, count: int) -> bytes:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except (FileNotFoundError, NotADirectoryError):
            return b""
        try:
            return os.pread(descriptor, count, start)
        finally:
            os.close(descriptor)

    def _write_mark(self, end: int) -> None:
        """Records the synced length. Call it after the sync, so it is never ahead of the log."""
        with suppress(OSError):  # An older mark is still true.
            descriptor = os.open(self._mark, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.pwrite(descriptor, _mark_of(end), 0)
            finally:
                os.close(descriptor)


class Replaced(Exception):
    """The log was deleted, cut short or put back from a backup since it was last read."""


def _mark_of(end: int) -> bytes:
    digits = str(end).encode()
    return digits.zfill(20) + b" " + checksum(digits) + b"\n"
