"""The commands `send`, `split`, `refund` and `payment`."""

from collections.abc import Sequence
from typing import Any

import click

from wallet import BadInput
from wallet.cli import options
from wallet.cli.command import command
from wallet.cli.output import note
from wallet.cli.receipts import expired_hold_lines, paying, show_receipt
from wallet.cli.session import Session
from wallet.cli.signing import check_without_a_node, submit_and_show

_BY_HAND_SECONDS = 600  # How long the transaction of `send --nonce` stays valid.


@command()
@click.argument("amount", required=False)
@options.sender()
@options.to
@options.memo
@options.key
@options.fence
@options.nonce
@click.option(
    "--all",
    "send_all",
    is_flag=True,
    help="Send the whole balance less the fee, instead of AMOUNT.",
)
@options.again
@options.timeout()
@options.no_wait()
def send(
    session: Session, amount: str | None, to: str, sender: str, nonce: int | None, **terms: Any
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
    if (amount is None) != terms.pop("send_all"):
        lack = "Give an amount, or --all."
        raise BadInput(lack if amount is None else "Give an amount or --all, not both.")
    check_without_a_node(session, amount, to)
    with paying(session, sender, terms.pop("again")) as wallet:
        if nonce is not None:
            wallet.check_can_send(timeout := terms["timeout"])
            wait = terms.pop("wait")
            signed = wallet.sign(to, amount, nonce=nonce, expires_in=_BY_HAND_SECONDS, **terms)
            submit_and_show(session, [signed], timeout, wait)
        if amount is None:
            receipt = wallet.send_all(to, **terms)
            note(*expired_hold_lines(session, wallet.address))
        else:
            receipt = wallet.send(to, amount, **terms)
        show_receipt(session, receipt, wallet.seconds_unlocked)


@command()
@click.argument("legs", metavar="WHO=AMOUNT...", nargs=-1, required=True)
@options.sender()
@options.memo
@options.key
@options.fence
@options.again
@options.timeout()
@options.no_wait()
def split(session: Session, legs: Sequence[str], sender: str, again: bool, **terms: Any) -> None:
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
        show_receipt(session, wallet.split(pairs, **terms), wallet.seconds_unlocked)


@command()
@click.argument("transaction_hash", metavar="HASH")
@click.argument("amount", required=False)
@options.sender("The signing key that received the payment.")
@click.option(
    "--part",
    type=int,
    default=1,
    metavar="N",
    help="Give 2, 3 and so on to refund more of the same payment.",
)
@click.option("--memo", help="A note for the payee. By default it names the original payment.")
@options.timeout()
def refund(session: Session, transaction_hash: str, sender: str, part: int, **terms: Any) -> None:
    """Pay back a payment that you received, or AMOUNT of it.

    HASH is the payment's hash, or its first 12 or more digits. It is safe to repeat the command,
    since each part of a refund is paid once. The parts can never add up to more than the payment.
    """
    with paying(session, sender) as wallet:
        receipt = wallet.refund(transaction_hash, part=part, **terms)
        if receipt.already_paid:
            note(f"To refund more of this payment, add --part {part + 1}.")
        show_receipt(session, receipt, wallet.seconds_unlocked)


@command()
@click.argument("key")
@options.sender("The account that sent the payment.")
@options.expected_to
@options.expected_amount
def payment(session: Session, key: str, sender: str, to: str | None, amount: str | None) -> None:
    """Look up a payment by the --key that it was sent with.

    The exit code is 0 if it is paid, 1 if it is not paid, and 3 if that is not known yet.

    \b
    Example:
      lull-wallet payment invoice-42 --from alice
    """
    show_receipt(session, session.client.payment(sender, key, 0, to=to, amount=amount))
