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
    """The write-ahead log. It keeps a CRC of each page that is written, and checks it on reads."""

    def __init__(self, base: str, name: Any, flags: list[int], page_bytes: int) -> None:
        super().__init__(base, name, flags, page_bytes)
        self._sums: dict[int, int] = {}  # By offset. SQLite reuses the log, which bounds this.

    def xWrite(self, data: Any, offset: int) -> None:
        _write(self, data, offset)
        if len(data) == self._page_bytes:
            self._sums[offset] = crc32(data)

    def xRead(self, amount: int, offset: int) -> bytes:
        data = _read(self, amount, offset)
        if amount == self._page_bytes:
            found = crc32(data)
            if len(data) < amount or self._sums.get(offset, found) != found:
                where = f"at byte {offset:,} of {self._path}, which is not as it was written"
                raise Damaged(where, AFTER_A_BAD_WAL)
        return data
