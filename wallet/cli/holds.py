"""The `hold` commands, which reserve coins for a payee and settle them later."""

from typing import Any

import click

from chain.text.display import counted
from wallet.cli import options
from wallet.cli.command import group
from wallet.cli.output import columns
from wallet.cli.receipts import holding_fields, paying, show_holding, show_receipt, state_in_words
from wallet.cli.session import Session


@group()
def hold() -> None:
    """Reserve coins for a payee, who collects them later.

    A hold works like a card pre-authorisation. The payer places it, and the payee settles it for
    any amount up to what is held. The rest goes back to the payer.
    """


@hold.command()
@click.argument("amount")
@options.sender("The payer's signing key.")
@click.option("--to", metavar="WHO", required=True, help="The payee, who may settle the hold.")
@click.option(
    "--ttl", type=options.Seconds(), required=True, help="How long the hold lasts, up to 30 days."
)
@click.option(
    "--key",
    metavar="KEY",
    required=True,
    help="An effect key (idempotency key) that names the hold. Each key places one hold at most.",
)
@options.memo
@options.fence
@options.timeout()
@options.no_wait()
def place(session: Session, sender: str, ttl: float, **terms: Any) -> None:
    """Reserve AMOUNT coins for a payee.

    Until the hold expires, only its payee can settle it. After that, anyone can return the coins to
    the payer by settling it for 0.

    \b
    Example:
      lull-wallet hold place 50 --from alice --to bob --ttl 3600 --key booking-7
    """
    with paying(session, sender) as wallet:
        show_holding(session, wallet.hold(ttl=ttl, **terms), round(1000 * ttl))


@hold.command()
@click.argument("key")
@click.argument("amount")
@click.option("--payer", metavar="WHO", required=True, help="Who placed the hold.")
@options.sender("The payee's signing key, or any signing key if the hold has expired.")
@options.timeout()
@options.no_wait()
def settle(session: Session, sender: str, **terms: Any) -> None:
    """Pay AMOUNT of a hold to its payee, and return the rest.

    KEY is the --key that the hold was placed with. An expired hold can only be settled for 0.

    \b
    Example:
      lull-wallet hold settle booking-7 35 --payer alice --from bob
    """
    with paying(session, sender) as wallet:
        show_receipt(session, wallet.settle(**terms), wallet.seconds_unlocked)


@hold.command(name="return")
@options.sender("The signing key that placed the holds.")
@options.timeout()
def return_expired(session: Session, sender: str, timeout: float) -> None:
    """Take back the coins of all your holds that have expired.

    An expired hold keeps its coins until someone returns it. Each hold costs one fee.
    """
    holds = session.wallet(sender).return_expired(timeout)
    lines = [f"Returned {each.held:f} from the hold {each.key}." for each in holds]
    values = [holding_fields(session, each) for each in holds]
    session.conclude(values, lines or [f"No hold of {sender}'s has expired."])


@hold.command(name="list")
@options.who()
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
