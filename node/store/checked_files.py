"""Checks the reads of a running node that SQLite's page checksums do not cover.

A page gets its checksum only when it moves from the write-ahead log into the database, and SQLite
checks that log only in crash recovery. Without this module, a bit that flipped in the log would be
served, and then be given a valid checksum. SQLite also pads a page that is cut short with zeros,
and does not check it.
"""

from typing import Any
from zlib import crc32

import apsw

from node.store.damage import AFTER_A_BAD_WAL, Damaged

_MOST_HELD = 60  # Writes. SQLite's own file takes under 128 KB at a time.

_read, _write = apsw.VFSFile.xRead, apsw.VFSFile.xWrite  # Looked up once: this is for every page.


class CheckedFiles(apsw.VFS):
    """An SQLite virtual file system over `base`, registered as `name` while it exists."""

    name = "lull-checked-files"

    def __init__(self, base: str, page_bytes: int) -> None:
        super().__init__(self.name, base)
        self._base = base
        self._page_bytes = page_bytes

    def xOpen(self, name: Any, flags: list[int]) -> apsw.VFSFile:
        if flags[0] & apsw.SQLITE_OPEN_WAL:
            return _Wal(self._base, name, flags, self._page_bytes)
        if flags[0] & apsw.SQLITE_OPEN_MAIN_DB:
            return _Database(self._base, name, flags, self._page_bytes)
        return apsw.VFSFile(self._base, name, flags)


class _File(apsw.VFSFile):
    def __init__(self, base: str, name: Any, flags: list[int], page_bytes: int) -> None:
        super().__init__(base, name, flags)
        self._path = name if isinstance(name, str) else name.filename()
        self._page_bytes = page_bytes


class _Database(_File):
    def xRead(self, amount: int, offset: int) -> bytes:
        if len(data := _read(self, amount, offset)) < amount:
            raise Damaged(f"at page {offset // amount + 1:,} of {self._path}, which is cut short")
        return data


class _Wal(_File):
    """The write-ahead log. It also joins a commit's writes, of which there are two a page.

    SQLite syncs a commit before it shows it to any reader, so none can miss what is held back.
    """

    def __init__(self, base: str, name: Any, flags: list[int], page_bytes: int) -> None:
        super().__init__(base, name, flags, page_bytes)
        self._sums: dict[int, int] = {}  # By offset. A log is written over, which bounds this.
        self._held: dict[int, bytes] = {}

    def xWrite(self, data: Any, offset: int) -> None:
        if offset in self._held or len(self._held) == _MOST_HELD:
            self._write_held()
        self._held[offset] = data = bytes(data)
        if len(data) == self._page_bytes:
            self._sums[offset] = crc32(data)

    def xSync(self, flags: int) -> None:
        self._write_held()
        super().xSync(flags)

    def xFileSize(self) -> int:
        self._write_held()
        return super().xFileSize()

    def xTruncate(self, newsize: int) -> None:
        self._write_held()
        super().xTruncate(newsize)

    def _write_held(self) -> None:
        held, self._held = self._held, {}
        while held:
            start = end = min(held)
            run = []
            while data := held.pop(end, None):
                run.append(data)
                end += len(data)
            _write(self, b"".join(run), start)

    def xRead(self, amount: int, offset: int) -> bytes:
        self._write_held()
        data = _read(self, amount, offset)
        if amount == self._page_bytes:
            found = crc32(data)
            if len(data) < amount or self._sums.get(offset, found) != found:
                where = f"at byte {offset:,} of {self._path}, which is not as it was written"
                raise Damaged(where, AFTER_A_BAD_WAL)
        return data
