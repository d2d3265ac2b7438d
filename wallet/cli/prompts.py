"""Prompts for passwords and confirmations, and the password file that replaces a prompt."""

import warnings
from pathlib import Path

import click

from wallet.cli.output import note
from wallet.errors import BadInput, LullError
from wallet.files import read_secret


def read_password(path: Path) -> str:
    if password := read_secret(path).partition("\n")[0]:
        return password
    raise BadInput(
        f"The password file {path} is empty, or its first line is. Put the password on that line."
    )


def ask_secret(prompt: str, option: str, twice: bool = False) -> str:
    """Returns a secret typed at a hidden prompt. `option` is the alternative for scripts."""
    try:
        with warnings.catch_warnings(action="ignore"):  # getpass warns if its input is a pipe.
            return str(click.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))
    except click.Abort:
        raise BadInput(f"Nothing was typed. Without a terminal, use {option}.") from None


def confirm(question: str, otherwise: str) -> None:
    """Raises unless the answer is yes. `otherwise` says what is then left undone."""
    try:
        is_confirmed = click.confirm(question, err=True)
    except click.Abort:
        note("")
        raise BadInput(f"No answer was given, so {otherwise}. --yes skips the question.") from None
    if not is_confirmed:
        raise LullError(f"{otherwise.capitalize()}, as you chose.", code="declined")
