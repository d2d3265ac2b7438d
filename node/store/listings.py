"""Counts and pages, mostly for the explorer. Unlike `queries`, these may scan a bounded range."""

from typing import Literal

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.encoding import MAX_UINT
from chain.outcome import UNCHARGED
from chain.state import HoldRecord, LeaseRecord
from node.store.chain_store import Store
from node.store.queries import Placed, Span, place
from node.store.schema import BLOCK_INDEX, HOLD_COLUMNS, LEASE_COLUMNS

Side = Literal["payer", "payee"]
_Rows = tuple[str, tuple[int | bytes, ...]]  # A piece of SQL, and its arguments.

_SLOTS = 2**32
_LIVE_LEASES = "leases INDEXED BY leases_by_end WHERE sender = ? AND expires_ms > ?"
_WAS_CHARGED = "outcome NOT IN ('{}')".format("', '".join(sorted(UNCHARGED)))


def end_key(end_ms: int, slot: int) -> int:
    """Returns the number that orders holds or leases by their ends, and then by their slots."""
    return end_ms * _SLOTS + slot


LAST_END_KEY = end_key(MAX_UINT, 0)


def count_failures(store: Store, height: int) -> int:
    first = height * POSITIONS_PER_BLOCK
    rows = "entries WHERE position BETWEEN ? AND ? AND outcome != 'ok'"
    return _count(store, rows, first, first + BLOCK_INDEX)


def count_history(store: Store, slot: int, span: Span) -> int:
    """Returns how many rows of a history are in the span, up to its limit."""
    clause, bounds = span.clause("position")
    rows = "(SELECT 1 FROM {} WHERE account = ? AND " + clause + ")"
    counts = (_count(store, rows.format(table), slot, *bounds) for table in ("sent", "deposits"))
    return min(sum(counts), span.limit)


def fee_history(store: Store, slot: int, final_height: int, span: Span) -> list[Placed]:
    """Returns the fee account's own history, merged with every final entry that paid a fee."""
    query, terms = _fee_history(store, slot, final_height, span)
    return place(store, [position for (position,) in store.db.execute(query, terms)])


def count_fee_history(store: Store, slot: int, final_height: int, span: Span) -> int:
    """Returns how many rows `fee_history` would give."""
    query, terms = _fee_history(store, slot, final_height, span)
    return _count(store, f"({query})", *terms)


def payments_between(store: Store, payer: int, payee: int, span: Span) -> list[int]:
    """Returns the positions at which one account paid another, newest first.

    It searches up to the span's limit in each account's rows, so it finds a payment even if one of
    the two accounts is very busy.
    """
    clause, bounds = span.clause("position")
    both = (
        f"SELECT position FROM (SELECT position FROM {{}} WHERE account = ? AND {clause}) AS found "
        "WHERE EXISTS (SELECT 1 FROM {} WHERE account = ? AND position = found.position)"
    )
    query = f"{both.format('sent', 'deposits')} UNION {both.format('deposits', 'sent')}"
    terms = payer, *bounds, payee, payee, *bounds, payer
    return [position for (position,) in store.db.execute(f"{query} ORDER BY 1 DESC", terms)]


def accounts_between(store: Store, lowest: bytes, highest: bytes, limit: int) -> list[bytes]:
    query = "SELECT public FROM accounts WHERE public BETWEEN ? AND ? LIMIT ?"
    return [public for (public,) in store.db.execute(query, (lowest, highest, limit))]


def count_openings(store: Store) -> int:
    return _count(store, "openings")


def openings(store: Store, start: int, limit: int) -> list[tuple[bytes, int]]:
    query = "SELECT public, balance FROM openings ORDER BY public LIMIT ? OFFSET ?"
    return list(store.db.execute(query, (limit, start)))


def count_live_leases(store: Store, sender: bytes, time_ms: int) -> int:
    return _count(store, _LIVE_LEASES, sender, time_ms)


