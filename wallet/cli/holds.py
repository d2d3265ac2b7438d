"""`hold`: set coins aside for someone, who may then take up to that much."""

import click

from chain.display import counted
from wallet.cli.options import Seconds, sender_option, timeout_option, who_argument, with_session
from wallet.cli.order_options import fence_option, memo_option, no_wait_option, parse_fence
from wallet.cli.output import columns
from wallet.cli.receipts import holding_fields, paying, show_holding, show_receipt, state_in_words
from wallet.cli.session import Session


@click.group()
def hold() -> None:
    """Set a deposit aside, and settle it later."""


@hold.command()
@click.argument("amount")
@sender_option("The key that pays.")
@click.option("--to", metavar="WHO", required=True, help="Who may take from it.")
@click.option("--ttl", type=Seconds(), required=True, help="For how long, up to 30 days.")
@click.option("--key", metavar="KEY", required=True, help="Names the hold, which is placed once.")
@memo_option
@fence_option
@timeout_option()
@no_wait_option
@with_session
def place(
    session: Session,
    amount: str,
    sender: str,
    to: str,
    ttl: float,
    key: str,
    memo: str,
    fence: str | None,
    timeout: float,
    no_wait: bool,
) -> None:
    """Hold AMOUNT coins. Until the hold ends, only its payee can settle it."""
    with paying(session, sender) as wallet:
        placed = wallet.hold(
            to,
            amount,
            ttl=ttl,
            key=key,
            memo=memo,
            fence=parse_fence(fence),
            timeout=timeout,
            wait=not no_wait,
        )
        show_holding(session, placed, round(1000 * ttl))


@hold.command()
@click.argument("key")
@click.argument("amount")
@click.option("--payer", metavar="WHO", required=True, help="Who placed the hold.")
@sender_option("Its payee or, once it has expired, anyone.")
@timeout_option()
@no_wait_option
@with_session
def settle(
    session: Session, key: str, amount: str, payer: str, sender: str, timeout: float, no_wait: bool
) -> None:
    """End a hold: AMOUNT goes to its payee, and the rest back. One that has expired takes 0."""
    with paying(session, sender) as wallet:
        receipt = wallet.settle(payer, key, amount, timeout=timeout, wait=not no_wait)
        show_receipt(session, receipt, wallet.seconds_unlocked)


@hold.command(name="return")
@sender_option("The signing key that placed the holds.")
@timeout_option()
@with_session
def return_expired(session: Session, sender: str, timeout: float) -> None:
    """Take back the coins of all your holds that have expired.

    An expired hold keeps its coins until someone returns it. Each hold costs one fee.
    """
    holds = session.wallet(sender).return_expired(timeout)
    lines = [f"Returned {each.held:f} from the hold {each.key}." for each in holds]
    values = [holding_fields(session, each) for each in holds]
    session.conclude(values, lines or [f"No hold of {sender}'s has expired."])


@hold.command(name="list")
@who_argument()
@with_session
def list_holds(session: Session, who: str) -> None:
    """List the holds that are not settled: placed by this account, and for it."""
    holds = list(session.client.holds(who))
    rows = [
        (
            "",
            each.key,
            f"{each.held:f} from {session.name(each.payer)} for {session.name(each.payee)}",
            state_in_words(session, each),
            each.memo,
        )
        for each in holds
    ]
    values = [holding_fields(session, each) for each in holds]
    session.show(values, [f"{counted(len(holds), 'open hold')}.", *columns(rows)])
