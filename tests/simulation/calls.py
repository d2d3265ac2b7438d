"""The calls that people make of the wallet. Each is recorded, with what it asks for.

A call that returns a verdict returns its error too, and the oracle judges it. The others raise.
"""

from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from chain.address import format_address, parse_address
from chain.refunds import part_key, refund_key
from chain.transaction import Cancel, Hold, Settle, Split, Transaction, Transfer, parse_transaction
from tests.simulation import asks
from tests.simulation.blocking import run_blocking
from tests.simulation.cast import SENDERS
from tests.support.signing import signers
from wallet import LullError, Order, Payout, ReviewQueue


@dataclass(frozen=True)
class Refund:
    """One part of a payment's refund. With no `amount`, it is all that is left."""

    payment: Transaction
    part: int
    amount: int | None

    def key_of(self, part):
        paid = self.payment
        return part_key(refund_key(paid.sender, paid.body.key, paid.hash), part)


# Payments


async def pay(process, order, timeout, wait=True, wallet=None):
    """Makes an order of any kind, which is given as a transaction's body. Returns the verdict."""
    wallet, options = wallet or process.wallet, {"timeout": timeout, "wait": wait}
    with _ordering(process, "pay", order, timeout, wallet.public) as call:
        if isinstance(order, Settle):
            payer = format_address(order.payer)
            return await _hear(call, wallet.settle(payer, order.key, order.amount, **options))
        options |= {"key": order.key, "memo": call.memo, "fence": order.fence}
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
        calls = [stack.enter_context(_ordering(process, "pay", at, timeout)) for at in transfers]
        orders = [
            Order(format_address(each.to), each.amount, call.memo, each.key)
            for each, call in zip(transfers, calls, strict=True)
        ]
        try:
            verdicts = await process.wallet.send_batch(orders, timeout=timeout)
        except LullError as error:
            verdicts = [error] * len(calls)
        for call, verdict in zip(calls, verdicts, strict=True):
            call.verdict = verdict
        return verdicts


async def refund(process, wanted, timeout):
    payment, is_the_rest = wanted.payment, wanted.amount is None
    order = Transfer(payment.sender, wanted.amount or 1, "", wanted.key_of(wanted.part), None)
    with process.history.call(process, "pay", order, timeout) as call:
        call.refund = wanted
        call.is_about = asks.refund(call.sender, replace(order, memo=call.memo), is_the_rest)
        options = {"part": wanted.part, "memo": call.memo, "timeout": timeout}
        try:
            refunding = process.wallet.refund(payment.hash.hex(), wanted.amount, **options)
            return await _hear(call, refunding)
        finally:
            if is_the_rest:
                earlier = map(wanted.key_of, range(1, wanted.part))
                rest = payment.body.amount - process.history.books.paid_under(call.sender, earlier)
                call.order = replace(order, amount=max(1, rest))


async def look_up(process, key, timeout):
    with process.history.call(process, "look_up", Cancel(key), timeout) as call:
        return await _hear(call, process.wallet.payment(key, timeout))


async def cancel(process, key, timeout):
    with _ordering(process, "cancel", Cancel(key), timeout) as call:
        return await _hear(call, process.wallet.cancel(key, timeout))


async def return_expired(process, timeout):
    with process.history.call(process, "return") as call:
        call.is_about = asks.returns(call.sender)
        call.verdict = await process.wallet.return_expired(timeout)


async def set_signers(process, need, keys, timeout):
    with _ordering(process, "change", signers(need, *keys), timeout) as call:
        setting = process.wallet.set_signers([*map(process.watch, keys)], need, timeout=timeout)
        return await _hear(call, setting)


@asynccontextmanager
async def lease(process, resource, ttl, **options):
    with process.history.call(process, "lease") as call:
        call.is_about = asks.lease(call.sender, resource)
        async with process.wallet.lease(resource, ttl=ttl, timeout=3, **options) as held:
            call.verdict = held
            yield held


