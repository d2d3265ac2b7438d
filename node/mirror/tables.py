"""Every statement that reads or writes the mirror's two tables.

Each write is a single round trip, so no lock is held between two. It updates the lease's one row,
on the condition that the writer still holds the lease. PostgreSQL runs updates of one row in
turn, so a write either commits before a takeover, or finds a new epoch and changes nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from chain.block import SignedHeader
from node.errors import NodeError
from node.mirror import schema
from node.mirror.database import Database, MirrorError, NoAnswer
from node.mirror.row import LeaseRow
from node.store.mark import Mark

PAGE_BLOCKS = 1000
PAGE_BYTES = 2 * 2**20  # A page ends with the block that reaches this size.
_LARGE_WRITE_BYTES = 100_000


class _Layout(Enum):
    NO_TABLES = auto()
    UNGUARDED = auto()  # As Lull 0.3.0 makes it.
    GUARDED = auto()


_SERVER = "extract(epoch FROM pg_postmaster_start_time())::text"
_OF_SERVER = {
    "server": _SERVER,
    "clock_seconds": "extract(epoch FROM clock_timestamp())::float8",
}
_OF_CHAIN = {
    "chain_id": "substr(chain_id, 1, 32)",
    "validator": "nullif(substr(chain_id, 33), '')",
}
_OF_LEASE = ("epoch", "holder", "writes", "height", "hash")
_OF_UPLOAD = ("upload_height", "upload_hash")
_OF_HALTS = ("home", "missing", "given_up", "retired_by")
_UNGUARDED = _OF_SERVER | _OF_CHAIN | {name: name for name in _OF_LEASE + _OF_UPLOAD}
_GUARDED = {
    **_UNGUARDED,
    **{name: name for name in _OF_HALTS},
    "leased_on": "extract(epoch FROM leased_on)::text",
    "place": "lull_place(tableoid)",
    "halt_id": "lull_halt_id(retired_by, home, lull_place(tableoid), missing, height)",
}
# For each layout, the expression that gives each field of a `LeaseRow`, and their table.
_ROW_SOURCES = {
    _Layout.NO_TABLES: (_OF_SERVER, ""),
    _Layout.UNGUARDED: (_UNGUARDED, "FROM lull_lease"),
    _Layout.GUARDED: (_GUARDED, "FROM lull_lease"),
}

_READ_LAYOUT = """
SELECT lease IS NOT NULL, EXISTS (
    SELECT FROM pg_trigger WHERE tgrelid = lease AND tgname = 'lull_guard' AND tgenabled <> 'D'
) FROM to_regclass('lull_lease') AS lease
"""
# Without the cursor, the blocks would come as hex, at twice their size.
_READ_PAGE = f"""
DECLARE page BINARY CURSOR FOR SELECT height, hash, block FROM (
    SELECT *, sum(length(block)) OVER (ORDER BY height) - length(block) AS before
    FROM lull_blocks WHERE height > %(after)s AND height <= %(after)s::bigint + {PAGE_BLOCKS}
) AS sized WHERE before < {PAGE_BYTES} ORDER BY height;
FETCH ALL page
"""
_IN_RANGE = "FROM lull_blocks WHERE height >= %(start)s AND height < %(stop)s"

# These rows have sizes from 250 to 6,000 bytes, so they need room in the table and in its TOAST.
_TRY_STORING = """
BEGIN;
INSERT INTO lull_blocks
SELECT -n, '', convert_to(repeat(' ', 250 * n), 'utf8') FROM generate_series(1, 24) AS n;
ROLLBACK
"""
_TAKE = f"""
UPDATE lull_lease SET epoch = epoch + 1, holder = %(taker)s, format = %(format)s,
    chain_id = %(identity)s, hash = coalesce(hash, %(chain)s), upload_height = %(own_height)s,
    upload_hash = %(own_hash)s, missing = DEFAULT
WHERE epoch = %(epoch)s AND writes = %(writes)s AND hash IS NOT DISTINCT FROM %(hash)s
    AND {_SERVER} = %(server)s
