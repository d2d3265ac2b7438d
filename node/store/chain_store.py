"""Reads and writes blocks and final state."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from typing import Self

import apsw
from msgspec import Struct

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import (
    Block,
    Entry,
    SignedHeader,
    genesis_block,
    parse_header,
    sign_header,
    with_entries,
)
from chain.encoding import Bytes32, conform, decode, encode
from chain.genesis import Genesis, opening_accounts
from chain.identity import Identity, identity_of
from chain.keys import PrivateKey
from chain.merkle import Tree, leaf_hash, node_hash
from chain.outcome import Outcome
from chain.state import Account, HoldName, HoldRecord, LeaseRecord, SignersRecord, State
from chain.tip import Round
from chain.transaction import MAX_NAME_BYTES, NonceKey, Signers, Transaction, parse_transaction
from node.store.damage import Damaged
from node.store.database import UNREADABLE, checkpoint_wal, copy_pages, open_scratch, version_of
from node.store.indexing import index_fee_payments, index_round, insert_rows, positioned
from node.store.replaced_keys import ReplacedKeys
from node.store.schema import (
    ACCOUNT_COLUMNS,
    BLOCK_INDEX,
    FORMAT_VERSION,
    HOLD_COLUMNS,
    LEASE_COLUMNS,
    REKEYED,
    SIGNERS_COLUMNS,
    hash_prefix,
)

QUARANTINE_LIMIT = 10_000
MAX_CACHED_ACCOUNTS = 10_000
MAX_CACHED_KEYS = 10_000
MAX_CACHED_SUBTREES = 2000
# After a WAL checkpoint, SQLite reuses the write-ahead log, which syncs faster than growing it.
COMMITS_PER_WAL_CHECKPOINT = 32

_KEY_ROW = """SELECT
    (SELECT position FROM effects WHERE account = ?1 AND key = ?3 AND ?2 = x''),
    (SELECT nonce FROM key_nonces WHERE account = ?1 AND payer = ?2 AND key = ?3)"""


class UsedKeys(Struct, frozen=True):
    """What some keys have been used for: their effects by position, and their nonces above 0."""

    effects: dict[int, Entry]
    nonces: dict[NonceKey, int]


class Store:
    """The database of blocks and the tables derived from them. It is the final `State`.

    A row that is missing or malformed raises `Damaged`. Writes belong inside `writing`.
    """

    def __init__(self, db: apsw.Connection) -> None:
        self.db = db
        self.version = version_of(db)
        self.on_synced: Callable[[SignedHeader], None] = lambda newest: None
        self._commits = 0  # Since the last WAL checkpoint.
        # A cache of the log's full subtrees, by level and index. Wallets ask for the newest.
        self._subtrees: dict[tuple[int, int], bytes] = {}
        self._accounts: dict[bytes, Account] = {}  # A cache of the accounts table.
        self._unused_keys: set[NonceKey] = set()  # Some keys with no effect and a nonce of 0.
        # The accounts that have set signers, so that the others need no query.
        self._with_signers: set[bytes] | None = None
        self.replaced_keys = ReplacedKeys(db, self.entries)
        with _decoding(0):
            header, key = db.execute("SELECT header, signature FROM blocks WHERE height = 0").get
            self.genesis = decode(header, Genesis)
            # The key that signs every header.
            is_rekeyed = db.pragma("user_version") != self.version
            self.validator: bytes = conform(key, Bytes32) if is_rekeyed else self.genesis.validator

    @classmethod
    def at_genesis(
        cls, genesis: Genesis, balances: Mapping[bytes, int], validator: bytes | None = None
    ) -> Self:
        """Returns a store with only genesis, in a temporary database that vanishes when closed."""
        db = open_scratch()
        db.execute("INSERT INTO blocks VALUES (0, ?, x'')", (encode(genesis),))
        store = cls(db)
        with store.writing():
            db.executemany("INSERT INTO openings VALUES (?, ?)", sorted(balances.items()))
            store._put_accounts(opening_accounts(balances), height=0)
            store._add_to_log([(genesis_block(genesis), store)])
            if validator and validator != genesis.validator:
                store._set_validator(validator)
        return store

    @property
    def identity(self) -> Identity:
        return identity_of(self.genesis, self.validator)

    def close(self) -> None:
        self.db.close()

    def replace_with(self, source: apsw.Connection) -> None:
        """Becomes a copy of `source`, all at once or not at all, without reading its old pages."""
        self._clear_caches()
        copy_pages(source, self.db)

    def start_over(self) -> None:
        """Goes back to genesis."""
        with closing(Store.at_genesis(self.genesis, self.openings(), self.validator)) as fresh:
            self.replace_with(fresh.db)

    # Reading

    def tip_height(self) -> int:
        return int(self.db.execute("SELECT max(height) FROM blocks").get)

    def header(self, height: int) -> SignedHeader:
        if height == 0:
            return genesis_block(self.genesis)
        query = "SELECT header, signature FROM blocks WHERE height = ?"
        if not (row := self.db.execute(query, (height,)).fetchone()):
            raise Damaged(f"at height {height}: the block is missing")
        with _decoding(height):
            return parse_header(*conform(row, tuple[bytes, bytes]))

    def raw_entries(self, height: int) -> list[tuple[bytes, str]]:
        first = height * POSITIONS_PER_BLOCK
        query = "SELECT raw, outcome FROM entries WHERE position BETWEEN ? AND ? ORDER BY position"
        return list(self.db.execute(query, (first, first + BLOCK_INDEX)))

    def block(self, height: int) -> Block:
        rows = self.raw_entries(height)
        with _decoding(height):
            entries = [Entry(parse_transaction(raw), Outcome(outcome)) for raw, outcome in rows]
        return with_entries(self.header(height), entries)

    def entries(self, positions: Sequence[int]) -> list[Entry]:
        """Returns the entries at these positions, in the same order. Each must exist."""
        if not positions:
            return []
        rows = self.db.execute(
            "SELECT wanted.value, raw, outcome FROM json_each(?) AS wanted "
            "LEFT JOIN entries ON position = wanted.value ORDER BY wanted.key",
            (json.dumps(positions, default=repr),),
        )
        found = []
        for position, raw, outcome in rows:
            try:
                found.append(Entry(parse_transaction(raw), Outcome(outcome)))
            except (ValueError, TypeError):
                where = f"at position {position!r:.30}, which an index names"
                raise Damaged(f"{where}: the transaction is missing or malformed") from None
        return found

    def account(self, public: bytes) -> Account | None:
        if known := self._accounts.get(public):
            return known
        query = "SELECT slot, balance, nonce FROM accounts WHERE public = ?"
        row = self.db.execute(query, (public,)).fetchone()
        if not row:
            return None
        account = Account(row[0], public, row[1], row[2])
        self._cache_accounts([account])
        return account

    def lease(self, sender: bytes, resource: str) -> LeaseRecord | None:
        query = f"SELECT {LEASE_COLUMNS} FROM leases WHERE sender = ? AND resource = ?"
        row = self.db.execute(query, (sender, resource)).fetchone()
        return LeaseRecord(*row) if row else None

    def hold(self, name: HoldName) -> HoldRecord | None:
        query = f"SELECT {HOLD_COLUMNS} FROM holds WHERE payer = ? AND key = ?"
        row = self.db.execute(query, (name.payer, name.key)).fetchone()
        return HoldRecord(*row) if row else None

    def signers(self, account: bytes) -> SignersRecord | None:
        known = self._with_signers
        if account not in (self._read_with_signers() if known is None else known):
            return None
        query = f"SELECT {SIGNERS_COLUMNS} FROM signers WHERE account = ?"
        return _signers_record(*self.db.execute(query, (account,)).get)

    def effect(self, sender: Account, key: str) -> Transaction | None:
        if (sender.public, b"", key) in self._unused_keys:
            return None
        query = "SELECT position FROM effects WHERE account = ? AND key = ?"
        position = self.db.execute(query, (sender.slot, key)).get
        return None if position is None else self.entries([position])[0].transaction

    def key_nonce(self, name: NonceKey) -> int:
        return 0 if name in self._unused_keys else self.used_keys([name]).nonces.get(name, 0)

    def used_keys(self, names: Iterable[NonceKey]) -> UsedKeys:
        """Returns the effects and the nonces of many keys, which are read together."""
        if not (rows := self._key_rows(names)):
            return UsedKeys({}, {})
        positions = [position for position, _ in rows.values() if position is not None]
        effects = dict(zip(positions, self.entries(positions), strict=True))
        nonces = {}
        for name, (position, stored_nonce) in rows.items():
            if stored_nonce:
                nonces[name] = stored_nonce
                continue
            # A success at the first attempt stores no nonce.
            _, payer, key = name
            if position is None:
                success = self._settle_of(HoldName(payer, key))
            else:
                success = effects[position].transaction
            if success and success.nonce_key == name:
                nonces[name] = 1
        return UsedKeys(effects, nonces)

    def prefetch_keys(self, names: Iterable[NonceKey | None]) -> None:
        """Finds out together which of these effect keys are unused, as nearly all are.

        `effect` and `key_nonce` then need no query for those.
        """
        self._key_rows(name for name in names if name and not name[1])

    def openings(self) -> dict[bytes, int]:
        return dict(self.db.execute("SELECT public, balance FROM openings"))

    def log_subtree(self, level: int, index: int) -> bytes:
        """Returns the hash of a full subtree of the log of final blocks. See `merkle.Subtrees`."""
        if known := self._subtrees.get((level, index)):
            return known
        height = ((index + 1) << level) - 1
        subtrees = self.db.execute("SELECT subtrees FROM log WHERE height = ?", (height,)).get
        with _decoding(height):
            found = bytes(subtrees[32 * level : 32 * level + 32])
        self._cache_subtree(level, index, found)
        return found

    def check_log(self, final: SignedHeader) -> None:
        """Raises `Damaged` unless the Merkle log ends at `final` and its root's inputs are right.

        A checkpoint signed over a damaged log would be permanent evidence of a fork.
        """
        height, size = final.header.height, final.header.height + 1
        logged = self.db.execute("SELECT max(height) FROM log").get
        is_sound = logged == height and self.log_subtree(0, height) == leaf_hash(final.hash)
        for level in range(1, size.bit_length()):
            index = (size >> level) - 1
            if is_sound and index % 2 == 0:  # A peak: one of the full subtrees that form the root.
                halves = (self.log_subtree(level - 1, 2 * index + side) for side in (0, 1))
                is_sound = self.log_subtree(level, index) == node_hash(*halves)
        if not is_sound:
            raise Damaged("in its log, which does not match its final blocks")

    def state_tree(self, size: int) -> Tree:
        """Builds the tree of `size` leaves anew, from every record of the state."""
        leaves = bytearray(32 * size)
        for shape, table, columns in (
            (Account, "accounts", ACCOUNT_COLUMNS),
            (LeaseRecord, "leases", LEASE_COLUMNS),
            (HoldRecord, "holds", HOLD_COLUMNS),
            (_signers_record, "signers", SIGNERS_COLUMNS),
        ):
            for row in self.db.execute(f"SELECT {columns} FROM {table}"):
                if not isinstance(slot := row[0], int) or not 0 <= slot < size:
                    raise Damaged(f"in its {table} table: a row has no place in the state")
                leaves[32 * slot : 32 * slot + 32] = shape(*row).leaf()
        self._read_with_signers()  # Now, so that no transaction waits for it.
        self.replaced_keys.catch_up()
        return Tree(leaves)

    def clock_offset_ms(self) -> int:
        row = self.db.execute("SELECT value FROM notes WHERE name = 'clock_offset_ms'").fetchone()
        return int(row[0]) if row else 0

    # Writing

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Opens a database transaction, which is synced to disk at its end or else rolled back."""
        try:
            self.db.execute("BEGIN")
            yield
            self.db.execute("COMMIT")
        except BaseException:
            self._clear_caches()
            if self.db.in_transaction:
                self.db.execute("ROLLBACK")
            raise
        self._commits += 1
        if self._commits >= COMMITS_PER_WAL_CHECKPOINT:
            self._commits = 0
            self.db.wal_checkpoint()

    def checkpoint_wal(self) -> bool:
        return checkpoint_wal(self.db)

    def copy_notes_from(self, other: "Store") -> None:
        """Copies the readable notes and quarantine rows, which a replay cannot rebuild."""
        with self.writing(), suppress(*UNREADABLE):
            notes = other.db.execute("SELECT * FROM notes")
            self.db.executemany("INSERT INTO notes VALUES (?, ?)", notes)
            poison = other.db.execute("SELECT * FROM quarantine")
            self.db.executemany("INSERT INTO quarantine VALUES (?, ?, ?, ?, ?)", poison)

    def set_clock_offset(self, offset_ms: int) -> None:
        self.db.execute("REPLACE INTO notes VALUES ('clock_offset_ms', ?)", (offset_ms,))

    def add_blocks(self, blocks: Sequence[Block]) -> None:
        self.db.executemany(
            "INSERT INTO blocks VALUES (?, ?, ?)",
            [(block.header.height, block.raw, block.signature) for block in blocks],
        )
        entries = [
            (position, entry.transaction.raw, str(entry.outcome))
            for block in blocks
            for position, entry in positioned(block)
        ]
        insert_rows(self.db, "entries", entries)

    def sign_again(self, key: PrivateKey) -> None:
        """Makes `key` the validator, and signs every header with it. They must be verified."""
        self.db.create_scalar_function("sign_header", partial(sign_header, key), 1)
        self.db.execute("UPDATE blocks SET signature = sign_header(header) WHERE height > 0")
        self._set_validator(key.public)

    def remove_blocks_above(self, height: int) -> None:
        """Deletes blocks, which must not be final: the derived tables are not updated."""
        self.db.execute("DELETE FROM blocks WHERE height > ?", (height,))
        first = (height + 1) * POSITIONS_PER_BLOCK
        self.db.execute("DELETE FROM entries WHERE position >= ?", (first,))

    def finalize(self, rounds: Sequence[Round]) -> None:
        """Writes these newly final rounds into the derived tables."""
        self._add_to_log([(final.block, final.changes) for final in rounds])
        for final in rounds:
            if final.block.entries:
                self._forget_keys_of(final)
                height = final.block.header.height
                self._put_accounts(list(final.changes.accounts.values()), height)
                index_round(self.db, final, self.account)
                if self._with_signers is not None:
                    self._with_signers.update(final.changes.new_signers)
                self.replaced_keys.note_changes(final.changes.new_signers)
                if any(self.genesis.fees) and not all(self.genesis.fees):
                    index_fee_payments(self.db, final)

    def quarantine(self, poison: Sequence[tuple[Transaction, str]], height: int) -> None:
        """Records transactions whose execution raised an error, each with the reason."""
        for transaction, reason in poison:
            self.db.execute(
                "REPLACE INTO quarantine (hash, raw, reason, height) VALUES (?, ?, ?, ?)",
                (transaction.hash, transaction.raw, reason, height),
            )
            # Poison pays no fee, so it must not be able to fill the disk.
            query = "DELETE FROM quarantine WHERE id <= ? - ?"
            self.db.execute(query, (self.db.last_insert_rowid(), QUARANTINE_LIMIT))

    def _key_rows(self, names: Iterable[NonceKey]) -> dict[NonceKey, tuple[int | None, int | None]]:
        """Returns the position of each key's effect, and its stored nonce.

        It leaves out the effect keys that have neither, and remembers them as unused.
        """
        asked = {
            name: (account.slot, name[1], name[2])
            for name in names
            if name not in self._unused_keys and (account := self.account(name[0]))
        }
        if not asked:
            return {}
        if len(self._unused_keys) > MAX_CACHED_KEYS:
            self._unused_keys.clear()
        rows = {}
        # One lock for all, since taking it costs more than a search.
        with self.db if len(asked) > 1 else nullcontext():
            for name, row in zip(asked, self.db.executemany(_KEY_ROW, asked.values()), strict=True):
                if name[1] or row != (None, None):
                    rows[name] = row
                elif len(name[2]) <= MAX_NAME_BYTES:  # A request may ask about far longer ones.
                    self._unused_keys.add(name)
        return rows

    def _set_validator(self, public: bytes) -> None:
        self.db.execute("UPDATE blocks SET signature = ? WHERE height = 0", (public,))
        self.db.pragma("user_version", FORMAT_VERSION + REKEYED)
        self.validator = public

    def _read_with_signers(self) -> set[bytes]:
        self._with_signers = {row[0] for row in self.db.execute("SELECT account FROM signers")}
        return self._with_signers

    def _forget_keys_of(self, final: Round) -> None:
        self._unused_keys.difference_update(final.changes.key_nonces)
        # Version 1 takes an effect key without using that key's nonce.
        for (_, key), taker in final.changes.effects.items():
            if not taker.nonce_key:
                self._unused_keys.discard((taker.sender, b"", key))

    def _settle_of(self, name: HoldName) -> Transaction | None:
        if not ((hold := self.hold(name)) and hold.settled_by):
            return None
        query = "SELECT position FROM hashes WHERE prefix = ? AND position % ? != ?"
        terms = hash_prefix(hold.settled_by), POSITIONS_PER_BLOCK, BLOCK_INDEX
        for entry in self.entries([position for (position,) in self.db.execute(query, terms)]):
            if entry.transaction.hash == hold.settled_by:
                return entry.transaction
        raise Damaged("in its hashes table, which lacks a settle")

    def _clear_caches(self) -> None:
        self._unused_keys.clear()
        self._subtrees.clear()
        self._with_signers = None
        self.replaced_keys = ReplacedKeys(self.db, self.entries)
        self._accounts.clear()

    def _cache_accounts(self, accounts: Sequence[Account]) -> None:
        if len(self._accounts) + len(accounts) > MAX_CACHED_ACCOUNTS:
            self._accounts.clear()
        self._accounts.update({each.public: each for each in accounts[:MAX_CACHED_ACCOUNTS]})

    def _cache_subtree(self, level: int, index: int, subtree: bytes) -> None:
        if len(self._subtrees) >= MAX_CACHED_SUBTREES:
            self._subtrees.clear()
        self._subtrees[level, index] = subtree

    def _put_accounts(self, accounts: Sequence[Account], height: int) -> None:
        self._cache_accounts(accounts)
        self.db.executemany(
            "INSERT INTO accounts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET balance = excluded.balance, nonce = excluded.nonce, height = excluded.height",
            [(each.public, each.slot, each.balance, each.nonce, height) for each in accounts],
        )

    def _add_to_log(self, blocks: Sequence[tuple[SignedHeader, State]]) -> None:
        """Appends final blocks to the log. Each comes with the state after it."""
        rows, hashes, fee_account = [], [], self.genesis.fee_account
        unwritten: dict[tuple[int, int], bytes] = {}  # The cache may drop these at any moment.
        for block, state in blocks:
            height, subtrees = block.header.height, [leaf_hash(block.hash)]
            while (index := height >> (level := len(subtrees) - 1)) & 1:
                left = unwritten.get((level, index - 1)) or self.log_subtree(level, index - 1)
                subtrees.append(node_hash(left, subtrees[-1]))
            for level, subtree in enumerate(subtrees):
                unwritten[level, height >> level] = subtree
                self._cache_subtree(level, height >> level, subtree)
            collector = state.account(fee_account) if fee_account else None
            rows.append((height, b"".join(subtrees), collector.balance if collector else 0))
            hashes.append((hash_prefix(block.hash), height * POSITIONS_PER_BLOCK + BLOCK_INDEX))
        self.db.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)
        self.db.executemany("INSERT INTO hashes VALUES (?, ?)", hashes)


def _signers_record(slot: int, account: bytes, need: int, keys: bytes) -> SignersRecord:
    try:
        each_key = tuple(keys[at : at + 32] for at in range(0, len(keys), 32))
        return SignersRecord(slot, account, Signers(need, each_key))
    except (ValueError, TypeError):
        raise Damaged("in its signers table: a row is malformed") from None


@contextmanager
def _decoding(height: int) -> Iterator[None]:
    """Turns a decoding error into `Damaged`, so that it is not blamed on a client's input."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise Damaged(f"at height {height}: a row is missing or malformed ({error})") from None
