"""An account's history, as rows that add up from its opening balance to its balance."""

from operator import attrgetter
from typing import ClassVar

from msgspec import Struct

from chain.address import format_address
from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import MAX_BLOCK_TRANSACTIONS, Entry
from chain.execution import fee_charged
from chain.moves import Move, moves_of, owner_of
from chain.outcome import Outcome
from chain.text import sentences
from node.explorer.paging import KeyedList, Listing, PageRequest
from node.explorer.rows import Row, block_row
from node.http import views
from node.http.cursors import cursor_of
from node.http.routing import Call
from node.store import listings, queries
from node.store.balances import balance_at
from node.store.queries import Placed, Span

MAX_CACHED_BALANCES = 256


class Line(Struct):
    """One row of a history. `moved` and `fee` may be negative, and `balance` is after both."""

    row: Row
    moved: int
    fee: int
    is_only_a_fee: bool  # The account had no part in it, but received its fee.
    balance: int = 0


class Statement:
    """An account's final history. The fee account's also has a row for each fee that it got."""

    # A cache: an open page asks for the same balance every second, and that may read a whole block.
    _balances: ClassVar[dict[tuple[bytes, bytes, int], int]] = {}

    def __init__(self, call: Call, public: bytes) -> None:
        self._call = call
        self._ledger = ledger = call.node.ledger
        self._store = ledger.store
        self._public = public
        self._slot = account.slot if (account := ledger.store.account(public)) else -1
        self.collects_fees = public == ledger.genesis.fee_account and any(ledger.genesis.fees)

    def page(self, wanted: PageRequest) -> Listing[Line]:
        """Returns one page, newest first."""
        position = attrgetter("position")
        history = KeyedList(self._read, self._count, position, is_descending=True, cursor=cursor_of)
        page = history.page(wanted)
        balance = self._balance_after(page.items[0]) if page.items else 0
        lines = page.map(self._line)
        for line in lines.items:
            line.balance = balance
            balance -= line.moved + line.fee
        return lines

    def last_time_before(self, position: int) -> int | None:
        """Returns the time of the last row before a position, if there is one."""
        rows = self._read(Span(None, position, 1))
        return rows[0].header.time_ms if rows else None

    def _line(self, placed: Placed) -> Line:
        row = block_row(self._call, placed, format_address(self._public))
        moves, sender = self._moves(placed.entry), placed.entry.transaction.sender
        parties = {sender, *(owner_of(end) for move in moves for end in (move.source, move.target))}
        if is_only_a_fee := self._public not in parties:
            row.words = sentences.fee_in_short(row.tx)
        return Line(row, self._net(moves), self._fee(placed.entry), is_only_a_fee)

    def _balance_after(self, placed: Placed) -> int:
        if (key := (self._public, placed.block_hash, placed.position)) not in self._balances:
            if len(self._balances) >= MAX_CACHED_BALANCES:
                self._balances.clear()
            self._balances[key] = self._compute_balance_after(placed)
        return self._balances[key]

    def _compute_balance_after(self, placed: Placed) -> int:
        # The store has balances only at the ends of blocks, so subtract the block's later entries.
        height = placed.header.height
        balance = balance_at(self._store, self._public, placed.header).balance
        rest = Span(placed.position, (height + 1) * POSITIONS_PER_BLOCK, MAX_BLOCK_TRANSACTIONS)
        later = (each.entry for each in self._read(rest))
        return balance - sum(self._net(self._moves(entry)) + self._fee(entry) for entry in later)

    def _moves(self, entry: Entry) -> tuple[Move, ...]:
        hold = views.settled_hold(entry, self._ledger)
        return moves_of(entry.transaction, hold) if entry.outcome is Outcome.OK else ()

    def _net(self, moves: tuple[Move, ...]) -> int:
        public = self._public
        return sum(
            each.amount * ((each.target == public) - (each.source == public)) for each in moves
        )

    def _fee(self, entry: Entry) -> int:
        fee = fee_charged(entry.transaction, entry.outcome, self._ledger.genesis)
        return fee * (self.collects_fees - (entry.transaction.sender == self._public))

    def _read(self, span: Span) -> list[Placed]:
        if self.collects_fees:
            final_height = self._ledger.final.header.height
            return listings.fee_history(self._store, self._slot, final_height, span)
        return queries.history(self._store, self._public, span)

    def _count(self, span: Span) -> int:
        if self.collects_fees:
            final_height = self._ledger.final.header.height
            return listings.count_fee_history(self._store, self._slot, final_height, span)
        return listings.count_history(self._store, self._slot, span)
