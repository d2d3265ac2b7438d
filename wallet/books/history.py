"""An account's history, in coins."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from decimal import Decimal

from msgspec import Struct

from chain.api import wire
from chain.outcome import Outcome
from wallet.errors import BadInput
from wallet.trust.bound_chain import BoundChain

_CURSOR = re.compile(wire.CURSOR_PATTERN)


class HistoryItem(Struct, frozen=True):
    """A final transaction that an account sent or received. `outcome` says if it failed.

    `to` and `amount` are set for a transfer, and for anything else that paid this account.
    """

    cursor: str
    hash: str
    kind: str
    outcome: str
    sender: str
    to: str | None
    amount: Decimal | None
    fee: Decimal  # Paid by whoever signed it.
    memo: str
    key: str
    height: int
    time_ms: int
    change: Decimal  # The change to this account's balance, including any fee that it paid.
    taken: Decimal | None = None  # What a settle took from its hold, whose memo it shows.


async def history(
    chain: BoundChain, address: str, after: str | None, before: str | None, limit: int | None
) -> AsyncGenerator[HistoryItem, None]:
    """Yields an account's items between two cursors. It asks for no more than `limit`."""
    if limit is not None and (type(limit) is not int or limit < 1):
        raise BadInput(f"A limit is a whole number above 0, and cannot be {limit!r:.40}.")
    if not all(each is None or _CURSOR.fullmatch(str(each)) for each in (after, before)):
        raise BadInput("A cursor is the text that an earlier item had as its `cursor`.")
    page_size, count = min(limit or wire.MAX_PAGE_ITEMS, wire.MAX_PAGE_ITEMS), 0
    async with aclosing(
        chain.api.history(address, after, limit=page_size, before=before)
    ) as entries:
        async for entry in entries:
            yield _item_of(chain, entry, address)
            if (count := count + 1) == limit:
                return


def _item_of(chain: BoundChain, entry: wire.Entry, address: str) -> HistoryItem:
    return HistoryItem(
        cursor=entry.cursor,
        hash=entry.hash,
        kind=entry.kind,
        outcome=entry.outcome,
        sender=entry.sender,
        to=entry.to,
        amount=None if entry.amount is None else chain.coins(entry.amount),
        fee=chain.coins(entry.fee),
        memo=entry.memo or "",
        key=entry.key or "",
        height=entry.height,
        time_ms=entry.time_ms,
        change=chain.coins(entry.net_for(address) - entry.fee_for(address)),
        taken=chain.coins(entry.taken) if entry.taken and entry.outcome == Outcome.OK else None,
    )
