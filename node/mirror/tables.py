"""This module holds the mirror's two tables, and every statement that reads or writes them.

Each write is a single statement, so no lock is held between round trips. It updates the lease's one
row, on the condition that the writer still holds the lease. PostgreSQL runs updates of one row in
turn, so a write either commits before a takeover, or finds a new epoch and changes nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from chain.block import SignedHeader
from node.errors import NodeError
from node.mirror.database import Database, MirrorError

FORMAT_VERSION = 1
PAGE_BLOCKS = 1000
PAGE_BYTES = 2 * 2**20  # A page ends with the block that reaches this size.

# A role or a database can turn off the wait for the disk, and the warning that it was cut short.
_DURABLY = (
    "set_config('synchronous_commit', 'on', true), "
    "set_config('client_min_messages', 'warning', true)"
)
_CREATE = f"""
CREATE TABLE lull_lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    format integer NOT NULL DEFAULT {FORMAT_VERSION},
    chain_id bytea,
    epoch bigint NOT NULL DEFAULT 0,
    holder text,
    writes bigint NOT NULL DEFAULT 0,
    height bigint NOT NULL DEFAULT 0,
    hash bytea,
    upload_height bigint NOT NULL DEFAULT 0,
    upload_hash bytea
);
CREATE TABLE lull_blocks (height bigint PRIMARY KEY, hash bytea NOT NULL, block bytea NOT NULL);
-- Signatures and keys hardly compress, so trying would only slow each commit.
ALTER TABLE lull_blocks ALTER block SET STORAGE EXTERNAL;
INSERT INTO lull_lease DEFAULT VALUES;

-- This is a function so that its plans are cached, which saves a third of each commit's time.
CREATE OR REPLACE FUNCTION lull_append(
    own_epoch bigint, own_name text, parent bytea, hashes bytea[], blocks bytea[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    added integer := cardinality(blocks);
    below bigint;
BEGIN
    PERFORM {_DURABLY};
    UPDATE lull_lease
    SET writes = writes + 1, height = height + added, hash = coalesce(hashes[added], parent)
    -- A database that is restored gives out old epochs again, so the holder must match too.
    WHERE epoch = own_epoch AND holder = own_name AND hash = parent
    RETURNING height - added INTO below;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR i IN 1..added LOOP
        INSERT INTO lull_blocks VALUES (below + i, hashes[i], blocks[i]);
    END LOOP;
    RETURN true;
END $$;
"""
_READ_ROW = """
SELECT chain_id, epoch, holder, writes, height, hash, upload_height, upload_hash,
    extract(epoch FROM clock_timestamp())::float8
FROM lull_lease
"""
_READ_PAGE = f"""
SELECT block FROM (
    SELECT height, block, sum(length(block)) OVER (ORDER BY height) - length(block) AS before
    FROM lull_blocks WHERE height > %(after)s AND height <= %(after)s::bigint + {PAGE_BLOCKS}
) AS page WHERE before < {PAGE_BYTES} ORDER BY height
"""

_TAKE = f"""
UPDATE lull_lease SET epoch = epoch + 1, holder = %(taker)s, chain_id = %(chain)s,
    hash = coalesce(hash, %(chain)s), upload_height = %(own_height)s, upload_hash = %(own_hash)s
WHERE epoch = %(epoch)s AND writes = %(writes)s AND hash IS NOT DISTINCT FROM %(hash)s
RETURNING {_DURABLY}
"""
_APPEND = "SELECT lull_append(%(epoch)s, %(holder)s, %(parent)s, %(hashes)b, %(blocks)b)"
_RELEASE = """
UPDATE lull_lease SET epoch = epoch + 1, holder = NULL
WHERE epoch = %(epoch)s AND holder = %(holder)s
"""


class BlockRow(Struct, frozen=True):
    """This is a block for `lull_blocks`. `block` has the same bytes as a block in an export."""

    hash: bytes
    block: bytes


class LeaseRow(Struct, frozen=True):
    """This is the one row of `lull_lease`, and the database's clock when the row was read."""

    chain_id: bytes | None  # None while the mirror is empty.
    epoch: int
    holder: str | None  # None once the lease is released.
    writes: int  # This counts up with every write, so a standby can see that the holder is alive.
    height: int
    hash: bytes | None
    upload_height: int  # The newest block of the node that last took the lease, when it did.
    upload_hash: bytes | None
    clock_seconds: float

    @property
    def is_complete(self) -> bool:
        """Returns whether the node that last took the lease has uploaded all that it had."""
        return self.chain_id is not None and self.height >= self.upload_height


class Grant(Struct, frozen=True):
    """This is what a node must show with each write, to prove that the lease is still its own."""

    epoch: int
    holder: str


class Tables:
    """This reads and writes one mirror. Every method blocks, and may raise `MirrorError`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def read_row(self) -> LeaseRow:
        return LeaseRow(*self._only(self._run(_READ_ROW)))

    def hash_at(self, height: int) -> bytes | None:
        rows = self._run("SELECT hash FROM lull_blocks WHERE height = %(at)s", {"at": height})
        return bytes(rows[0][0]) if rows else None

    def read_page(self, after: int) -> list[bytes]:
        """Returns some of the blocks above the height `after`, in order."""
        return [block for (block,) in self._run(_READ_PAGE, {"after": after})]

    def take(self, row: LeaseRow, taker: str, own: SignedHeader) -> Grant | None:
        """Takes the lease, for a node whose newest block is `own`.

        Returns None if anyone has written to the mirror since `row` was read.
        """
        chain_id, height = own.header.chain_id, own.header.height
        values = {"taker": taker, "chain": chain_id, "own_height": height, "own_hash": own.hash}
        return Grant(row.epoch + 1, taker) if self._run(_TAKE, asdict(row) | values) else None

    def append(self, grant: Grant, parent: bytes, blocks: Sequence[BlockRow]) -> None:
        """Adds blocks onto the one whose hash is `parent`. With none, it only renews the lease."""
        hashes, items = [each.hash for each in blocks], [each.block for each in blocks]
        values = asdict(grant) | {"parent": parent, "hashes": hashes, "blocks": items}
        if self._run(_APPEND, values) != [(True,)]:
            raise MirrorError("another node has taken the lease, or the mirror has lost blocks")

    def release(self, grant: Grant) -> None:
        """Frees the lease if it is still this grant's. No late write under it can land after."""
        self._run(_RELEASE, asdict(grant))

    def _run(
        self, statement: str, values: Mapping[str, object] | None = None
    ) -> list[tuple[Any, ...]]:
        if not self.database.is_connected:
            self._prepare()
        return self.database.run(statement, values)

    def _prepare(self) -> None:
        """Creates the tables if they are missing. Raises `NodeError` if their format is newer."""
        run = self.database.run
        if run("SELECT to_regclass('lull_lease') IS NULL")[0][0]:
            run(_CREATE)
        if (version := self._only(run("SELECT format FROM lull_lease"))[0]) != FORMAT_VERSION:
            self.database.close()
            raise NodeError(
                f"The mirror at {self.database.name} has format version {version}, and this Lull "
                f"reads version {FORMAT_VERSION}. Nothing was changed. Open it with a newer Lull."
            )

    def _only(self, rows: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        if not rows:
            raise MirrorError("the row of its table lull_lease has been deleted")
        return rows[0]
