"""Opens and copies SQLite databases, with a checksum on every page."""

import os
import re
import shlex
import shutil
import sys
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import apsw

from node.errors import NodeError
from node.store.checked_files import CheckedFiles
from node.store.damage import RESTORE, Damaged, explained, note_bad_page
from node.store.schema import APPLICATION_ID, FORMAT_VERSION, REKEYED, SCHEMA

UNREADABLE = (apsw.Error, UnicodeDecodeError)

# Small pages, since three indexes are written at random and each new row rewrites a whole page.
_PAGE_BYTES = 2048
_CHECKSUM_BYTES = 8
_BUSY_MS = 5000
_READ = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
_WRITE = apsw.SQLITE_OPEN_READWRITE
_WRITER_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA cache_size = -12288;
PRAGMA wal_autocheckpoint = 40000;
PRAGMA journal_size_limit = 134217728;
"""


def open_for_writing(path: Path) -> apsw.Connection:
    """Opens a store of the current format. The caller must hold the directory's lock."""
    with closing(open_for_reading(path)) as db:  # Checks the format before anything is touched.
        if version_of(db) != FORMAT_VERSION:
            raise NodeError(f"{path} has an older format. `lull-node start` migrates it.")
    db = _connect(str(path), _WRITE, _checked_files().name)
    try:
        db.execute(_WRITER_SETTINGS).fetchall()
        # A killed node may have written its last commit, or made its log, without syncing it.
        with suppress(FileNotFoundError):
            sync(_wal_of(path))
            sync(path.parent)
        checkpoint_wal(db)  # `CheckedFiles` can check only what this process has written.
    except BaseException:
        db.close()
        raise
    return db


def open_for_reading(path: Path, past_checksums: bool = False) -> apsw.Connection:
    """Returns a connection that sees one snapshot of the database, even while a node runs.

    `past_checksums` ignores bad page checksums. Only a replay may use it, since that checks
    signatures instead.
    """
    address = path.resolve().as_uri()
    try:
        return _begin_reading(_connect(address, _READ), path, past_checksums)
    except (apsw.CantOpenError, apsw.ReadOnlyError):
        if not os.access(path, os.R_OK, effective_ids=True):
            raise NodeError(f"Cannot read {path}: permission denied.") from None
    # The directory is read-only, so no node can be running in it.
    if not _wal_of(path).exists():
        return _begin_reading(_connect(f"{address}?immutable=1", _READ), path, past_checksums)
    # SQLite must write an index to read the write-ahead log, so read a copy. The open files stay
    # readable after the directory is deleted.
    with TemporaryDirectory() as scratch:
        for each in (path, _wal_of(path)):
            shutil.copyfile(each, Path(scratch, each.name))
        return _begin_reading(_connect(f"{scratch}/{path.name}", _READ), path, past_checksums)


def resume_checking(db: apsw.Connection, path: Path) -> None:
    """Turns checksums back on for a reader that was opened with `past_checksums`."""
    _check_last_page(db, path)
    db.pragma("checksum_verification", "ON")


def open_scratch() -> apsw.Connection:
    """Returns an empty database in a nameless temporary file, which vanishes even in a crash."""
    db = _connect_new("")
    db.execute("PRAGMA cache_size = -10240;" + SCHEMA)
    return db


def version_of(db: apsw.Connection) -> int:
    """Returns the format of a store's tables, which is the same whether or not it was rekeyed."""
    stored = int(db.pragma("user_version"))
    return stored - REKEYED if stored > REKEYED else stored


def save_copy(db: apsw.Connection, path: Path) -> None:
    """Copies a database to a new private file, which can be read where nothing can be written."""
    path.touch(mode=0o600, exist_ok=False)
    has_checksums = db.reserve_bytes("main") == _CHECKSUM_BYTES
    with closing(_connect_new(str(path)) if has_checksums else _connect(str(path), _WRITE)) as copy:
        copy.pragma("fullfsync", "ON")
        copy_pages(db, copy)
        copy.pragma("journal_mode", "DELETE")


def copy_pages(source: apsw.Connection, target: apsw.Connection) -> None:
    """Makes `target` a copy of `source`, all at once or not at all."""
    with target.backup("main", source, "main") as copying:
        copying.step()


def checkpoint_wal(db: apsw.Connection) -> bool:
    """Empties the write-ahead log into the database. Returns False if a reader prevents it."""
    db.set_busy_timeout(0)
    try:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError:
        return False
    finally:
        db.set_busy_timeout(_BUSY_MS)
    return True


def shed_wal(path: Path) -> None:
    """Removes the write-ahead log, so that it is never applied to a replacement database."""
    with closing(_connect(str(path), _WRITE)) as db:
        _stop_checking(db)
        try:
            db.pragma("journal_mode", "DELETE")
        except apsw.BusyError:
            raise NodeError(f"Another process is reading {path}. Let it finish first.") from None


