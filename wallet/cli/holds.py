"""The `hold` commands, which reserve coins for a payee and settle them later."""

import click

from chain.display import counted
from wallet.cli.options import Seconds, sender_option, timeout_option, who_argument, with_session
from wallet.cli.order_options import fence_option, memo_option, no_wait_option, parse_fence
from wallet.cli.output import columns
from wallet.cli.receipts import holding_fields, paying, show_holding, show_receipt, state_in_words
from wallet.cli.session import Session


@click.group()
def hold() -> None:
    """Reserve coins for a payee, who collects them later.

    A hold works like a card pre-authorisation. The payer places it, and the payee settles it for
    any amount up to what is held. The rest goes back to the payer.
    """


@hold.command()
@click.argument("amount")
@sender_option("The payer's signing key.")
@click.option("--to", metavar="WHO", required=True, help="The payee, who may settle the hold.")
@click.option(
    "--ttl", type=Seconds(), required=True, help="How long the hold lasts, up to 30 days."
)
@click.option(
    "--key",
    metavar="KEY",
    required=True,
    help="An effect key (idempotency key) that names the hold. Each key places one hold at most.",
)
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
    """Reserve AMOUNT coins for a payee.

    Until the hold expires, only its payee can settle it. After that, anyone can return the coins to
    the payer by settling it for 0.

    \b
    Example:
      lull-wallet hold place 50 --from alice --to bob --ttl 3600 --key booking-7
    """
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
@sender_option("The payee's signing key, or any signing key if the hold has expired.")
@timeout_option()
@no_wait_option
@with_session
def settle(
    session: Session, key: str, amount: str, payer: str, sender: str, timeout: float, no_wait: bool
) -> None:
    """Pay AMOUNT of a hold to its payee, and return the rest.

    KEY is the --key that the hold was placed with. An expired hold can only be settled for 0.

    \b
    Example:
      lull-wallet hold settle booking-7 35 --payer alice --from bob
    """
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
    """List the unsettled holds that WHO has placed or may settle.

    WHO is a name or an address. By default it is the sender that `lull-wallet use` saved.
    """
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
