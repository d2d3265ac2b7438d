"""Looks up balances after a past block. Each takes a few index searches, however old the block."""

from msgspec import Struct

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import Header
from node.store import queries
from node.store.chain_store import Store
from node.store.schema import BLOCK_INDEX

_ACCOUNTS = "SELECT public, slot, balance, height FROM accounts"


class Balance(Struct, frozen=True, gc=False):
    public: bytes
    balance: int
    held: int


def balance_at(store: Store, public: bytes, header: Header) -> Balance:
    row = store.db.execute(f"{_ACCOUNTS} WHERE public = ?", (public,)).fetchone()
    return _balance_at_height(store, header.height, *row) if row else Balance(public, 0, 0)


def balances_at(store: Store, header: Header, after: bytes, limit: int) -> list[Balance]:
    """Returns the balances of the accounts that existed at a block, ordered by public key."""
    query = f"{_ACCOUNTS} WHERE public > ? AND slot < ? ORDER BY public LIMIT ?"
    rows = store.db.execute(query, (after, header.state_size, limit))
    return [_balance_at_height(store, header.height, *row) for row in rows]


def _balance_at_height(
    store: Store, height: int, public: bytes, slot: int, balance: int, changed_at: int
) -> Balance:
    if changed_at > height:
        last = _last_balance(store, public, slot, height)
        balance = queries.opening_balance(store, public) if last is None else last
    return Balance(public, balance, queries.held(store, slot, height))


def _last_balance(store: Store, public: bytes, slot: int, height: int) -> int | None:
    if public == store.genesis.fee_account:
        query = "SELECT height, fee_balance FROM log WHERE height = ?"
        row = store.db.execute(query, (height,)).fetchone()
    else:
        row = store.db.execute(
            "SELECT position, balance FROM sent WHERE account = ?1 AND position <= ?2 UNION ALL "
            "SELECT position, balance FROM deposits WHERE account = ?1 AND position <= ?2 "
            "ORDER BY position DESC LIMIT 1",
            (slot, height * POSITIONS_PER_BLOCK + BLOCK_INDEX),
        ).fetchone()
    return row[1] if row else None
