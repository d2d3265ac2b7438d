"""The options that every command takes, and what it needs to run."""

import os
import sys
import warnings
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from chain import wire
from chain.amounts import format_coins
from chain.display import format_time, printable
from wallet.books.periods import zone_of
from wallet.cli.items import in_words
from wallet.cli.output import say, say_json, whatever_becomes_of_the_output
from wallet.client import Client
from wallet.errors import BadInput, LullError, is_passing
from wallet.files import write_whole
from wallet.remote.blocking import drive
from wallet.remote.patience import DEFAULT_TIMEOUT_SECONDS, Patience
from wallet.remote.urls import DEFAULT_URL
from wallet.trust.bound_chain import BoundChain

if TYPE_CHECKING:
    from wallet.wallet import Wallet

PATH = click.Path(path_type=Path)
MAX_SECRET_BYTES = 4096
_LONGEST_SECONDS = 100 * 366 * 86_400

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class Session:
    def __init__(
        self, client: Client, as_json: bool, password_file: Path | None, zone: tzinfo
    ) -> None:
        self.zone = zone
        self.client = client
        self.as_json = as_json
        self._password_file = password_file

    def show(self, value: object, lines: Iterable[str]) -> None:
        if self.as_json:
            say_json(value)
        else:
            for line in lines:
                say(line)

    def conclude(self, value: object, lines: Iterable[str], exit_code: int = 0) -> NoReturn:
        """Shows a verdict, and ends with its exit code."""
        with whatever_becomes_of_the_output():
            self.show(value, lines)
        raise click.exceptions.Exit(exit_code)

    @property
    def chain(self) -> BoundChain:
        return self.client.chain()

    def connect(self, timeout: float, audit: bool = True) -> float:
        """Waits for a node that is restarting or busy. Returns what is left of the timeout."""
        core = self.client.core
        reach: Callable[[], Coroutine[Any, Any, object]] = core.audit if audit else core.chain
        patience = Patience(core.runtime, timeout)
        try:
            with patience.in_force():
                drive(reach())
        except LullError as error:
            if not is_passing(error) or patience.is_over:
                raise
            if sys.stderr.isatty():
                say(f"Waiting up to {timeout:g} s for a node at {self.client.url} ...", err=True)
            drive(patience.retry(reach))
        return patience.left

    def wallet(self, name: str, purpose: str = "") -> "Wallet":
        """`purpose` is shown at the prompt, so that nobody unlocks a key for the wrong payment."""
        from wallet.wallet import Wallet  # A command that only reads starts sooner without it.

        return Wallet.open(self.client, name, lambda: self.password(name, purpose=purpose))

    def password(self, name: str, is_new: bool = False, purpose: str = "") -> str:
        if self._password_file:
            return read_password(self._password_file)
        prompt = f"{'Choose a password' if is_new else 'Password'} for {name}{printable(purpose)}"
        return ask_secret(prompt, "--password-file", confirm=is_new)

    def coins(self, units: int | str | None) -> str:
        return "" if units is None else format_coins(int(units), self.client.genesis.decimals)

    def time(self, time_ms: int) -> str:
        return format_time(time_ms, self.zone)

    def name(self, address: str | None) -> str:
        return self.client.names.name(address) if address else ""

    def summary(self, fields: wire.Fields) -> str:
        """A transaction in one line."""
        memo = f'  "{fields.memo}"' if fields.memo else ""
        return f"{in_words(fields, self.coins, self.name)}{memo}"


class Seconds(click.FloatRange):
    name = "seconds"

    def __init__(self) -> None:
        super().__init__(min=0)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (seconds := super().convert(value, param, ctx)) <= _LONGEST_SECONDS:
            self.fail("It must be a number of seconds, up to a century.", param, ctx)
        return seconds


class _LeftOut:
    """Stands for an account that was not named, until the home's saved sender is known."""

    def __init__(self, parameter: str) -> None:
        self._parameter = parameter

    def saved_sender(self, client: Client) -> str:
        if (saved := client.saved) and saved.sender:
            return saved.sender
        raise BadInput(f"Give {self._parameter}, or save one with `lull-wallet use --from KEY`.")


