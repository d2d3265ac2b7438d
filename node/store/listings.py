"""Counts and numbered pages, for a person who browses. Unlike `queries`, these may scan a range."""

from chain.state import HoldRecord, LeaseRecord
from node.store.chain_store import Store
from node.store.queries import IS_PERMANENT, Side, Span
from node.store.schema import BLOCK_INDEX, HOLD_COLUMNS, LEASE_COLUMNS, POSITIONS_PER_BLOCK


def count_failures(store: Store, height: int) -> int:
    first = height * POSITIONS_PER_BLOCK
    rows = "entries WHERE position BETWEEN ? AND ? AND outcome != 'ok'"
    return _count(store, rows, first, first + BLOCK_INDEX)


def count_history(store: Store, slot: int, span: Span) -> int:
    """No more than the span's limit."""
    clause, bounds = span.clause("position")
    rows = "(SELECT 1 FROM {} WHERE account = ? AND " + clause + ")"
    counts = (_count(store, rows.format(table), slot, *bounds) for table in ("sent", "deposits"))
    return min(sum(counts), span.limit)


def count_permanent(store: Store, span: Span) -> int:
    """No more than the span's limit."""
    clause, bounds = span.clause("position")
    rows = f"(SELECT 1 FROM entries WHERE {IS_PERMANENT} AND {clause})"
    return _count(store, rows, *bounds)


def payments_between(store: Store, payer: int, payee: int, span: Span) -> list[int]:
    """Returns the positions at which one slot paid another, newest first.

    It searches the span in the rows of each, so one of the two may have any number of rows.
    """
    clause, bounds = span.clause("position")
    both = (
        f"SELECT position FROM (SELECT position FROM {{}} WHERE account = ? AND {clause}) AS found "
        "WHERE EXISTS (SELECT 1 FROM {} WHERE account = ? AND position = found.position)"
    )
    query = f"{both.format('sent', 'deposits')} UNION {both.format('deposits', 'sent')}"
    terms = payer, *bounds, payee, payee, *bounds, payer
    return [position for (position,) in store.db.execute(f"{query} ORDER BY 1 DESC", terms)]


def count_openings(store: Store) -> int:
    return _count(store, "openings")


def openings(store: Store, start: int, limit: int) -> list[tuple[bytes, int]]:
    query = "SELECT public, balance FROM openings ORDER BY public LIMIT ? OFFSET ?"
    return list(store.db.execute(query, (limit, start)))


def count_leases(store: Store, sender: bytes, live: bool, time_ms: int) -> int:
    return _count(store, "leases WHERE sender = ? AND (expires_ms > ?) = ?", sender, time_ms, live)


def leases(
    store: Store, sender: bytes, live: bool, time_ms: int, start: int, limit: int
) -> list[LeaseRecord]:
    rows = store.db.execute(
        f"SELECT {LEASE_COLUMNS} FROM leases WHERE sender = ? AND (expires_ms > ?) = ? "
        "ORDER BY resource LIMIT ? OFFSET ?",
        (sender, time_ms, live, limit, start),
    )
    return [LeaseRecord(*row) for row in rows]


def count_open_holds(store: Store, public: bytes, side: Side) -> int:
    return _count(store, _open_holds(side), public)


def open_holds(store: Store, public: bytes, side: Side, start: int, limit: int) -> list[HoldRecord]:
    query = f"SELECT {HOLD_COLUMNS} FROM {_open_holds(side)} ORDER BY end_ms, slot LIMIT ? OFFSET ?"
    return [HoldRecord(*row) for row in store.db.execute(query, (public, limit, start))]


def _open_holds(side: Side) -> str:
    return f"holds INDEXED BY open_by_{side} WHERE {side} = ? AND taken IS NULL"


def _count(store: Store, rows: str, *arguments: int | bytes) -> int:
    return int(store.db.execute(f"SELECT count(*) FROM {rows}", arguments).get)
