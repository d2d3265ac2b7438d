"""What every command has in common: the global options, and the `Session` that they open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wallet import Client
from wallet.books.periods import zone_of
from wallet.cli.session import Session
from wallet.errors import BadInput, LullError
from wallet.home.saved import read_token
from wallet.remote.urls import DEFAULT_URL

FILE = click.Path(path_type=Path)
FILE.name = "file"  # As --help shows it.

# The type of an account that may be left out. An empty value is not an omitted one, since it may
# come from an unset shell variable.
OR_SAVED_SENDER = click.types.StringParamType()

_SETTINGS = [
    ("node", "URL", f"The node's URL. By default the saved one, or {DEFAULT_URL}."),
    ("home", "DIR", "The wallet's directory, for signing keys, contacts and records."),
    ("password-file", "FILE", "Read the signing key's password from this file."),
    ("token-file", "FILE", "Read the node's access token from this file."),
    ("ca-file", "FILE", "A certificate to trust for https."),
    ("timezone", "ZONE", "The time zone, such as Europe/Berlin. By default UTC."),
]
_GLOBAL_OPTIONS = [
    click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON value."),
    *(
        click.Option(
            [f"--{name}"],
            type=click.Path(path_type=Path) if metavar in ("DIR", "FILE") else str,
            metavar=metavar,
            envvar="LULL_" + name.upper().replace("-", "_"),
            show_envvar=True,
            help=meaning,
        )
        for name, metavar, meaning in _SETTINGS
    ),
]


class Command(click.Command):
    """A command that takes the global options. Its function gets a `Session` in their place."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += _GLOBAL_OPTIONS

    def invoke(self, ctx: click.Context) -> None:
        take, session = ctx.params.pop, None
        node, ca_file, token = take("node"), take("ca_file"), read_token(take("token_file"))
        if ca_file and not ca_file.is_file():
            raise BadInput(f"There is no certificate file {ca_file}.")
        if node == "":
            raise BadInput("--node is empty. Give the node's URL, or leave the option out.")
        zone = zone_of(take("timezone") or "UTC")
        try:
            with Client(node, home=take("home"), token=token, ca_file=ca_file) as client:
                session = Session(client, take("as_json"), take("password_file"), zone)
                for param in self.params:
                    if param.type is OR_SAVED_SENDER and ctx.params[param.name] is None:
                        ctx.params[param.name] = _saved_sender(client, param)
                ctx.params["session"] = session
                super().invoke(ctx)
        except LullError as error:
            from wallet.cli.advice import advise

            if session:
                advise(error, session.client.url, session.node_option)
            else:
                advise(error)
            raise


class Group(click.Group):
    command_class = Command


def command() -> Callable[[Callable[..., None]], Command]:
    return click.command(cls=Command)


def group() -> Callable[[Callable[..., None]], Group]:
    return click.group(cls=Group)


def _saved_sender(client: Client, param: click.Parameter) -> str:
    if (saved := client.saved) and saved.sender:
        return saved.sender
    wanted = "--from WHO" if isinstance(param, click.Option) else param.human_readable_name
    raise BadInput(f"Give {wanted}, or save one with `lull-wallet use --from KEY`.")