async def pay_file(process, path, run, timeout, rows=()):
    """Runs a payout, and tries these parked rows of it again. Returns the run."""
    wallet = process.blocking_wallet(process.key)
    with process.history.call(process, "payout") as call:
        if rows:
            queue = ReviewQueue(process.client)
            payout = await run_blocking(queue.replay_rows, rows, wallet, timeout)
        else:
            payout = await run_blocking(Payout, wallet, path, run, again=True, timeout=timeout)
        call.is_about = asks.payout(call.sender, run, payout.file.rows)
        started = await run_blocking(payout.start)
        try:
            return await run_blocking(payout.pay)
        finally:
            results = started.results.items()
            process.history.row_results += [(("key", call.sender, at), it) for at, it in results]


# Signed files


async def sign_file(process, order, lifetime=600, nonces_ahead=0):
    """Signs a transfer or a cancel. Returns the transaction, which anyone may then send."""
    wallet = process.wallet
    with _ordering(process, "sign", order) as call:
        if isinstance(order, Cancel):
            return _hand_over(call, await wallet.sign_cancel(order.key))
        options = {"key": order.key, "memo": call.memo, "expires_in": lifetime}
        if nonces_ahead:
            now = await wallet.client.api.briefing(wallet.address)
            options["nonce"] = now.next_nonce + nonces_ahead
        return _hand_over(
            call, await wallet.sign(format_address(order.to), order.amount, **options)
        )


async def sign_signers(process, need, keys):
    """Signs a change of signers. The new keys have yet to approve it, unless they are at hand."""
    with _ordering(process, "sign", signers(need, *keys)) as call:
        addresses = [format_address(key.public) for key in keys]
        return _hand_over(call, await process.wallet.sign_signers(addresses, need))


async def approve(process, file):
    with process.history.call(process, "sign", file.body) as call:
        call.is_about = asks.signed_bytes(file)
        return _hand_over(call, await process.wallet.approve(file.raw))


async def submit_file(process, file, timeout):
    with process.history.call(process, "submit", file.body, timeout) as call:
        call.is_about, call.signed[file.hash.hex()] = asks.signed_bytes(file), file
        return await _hear(call, process.wallet.client.submit(file.raw, timeout=timeout))


def _hand_over(call, raw):
    file = parse_transaction(raw)
    call.left[file.hash.hex()] = file
    return file


# The review queue


async def accept(process):
    """Does what `audit --accept` does."""
    with process.history.call(process, "accept") as call:
        call.verdict = await process.wallet.client.accept()
        return call.verdict


async def list_queue(process):
    return (await run_blocking(ReviewQueue(process.client).refresh)).items


async def list_lost(process):
    return await run_blocking(ReviewQueue(process.client).lost)


async def make_again(process, items, timeout):
    """Does what `review replay` does after a restore. Returns the errors."""

    def wallet_of(sender):
        return process.blocking_wallet(SENDERS[parse_address(sender)])

    with process.history.call(process, "replay") as call:
        call.is_about = asks.items(items)
        return await run_blocking(ReviewQueue(process.client).make_again, items, wallet_of, timeout)


async def resend(process, item, timeout):
    """Does what `review replay ID` does with a single payment that is not known yet."""
    wallet = process.blocking_wallet(SENDERS[parse_address(item.sender)])
    with process.history.call(process, "replay") as call:
        call.is_about = asks.items([item])
        await run_blocking(ReviewQueue(process.client).resend, item, wallet, timeout)


async def drop(process, item):
    await run_blocking(ReviewQueue(process.client).drop, item)


@contextmanager
def _ordering(process, kind, order, timeout=0, sender=None):
    """Records a call that is about one order. Its memo tells it from an equal call beside it."""
    with process.history.call(process, kind, order, timeout, sender) as call:
        body = replace(order, memo=call.memo) if hasattr(order, "memo") else order
        call.is_about = asks.body(call.sender, body)
        yield call


async def _hear(call, asking):
    try:
        call.verdict = await asking
    except LullError as error:
        call.verdict = error
    return call.verdict
