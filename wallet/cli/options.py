"""The options that several commands share. Most give a value that the library takes as it is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from chain.encoding import MAX_UINT
from chain.transaction import Fence
from wallet.cli.command import FILE, OR_SAVED_SENDER
from wallet.errors import BadInput, checking
from wallet.files import writing
from wallet.remote.deadline import CENTURY_SECONDS, DAY_SECONDS, DEFAULT_TIMEOUT_SECONDS

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class Seconds(click.FloatRange):
    """A length of time, which is finite and not negative."""

    name = "seconds"

    def __init__(self) -> None:
        super().__init__(min=0)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (seconds := super().convert(value, param, ctx)) <= CENTURY_SECONDS:
            self.fail("It must be a number of seconds, up to a century.", param, ctx)
        return seconds


def _fence(ctx: click.Context, param: click.Parameter, text: str | None) -> Fence | None:
    if text is None:
        return None
    resource, _, token = text.rpartition(":")
    if not (token.isdecimal() and len(token) < 20 and int(token) <= MAX_UINT):
        raise BadInput("A fence is RESOURCE:TOKEN, such as nightly:7.")
    with checking("The fence"):
        return Fence(resource, int(token))


def _new_file(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path:
        with writing(path):
            if path.exists():
                raise FileExistsError
            path.absolute().parent.stat()
    return path


def timeout(
    meaning: str = "How long to keep trying.", default: float = DEFAULT_TIMEOUT_SECONDS
) -> Decorator:
    return click.option(
        "--timeout", type=Seconds(), default=default, show_default=True, help=meaning
    )


def sender(meaning: str = "An account that you have a signing key for.") -> Decorator:
    meaning += " By default, the sender that `use` saved."
    return click.option("--from", "sender", metavar="WHO", type=OR_SAVED_SENDER, help=meaning)


def who(name: str = "who") -> Decorator:
    """Returns an optional argument for an account, which defaults to the saved sender."""
    return click.argument(name, required=False, type=OR_SAVED_SENDER)


def out(meaning: str, required: bool = False) -> Decorator:
    """Returns the option for a file to create. It is refused before any work if it cannot be."""
    return click.option("--out", type=FILE, required=required, callback=_new_file, help=meaning)


def no_wait(what: str = "it") -> Decorator:
    """Returns --no-wait, which the command receives as its opposite, `wait`."""
    meaning = f"Return once the node accepts {what}, without waiting for finality."
    return click.option(
        "--no-wait", "wait", is_flag=True, callback=lambda ctx, param, on: not on, help=meaning
    )


def column(name: str, meaning: str) -> Decorator:
    return click.option(f"--{name}-column", metavar="COLUMN", help=meaning)


yes = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
to = click.option("--to", metavar="WHO", required=True, help="The recipient: a name or an address.")
memo = click.option("--memo", default="", help="A note for the payee, of up to 256 bytes.")
key = click.option(
    "--key",
    metavar="KEY",
    help="An effect key (idempotency key). The chain pays each key at most once, so a retry is "
    "safe.",
)
fence = click.option(
    "--fence",
    metavar="RESOURCE:TOKEN",
    callback=_fence,
    help="Pay only while the lease with this fencing token is held.",
)
nonce = click.option(
    "--nonce",
    type=click.IntRange(0, MAX_UINT),
    metavar="N",
    help="Sign with this nonce, instead of letting the wallet choose.",
)
again = click.option(
    "--again", is_flag=True, help="Pay even if an identical earlier payment may have gone through."
)
expires_in = click.option(
    "--expires-in",
    type=Seconds(),
    default=DAY_SECONDS,
    help="How long the transaction stays valid. By default, a day.",
)
expected_to = click.option("--to", metavar="WHO", help="Exit 0 only if it paid this account.")
expected_amount = click.option(
    "--amount", metavar="N", help="Exit 0 only if it paid exactly this amount."
)
sheet = click.option(
    "--sheet", metavar="SHEET", help="The workbook's sheet to read, by name or number (from 1)."
)
encoding = click.option(
    "--encoding",
    metavar="NAME",
    help="The file's encoding, such as cp1251. Unicode and Windows-1252 are detected.",
)
