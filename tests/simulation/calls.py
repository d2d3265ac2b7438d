"""The calls that people make of the wallet. Each is recorded, with what it returned or raised."""

from contextlib import ExitStack

from msgspec.structs import replace

from chain.address import format_address
from chain.transaction import Cancel, Hold, Settle, Split, sign_transaction
from wallet import LullError, Order
from wallet.orders.direct import put_on_record, submit_once


async def pay(process, order, timeout, wait=True):
    """Makes an order of any kind, which is given as a transaction's body. Returns the verdict."""
    wallet, options = process.wallet, {"timeout": timeout, "wait": wait}
    with process.history.call(process, "pay", order, timeout) as call:
        if isinstance(order, Settle):
            payer = format_address(order.payer)
            return await _hear(call, wallet.settle(payer, order.key, order.amount, **options))
        options |= {"key": order.key, "memo": str(call.number), "fence": order.fence}
        if isinstance(order, Split):
            legs = {format_address(leg.to): leg.amount for leg in order.legs}
            return await _hear(call, wallet.split(legs, **options))
        to = format_address(order.to)
        if isinstance(order, Hold):
            ttl = order.ttl_ms / 1000
            return await _hear(call, wallet.hold(to, order.amount, ttl=ttl, **options))
        return await _hear(call, wallet.send(to, order.amount, **options))


async def pay_batch(process, transfers, timeout):
    """Returns the verdicts. Each order of the batch counts as a call."""
    with ExitStack() as stack:
        calls = [
            stack.enter_context(process.history.call(process, "pay", each, timeout))
            for each in transfers
        ]
        orders = [
            Order(format_address(each.to), each.amount, str(call.number), each.key)
            for each, call in zip(transfers, calls, strict=True)
        ]
        try:
            verdicts = await process.wallet.send_batch(orders, timeout=timeout)
        except LullError as error:
            verdicts = [error] * len(calls)
        for call, verdict in zip(calls, verdicts, strict=True):
            call.verdict = verdict
        return verdicts


async def look_up(process, key, timeout):
    with process.history.call(process, "look_up", Cancel(key), timeout) as call:
        return await _hear(call, process.wallet.payment(key, timeout))


async def cancel(process, key, timeout):
    with process.history.call(process, "cancel", Cancel(key), timeout) as call:
        return await _hear(call, process.wallet.cancel(key, timeout))


async def sign_file(process, order, nonces_ahead, lifetime_ms):
    """Does what `sign` does, and returns the bytes, which anyone may then send."""
    with process.history.call(process, "attempt", order) as call:
        chain, attempt = await _sign_version_1(call, nonces_ahead, lifetime_ms)
        await put_on_record(chain.journal, [attempt], in_file=True)
        call.left |= call.signed
        return attempt


async def send_with_nonce(process, order, nonces_ahead, timeout):
    """Does what `send --nonce` does."""
    with process.history.call(process, "attempt", order, timeout) as call:
        chain, attempt = await _sign_version_1(call, nonces_ahead, 600_000)
        (call.verdict,) = await submit_once(chain, [attempt], chain.deadline(timeout))


async def submit_file(process, attempt, timeout):
    """Does what `submit` does."""
    with process.history.call(process, "attempt", attempt.body, timeout) as call:
        call.signed[attempt.hash.hex()] = attempt
        chain = await process.wallet.client.chain()
        (call.verdict,) = await submit_once(chain, [attempt], chain.deadline(timeout))


async def _sign_version_1(call, nonces_ahead, lifetime_ms):
    wallet, body = call.process.wallet, replace(call.order, memo=str(call.number))
    now = await (chain := await wallet.client.chain()).api.briefing(wallet.address)
    nonce, expires_ms = now.next_nonce + nonces_ahead, now.time_ms + lifetime_ms
    return chain, sign_transaction(wallet.key, chain.id, nonce, expires_ms, body)


async def _hear(call, asking):
    try:
        call.verdict = await asking
    except LullError as error:
        call.verdict = error
    return call.verdict