def _or_saved(parameter: str) -> Callable[[click.Context, click.Parameter, str | None], object]:
    # Not for an empty one, as from a shell variable that was never set.
    return lambda context, option, value: _LeftOut(parameter) if value is None else value


def timeout_option(
    default: float = DEFAULT_TIMEOUT_SECONDS, meaning: str = "How long to try."
) -> Decorator:
    return click.option(
        "--timeout", type=Seconds(), default=default, show_default=True, help=meaning
    )


def sender_option(meaning: str = "The key that signs.") -> Decorator:
    meaning += " By default, the one that `use` saved."
    saved = _or_saved("--from WHO")
    return click.option("--from", "sender", metavar="WHO", callback=saved, help=meaning)


def who_argument(name: str = "who") -> Decorator:
    """An account, which by default is the saved sender's."""
    return click.argument(name, required=False, callback=_or_saved(name.upper()))


def with_session(command: Command) -> Command:
    """Goes last among a command's decorators."""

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
    @setting("node", str, "URL", f"By default the saved one, or {DEFAULT_URL}.")
    @setting("home", PATH, "DIR", "Where the keys, contacts and pins are.")
    @setting("password-file", PATH, "FILE", "Holds the key's password.")
    @setting("token-file", PATH, "FILE", "Holds the node's access token.")
    @setting("ca-file", PATH, "FILE", "The certificate to trust for https.")
    @setting("timezone", str, "ZONE", "For dates and times, such as Europe/Berlin. By default UTC.")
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
        token = read_secret(token_file) if token_file else os.environ.get("LULL_TOKEN", "")
        if ca_file and not ca_file.is_file():
            raise BadInput(f"There is no certificate file {ca_file}.")
        if node == "":
            raise BadInput("--node is empty.")
        client = None
        try:
            with Client(node, home=home, token=_without_name(token), ca_file=ca_file) as client:
                for name, value in options.items():
                    if isinstance(value, _LeftOut):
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


def _without_name(token: str) -> str:
    """A member may have been handed their whole line of the node's token file."""
    if len((token := token.strip()).splitlines()) > 1:
        raise BadInput("An access token is one line of ASCII. Keep only your own in its file.")
    return token.split()[0] if token else ""


def read_secret(path: Path) -> str:
    """No message repeats the path, in case the secret itself was given in its place."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_SECRET_BYTES)
    except OSError as error:
        raise BadInput(
            f"Cannot read the password, phrase or token file: {error.strerror}."
        ) from None
    except UnicodeDecodeError:
        raise BadInput(
            "The password, phrase or token file is not UTF-8. Save it as that."
        ) from None


def read_password(path: Path) -> str:
    if password := read_secret(path).partition("\n")[0]:
        return password
    raise BadInput(
        f"The password file {path} is empty, or its first line is. Put the password on that line."
    )


def ask_secret(prompt: str, option: str, confirm: bool = False) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # That a pipe cannot hide what is typed.
            return str(click.prompt(prompt, hide_input=True, confirmation_prompt=confirm, err=True))
    except click.Abort:
        raise BadInput(f"Nothing was typed. Without a terminal, use {option}.") from None


def read_file(path: Path, limit: int) -> bytes:
    """One byte past the limit at most, which is enough for a parser to refuse it."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def check_is_new(path: Path) -> None:
    """Before anything is done that only that file would make use of."""
    with writing(path):
        if path.exists():
            raise FileExistsError
        path.absolute().parent.stat()


def save_file(path: Path, data: bytes) -> None:
    """Whole or not at all, and never over other content."""
    if not (path.is_file() and read_file(path, len(data)) == data):
        with writing(path):
            write_whole(path, data, private=False)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write the file that the user named into `BadInput`."""
    try:
        yield
    except FileExistsError:
        raise BadInput(f"{path} exists, and is never overwritten. Name a new file.") from None
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
