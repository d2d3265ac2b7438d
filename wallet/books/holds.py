"""Coins that a payer has set aside for a payee."""

from collections.abc import AsyncGenerator

from chain import wire
from wallet.trust.bound_chain import BoundChain
from wallet.trust.receipts import Holding


async def open_holds(chain: BoundChain, address: str) -> AsyncGenerator[Holding, None]:
    async for hold in chain.api.holds(address, "payer"):
        yield _holding(chain, hold)
    async for hold in chain.api.holds(address, "payee"):
        if hold.payer != address:
            yield _holding(chain, hold)


def _holding(chain: BoundChain, hold: wire.OpenHold) -> Holding:
    what = hold.hash, hold.key, hold.payer, hold.payee, chain.coins(hold.held), hold.memo
    return Holding(
        *what, "live" if hold.live else "expired", hold.end_ms, hold.height, hold.time_ms
    )
