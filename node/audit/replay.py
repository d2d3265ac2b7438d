"""Runs a chain again from genesis, into a scratch store. `verify` and `rebuild` rest on this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import zip_longest
from sqlite3 import DatabaseError

from msgspec import Struct

from chain.block import Block, genesis_block
from chain.finality import final_height
from chain.genesis import Genesis
from chain.tip import BadBlock, Round, Tip
from node.store.chain_store import REBUILD, RESTORE, Damaged, Store
from node.store.database import POSITIONS_PER_BLOCK, page_fault

Progress = Callable[[int, int], None]

_HEIGHT_OF_POSITION = f"position / {POSITIONS_PER_BLOCK}"
# For each table: the columns of its key, and the height at which a row was written.
_TABLES = {
    "blocks": ("height", "height"),
    "entries": ("position", _HEIGHT_OF_POSITION),
    "accounts": ("public", "height"),
    "leases": ("sender, resource", "height"),
    "grants": ("account, token", _HEIGHT_OF_POSITION),
    "effects": ("account, key", _HEIGHT_OF_POSITION),
    "history": ("account, position", _HEIGHT_OF_POSITION),
    "hashes": ("prefix, position", _HEIGHT_OF_POSITION),
    "log": ("height", "height"),
}


class Transcript(Struct, frozen=True):
    genesis: Genesis
    openings: Mapping[bytes, int]
    tip_height: int
    blocks: Iterable[Block]  # From height 1, read as they are needed.


def transcript_of(store: Store) -> Transcript:
    def read(height: int) -> Block:
        try:
            return store.block(height)
        except DatabaseError as error:
            raise Damaged(f"at height {height}: the block cannot be read ({error})") from None

    tip_height = store.tip_height()
    return Transcript(
        store.genesis, store.openings(), tip_height, map(read, range(1, tip_height + 1))
    )


@contextmanager
def replayed(transcript: Transcript, progress: Progress) -> Iterator[Store]:
    """Raises `BadBlock` or `Damaged` at the first block that does not follow."""
    genesis, openings = transcript.genesis, transcript.openings
    is_typed = all((type(who), type(units)) == (bytes, int) for who, units in openings.items())
    if not is_typed or sum(openings.values()) != genesis.supply:
        raise BadBlock(0, "the opening balances do not add up to the supply")
    with closing(Store.at_genesis(genesis, openings)) as scratch:
        tip = Tip(genesis, [genesis_block(genesis)], scratch, scratch.state_tree(len(openings)))
        with scratch.writing():
            for block in transcript.blocks:
                _check_supply(tip.replay(block))
                scratch.add_blocks([block])
                scratch.finalize(tip.newly_final)
                tip.forget_final()
                progress(block.header.height, transcript.tip_height)
        yield scratch


def verify_store(store: Store, progress: Progress) -> None:
    with _replayed_store(store, progress) as scratch:
        schema = "SELECT name, sql FROM sqlite_master"
        if odd := set(store.db.execute(schema)) ^ set(scratch.db.execute(schema)):
            raise Damaged(
                f"in its schema: {min(name for name, _ in odd)} is missing or altered", REBUILD
            )
        faults = [fault for table in _TABLES if (fault := _first_difference(table, store, scratch))]
    if faults:
        height, table = min(faults)
        raise Damaged(f"at height {height}: its {table} table differs from the blocks", REBUILD)
    if broken := page_fault(store.db):
        raise Damaged(f"in its pages or indexes: {broken}", REBUILD)


def rebuild_store(store: Store, progress: Progress) -> None:
    """The store is replaced in one step at the very end, so a failure leaves it as it was."""
    with _replayed_store(store, progress) as scratch:
        with scratch.writing(), suppress(DatabaseError):  # No part of the chain: keep if readable.
            notes = store.db.execute("SELECT * FROM notes")
            scratch.db.executemany("INSERT INTO notes VALUES (?, ?)", notes)
            poison = store.db.execute("SELECT * FROM quarantine")
            scratch.db.executemany("INSERT INTO quarantine VALUES (?, ?, ?, ?, ?)", poison)
        store.replace_with(scratch.db)


@contextmanager
def _replayed_store(store: Store, progress: Progress) -> Iterator[Store]:
    with ExitStack() as stack:
        try:
            _check_no_block_is_missing(store)
            scratch = stack.enter_context(replayed(transcript_of(store), progress))
        except BadBlock as error:
            raise Damaged(f"at {error}", RESTORE) from None
        except Damaged as error:
            raise Damaged(error.fault, RESTORE) from None
        yield scratch


def _check_no_block_is_missing(store: Store) -> None:
    """Blocks cut from the top leave a sound chain, whose rebuild would undo final payments."""
    tip_height = store.tip_height()
    beyond = final_height(tip_height) + 1
    # Two tables must agree, since either may be the very thing that is damaged.
    query = (
        "SELECT EXISTS (SELECT 1 FROM log WHERE height = ?) "
        f"AND EXISTS (SELECT 1 FROM hashes WHERE {_HEIGHT_OF_POSITION} = ?)"
    )
    with suppress(DatabaseError):
        if store.db.execute(query, (beyond, beyond)).fetchone()[0]:
            raise Damaged(f"at height {tip_height + 1}: the block is missing")


def _check_supply(made: Round) -> None:
    gained = 0
    for public, account in made.changes.accounts.items():
        before = made.changes.below.account(public)
        gained += account.balance - (before.balance if before else 0)
    if gained:
        raise BadBlock(made.block.header.height, f"it changes the supply by {gained} units")


def _first_difference(table: str, store: Store, scratch: Store) -> tuple[int, str] | None:
    """The lowest height with a row that is wrong, missing or extra. Both tables are streamed."""
    key, height = _TABLES[table]
    rows = f"SELECT CAST(coalesce({height}, 0) AS INTEGER), * FROM {table}"
    in_order = f"{rows} ORDER BY {key}"
    try:
        pairs = zip_longest(store.db.execute(in_order), scratch.db.execute(in_order))
        if all(found == expected for found, expected in pairs):
            return None
    except DatabaseError as error:
        raise Damaged(f"in its {table} table, which cannot be read ({error})", REBUILD) from None
    # Only now pay for sorting by height, after which the first mismatch is the lowest.
    by_height = f"{rows} ORDER BY 1, {key}"
    pairs = zip_longest(store.db.execute(by_height), scratch.db.execute(by_height))
    mismatch = next(pair for pair in pairs if pair[0] != pair[1])
    return min(row[0] for row in mismatch if row), table
