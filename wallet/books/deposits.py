"""Lists the payments that an account has received, in the order in which they became final."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from decimal import Decimal

from msgspec import Struct

from chain.api import wire
from wallet.remote.waiting import LONG_POLL_SECONDS, follow_pages
from wallet.trust.bound_chain import BoundChain
from wallet.trust.deposits import prove_deposits


class Deposit(Struct, frozen=True):
    """A final payment from someone else. Store `cursor` together with what you credit."""

    cursor: str
    hash: str
    sender: str
    amount: Decimal
    memo: str
    time_ms: int
    key: str
    height: int


async def deposits(chain: BoundChain, address: str, after: str) -> AsyncGenerator[Deposit, None]:
    while True:
        page = await chain.api.deposits(address, after)
        for entry in page.items:
            yield _deposit(chain, entry)
        if page.next is None:
            return
        after = page.next


async def follow_deposits(
    chain: BoundChain, address: str, after: str, closings: int
) -> AsyncGenerator[Deposit, None]:
    """Yields deposits as they become final, until the transport is closed.

    A page is proved before any of it is yielded. Its checkpoint must be stored by then too, so that
    a later rewrite of those blocks is noticed.
    """
    transport, is_audited = chain.api.transport, False

    async def read_proved_page(cursor: str) -> wire.Page[wire.Entry]:
        nonlocal is_audited
        if not is_audited:
            await chain.audit(must_store=True)
        is_audited = False  # After any failure, the node may have changed.
        page = await chain.api.deposits(address, cursor, LONG_POLL_SECONDS)
        await prove_deposits(chain, address, cursor, page.items)
        await chain.audit(must_store=True)
        is_audited = True
        return page

    async with aclosing(follow_pages(transport, read_proved_page, after, closings)) as pages:
        async for page in pages:
            for entry in page.items:
                if transport.closings != closings:
                    return
                yield _deposit(chain, entry)


def _deposit(chain: BoundChain, entry: wire.Entry) -> Deposit:
    what = entry.hash, entry.sender, chain.coins(entry.amount or 0), entry.memo or ""
    return Deposit(entry.cursor, *what, entry.time_ms, entry.key or "", entry.height)
