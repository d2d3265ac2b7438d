"""The database's format, and how it is opened."""

from contextlib import closing
from pathlib import Path

import apsw

from node.errors import NodeError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"lull")

# A position is a block's height times this, plus an index within the block.
POSITIONS_PER_BLOCK = 10_000
BLOCK_INDEX = POSITIONS_PER_BLOCK - 1  # Stands for the block itself.

UNREADABLE = (apsw.Error, UnicodeDecodeError)

_BUSY_MS = 5000

SCHEMA = f"""
PRAGMA page_size = 2048;  -- Three indexes are written at random, a whole page for each row.
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};

-- The truth. Block 0 holds the genesis header.
CREATE TABLE openings (public BLOB PRIMARY KEY, balance INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE blocks (height INTEGER PRIMARY KEY, header BLOB NOT NULL, signature BLOB NOT NULL);
CREATE TABLE entries (position INTEGER PRIMARY KEY, raw BLOB NOT NULL, outcome TEXT NOT NULL);

-- Derived from the final blocks. `account` is a slot, and `height` is that of the last change.
CREATE TABLE accounts (
    public BLOB PRIMARY KEY, slot INTEGER, balance INTEGER, nonce INTEGER, height INTEGER
) WITHOUT ROWID;
CREATE TABLE leases (
    sender BLOB, resource TEXT, slot INTEGER, holder TEXT, lease_id BLOB, token INTEGER,
    expires_ms INTEGER, height INTEGER, PRIMARY KEY (sender, resource)
) WITHOUT ROWID;
CREATE TABLE grants (
    account INTEGER, token INTEGER, resource TEXT, position INTEGER, PRIMARY KEY (account, token)
) WITHOUT ROWID;
CREATE INDEX grants_by_resource ON grants (account, resource, token);
CREATE TABLE effects (
    account INTEGER, key TEXT, position INTEGER, PRIMARY KEY (account, key)
) WITHOUT ROWID;
CREATE TABLE history (
    account INTEGER, position INTEGER, PRIMARY KEY (account, position)
) WITHOUT ROWID;
-- Only the start of each hash, since this index is written at random and its size sets the pace.
CREATE TABLE hashes (
    prefix INTEGER, position INTEGER, PRIMARY KEY (prefix, position)
) WITHOUT ROWID;
-- The hashes of the log's full subtrees that end at this block, smallest first.
CREATE TABLE log (height INTEGER PRIMARY KEY, subtrees BLOB);

-- The node's own notes, which are no part of the chain.
CREATE TABLE quarantine (
    id INTEGER PRIMARY KEY, hash BLOB UNIQUE, raw BLOB, reason TEXT, height INTEGER
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
"""


def open_for_writing(path: Path) -> apsw.Connection:
    open_for_reading(path).close()  # Checks the format before anything is touched.
    db = _connect(str(path), apsw.SQLITE_OPEN_READWRITE)
    db.execute(
        """
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;
        PRAGMA cache_size = -12288;
        PRAGMA wal_autocheckpoint = 40000;
        PRAGMA journal_size_limit = 134217728;
        -- A killed node may have written its last commit without syncing it. This syncs it.
        PRAGMA wal_checkpoint(PASSIVE);
        """
    ).fetchall()
    return db


def open_for_reading(path: Path) -> apsw.Connection:
    """Sees one moment of the database for as long as it is open, even beside a running node."""
    db = _connect(str(path), apsw.SQLITE_OPEN_READONLY)
    try:
        db.execute("BEGIN")
        if db.pragma("application_id") != APPLICATION_ID:
            raise NodeError(f"{path} is not a Lull database.")
        if (version := db.pragma("user_version")) != FORMAT_VERSION:
            raise NodeError(
                f"{path} has format version {version}, and this Lull reads version "
                f"{FORMAT_VERSION}. Nothing was changed. Open it with a newer Lull."
            )
    except BaseException:
        db.close()
        raise
    return db


def open_scratch() -> apsw.Connection:
    """An empty database in a nameless temporary file, which not even a kill leaves behind."""
    db = _connect("", apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE)
    db.execute("PRAGMA cache_size = -16384;" + SCHEMA)
    return db


def save_copy(db: apsw.Connection, path: Path) -> None:
    """The copy is one private file that can be read where nothing can be written."""
    path.touch(mode=0o600, exist_ok=False)
    with closing(_connect(str(path), apsw.SQLITE_OPEN_READWRITE)) as copy:
        copy.pragma("fullfsync", "ON")
        copy_pages(db, copy)
        copy.pragma("journal_mode", "DELETE")


def copy_pages(source: apsw.Connection, target: apsw.Connection) -> None:
    """All at once or not at all, and without reading the pages that it replaces."""
    with target.backup("main", source, "main") as copying:
        copying.step()


def page_fault(db: apsw.Connection) -> str | None:
    try:
        verdict = db.execute("PRAGMA integrity_check(1)").get
    except apsw.Error as error:
        verdict = error
    return None if verdict == "ok" else str(verdict)


def _connect(name: str, flags: int) -> apsw.Connection:
    db = apsw.Connection(name, flags=flags | apsw.SQLITE_OPEN_NOMUTEX)
    db.set_busy_timeout(_BUSY_MS)
    return db


def hash_prefix(full_hash: bytes) -> int:
    return int.from_bytes(full_hash[:6], signed=True)
