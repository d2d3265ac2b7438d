"""Writes the tables that are derived from a final block: leases, holds, signers and indexes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import apsw
from msgspec.structs import astuple

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import Block, Entry
from chain.execution import OK, token_of
from chain.moves import owner_of
from chain.outcome import FREE_FAILURES
from chain.state import Account, HoldName
from chain.tip import Round
from chain.transaction import Acquire, Signers
from node.store.damage import Damaged
from node.store.schema import HOLD_COLUMNS, LEASE_COLUMNS, hash_prefix

_ROWS_PER_INSERT = 32

FindAccount = Callable[[bytes], Account | None]


def index_round(db: apsw.Connection, final: Round, stored: FindAccount) -> None:
    """Writes the rows of one final round. `stored` looks up accounts that it did not change."""

    def account(public: bytes) -> Account:
        if not (found := changes.accounts.get(public) or stored(public)):
            raise Damaged("in its accounts table, which lacks a sender or the payer of a hold")
        return found

    changes, height = final.changes, final.block.header.height
    _index_entries(db, final, account)
    if changes.key_nonces:
        _put_key_nonces(db, final, account)
    if changes.leases:
        query = f"REPLACE INTO leases ({LEASE_COLUMNS}, height) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        db.executemany(query, [(*astuple(lease), height) for lease in changes.leases.values()])
    if changes.holds:
        query = f"REPLACE INTO holds ({HOLD_COLUMNS}, height) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        db.executemany(query, [(*astuple(hold), height) for hold in changes.holds.values()])
        _add_up_holds(db, final, account)
    if changes.new_signers:
        _put_signers(db, final, account)


def index_fee_payments(db: apsw.Connection, final: Round) -> None:
    """Writes which entries of one final round paid a fee."""
    pairs = zip(positioned(final.block), final.results, strict=True)
    insert_rows(db, "fee_payments", [(position,) for (position, _), result in pairs if result.fee])


def positioned(block: Block) -> Iterator[tuple[int, Entry]]:
    """Returns a block's entries as pairs of a position in the whole chain and the entry."""
    return enumerate(block.entries, block.header.height * POSITIONS_PER_BLOCK)


def insert_rows(db: apsw.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    """Inserts many rows to a statement, which costs far less than a statement for each."""
    if not rows:
        return
    marks = f"({', '.join('?' * len(rows[0]))})"
    whole = len(rows) - len(rows) % _ROWS_PER_INSERT
    if whole:
        values = chain.from_iterable(islice(rows, whole))
        groups = zip(*[values] * (_ROWS_PER_INSERT * len(rows[0])), strict=True)
        many = ", ".join([marks] * _ROWS_PER_INSERT)
        # With the default, ABORT, SQLite would keep a journal to undo each statement.
        db.executemany(f"INSERT OR ROLLBACK INTO {table} VALUES {many}", groups)
    db.executemany(f"INSERT INTO {table} VALUES {marks}", rows[whole:])


def _index_entries(db: apsw.Connection, final: Round, account: Callable[[bytes], Account]) -> None:
    changed = final.changes.accounts
    hashes, sent, deposits, effects, grants = [], [], [], [], []
    for (position, entry), result in zip(positioned(final.block), final.results, strict=True):
        transaction = entry.transaction
        hashes.append((hash_prefix(transaction.hash), position))
        if result.outcome in FREE_FAILURES:
            continue
        # A recipient's history lists only payments that succeeded, so that a failed one is never
        # mistaken for a deposit.
        concerned = {transaction.sender}
        for move in result.moves:
            concerned.add(payer := owner_of(move.source))
            if isinstance(move.target, bytes) and move.target != payer:
                payee = changed[move.target]
                deposits.append((payee.slot, position, payee.balance))
                concerned.discard(move.target)
        for public in concerned:
            each = changed.get(public) or account(public)
            sent.append((each.slot, position, each.balance))
        if result.key:
            effects.append((changed[transaction.sender].slot, result.key, position))
        elif isinstance(body := transaction.body, Acquire) and result.outcome is OK:
            slot = changed[transaction.sender].slot
            grants.append((slot, token_of(transaction), body.resource, position))
    insert_rows(db, "hashes", hashes)
    insert_rows(db, "sent", sent)
    insert_rows(db, "deposits", deposits)
    insert_rows(db, "effects", effects)
    insert_rows(db, "grants", grants)


def _put_key_nonces(db: apsw.Connection, final: Round, account: Callable[[bytes], Account]) -> None:
    nonces, height = dict(final.changes.key_nonces), final.block.header.height
    for entry in final.block.entries:
        name = entry.transaction.nonce_key
        if name and nonces.get(name) == 1 and entry.outcome is OK:
            del nonces[name]  # The store works this one out from the effect.
    rows = [
        (account(sender).slot, payer, key, nonce, height)
        for (sender, payer, key), nonce in nonces.items()
    ]
    db.executemany("REPLACE INTO key_nonces VALUES (?, ?, ?, ?, ?)", rows)


def _put_signers(db: apsw.Connection, final: Round, account: Callable[[bytes], Account]) -> None:
    height = final.block.header.height
    for public, record in final.changes.new_signers.items():
        need, keys = record.signers.need, record.signers.keys
        row = public, record.slot, need, b"".join(keys), height
        db.execute("REPLACE INTO signers VALUES (?, ?, ?, ?, ?)", row)
        db.execute("DELETE FROM signer_keys WHERE account = ?", (public,))
        insert_rows(db, "signer_keys", [(public, key, height) for key in keys])
    changes = [
        (account(entry.transaction.sender).slot, position)
        for position, entry in positioned(final.block)
        if isinstance(entry.transaction.body, Signers) and entry.outcome is OK
    ]
    insert_rows(db, "signer_changes", changes)


def _add_up_holds(db: apsw.Connection, final: Round, account: Callable[[bytes], Account]) -> None:
    gains = Counter[bytes]()
    for move in chain.from_iterable(result.moves for result in final.results):
        if isinstance(move.target, HoldName):
            gains[move.target.payer] += move.amount
        if isinstance(move.source, HoldName):
            gains[move.source.payer] -= move.amount
    before = "SELECT amount FROM held WHERE account = ?1 ORDER BY height DESC LIMIT 1"
    db.executemany(
        f"INSERT INTO held VALUES (?1, ?2, ?3 + coalesce(({before}), 0))",
        [(account(payer).slot, final.block.header.height, gain) for payer, gain in gains.items()],
    )