def page_fault(db: apsw.Connection) -> str | None:
    """Returns the first fault that SQLite's integrity check finds, or None."""
    try:
        verdict = db.execute("PRAGMA integrity_check(1)").get
    except UNREADABLE as error:
        verdict = error
    return None if verdict == "ok" else " ".join(str(verdict).split())


def read_free_pages(db: apsw.Connection) -> None:
    """Raises if a free page is corrupt, which affects no query but would stop a backup.

    Only a copy reads them, so this makes one and throws it away.
    """
    if db.pragma("freelist_count") and version_of(db) > 1:
        with closing(_connect_new("")) as copy:
            copy_pages(db, copy)


def sync(path: Path) -> None:
    """Syncs a directory or a file. Never pass a locked file: closing it would drop the lock."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _begin_reading(db: apsw.Connection, path: Path, past_checksums: bool) -> apsw.Connection:
    try:
        db.execute("BEGIN")
        try:
            _check_format(db, path)
        except UNREADABLE as error:
            if not (past_checksums and isinstance(damage := explained(error), Damaged)):
                raise
            _stop_checking(db)
            is_ours = db.pragma("application_id") == APPLICATION_ID
            if not (is_ours and 1 <= version_of(db) <= FORMAT_VERSION):
                raise Damaged(damage.fault, RESTORE) from None
        if past_checksums:
            _stop_checking(db)
        else:
            _check_last_page(db, path)
    except BaseException:
        db.close()
        raise
    return db


def _check_format(db: apsw.Connection, path: Path) -> None:
    if db.pragma("application_id") != APPLICATION_ID:
        raise NodeError(f"{path} is damaged, or is not a Lull database.")
    if (version := version_of(db)) > FORMAT_VERSION:
        raise NodeError(
            f"{path} has format version {version}, and this Lull reads up to version "
            f"{FORMAT_VERSION}. Nothing was changed. Open it with a newer Lull."
        )
    # One flipped bit in the header would otherwise switch every checksum off.
    if version < 1 or db.reserve_bytes("main") != (0 if version == 1 else _CHECKSUM_BYTES):
        raise Damaged("in the header of its file", RESTORE)


def _check_last_page(db: apsw.Connection, path: Path) -> None:
    """Raises `Damaged` if the last page is cut short. SQLite would pad it, and not check it."""
    if version_of(db) > 1 and path.stat().st_size % _PAGE_BYTES:
        raise Damaged(f"at the last page of {path}, which is cut short")


def _stop_checking(db: apsw.Connection) -> None:
    db.pragma("checksum_verification", "OFF")
    db.pragma("writable_schema", "ON")  # So that one table's bad definition hides no other.
    # SQLite logs a bad definition, and APSW prints a traceback if that is not UTF-8.
    apsw.config(apsw.SQLITE_CONFIG_LOG, None)
    try:
        db.execute("SELECT count(*) FROM sqlite_master").fetchall()
    finally:
        apsw.config(apsw.SQLITE_CONFIG_LOG, _on_sqlite_log)


def _connect_new(name: str) -> apsw.Connection:
    db = _connect(name, _WRITE | apsw.SQLITE_OPEN_CREATE)
    db.pragma("page_size", _PAGE_BYTES)
    db.reserve_bytes("main", _CHECKSUM_BYTES)
    # Pages get checksums only once a header that asks for them has been written.
    db.pragma("user_version", FORMAT_VERSION)
    return db


def _connect(name: str, flags: int, vfs: str | None = None) -> apsw.Connection:
    _install_checksums()
    db = apsw.Connection(name, flags=flags | apsw.SQLITE_OPEN_NOMUTEX, vfs=vfs)
    db.set_busy_timeout(_BUSY_MS)
    return db


@cache
def _checked_files() -> CheckedFiles:
    _install_checksums()
    return CheckedFiles("cksmvfs", _PAGE_BYTES)


@cache
def _install_checksums() -> None:
    apsw.config(apsw.SQLITE_CONFIG_LOG, _on_sqlite_log)
    try:
        from apsw import sqlite_extra

        with closing(apsw.Connection(":memory:")) as db:
            sqlite_extra.load(db, "cksumvfs")  # For the whole process, from here on.
    except Exception as error:  # A build may lack the module, its index, the file or the loader.
        wheel = ["--force-reinstall", "--only-binary=apsw", "apsw>=3.54,<4"]
        command = shlex.join([sys.executable, "-m", "pip", "install", *wheel])
        raise NodeError(
            "This build of APSW cannot load cksumvfs, the extension that checksums the store "
            f"({error}). Install APSW's own wheel, which includes it: {command}"
        ) from None


def _on_sqlite_log(code: int, message: str) -> None:
    if found := re.match(r'checksum fault offset (\d+) of "(.*)"', message):
        note_bad_page(Path(found[2]), int(found[1]) // _PAGE_BYTES + 1)


def _wal_of(path: Path) -> Path:
    return path.with_name(path.name + "-wal")
