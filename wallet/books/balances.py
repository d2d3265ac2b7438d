"""Lists what accounts have: every balance at one moment, and one account's open holds."""

from collections.abc import AsyncGenerator
from decimal import Decimal

from msgspec import Struct

from chain.api import wire
from wallet.coins import exact_sum
from wallet.errors import CheckFailed
from wallet.trust.bound_chain import BoundChain
from wallet.trust.receipts import Holding


class AccountBalance(Struct, frozen=True):
    """An account's coins. `held` is in open holds, and not in `balance`. `name` may be empty."""

    address: str
    name: str
    balance: Decimal
    held: Decimal

    @property
    def total(self) -> Decimal:
        """The balance together with what the account has placed in holds."""
        return exact_sum(self.balance, self.held)


async def balances(chain: BoundChain, cursor: str) -> AsyncGenerator[AccountBalance, None]:
    """Yields every account. Raises `CheckFailed` if they do not add up to the supply."""
    total, coins = 0, chain.coins
    async for each in chain.api.balances(cursor):
        total += int(each.balance) + int(each.held)
        name = chain.names.label(each.address)
        yield AccountBalance(each.address, name, coins(each.balance), coins(each.held))
    if total != chain.genesis.supply:
        raise CheckFailed(
            f"The node's balances add up to {coins(total):f}, and the supply is "
            f"{coins(chain.genesis.supply):f}."
        )


async def open_holds(chain: BoundChain, address: str) -> AsyncGenerator[Holding, None]:
    """Yields the unsettled holds that an account placed, and then those placed for it."""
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
