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

_BY_HAND_SECONDS = 600  # How long the transaction of `send --nonce` stays valid.


@click.command()
@click.argument("amount", required=False)
@order_options
@click.option(
    "--all",
    "send_all",
    is_flag=True,
    help="Send the whole balance less the fee, instead of AMOUNT.",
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
    """Pay AMOUNT coins, and wait until the payment is final.

    The wallet retries by itself, and never pays twice. Exit code 3 means that the result is not
    known yet. Then send again only with the --key that was printed, since a new key could pay
    twice.

    \b
    Examples:
      lull-wallet send 5 --from alice --to bob
      lull-wallet send 12.50 --from alice --to bob --key invoice-42 --memo "March rent"
    """
    to, wait = order.to, not no_wait
    terms: dict[str, Any] = {"memo": order.memo, "key": order.key, "fence": order.fence}
    with paying(session, sender, again) as wallet:
        if nonce is not None:
            wallet.check_can_send(timeout)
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
    """Pay 2 to 16 recipients in one transaction, for one fee.

    Either all of them are paid, or none is.

    \b
    Example:
      lull-wallet split bob=95 carol=5 --from alice
    """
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
@sender_option("The signing key that received the payment.")
@click.option(
    "--part",
    type=int,
    default=1,
    metavar="N",
    help="Give 2, 3 and so on to refund more of the same payment.",
)
@click.option("--memo", help="A public note. By default it names the original payment.")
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
    """Pay back a payment that you received, or AMOUNT of it.

    HASH is the payment's hash, or its first 12 or more digits. It is safe to repeat the command,
    since each part of a refund is paid once. The parts can never add up to more than the payment.
    """
    with paying(session, sender) as wallet:
        receipt = wallet.refund(transaction_hash, amount, part=part, memo=memo, timeout=timeout)
        if receipt.already_paid:
            say(f"To refund more of this payment, add --part {part + 1}.", err=True)
        show_receipt(session, receipt, wallet.seconds_unlocked)


@click.command()
@click.argument("key")
@sender_option("The account that sent the payment.")
@click.option("--to", metavar="WHO", help="Exit 0 only if it paid this account.")
@click.option("--amount", metavar="N", help="Exit 0 only if it paid exactly this amount.")
@with_session
def payment(session: Session, key: str, sender: str, to: str | None, amount: str | None) -> None:
    """Look up a payment by the --key that it was sent with.

    The exit code is 0 if it is paid, 1 if it is not paid, and 3 if that is not known yet.

    \b
    Example:
      lull-wallet payment invoice-42 --from alice
    """
    show_receipt(session, session.client.payment(sender, key, 0, to=to, amount=amount))
