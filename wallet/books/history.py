"""An account's history, in coins."""

from collections.abc import AsyncGenerator
from decimal import Decimal

from msgspec import Struct

from wallet.trust.bound_chain import BoundChain


class HistoryItem(Struct, frozen=True):
    """Something final that an account sent, or that reached it. Read `outcome`: some failed.

    `to` and `amount` are there for a transfer, and for anything else that paid this account.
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
    change: Decimal  # What it did to this account's balance, with the fee if that paid it.


async def history(
    chain: BoundChain, address: str, after: str | None
) -> AsyncGenerator[HistoryItem, None]:
    async for entry in chain.api.history(address, after):
        yield HistoryItem(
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
        )