def live_leases(
    store: Store, sender: bytes, time_ms: int, start: int, limit: int
) -> list[LeaseRecord]:
    query = f"SELECT {LEASE_COLUMNS} FROM {_LIVE_LEASES} ORDER BY resource LIMIT ? OFFSET ?"
    return [LeaseRecord(*row) for row in store.db.execute(query, (sender, time_ms, limit, start))]


def ended_leases(store: Store, sender: bytes, time_ms: int, span: Span) -> list[LeaseRecord]:
    """Returns the leases that have ended, in a span of `end_key`."""
    rows, terms = _ended_leases(sender, time_ms, span)
    query = f"SELECT {LEASE_COLUMNS} FROM {rows}"
    return [LeaseRecord(*row) for row in store.db.execute(query, terms)]


def count_ended_leases(store: Store, sender: bytes, time_ms: int, span: Span) -> int:
    rows, terms = _ended_leases(sender, time_ms, span)
    return _count(store, f"(SELECT 1 FROM {rows})", *terms)


def open_holds(store: Store, public: bytes, side: Side, span: Span) -> list[HoldRecord]:
    """Returns the holds that are not settled, in a span of `end_key`."""
    rows, terms = _open_holds(public, side, span)
    query = f"SELECT {HOLD_COLUMNS} FROM {rows}"
    return [HoldRecord(*row) for row in store.db.execute(query, terms)]


def count_open_holds(store: Store, public: bytes, side: Side, span: Span) -> int:
    rows, terms = _open_holds(public, side, span)
    return _count(store, f"(SELECT 1 FROM {rows})", *terms)


def held_for(store: Store, payee: bytes, time_ms: int, limit: int) -> tuple[int, int]:
    """Returns the sum and the number of the live holds for an account, up to `limit` of them."""
    rows, terms = _open_holds(payee, "payee", Span(end_key(time_ms + 1, -1), None, limit))
    query = f"SELECT coalesce(sum(amount), 0), count(*) FROM (SELECT amount FROM {rows})"
    total, count = store.db.execute(query, terms).get
    return total, count


def _fee_history(store: Store, slot: int, final_height: int, span: Span) -> _Rows:
    # Where every kind has a fee, the store keeps no table of the entries that paid one.
    paid = f"entries WHERE {_WAS_CHARGED} AND" if all(store.genesis.fees) else "fee_payments WHERE"
    tables = paid, "sent WHERE account = ?4 AND", "deposits WHERE account = ?4 AND"
    each = (f"SELECT position FROM {table} position > ?1 AND position < ?2" for table in tables)
    _, (low, high, limit) = span.clause("position")
    high = min(high, (final_height + 1) * POSITIONS_PER_BLOCK)
    return f"{' UNION '.join(each)} ORDER BY 1 {span.order} LIMIT ?3", (low, high, limit, slot)


def _ended_leases(sender: bytes, time_ms: int, span: Span) -> _Rows:
    before = min(LAST_END_KEY if span.before is None else span.before, end_key(time_ms + 1, 0))
    clause, bounds = _by_end("expires_ms", Span(span.after, before, span.limit))
    return f"leases INDEXED BY leases_by_end WHERE sender = ? AND {clause}", (sender, *bounds)


def _open_holds(public: bytes, side: Side, span: Span) -> _Rows:
    clause, bounds = _by_end("end_ms", span)
    rows = f"holds INDEXED BY open_by_{side} WHERE {side} = ? AND taken IS NULL AND {clause}"
    return rows, (public, *bounds)


def _by_end(end: str, span: Span) -> _Rows:
    low = -1 if span.after is None else min(span.after, LAST_END_KEY)
    high = LAST_END_KEY if span.before is None else min(span.before, LAST_END_KEY)
    order = f"ORDER BY {end} {span.order}, slot {span.order} LIMIT ?"
    clause = f"({end}, slot) > (?, ?) AND ({end}, slot) < (?, ?) {order}"
    return clause, (*divmod(low, _SLOTS), *divmod(high, _SLOTS), span.limit)


def _count(store: Store, rows: str, *arguments: int | bytes) -> int:
    return int(store.db.execute(f"SELECT count(*) FROM {rows}", arguments).get)
