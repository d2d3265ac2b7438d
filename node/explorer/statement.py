"""An account's history, as rows that add up from its opening balance to its balance."""

from typing import ClassVar

from msgspec import Struct

from chain import wire
from chain.block import MAX_BLOCK_TRANSACTIONS, Entry
from chain.execution import fee_charged
from chain.moves import moves_of
from chain.outcome import Outcome
from chain.state import HoldName
from chain.transaction import Settle
from node.explorer.paging import PAGE_ROWS, Listing
from node.http import views
from node.store import listings, queries
from node.store.balances import balance_at
from node.store.ledger import Ledger
from node.store.queries import Placed, Span
from node.store.schema import POSITIONS_PER_BLOCK

MOST_COUNTED = 20_000  # On either side of a page, so that its cost has a bound.
BALANCES_REMEMBERED = 256


class Line(Struct):
    """`moved` and `fee` are signed, and `balance` is what they leave."""

    entry: wire.Entry
    moved: int
    fee: int
    balance: int


class Statement:
    """Final state only. That of the fee account also has every transaction that paid it a fee."""

    # An open page asks for the same one every second, and it may take reading a whole block.
    _balances: ClassVar[dict[tuple[bytes, bytes, int], int]] = {}

    def __init__(self, ledger: Ledger, public: bytes) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._public = public
        self._slot = account.slot if (account := ledger.store.account(public)) else -1
        self.collects_fees = public == ledger.genesis.fee_account and any(ledger.genesis.fees)

    def page(self, after: int | None, before: int | None) -> Listing[Line]:
        """Newest first. It goes by positions, so new rows do not shift what is being read."""
        places = self._read(Span(after, before if after is None else None, PAGE_ROWS))
        if after is not None:
            places.reverse()
        if not places or (after is not None and len(places) < PAGE_ROWS):
            places = self._read(Span(None, None, PAGE_ROWS))
        if not places:
            return Listing([], 0, "", None, None, None, None)
        lines = self._lines(places)
        end = (self._ledger.final.header.height + 1) * POSITIONS_PER_BLOCK
        newer = self._count(Span(places[0].position, end, MOST_COUNTED))
        older = self._count(Span(None, places[-1].position, MOST_COUNTED))
        return Listing(
            items=lines,
            total=newer + len(lines) + older,
            position=_position(lines, newer, older),
            first="?" if newer else None,
            previous=f"?after={lines[0].entry.cursor}" if newer else None,
            next=f"?before={lines[-1].entry.cursor}" if older else None,
            last="?after=0" if older else None,
        )

    def _lines(self, places: list[Placed]) -> list[Line]:
        lines, balance = [], self._balance_after(places[0])
        for placed in places:
            moved, fee = self._changes(placed.entry)
            lines.append(Line(views.entry(placed, self._ledger, self._public), moved, fee, balance))
            balance -= moved + fee
        return lines

    def _balance_after(self, placed: Placed) -> int:
        if (key := (self._public, placed.block_hash, placed.position)) not in self._balances:
            if len(self._balances) >= BALANCES_REMEMBERED:
                self._balances.clear()
            self._balances[key] = self._work_out_balance_after(placed)
        return self._balances[key]

    def _work_out_balance_after(self, placed: Placed) -> int:
        """The store knows balances between blocks, so the rest of this block is taken back."""
        height = placed.header.height
        balance = balance_at(self._store, self._public, placed.header).balance
        rest = Span(placed.position, (height + 1) * POSITIONS_PER_BLOCK, MAX_BLOCK_TRANSACTIONS)
        return balance - sum(sum(self._changes(later.entry)) for later in self._read(rest))

    def _changes(self, entry: Entry) -> tuple[int, int]:
        """What its moves did to the balance, and what its fee did."""
        signed, public = entry.transaction, self._public
        body, moved = signed.body, 0
        if entry.outcome is Outcome.OK:
            name = HoldName(body.payer, body.key) if isinstance(body, Settle) else None
            for move in moves_of(signed, self._ledger.hold(name) if name else None):
                moved += move.amount * ((move.target == public) - (move.source == public))
        fee = fee_charged(signed, entry.outcome, self._ledger.genesis)
        return moved, fee * (self.collects_fees - (signed.sender == public))

    def _read(self, span: Span) -> list[Placed]:
        if self.collects_fees:
            return queries.permanent_entries(self._store, self._ledger.final.header.height, span)
        return queries.history(self._store, self._public, span)

    def _count(self, span: Span) -> int:
        if self.collects_fees:
            return listings.count_permanent(self._store, span)
        return listings.count_history(self._store, self._slot, span)


def _position(lines: list[Line], newer: int, older: int) -> str:
    shown = len(lines)
    total = newer + shown + older
    if newer < MOST_COUNTED:
        over = "at least " if older == MOST_COUNTED else ""
        return f"{newer + 1:,} to {newer + shown:,} of {over}{total:,}"
    if older < MOST_COUNTED:
        return f"{older + shown:,} to {older + 1:,} from the oldest, of at least {total:,}"
    return f"Blocks {lines[0].entry.height:,} to {lines[-1].entry.height:,}"
