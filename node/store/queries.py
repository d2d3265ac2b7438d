"""Look-ups in the derived tables. Each costs an index search, plus the rows that it returns."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from itertools import takewhile

from msgspec import Struct

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import Entry, Header
from chain.encoding import MAX_UINT
from chain.execution import Result, fee_charged
from chain.outcome import FREE_FAILURES, KEY_TAKEN, Outcome
from chain.state import HoldName, HoldRecord, LeaseRecord
from chain.transaction import Cancel, Debit, NonceKey, Settle, Transaction, parse_transaction
from node.store.chain_store import Store
from node.store.damage import Damaged
from node.store.schema import BLOCK_INDEX, LEASE_COLUMNS, hash_prefix

_IS_PERMANENT = "outcome NOT IN ('{}')".format("', '".join(sorted(FREE_FAILURES)))


class Placed(Struct, frozen=True):
    """An entry together with its position in the chain, and its block."""

    position: int
    header: Header
    block_hash: bytes
    entry: Entry


class Span(Struct, frozen=True):
    """A range of rows to read, which excludes both ends.

    It is read upwards from `after` if that is given, and otherwise downwards from `before`.
    """

    after: int | None
    before: int | None
    limit: int

    @property
    def order(self) -> str:
        return "DESC" if self.after is None else "ASC"

    def clause(self, column: str) -> tuple[str, tuple[int, int, int]]:
        low = -1 if self.after is None else self.after
        high = MAX_UINT if self.before is None else self.before
        sql = f"{column} > ? AND {column} < ? ORDER BY {column} {self.order} LIMIT ?"
        return sql, (low, high, self.limit)


class Poison(Struct, frozen=True):
    """A transaction that was dropped, because executing it raised an error."""

    transaction: Transaction
    reason: str
    height: int  # Of the tip when it was dropped.


def result_of(store: Store, entry: Entry) -> Result:
    """Returns a stored entry's outcome, fee and original, without its moves."""
    transaction, outcome, original = entry.transaction, entry.outcome, None
    if outcome in KEY_TAKEN and isinstance(body := transaction.body, Debit | Cancel):
        original = entry_of_key(store, transaction.sender, body.key).entry.transaction.hash
    elif outcome is Outcome.HOLD_SETTLED and isinstance(body := transaction.body, Settle):
        original = hold_named(store, body.payer, body.key).settled_by
    return Result(outcome, fee_charged(transaction, outcome, store.genesis), original)


def entry_of_key(store: Store, sender: bytes, key: str) -> Placed:
    """Returns the entry that used an effect key. Raises `Damaged` if there is none."""
    if not (taken := effects_by_key(store, sender, [key])):
        raise Damaged("in its effects table, which lacks a key")
    return taken[0]


def hold_named(store: Store, payer: bytes, key: str) -> HoldRecord:
    """Returns a hold that is known to exist. Raises `Damaged` if it is missing."""
    if not (hold := store.hold(HoldName(payer, key))):
        raise Damaged("in its holds table, which lacks a hold")
    return hold


def find_entry(store: Store, transaction_hash: bytes) -> Placed | None:
    """Returns a transaction's newest entry in a final block, or None."""
    return next(places_of(store, transaction_hash), None)


def places_of(store: Store, transaction_hash: bytes) -> Iterator[Placed]:
    """Yields a transaction's entries in final blocks, newest first."""
    for position in _positions(store, transaction_hash):
        if position % POSITIONS_PER_BLOCK != BLOCK_INDEX:
            placed = place(store, [position])[0]
            if placed.entry.transaction.hash == transaction_hash:
                yield placed


def hashes_with_prefix(store: Store, prefix: str) -> set[bytes]:
    """Returns the final or quarantined transaction hashes that begin with 12 or more digits."""
    lowest, highest = (bytes.fromhex(prefix.ljust(64, digit)) for digit in "0f")
    query = "SELECT DISTINCT raw FROM hashes JOIN entries USING (position) WHERE prefix = ?"
    rows = store.db.execute(query, (hash_prefix(lowest),))
    found = {parse_transaction(raw).hash for (raw,) in rows}
    query = "SELECT hash FROM quarantine WHERE hash BETWEEN ? AND ?"
    found.update(each for (each,) in store.db.execute(query, (lowest, highest)))
    return {each for each in found if lowest <= each <= highest}


