"""An account's statement, which must lead from its opening balance to its closing one."""

from collections.abc import AsyncGenerator, Iterator
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from chain.address import format_address
from chain.api import wire
from chain.api.described import HOLD_PREFIX
from wallet.books.periods import Period
from wallet.errors import CheckFailed
from wallet.trust.bound_chain import BoundChain


class StatementLine(Struct, frozen=True):
    """One line of a statement. `balance` is the previous one, plus `amount`, less `fee`.

    `name` is the counterparty's name, if the wallet knows one.
    """

    time_ms: int
    kind: str
    counterparty: str
    name: str
    amount: Decimal
    fee: Decimal
    balance: Decimal
    memo: str = ""
    outcome: str = ""
    hash: str = ""
    key: str = ""  # The effect key or, for a settle, its hold's.


async def statement(
    chain: BoundChain, address: str, period: Period
) -> AsyncGenerator[StatementLine, None]:
    """Yields a statement's lines. Raises `CheckFailed` if they miss the closing balance."""
    api, fee_account = chain.api, chain.genesis.fee_account
    label, coins = lru_cache(4096)(chain.names.label), lru_cache(4096)(chain.coins)
    collects_fees = fee_account is not None and format_address(fee_account) == address
    start, end = await api.moment(period.since_ms), await api.moment(period.until_ms)
    balance = int((await api.balance(address, start.cursor)).balance)
    opened_ms = max(period.since_ms, chain.genesis.time_ms)
    yield StatementLine(opened_ms, "opening balance", "", "", coins(0), coins(0), coins(balance))
    async for entry in api.history(address, start.cursor, fees=True, before=end.cursor):
        for kind, other, amount, fee, memo in _lines_of(entry, address, collects_fees):
            balance += amount - fee
            what = entry.time_ms, kind, other, other and label(other)
            sums = coins(amount), coins(fee), chain.coins(balance)
            yield StatementLine(*what, *sums, memo, entry.outcome, entry.hash, entry.key or "")
    if balance != int((await api.balance(address, end.cursor)).balance):
        raise CheckFailed("The node's history does not add up to its balance for this account.")


def _lines_of(
    entry: wire.Entry, address: str, collects_fees: bool
) -> Iterator[tuple[str, str, int, int, str]]:
    """Yields a line for each move that touches the account. The first line has the fee."""
    signer, changes = entry.signer or entry.sender, []
    for move in entry.moves:
        if address in (move.source, move.to):
            other = move.to if move.source == address else move.source
            sign = (move.to == address) - (move.source == address)
            is_hold = other.startswith(HOLD_PREFIX)
            changes.append(
                (_other_party(entry, address) if is_hold else other, sign * int(move.amount))
            )
    if not changes and (signer == address or (entry.payer == address and entry.moves)):
        changes.append((entry.to or _other_party(entry, address), 0))
    fee = entry.fee_for(address)
    for other, amount in changes:
        yield entry.kind, other, amount, fee, entry.memo or ""
        fee = 0
    if collects_fees and int(entry.fee):
        yield "fee collected", signer, int(entry.fee), 0, ""


def _other_party(entry: wire.Entry, address: str) -> str:
    """Returns the other party to the entry's hold, or "" if it has no hold."""
    return (entry.payee if entry.payer in (None, address) else entry.payer) or ""
