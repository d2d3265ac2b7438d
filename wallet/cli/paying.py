"""`send` and `payment`: these report on a payment, whatever its attempts."""

import time

import click
import msgspec

from chain.transaction import sign_transaction
from wallet.cli.orders import order_options, with_order
from wallet.cli.output import facts
from wallet.cli.session import Session, sender_option, timeout_option, with_session
from wallet.cli.signing import submit_and_show
from wallet.delivery import review
from wallet.delivery.errand import Payment
from wallet.delivery.operations import ATTEMPT_LIFETIME_MS
from wallet.delivery.report import not_known_yet, report
from wallet.errors import LullError
from wallet.remote.patience import Patience
from wallet.wallet import Order, Wallet, prepare


@click.command()
@order_options
@timeout_option()
@click.option("--no-wait", is_flag=True, help="Return once the node has accepted it.")
@with_session
@with_order
def send(
    session: Session, order: Order, sender: str, nonce: int | None, timeout: float, no_wait: bool
) -> None:
    """Pay AMOUNT coins exactly once, and wait until that is final."""
    left = session.connect(timeout)
    payment = prepare(session.client, session.client.names.public(sender), order)
    wallet = session.wallet(sender)
    patience = session.client.patience(left)
    if nonce is None:
        deliver_and_show(session, wallet, payment, patience, wait=not no_wait)
    else:
        expires_ms = patience.retry(session.client.same_chain_status).time_ms + ATTEMPT_LIFETIME_MS
        chain_id = session.client.genesis.chain_id
        signed = sign_transaction(wallet.key, chain_id, nonce, expires_ms, payment.transfer())
        submit_and_show(session, [signed], patience, wait=not no_wait)


@click.command()
@click.argument("key")
@sender_option("The account that sent it.")
@with_session
def payment(session: Session, key: str, sender: str) -> None:
    """Say whether a key is paid, not paid or not known yet."""
    address = session.client.names.address(sender)
    session.client.audit()
    show_payment(session, review.look_up(session.client, address, key))


def deliver_and_show(
    session: Session, wallet: Wallet, payment: Payment, patience: Patience, wait: bool = True
) -> None:
    began = time.perf_counter()
    try:
        (result,) = wallet.deliver([payment], patience, wait)
    except KeyboardInterrupt:
        raise not_known_yet(session.client, payment, "The command was interrupted.") from None
    if isinstance(result, LullError):
        raise result
    took = None if result.already_paid else f"{(time.perf_counter() - began) * 1000:,.1f} ms"
    show_payment(session, payment, took, result.already_paid)


def show_payment(
    session: Session, payment: Payment, took: str | None = None, already_paid: bool = False
) -> None:
    is_paid = payment.state == "paid"
    result = report(session.client, payment, wait=took is None)
    if isinstance(result, LullError):
        raise result
    verb = "Already paid" if already_paid else "Paid" if is_paid else "Accepted, and not final yet:"
    parties = f"from {session.name(result.sender)} to {session.name(result.to)}"
    details = {
        "hash": result.hash,
        "key": result.key,
        "block": result.height,
        "fee": None if result.fee is None else f"{result.fee:f}",
        "final in": took if is_paid else None,
    }
    fields = {
        **msgspec.to_builtins(payment.receipt),
        "payment": "paid" if is_paid else "not_known_yet",
        "key": result.key,
        "sender": result.sender,
        "to": result.to,
        "amount": str(payment.amount),
        "already_paid": already_paid,
    }
    session.conclude(fields, [f"{verb} {result.amount:f} {parties}", *facts(details)])