def heights_with_prefix(store: Store, prefix: str) -> list[int]:
    """Returns the heights of the final blocks whose hashes have this prefix."""
    rows = store.db.execute(
        "SELECT position / ?1 FROM hashes WHERE prefix = ?2 AND position % ?1 = ?3",
        (POSITIONS_PER_BLOCK, hash_prefix(bytes.fromhex(prefix.ljust(64, "0"))), BLOCK_INDEX),
    )
    heights = [height for (height,) in rows]
    return [height for height in heights if store.header(height).hash.hex().startswith(prefix)]


def last_height_before(store: Store, time_ms: int, highest: int) -> int:
    """Returns the newest block up to `highest` that is dated before this, or else genesis."""
    heights = range(1, highest + 1)
    return bisect_left(heights, time_ms, key=lambda height: store.header(height).header.time_ms)


def opening_balance(store: Store, public: bytes) -> int:
    row = store.db.execute("SELECT balance FROM openings WHERE public = ?", (public,)).fetchone()
    return int(row[0]) if row else 0


def history(store: Store, public: bytes, span: Span) -> list[Placed]:
    """Returns an account's final entries in a span: its deposits, and those in `sent`."""
    clause, bounds = span.clause("position")
    merged = "SELECT account, position FROM sent UNION ALL SELECT account, position FROM deposits"
    query = f"SELECT position FROM ({merged}) WHERE account = ? AND {clause}"
    return _select(store, query, _slot(store, public), *bounds)


def deposits(store: Store, public: bytes, span: Span) -> list[Placed]:
    clause, bounds = span.clause("position")
    query = f"SELECT position FROM deposits WHERE account = ? AND {clause}"
    return _select(store, query, _slot(store, public), *bounds)


def entries(store: Store, span: Span) -> list[Placed]:
    """Returns the entries in a span, whatever their outcome and whether or not they are final."""
    clause, bounds = span.clause("position")
    return _select(store, f"SELECT position FROM entries WHERE {clause}", *bounds)


def permanent_entries(store: Store, final_height: int, span: Span) -> list[Placed]:
    """Returns the final entries in a span that used their nonce."""
    clause, (low, high, limit) = span.clause("position")
    query = f"SELECT position FROM entries WHERE {_IS_PERMANENT} AND {clause}"
    return _select(store, query, low, min(high, (final_height + 1) * POSITIONS_PER_BLOCK), limit)


def effects_by_key(store: Store, sender: bytes, keys: Sequence[str]) -> list[Placed]:
    if not keys:
        return []
    marks = _marks(keys)
    query = f"SELECT position FROM effects WHERE account = ? AND key IN ({marks}) ORDER BY key"
    return _select(store, query, _slot(store, sender), *keys)


def effects_and_nonces(
    store: Store, names: Sequence[NonceKey]
) -> tuple[list[Placed], dict[NonceKey, int]]:
    """Returns the entries that used any of these keys, and the nonce of every key."""
    used = store.used_keys(names)
    places = _with_blocks(store, used.effects.keys(), used.effects.values()) if used.effects else []
    return places, dict.fromkeys(names, 0) | used.nonces


def effects(store: Store, sender: bytes, prefix: str, after: str, limit: int) -> list[Placed]:
    """Returns the entries that used an account's effect keys with `prefix`, after `after`."""
    rows = store.db.execute(
        "SELECT key, position FROM effects WHERE account = ? AND key >= ? AND key != ? "
        "ORDER BY key LIMIT ?",
        (_slot(store, sender), max(prefix, after), after, limit),
    )
    return place(store, [row[1] for row in takewhile(lambda row: row[0].startswith(prefix), rows)])


