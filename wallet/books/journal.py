"""Presents the whole ledger as double-entry bookkeeping."""

from collections.abc import AsyncGenerator, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from chain.address import format_address
from chain.api import wire
from chain.api.described import HOLD_PREFIX
from wallet.books.balances import AccountBalance, balances
from wallet.books.periods import Period
from wallet.trust.bound_chain import BoundChain

OPENING = "opening balance"

Book = Literal["balance", "held", "opening"]


class Posting(Struct, frozen=True, gc=False):
    """A change to an account's `balance`, or to what it has `held`.

    The book `opening` has no address, and stands against the balances that a period begins with.
    """

    book: Book
    address: str
    name: str
    amount: Decimal
    is_fee: bool = False


class JournalEntry(Struct, frozen=True, gc=False):
    """One transaction or opening balance, as postings that add up to zero."""

    time_ms: int
    height: int
    kind: str
    postings: list[Posting]
    hash: str = ""
    outcome: str = ""
    key: str = ""
    memo: str = ""


async def journal(
    chain: BoundChain, period: Period, opening: bool = True
) -> AsyncGenerator[JournalEntry, None]:
    """Yields the opening balances, if `opening` asks for them, and then whatever changed any."""
    start, end = await chain.api.moment(period.since_ms), await chain.api.moment(period.until_ms)
    if opening:
        opened_ms = max(period.since_ms, chain.genesis.time_ms)
        async for account in balances(chain, start.cursor):
            if postings := _opening_postings(account):
                yield JournalEntry(opened_ms, start.height, OPENING, postings)

    fee_account = format_address(chain.genesis.fee_account or bytes(32))
    label, coins_of = lru_cache(4096)(chain.names.label), lru_cache(4096)(chain.coins)
    async for entry in chain.api.entries(start.cursor, end.cursor):
        if postings := [
            Posting(book, address, label(address), coins_of(units), is_fee)
            for book, address, units, is_fee in _changes(entry, fee_account)
        ]:
            about = entry.hash, entry.outcome, entry.key or "", entry.memo or ""
            yield JournalEntry(entry.time_ms, entry.height, entry.kind, postings, *about)


def _opening_postings(account: AccountBalance) -> list[Posting]:
    parts: list[tuple[Book, Decimal]] = [("balance", account.balance), ("held", account.held)]
    own = [Posting(book, account.address, account.name, coins) for book, coins in parts if coins]
    return [*own, Posting("opening", "", "", account.total.copy_negate())] if own else []


def _changes(entry: wire.Entry, fee_account: str) -> Iterator[tuple[Book, str, int, bool]]:
    for move in entry.moves:
        for place, units in ((move.source, -int(move.amount)), (move.to, int(move.amount))):
            if place.startswith(HOLD_PREFIX):
                yield "held", entry.payer or entry.sender, units, False
            else:
                yield "balance", place, units, False
    if fee := int(entry.fee):
        yield "balance", entry.sender, -fee, True
        yield "balance", fee_account, fee, True
