"""Waits that take more than one request: for a transaction to end, and for new blocks."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from chain.api import wire
from chain.text.sentences import WHY_UNKNOWN
from wallet.errors import BadInput, LullError, NotKnownYet, Refused, is_transient
from wallet.remote.api import AsyncApi
from wallet.remote.deadline import Deadline
from wallet.remote.transport import Transport, ending_on_close

LONG_POLL_SECONDS = 25  # Under the half minute after which some proxies give up.

AttemptReceipt = wire.Receipt  # Its public name, beside the `Receipt` of a payment.


async def full_hash(api: AsyncApi, text: str, deadline: Deadline) -> str:
    """Returns the hash that begins with these digits.

    Raises `BadInput` if they fit several transactions, and `NotKnownYet` if they fit none.
    """
    digits = str(text).strip().lower().removeprefix("0x")
    if not re.fullmatch(f"[0-9a-f]{{{wire.MIN_PREFIX_DIGITS},64}}", digits):
        raise BadInput(
            f"A hash is 64 hex digits. Give at least its first {wire.MIN_PREFIX_DIGITS}."
        )
    if len(digits) == 64:
        return digits
    known = await deadline.retry(lambda: api.hashes(digits))
    found = [at for at in known if re.fullmatch("[0-9a-f]{64}", at) and at.startswith(digits)]
    if len(found) > 1:
        raise BadInput(
            f"{len(found)} transactions begin with {digits}: {', '.join(found)}. Give more digits."
        )
    if not found:
        raise NotKnownYet(
            f"The node has no record of a transaction that begins with {digits}. {WHY_UNKNOWN}"
            + _hint_on_token(api),
            code="unknown",
        )
    return found[0]


def _hint_on_token(api: AsyncApi) -> str:
    hint = " If your access token is limited, it could also be someone else's transaction."
    return hint if api.transport.has_token else ""


async def settled_receipt(api: AsyncApi, transaction_hash: str, deadline: Deadline) -> wire.Receipt:
    """Returns a transaction's receipt once it is final or dropped, or raises `NotKnownYet`."""
    while True:
        try:
            receipt = await deadline.retry(
                lambda: api.transaction(transaction_hash, deadline.long_poll)
            )
        except Refused as refusal:
            if refusal.code != "reverted":
                raise
            # That is no failure: the same bytes could still be sent again, and succeed.
            raise NotKnownYet(
                f"Not known yet. {refusal}", code=refusal.code, transaction=transaction_hash
            ) from None
        if receipt is None:
            raise NotKnownYet(
                f"The node has no record of {transaction_hash}. {WHY_UNKNOWN} "
                "Until it expires it could still arrive." + _hint_on_token(api),
                code="unknown",
                transaction=transaction_hash,
            )
        if receipt.is_settled:
            return receipt
        if deadline.is_over:
            raise NotKnownYet(f"{transaction_hash} is still {receipt.state}.", receipt=receipt)


async def event_id(api: AsyncApi, after: int | str | None) -> str:
    """Returns `HEIGHT:HASH` for a height, by default the final one, to start a stream from."""
    if isinstance(after, str):
        return after
    if after is None:
        after = (await api.status()).final_height
    return f"{after}:{(await api.block(after)).hash}"


async def follow_blocks(
    api: AsyncApi, after: int | str | None, closings: int
) -> AsyncGenerator[wire.Block, None]:
    """Yields final blocks, and reconnects until the transport's `closings` passes this count."""
    transport, after = api.transport, await event_id(api, after)
    deadline = Deadline(transport.runtime, float("inf"))
    while transport.closings == closings:
        try:
            async with aclosing(api.events(after, closings)) as blocks:
                async for block in blocks:
                    after = f"{block.height}:{block.hash}"
                    deadline.renew()
                    yield block
            pause = deadline.backoff()
        except LullError as error:
            if not is_transient(error):
                raise
            pause = deadline.backoff(error)
        await transport.pause(pause, closings)


async def follow_history(
    api: AsyncApi, address: str, after: int | None, closings: int
) -> AsyncGenerator[wire.Entry, None]:
    """Yields an account's entries above a height, until the transport's `closings` passes this."""

    async def read_page(cursor: str) -> wire.Page[wire.Entry]:
        return await api.history_page(address, cursor, LONG_POLL_SECONDS)

    start = (await api.moment()).cursor if after is None else "0"
    async with aclosing(follow_pages(api.transport, read_page, start, closings)) as pages:
        async for page in pages:
            for entry in page.items:
                if entry.height > (after or 0):
                    yield entry


async def follow_pages(
    transport: Transport,
    read_page: Callable[[str], Awaitable[wire.Page[wire.Entry]]],
    cursor: str,
    closings: int,
) -> AsyncGenerator[wire.Page[wire.Entry], None]:
    """Yields each next page, through outages, until the transport's `closings` passes this."""
    deadline = Deadline(transport.runtime, float("inf"))
    while transport.closings == closings:
        try:
            with ending_on_close(closings):
                page = await read_page(cursor)
        except LullError as error:
            if not is_transient(error):
                raise
            await transport.pause(deadline.backoff(error), closings)
            continue
        deadline.renew()
        yield page
        if page.items:
            cursor = page.items[-1].cursor