def leases(store: Store, sender: bytes, prefix: str, after: str, limit: int) -> list[LeaseRecord]:
    rows = store.db.execute(
        f"SELECT {LEASE_COLUMNS} FROM leases WHERE sender = ? AND resource >= ? AND resource != ? "
        "ORDER BY resource LIMIT ?",
        (sender, max(prefix, after), after, limit),
    )
    found = (LeaseRecord(*row) for row in rows)
    return list(takewhile(lambda lease: lease.resource.startswith(prefix), found))


def held(store: Store, slot: int, height: int) -> int:
    """Returns the sum of an account's open holds, after a block."""
    query = "SELECT amount FROM held WHERE account = ? AND height <= ? ORDER BY height DESC LIMIT 1"
    return int(store.db.execute(query, (slot, height)).get or 0)


def grants(
    store: Store, sender: bytes, resource: str | None, span: Span, before: int | None
) -> list[Placed]:
    """Returns an account's successful acquires by fencing token, up to the position `before`."""
    clause, bounds = span.clause("token")
    rows = f"account = ? AND position < ? AND {clause}"
    terms = _slot(store, sender), MAX_UINT if before is None else before, *bounds
    if resource is None:
        return _select(store, f"SELECT position FROM grants WHERE {rows}", *terms)
    table = "grants INDEXED BY grants_by_resource"
    query = f"SELECT position FROM {table} WHERE resource = ? AND {rows}"
    return _select(store, query, resource, *terms)


def signer_changes(store: Store, account: bytes, span: Span) -> list[Placed]:
    """Returns the entries in a span that changed an account's signers."""
    clause, bounds = span.clause("position")
    query = f"SELECT position FROM signer_changes WHERE account = ? AND {clause}"
    return _select(store, query, _slot(store, account), *bounds)


def signed_for(store: Store, key: bytes, after: bytes, limit: int) -> list[bytes]:
    """Returns the accounts that have made a key one of their signers, in order, after `after`."""
    query = "SELECT account FROM signer_keys WHERE key = ? AND account > ? ORDER BY account LIMIT ?"
    return [account for (account,) in store.db.execute(query, (key, after, limit))]


def quarantined(store: Store) -> list[Poison]:
    rows = store.db.execute("SELECT raw, reason, height FROM quarantine ORDER BY id")
    return [Poison(parse_transaction(raw), reason, height) for raw, reason, height in rows]


def find_poison(store: Store, transaction_hash: bytes) -> Poison | None:
    query = "SELECT raw, reason, height FROM quarantine WHERE hash = ?"
    row = store.db.execute(query, (transaction_hash,)).fetchone()
    return Poison(parse_transaction(row[0]), row[1], row[2]) if row else None


def _positions(store: Store, full_hash: bytes) -> Iterator[int]:
    """Yields a hash's positions, newest first. One that keeps failing for free has very many."""
    query = "SELECT max(position) FROM hashes WHERE prefix = ? AND position < ?"
    position = MAX_UINT
    while position := store.db.execute(query, (hash_prefix(full_hash), position)).get:
        yield position


def _marks(values: Sized) -> str:
    return ",".join("?" * len(values))


def _slot(store: Store, public: bytes) -> int | None:
    account = store.account(public)
    return account.slot if account else None


def _select(store: Store, query: str, *arguments: object) -> list[Placed]:
    return place(store, [position for (position,) in store.db.execute(query, arguments)])


def place(store: Store, positions: Sequence[int]) -> list[Placed]:
    """Returns the entries at these positions, each with its block."""
    return _with_blocks(store, positions, store.entries(positions))


def _with_blocks(
    store: Store, positions: Collection[int], entries: Iterable[Entry]
) -> list[Placed]:
    heights = {position // POSITIONS_PER_BLOCK for position in positions}
    headers = {height: store.header(height) for height in heights}
    blocks = (headers[position // POSITIONS_PER_BLOCK] for position in positions)
    return [
        Placed(position, block.header, block.hash, entry)
        for position, block, entry in zip(positions, blocks, entries, strict=True)
    ]
