"""The `Session` that each command runs with: its client, its password and its formatting."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from chain.amounts import format_coins
from chain.api import wire
from chain.text.display import format_time, printable
from chain.text.phrases import Key, Phrase
from wallet import Client
from wallet.cli.output import ignoring_output_errors, note, say, say_json
from wallet.cli.prompts import ask_secret, read_password
from wallet.coins import to_units
from wallet.home.names import offline_names
from wallet.home.wording import KeyName, as_text, name_keys_offline, order_in_words
from wallet.remote.urls import DEFAULT_URL

if TYPE_CHECKING:
    from wallet import InteractiveWallet, ReviewItem


class Session:
    """One run of a command. It shows amounts, times and names as the user has asked."""

    def __init__(
        self, client: Client, as_json: bool, password_file: Path | None, zone: tzinfo
    ) -> None:
        self.zone = zone
        self.client = client
        self.as_json = as_json
        self.names = client.names
        self._password_file = password_file
        self._offline_decimals: int | None = None
        client.core.on_wait = self._announce_wait

    @property
    def node_option(self) -> str:
        """What a suggested command needs to reach this node: " --node URL", or nothing."""
        usual = saved.url if (saved := self.client.saved) else DEFAULT_URL
        return "" if self.client.url == usual else f" --node {shlex.quote(self.client.url)}"

    @property
    def decimals(self) -> int:
        offline = self._offline_decimals
        return self.client.genesis.decimals if offline is None else offline

    def go_offline(self, decimals: int, sender: bytes) -> None:
        """From now on, shows a transaction of `sender` without asking any node."""
        self._offline_decimals = decimals
        self.names = offline_names(self.client.keystore, sender)

    def say(self, *lines: str) -> None:
        """Prints what comes before the result. With --json, that goes to standard error."""
        say(*lines, err=self.as_json)

    def show(self, value: object, lines: Iterable[str]) -> None:
        """Prints `value` with --json, and otherwise `lines`."""
        if self.as_json:
            say_json(value)
        else:
            say(*lines)

    def conclude(self, value: object, lines: Iterable[str], exit_code: int = 0) -> NoReturn:
        """Prints the result as `show` does, and exits with this code even if printing fails."""
        with ignoring_output_errors():
            self.show(value, lines)
        raise click.exceptions.Exit(exit_code)

    def wallet(self, name: str) -> "InteractiveWallet":
        """Returns the wallet of a signing key. It asks for the password when it needs it."""
        from wallet import InteractiveWallet  # A command that only reads starts sooner without it.

        def ask(purpose: str) -> str:
            return self.password(wallet.key_name, purpose=purpose)

        wallet = InteractiveWallet(self.client, name, ask)
        return wallet

    def password(self, name: str, is_new: bool = False, purpose: str = "") -> str:
        if self._password_file:
            return read_password(self._password_file)
        prompt = f"{'Choose a password' if is_new else 'Password'} for {name}"
        prompt += printable(purpose and f", to {purpose}")
        return ask_secret(prompt, "--password-file", twice=is_new)

    def coins(self, units: int | str | None) -> str:
        return "" if units is None else format_coins(int(units), self.decimals)

    def units(self, coins: Decimal) -> str:
        """Returns an amount in base units, as --json prints it."""
        return str(to_units(coins, self.decimals, may_be_zero=True))

    def time(self, time_ms: int) -> str:
        return format_time(time_ms, self.zone)

    def name(self, address: str | None) -> str:
        return self.names.name(address) if address else ""

    def key_names(self, keys: Sequence[str], account: str) -> dict[str, KeyName]:
        """Returns what to call an account's keys. It asks the node, so call it only for output."""
        if self._offline_decimals is None:
            return self.client.key_names(keys, account)
        return name_keys_offline(self.names, keys, account)

    def sentence(self, words: Phrase) -> str:
        return as_text(words, self.names, self.decimals, self.zone, self._key_name)

    def order(self, what: "wire.Fields | ReviewItem") -> str:
        """Returns what a transaction or a queued payment asks for, in words."""
        return order_in_words(what, self.coins, self.name, self._key_name)

    def summary(self, fields: wire.Fields) -> str:
        """Returns a transaction and its memo in one line."""
        return self.order(fields) + (f'  "{fields.memo}"' if fields.memo else "")

    def _key_name(self, key: Key) -> str:
        return self.key_names([key.address], key.account)[key.address].text

    def _announce_wait(self, seconds: float) -> None:
        if sys.stderr.isatty():
            note(f"Waiting up to {seconds:g} s for a node at {self.client.url} ...")