RETURNING true
"""
_APPEND = "SELECT lull_append(%(epoch)s, %(holder)s, %(parent)s, %(hashes)b, %(blocks)b)"
_RELEASE = """
UPDATE lull_lease SET epoch = epoch + 1, holder = NULL
WHERE epoch = %(epoch)s AND holder = %(holder)s
"""
_RETIRE = """
UPDATE lull_lease SET epoch = epoch + 1, holder = NULL, retired_by = %(ticket)s
WHERE epoch = %(epoch)s AND holder = %(holder)s
RETURNING true
"""
# The holder stays in the row, so that whoever takes over waits until it has fallen silent.
_SET_HALTS = """
UPDATE lull_lease
SET epoch = epoch + 1, home = %(home)s, missing = %(missing)s, given_up = %(given_up)s
WHERE epoch = %(epoch)s AND hash = %(hash)s AND lull_place(tableoid) = %(place)s
RETURNING true
"""
_PUT_BACK = """
INSERT INTO lull_blocks
SELECT * FROM unnest(%(heights)s::bigint[], %(hashes)s::bytea[], %(blocks)s::bytea[]) AS lost (at)
WHERE at <= (SELECT height FROM lull_lease WHERE chain_id = %(identity)s)
ON CONFLICT DO NOTHING
"""
_LEASE_IS_GONE = "another node has taken the lease, or the mirror has lost blocks"


class BlockRow(Struct, frozen=True):
    """A block in `lull_blocks`. `block` has the same bytes as a block in an export."""

    hash: bytes
    block: bytes


class Grant(Struct, frozen=True):
    """What a node must show with each write, to prove that the lease is still its own."""

    epoch: int
    holder: str


class Tables:
    """Reads and writes one mirror. Every method blocks, and may raise `MirrorError`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._layout = _Layout.NO_TABLES

    def read_row(self) -> LeaseRow:
        """Reads the lease, and changes nothing. Raises `NodeError` if the format is newer."""
        if not (self.database.is_connected and self._layout is _Layout.GUARDED):
            self._layout = self._read_layout()
        fields, table = _ROW_SOURCES[self._layout]
        values = _only(self.database.run(f"SELECT {', '.join(fields.values())} {table}"))
        row: dict[str, Any] = dict(zip(fields, values, strict=True))
        row |= {name: _marks(row.get(name, ())) for name in ("missing", "given_up")}
        return LeaseRow(**row)

    def install(self) -> None:
        """Adds whichever of the tables, the trigger and the home the last `read_row` lacked."""
        tables = schema.CREATE if self._layout is _Layout.NO_TABLES else ""
        self.database.run(tables + schema.GUARD)

    def hash_at(self, height: int) -> bytes | None:
        query = "SELECT hash FROM lull_blocks WHERE height = %(at)s"
        rows = self.database.run(query, {"at": height})
        return rows[0][0] if rows else None

    def read_page(self, after: int) -> list[BlockRow]:
        """Returns some of the blocks that follow the height `after`. They end at any gap."""
        rows = enumerate(self.database.run(_READ_PAGE, {"after": after}), after + 1)
        return [BlockRow(*rest) for expected, (height, *rest) in rows if height == expected]

    def gaps_in(self, heights: range) -> list[int]:
        """Returns those of the heights that have no block."""
        run, ends = self.database.run, {"start": heights.start, "stop": heights.stop}
        if not heights or run(f"SELECT count(*) {_IN_RANGE}", ends) == [(len(heights),)]:
            return []
        present = {height for (height,) in run(f"SELECT height {_IN_RANGE}", ends)}
        return [height for height in heights if height not in present]

    def put_back(self, row: LeaseRow, blocks: Mapping[int, BlockRow]) -> None:
        """Fills gaps with blocks, by their heights. It needs no lease, as the chain stays as is."""
        values = {"identity": _joined(row.chain_id or b"", row.validator), "heights": list(blocks)}
        self.database.run(_PUT_BACK, values | _columns(list(blocks.values())))

    def take(
        self, row: LeaseRow, taker: str, own: SignedHeader, validator: bytes | None = None
    ) -> Grant | None:
        """Takes the lease, for a node that has any missing blocks, and whose newest is `own`.

        `validator` is the node's key, if that has replaced the one in genesis.
        Returns None if anyone has written to the mirror since `row` was read.
        """
        # A full disk still lets the row be updated, and a node would then look healthy.
        self.database.run(_TRY_STORING)
        chain_id, height = own.header.chain_id, own.header.height
        values = {"taker": taker, "chain": chain_id, "own_height": height, "own_hash": own.hash}
        values["identity"] = _joined(chain_id, validator)
        values["format"] = schema.REKEYED_VERSION if validator else schema.FORMAT_VERSION
        is_taken = self.database.run(_TAKE, asdict(row) | values)
        return Grant(row.epoch + 1, taker) if is_taken else None

    def append(self, grant: Grant, parent: bytes, blocks: Sequence[BlockRow]) -> None:
        """Adds blocks onto the one whose hash is `parent`. With none, it only renews the lease."""
        values = asdict(grant) | {"parent": parent} | _columns(blocks)
        try:
            answer = self.database.call(_APPEND, values)
        except NoAnswer as error:
            if (size := sum(len(each.block) for each in blocks)) < _LARGE_WRITE_BYTES:
                raise
            raise NoAnswer(
                f"{error}. It was sending {size / 1e6:.1f} MB of blocks to the database, so the "
                "link may be too slow"
            ) from None
        if answer != [(True,)]:
            raise MirrorError(_LEASE_IS_GONE)

    def release(self, grant: Grant) -> None:
        """Frees the lease if it is still this grant's. No late write under it can land after."""
        self.database.run(_RELEASE, asdict(grant))

    def retire(self, grant: Grant, ticket: str) -> None:
        """Halts the mirror for good, in the name of the directory that has this ticket."""
        if not self.database.run(_RETIRE, asdict(grant) | {"ticket": ticket}):
            raise MirrorError(_LEASE_IS_GONE)

    def set_halts(self, wanted: LeaseRow) -> bool:
        """Writes a row's `home`, `missing` and `given_up`, and bars the holder's further writes.

        Returns False if the lease has changed hands or gained a block since the row was read.
        """
        marks = {"missing": _texts(wanted.missing), "given_up": _texts(wanted.given_up)}
        return bool(self.database.run(_SET_HALTS, asdict(wanted) | marks))

    def _read_layout(self) -> _Layout:
        has_tables, has_trigger = _only(self.database.run(_READ_LAYOUT))
        if not has_tables:
            return _Layout.NO_TABLES
        query = f"SELECT format, {_OF_CHAIN['validator']} FROM lull_lease"
        version, validator = _only(self.database.run(query))
        if version != (known := schema.REKEYED_VERSION if validator else schema.FORMAT_VERSION):
            self.database.close()
            raise NodeError(
                f"The mirror at {self.database.name} has format version {version}, and this Lull "
                f"reads version {known}. Nothing was changed. Open it with a newer Lull."
            )
        return _Layout.GUARDED if has_trigger else _Layout.UNGUARDED


def _only(rows: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    if not rows:
        raise MirrorError("the row of its table lull_lease has been deleted")
    return rows[0]


def _joined(chain_id: bytes, validator: bytes | None) -> bytes:
    return chain_id + (validator or b"")


def _columns(blocks: Sequence[BlockRow]) -> dict[str, list[bytes]]:
    return {"hashes": [each.hash for each in blocks], "blocks": [each.block for each in blocks]}


def _texts(marks: Iterable[Mark]) -> list[str]:
    return [f"{mark.height} {mark.hash.hex()}" for mark in marks]


def _marks(texts: Iterable[str]) -> tuple[Mark, ...]:
    pairs = (text.split() for text in texts)
    return tuple(Mark(int(height), bytes.fromhex(digits)) for height, digits in pairs)
