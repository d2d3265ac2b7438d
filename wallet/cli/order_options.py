"""The options that the paying commands share."""

from functools import wraps
from typing import Any

import click

from chain.address import looks_like_address
from chain.amounts import MAX_DECIMALS
from chain.encoding import MAX_UINT
from chain.transaction import Fence
from wallet import Order
from wallet.cli.options import Command, sender_option
from wallet.cli.session import Session
from wallet.coins import to_units
from wallet.errors import BadInput, checking

memo_option = click.option("--memo", default="", help="A public note of up to 256 bytes.")
key_option = click.option(
    "--key",
    metavar="KEY",
    help="An effect key (idempotency key). The chain pays each key at most once, so a retry is "
    "safe.",
)
fence_option = click.option(
    "--fence",
    metavar="RESOURCE:TOKEN",
    help="Pay only while the lease with this fencing token is held.",
)
again_option = click.option(
    "--again", is_flag=True, help="Pay even if an identical earlier payment may have gone through."
)
no_wait_option = click.option(
    "--no-wait", is_flag=True, help="Return once the node accepts it, without waiting for finality."
)


def with_order(command: Command) -> Command:
    """Passes the command an `Order`, after the checks that need no node."""

    @wraps(command)
    def run(
        session: Session,
        amount: str | None,
        to: str,
        memo: str,
        key: str | None,
        fence: str | None,
        **options: Any,
    ) -> None:
        if (amount is None) != options.get("send_all", False):
            raise BadInput(
                "Give an amount, or --all."
                if amount is None
                else "Give an amount or --all, not both."
            )
        amount = "1" if amount is None else amount  # A placeholder, for --all.
        to_units(amount, decimals=min(MAX_DECIMALS, len(amount.partition(".")[2].rstrip("0"))))
        if looks_like_address(to):
            session.client.names.public(to)
        command(session, Order(to, amount, memo, key, parse_fence(fence)), **options)

    return run


def order_options(command: Command) -> Command:
    """Adds the options that `send` and `sign` share."""
    for decorate in reversed(
        [
            sender_option(),
            click.option(
                "--to", metavar="WHO", required=True, help="The recipient: a name or an address."
            ),
            memo_option,
            key_option,
            fence_option,
            click.option(
                "--nonce",
                type=click.IntRange(0, MAX_UINT),
                metavar="N",
                help="Sign with this nonce, instead of letting the wallet choose.",
            ),
        ]
    ):
        command = decorate(command)
    return command


def parse_fence(text: str | None) -> Fence | None:
    """Returns the fence that RESOURCE:TOKEN names. Raises `BadInput` for any other text."""
    if text is None:
        return None
    resource, _, token = text.rpartition(":")
    if not (token.isdecimal() and len(token) < 20 and int(token) <= MAX_UINT):
        raise BadInput("A fence is RESOURCE:TOKEN, such as nightly:7.")
    with checking("The fence"):
        return Fence(resource, int(token))
