"""The commands `send`, `split`, `refund` and `payment`."""

from collections.abc import Sequence
from typing import Any

import click

from wallet import BadInput, Order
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
from wallet.cli.receipts import expired_hold_lines, paying, show_receipt
from wallet.cli.session import Session
from wallet.cli.signing import submit_and_show

_BY_HAND_SECONDS = 600  # How long the bytes of `send --nonce` stay valid.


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
    to, wait = order.to, not no_wait
    terms: dict[str, Any] = {"memo": order.memo, "key": order.key, "fence": order.fence}
    with paying(session, sender, again) as wallet:
        if nonce is not None:
            terms |= {"nonce": nonce, "expires_in": _BY_HAND_SECONDS}
            signed = wallet.sign(to, None if send_all else order.amount, timeout=timeout, **terms)
            submit_and_show(session, [signed], timeout, wait)
        if send_all:
            receipt = wallet.send_all(to, timeout=timeout, wait=wait, **terms)
            for line in expired_hold_lines(session, wallet.address):
                say(line, err=True)
        else:
            receipt = wallet.send(to, order.amount, timeout=timeout, wait=wait, **terms)
        show_receipt(session, receipt, wallet.seconds_unlocked)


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
    with paying(session, sender, again) as wallet:
        receipt = wallet.split(
            pairs, memo=memo, key=key, fence=parse_fence(fence), timeout=timeout, wait=not no_wait
        )
        show_receipt(session, receipt, wallet.seconds_unlocked)


@click.command()
@click.argument("transaction_hash", metavar="HASH")
@click.argument("amount", required=False)
@sender_option("The key that was paid.")
@click.option(
    "--part",
    type=int,
    default=1,
    metavar="N",
    help="Give 2, 3 and so on to refund more of the same payment.",
)
@click.option("--memo", help="By default it names the payment.")
@timeout_option()
@with_session
def refund(
    session: Session,
    transaction_hash: str,
    amount: str | None,
    sender: str,
    part: int,
    memo: str | None,
    timeout: float,
) -> None:
    """Pay back a payment that this account received, or AMOUNT of it.

    To repeat the command is safe, since each part of a refund is paid once. The parts can never
    add up to more than the payment.
    """
    with paying(session, sender) as wallet:
        receipt = wallet.refund(transaction_hash, amount, part=part, memo=memo, timeout=timeout)
        if receipt.already_paid:
            say(f"To refund more of this payment, add --part {part + 1}.", err=True)
        show_receipt(session, receipt, wallet.seconds_unlocked)


@click.command()
@click.argument("key")
@sender_option("The account that sent it.")
@click.option("--to", metavar="WHO", help="Exit 0 only if it paid this account.")
@click.option("--amount", metavar="N", help="Exit 0 only if it paid just this much.")
@with_session
def payment(session: Session, key: str, sender: str, to: str | None, amount: str | None) -> None:
    """Say whether a key is paid, not paid or not known yet, and who was paid how much."""
    show_receipt(session, session.client.payment(sender, key, 0, to=to, amount=amount))
