"""`send` and `payment`: these report on a payment, whatever its attempts."""

import time
from contextlib import AbstractContextManager
from functools import partial

import click
import msgspec
from msgspec.structs import replace

from chain.address import format_address
from chain.transaction import sign_transaction
from wallet.cli.orders import order_options, with_order
from wallet.cli.output import facts
from wallet.cli.session import Session, sender_option, timeout_option, with_session
from wallet.cli.signing import submit_and_show
from wallet.delivery import doubts, paying
from wallet.delivery.courier import ATTEMPT_LIFETIME_MS
from wallet.delivery.errand import Errand
from wallet.delivery.paying import Order
from wallet.delivery.report import doubting, not_known_yet, report
from wallet.errors import LullError
from wallet.keys.names import Names
from wallet.remote.blocking import drive
from wallet.remote.patience import Patience
from wallet.trust.receipts import Receipt
from wallet.wallet import Wallet


@click.command()
@click.argument("amount", required=False)
@order_options
@click.option(
    "--all", "send_all", is_flag=True, help="In place of AMOUNT: all that the fee leaves."
)
@click.option("--again", is_flag=True, help="Pay, although an equal payment was left in doubt.")
@timeout_option()
@click.option("--no-wait", is_flag=True, help="Return once the node has accepted it.")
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
    with _doubting(session, sender, order.key):
        patience = Patience(session.client.core.runtime, session.connect(timeout))
        chain, public = session.chain, session.client.names.public(sender)
        if send_all:
            most = partial(paying.all_there_is, chain, format_address(public), order.to, order.key)
            order = replace(order, amount=drive(patience.retry(most)))
        payment = paying.prepare(chain, public, order)
        drive(paying.check_keys(chain, [payment], patience))
        habit = doubts.Habit(chain, payment, has_key=order.key is not None, is_all=send_all)
        drive(patience.retry(lambda: habit.check_is_no_repeat(is_meant=again)))
    left, to = patience.left, session.name(chain.names.address(order.to))
    wallet = session.wallet(sender, f", to pay {chain.coins(chain.units(order.amount)):f} to {to}")
    with habit.noting_doubt():
        if nonce is None:
            deliver_and_show(session, wallet, payment, left, wait=not no_wait)
        else:
            expires_ms = drive(patience.retry(chain.api.status)).time_ms + ATTEMPT_LIFETIME_MS
            signed = sign_transaction(wallet.key, chain.id, nonce, expires_ms, payment.body)
            submit_and_show(session, [signed], left, wait=not no_wait)


@click.command()
@click.argument("key")
@sender_option("The account that sent it.")
@with_session
def payment(session: Session, key: str, sender: str) -> None:
    """Say whether a key is paid, not paid or not known yet."""
    with _doubting(session, sender, key):
        found = drive(paying.look_up(session.chain, session.client.names.address(sender), key))
    show_payment(session, found, report(session.chain, found))


def deliver_and_show(
    session: Session, wallet: Wallet, payment: Errand, timeout: float, wait: bool = True
) -> None:
    began, chain = time.perf_counter(), session.chain
    try:
        (result,) = drive(paying.pay(chain, wallet.key, [payment], chain.patience(timeout), wait))
    except KeyboardInterrupt:
        raise not_known_yet(payment, "The command was interrupted.") from None
    show_payment(session, payment, result, took=f"{(time.perf_counter() - began) * 1000:,.1f} ms")


def show_payment(
    session: Session, payment: Errand, result: Receipt | LullError, took: str | None = None
) -> None:
    if isinstance(result, LullError):
        raise result
    is_paid, already_paid = result.outcome == "ok", bool(took) and result.already_paid
    verb = "Already paid" if already_paid else "Paid" if is_paid else "Accepted, and not final yet:"
    parties = f"from {session.name(result.sender)} to {session.name(result.to)}"
    details = {
        "hash": result.hash,
        "key": result.key,
        "block": result.height,
        "fee": None if result.fee is None else f"{result.fee:f}",
        "final in": took if is_paid and not already_paid else None,
    }
    fields = {
        **msgspec.to_builtins(payment.receipt),
        "payment": "paid" if is_paid else "not_known_yet",
        "key": result.key,
        "sender": result.sender,
        "to": result.to,
        "amount": str(session.chain.units(result.amount)),
        "memo": result.memo,
        "already_paid": already_paid,
    }
    session.conclude(fields, [f"{verb} {result.amount:f} {parties}", *facts(details)])


def _doubting(session: Session, sender: str, key: str | None) -> AbstractContextManager[None]:
    core = session.client.core
    address = Names(core.keystore, is_dev=lambda: True).address(sender)  # With no node to ask.
    return doubting(core.home, core.runtime, address, [key])
