"""What a command runs with: its client, its password and its way of showing things."""

import sys
from collections.abc import Callable, Coroutine, Iterable
from datetime import tzinfo
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from chain import wire
from chain.amounts import format_coins
from chain.display import format_time, printable
from wallet.cli.items import in_words
from wallet.cli.output import say, say_json, whatever_becomes_of_the_output
from wallet.cli.prompts import ask_secret, read_password
from wallet.client import Client
from wallet.coins import to_units
from wallet.errors import LullError, is_passing
from wallet.remote.blocking import drive
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

if TYPE_CHECKING:
    from wallet.wallet import Wallet


class Session:
    """One run of a command. It shows amounts, times and names as the user has asked."""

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
        reach: Callable[[], Coroutine[Any, Any, object]] = core.connect if audit else core.chain
        deadline = Deadline(core.runtime, timeout)
        try:
            with deadline.in_force():
                drive(reach())
        except LullError as error:
            if not is_passing(error) or deadline.is_over:
                raise
            if sys.stderr.isatty():
                say(f"Waiting up to {timeout:g} s for a node at {self.client.url} ...", err=True)
            drive(deadline.retry(reach))
        return deadline.left

    def wallet(self, name: str, purpose: str = "") -> "Wallet":
        """`purpose` is shown at the prompt, so that nobody unlocks a key for the wrong payment."""
        from wallet.wallet import Wallet  # A command that only reads starts sooner without it.

        return Wallet.open(self.client, name, lambda: self.password(name, purpose=purpose))

    def password(self, name: str, is_new: bool = False, purpose: str = "") -> str:
        if self._password_file:
            return read_password(self._password_file)
        prompt = f"{'Choose a password' if is_new else 'Password'} for {name}{printable(purpose)}"
        return ask_secret(prompt, "--password-file", twice=is_new)

    def coins(self, units: int | str | None) -> str:
        return "" if units is None else format_coins(int(units), self.client.genesis.decimals)

    def units(self, coins: Decimal) -> str:
        """As --json gives an amount."""
        return str(to_units(coins, self.client.genesis.decimals, may_be_zero=True))

    def time(self, time_ms: int) -> str:
        return format_time(time_ms, self.zone)

    def name(self, address: str | None) -> str:
        return self.client.names.name(address) if address else ""

    def summary(self, fields: wire.Fields) -> str:
        """A transaction in one line."""
        memo = f'  "{fields.memo}"' if fields.memo else ""
        return f"{in_words(fields, self.coins, self.name)}{memo}"
