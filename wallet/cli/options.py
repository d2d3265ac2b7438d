"""The options that many commands share, and the decorator that gives a command its `Session`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from wallet import Client
from wallet.books.periods import zone_of
from wallet.cli.files import PATH
from wallet.cli.session import Session
from wallet.client.saved import read_token
from wallet.errors import BadInput, LullError
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS
from wallet.remote.urls import DEFAULT_URL

_LONGEST_SECONDS = 100 * 366 * 86_400
Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class Seconds(click.FloatRange):
    """A length of time, which is finite and not negative."""

    name = "seconds"

    def __init__(self) -> None:
        super().__init__(min=0)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (seconds := super().convert(value, param, ctx)) <= _LONGEST_SECONDS:
            self.fail("It must be a number of seconds, up to a century.", param, ctx)
        return seconds


class _Omitted:
    """A placeholder for an omitted account, which `with_session` replaces with the saved one."""

    def __init__(self, parameter: str) -> None:
        self._parameter = parameter

    def saved_sender(self, client: Client) -> str:
        if (saved := client.saved) and saved.sender:
            return saved.sender
        raise BadInput(f"Give {self._parameter}, or save one with `lull-wallet use --from KEY`.")


def _or_saved(parameter: str) -> Callable[[click.Context, click.Parameter, str | None], object]:
    # An empty value is not an omitted one: it may come from an unset shell variable.
    return lambda context, option, value: _Omitted(parameter) if value is None else value


def timeout_option(
    default: float = DEFAULT_TIMEOUT_SECONDS, meaning: str = "How long to keep trying."
) -> Decorator:
    return click.option(
        "--timeout", type=Seconds(), default=default, show_default=True, help=meaning
    )


expires_in_option = click.option(
    "--expires-in",
    type=Seconds(),
    default=86_400,
    help="How long the transaction stays valid. By default, a day.",
)


def sender_option(meaning: str = "An account that you have a signing key for.") -> Decorator:
    meaning += " By default, the sender that `use` saved."
    saved = _or_saved("--from WHO")
    return click.option("--from", "sender", metavar="WHO", callback=saved, help=meaning)


def who_argument(name: str = "who") -> Decorator:
    """Returns an optional argument for an account, which defaults to the saved sender."""
    return click.argument(name, required=False, callback=_or_saved(name.upper()))


def with_session(command: Command) -> Command:
    """Adds the options that every command takes, and passes the command a `Session`.

    Put it below the command's click decorators.
    """

    def setting(name: str, kind: Any, metavar: str, meaning: str) -> Decorator:
        variable = "LULL_" + name.upper().replace("-", "_")
        return click.option(
            f"--{name}",
            type=kind,
            metavar=metavar,
            envvar=variable,
            show_envvar=True,
            help=meaning,
        )

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
    @setting("node", str, "URL", f"The node's URL. By default the saved one, or {DEFAULT_URL}.")
    @setting("home", PATH, "DIR", "The wallet's directory, for signing keys, contacts and records.")
    @setting("password-file", PATH, "FILE", "Read the signing key's password from this file.")
    @setting("token-file", PATH, "FILE", "Read the node's access token from this file.")
    @setting("ca-file", PATH, "FILE", "A certificate to trust for https.")
    @setting("timezone", str, "ZONE", "The time zone, such as Europe/Berlin. By default UTC.")
    @wraps(command)
    def run(
        as_json: bool,
        node: str | None,
        home: Path | None,
        password_file: Path | None,
        token_file: Path | None,
        ca_file: Path | None,
        timezone: str | None,
        **options: Any,
    ) -> None:
        token = read_token(token_file)
        if ca_file and not ca_file.is_file():
            raise BadInput(f"There is no certificate file {ca_file}.")
        if node == "":
            raise BadInput("--node is empty. Give the node's URL, or leave the option out.")
        client = None
        try:
            with Client(node, home=home, token=token, ca_file=ca_file) as client:
                for name, value in options.items():
                    if isinstance(value, _Omitted):
                        options[name] = value.saved_sender(client)
                command(
                    Session(client, as_json, password_file, zone_of(timezone or "UTC")), **options
                )
        except LullError as error:
            from wallet.cli.advice import advise

            saved = client.saved if client else None
            advise(error, client.url if client else DEFAULT_URL, saved.url if saved else None)
            raise

    return run
