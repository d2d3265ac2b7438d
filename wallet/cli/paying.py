"""`send`, `split`, `refund` and `payment`: these report on a payment, whatever its attempts."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import click

from chain.display import printable
from chain.outcome import Outcome
from chain.refunds import REFUND_PREFIX
from chain.transaction import Hold, sign_transaction
from wallet.cli.hashes import whole_hash
from wallet.cli.items import describe
from wallet.cli.options import sender_option, timeout_option, with_session
from wallet.cli.order_options import (
    again_option,
    fence_option,
    key_option,
    memo_option,
    no_wait_option,
    order_options,
    parse_fence,
    with_order,
)
from wallet.cli.output import say
from wallet.cli.receipts import expired_hold_lines, show_holding, show_receipt
from wallet.cli.session import Session
from wallet.cli.signing import submit_and_show
from wallet.delivery.deliver import deliver
from wallet.delivery.payment import Payment
from wallet.delivery.report import not_known_yet
from wallet.delivery.review import item_of
from wallet.delivery.submit import ATTEMPT_LIFETIME_MS
from wallet.errors import BadInput, NotPaid
from wallet.orders import by_key
from wallet.orders.preparing import Order, prepare_all, prepare_split, prepare_transfer
from wallet.orders.refunds import prepare_refund
from wallet.orders.repeat_guard import RepeatGuard
from wallet.orders.results import answer, holding_of, receipt_of
from wallet.remote.blocking import drive
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain
from wallet.wallet import Wallet


@click.command()
@click.argument("amount", required=False)
@order_options
@click.option(
    "--all", "send_all", is_flag=True, help="In place of AMOUNT: all that the fee leaves."
)
@again_option
@timeout_option()
@no_wait_option
@with_session
@with_order
def send(
    session: Session,
    order: Order,
    sender: str,
    nonce: int | None,
    send_all: bool,
    again: bool,
    timeout: float,
    no_wait: bool,
) -> None:
    """Pay AMOUNT coins exactly once, and wait until that is final."""
    with preparing(session, sender, order.key, timeout) as (chain, public, deadline):
        if send_all:
            payment = drive(deadline.retry(partial(prepare_all, chain, public, order)))
        else:
            payment = prepare_transfer(chain, public, order)
        guard = RepeatGuard(chain, payment)
        drive(guard.check(deadline, is_meant=again))
    left, wallet = deadline.left, unlock_for(session, sender, payment)
    with guard.paying():
        if nonce is None:
            deliver_and_show(session, wallet, payment, left, wait=not no_wait)
        else:
            expires_ms = drive(deadline.retry(chain.api.status)).time_ms + ATTEMPT_LIFETIME_MS
            signed = sign_transaction(wallet.key, chain.id, nonce, expires_ms, payment.body)
            submit_and_show(session, [signed], left, wait=not no_wait)


@click.command()
@click.argument("legs", metavar="WHO=AMOUNT...", nargs=-1, required=True)
@sender_option()
@memo_option
@key_option
@fence_option
@again_option
@timeout_option()
@no_wait_option
@with_session
def split(
    session: Session,
    legs: Sequence[str],
    sender: str,
    memo: str,
    key: str | None,
    fence: str | None,
    again: bool,
    timeout: float,
    no_wait: bool,
) -> None:
    """Pay 2 to 16 recipients, all of them or none, for one fee."""
    if not all("=" in leg for leg in legs):
        raise BadInput("Each share is WHO=AMOUNT, with no space around the sign, such as bob=95.")
    pairs = [leg.rpartition("=")[::2] for leg in legs]
    with preparing(session, sender, key, timeout) as (chain, public, deadline):
        payment = prepare_split(chain, public, pairs, memo, key, parse_fence(fence))
        guard = RepeatGuard(chain, payment)
        drive(guard.check(deadline, is_meant=again))
    left, wallet = deadline.left, unlock_for(session, sender, payment)
    with guard.paying():
        deliver_and_show(session, wallet, payment, left, wait=not no_wait)


@click.command()
@click.argument("transaction_hash", metavar="HASH")
@click.argument("amount", required=False)
@sender_option("The key that was paid.")
@click.option("--memo", help="By default it names the payment.")
@timeout_option()
@with_session
def refund(
    session: Session,
    transaction_hash: str,
    amount: str | None,
    sender: str,
    memo: str | None,
    timeout: float,
) -> None:
    """Pay back what a payment brought this account, or AMOUNT of it. Each is refunded once."""
    with preparing(session, sender, REFUND_PREFIX, timeout) as (chain, public, deadline):
        wanted = whole_hash(session, transaction_hash)
        payment = drive(prepare_refund(chain, public, wanted, amount, memo, deadline))
    left, wallet = deadline.left, unlock_for(session, sender, payment)
    deliver_and_show(session, wallet, payment, left)


@click.command()
@click.argument("key")
@sender_option("The account that sent it.")
@click.option("--to", metavar="WHO", help="Exit 0 only if it paid this account.")
@click.option("--amount", metavar="N", help="Exit 0 only if it paid just this much.")
@with_session
def payment(session: Session, key: str, sender: str, to: str | None, amount: str | None) -> None:
    """Say whether a key is paid, not paid or not known yet, and who was paid how much."""
    with session.client.core.doubting(sender, key):
        found = drive(by_key.look_up(session.chain, session.client.names.address(sender), key))
    show_receipt(session, found, answer(session.chain, found, to, amount))


@contextmanager
def preparing(
    session: Session, sender: str, key: str | None, timeout: float
) -> Iterator[tuple[BoundChain, bytes, Deadline]]:
    """Around all that precedes the password. It gives the chain, the sender and the deadline."""
    with session.client.core.doubting(sender, key):
        left = session.connect(timeout)
        yield session.chain, session.client.names.public(sender), session.chain.deadline(left)


def unlock_for(session: Session, sender: str, payment: Payment) -> Wallet:
    """The prompt for the password says what it is for."""
    item = item_of(payment)
    if item.to:
        purpose = f"pay {session.coins(item.amount)} to {session.name(item.to)}"
    else:
        purpose = f"sign ({describe(session, item)})"
    return session.wallet(sender, f", to {purpose}")


def deliver_and_show(
    session: Session, wallet: Wallet, payment: Payment, timeout: float, wait: bool = True
) -> None:
    began, chain = time.perf_counter(), session.chain
    try:
        drive(deliver(chain, wallet.key, payment, chain.deadline(timeout), wait))
    except KeyboardInterrupt:
        raise not_known_yet(payment, why="The command was interrupted.") from None
    except NotPaid as error:
        if error.code in (Outcome.INSUFFICIENT_FUNDS, Outcome.FEE_UNAFFORDABLE):
            error.lines += map(printable, expired_hold_lines(session, payment.sender))
        raise
    if isinstance(payment.body, Hold):
        show_holding(session, holding_of(chain, payment), payment.body.ttl_ms)
    for line in expired_hold_lines(session, payment.sender) if payment.is_all else ():
        say(line, err=True)
    took = f"{(time.perf_counter() - began) * 1000:,.1f} ms"
    show_receipt(session, payment, receipt_of(chain, payment), took)
