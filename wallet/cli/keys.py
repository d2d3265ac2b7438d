"""The `key` commands, which make, restore, list and remove signing keys."""

import os
import select
import sys
import termios
from contextlib import suppress
from pathlib import Path

import click

from wallet import NewKey
from wallet.cli import options
from wallet.cli.command import FILE, group
from wallet.cli.other_accounts import note_other_accounts, signs_for_lines
from wallet.cli.output import abandon_output, columns, note, say
from wallet.cli.prompts import ask_secret, confirm, read_password
from wallet.cli.session import Session
from wallet.cli.signers import out_option, save_for_approval
from wallet.errors import BadInput, LullError
from wallet.files import MAX_SECRET_BYTES, read_secret
from wallet.home.phrases import MAX_WORDS, key_seed_of, new_phrase, words_of

_WARNING = (
    "Write the phrase down now and keep it secret. It is not stored and is never shown again. "
    "A lost phrase cannot be recovered."
)
_PHRASE_UNSEEN = (
    "The new key is stored and may already sign, but its phrase may not have been shown. "
    "Run `lull-wallet key rotate` again, and keep that phrase."
)

_PROMPT = f"Recovery phrase (end one of under {MAX_WORDS} words with an empty line): "
_PASTE_GAP_SECONDS = 0.1
_LOCAL_MODES = 3
_ADVICE_SECONDS = 3


@group()
def key() -> None:
    """Make, restore and manage your signing keys.

    Each signing key begins with an account of its own. It is stored in the wallet's home directory,
    encrypted with a password.
    """


@key.command()
@click.argument("name")
def new(session: Session, name: str) -> None:
    """Make a signing key called NAME, and show its recovery phrase once.

    \b
    Example:
      lull-wallet key new treasury
    """
    keystore, phrase = session.client.keystore, new_phrase()
    keystore.check_free(name)
    keystore.check_is_no_contact(name)
    _check_the_phrase_can_be_shown()
    address = keystore.add(name, key_seed_of(phrase), session.password(name, is_new=True))
    lines = [f"Made the key {name.lower()}: {address}", "", "Its recovery phrase:", *_rows(phrase)]
    try:
        if session.as_json:
            note(_WARNING)
        fields = {"name": name.lower(), "address": address, "phrase": phrase}
        session.show(fields, [*lines, "", _WARNING])
    except BaseException as error:
        keystore.remove(name)
        if not isinstance(error, OSError):
            raise
        abandon_output(sys.stdout)
        failed = f"The phrase could not be printed ({error.strerror}), so no key was kept."
        raise LullError(failed, code="file_error") from None


@key.command()
@click.argument("name")
@out_option
@options.timeout()
def rotate(session: Session, name: str, out: Path | None, timeout: float) -> None:
    """Replace the signing key NAME with a new one, and show the new phrase once.

    The account keeps its address, and the old key can no longer sign for it. The wallet keeps the
    old key as NAME.old1, in case the ledger is restored from a backup.

    \b
    Example:
      lull-wallet key rotate treasury
    """
    _check_the_phrase_can_be_shown()
    client, fields = session.client, dict[str, object]()
    client.keystore.check_has(name)
    wallet, old = session.wallet(name), client.keystore.key_address(name)

    def show(new: NewKey) -> None:
        fields.update(name=new.name, address=new.address, phrase=new.phrase)
        restore = f"To restore it, run: lull-wallet key import {new.name} --account {new.address}"
        # With --json the phrase goes only into the result, since standard error is often logged.
        if not session.as_json:
            say("The new key's recovery phrase:", *_rows(new.phrase), "")
        session.say(_WARNING, restore)

    try:
        signed = wallet.rotate(show, or_sign=bool(out), timeout=timeout)
        if signed and out:
            save_for_approval(session, out, signed, fields)
        if session.as_json:  # This holds the phrase, so a failure to print it must not pass.
            session.show(fields | {"sent": True}, [])
        else:
            done = f"Replaced the key of {wallet.address}. The old key can no longer sign for it."
            session.conclude(fields, ["", done])
    except LullError as error:
        if fields and session.as_json:
            error.add_note(_PHRASE_UNSEEN)
        raise
    except OSError as error:
        if not fields:
            raise
        abandon_output(sys.stdout)
        failed = f"A write failed ({error.strerror})."
        raise LullError(f"{failed} {_PHRASE_UNSEEN}", code="file_error") from None
    finally:
        with suppress(LullError):
            others = [each for each in client.api.signs_for(old) if each != wallet.address]
            if lines := signs_for_lines(session, old, others):
                note(*lines, "A rotation leaves those. Change each with `signers set`.")


def _rows(phrase: str) -> list[str]:
    words = phrase.split()
    return ["  " + " ".join(words[at : at + 8]) for at in range(0, len(words), 8)]


def _check_the_phrase_can_be_shown() -> None:
    if sys.stdout is None:
        raise BadInput("Standard output is closed, so the phrase would be lost. No key was made.")


@key.command(name="import")
@click.argument("name")
@click.option("--phrase-file", type=FILE, help="Read the phrase from this file.")
@click.option(
    "--account", metavar="ADDRESS", help="The account of a key that came from a rotation."
)
def import_key(session: Session, name: str, phrase_file: Path | None, account: str | None) -> None:
    """Restore a signing key from its recovery phrase, and call it NAME.

    Type the phrase when asked, pipe it in, or give --phrase-file.
    """
    keystore = session.client.keystore
    keystore.check_free(name)
    owner = "" if account is None else session.client.core.address_offline(account)
    if phrase_file:
        phrase = read_secret(phrase_file)
    elif sys.stdin.isatty():
        phrase = _ask_phrase()
    else:
        phrase = sys.stdin.buffer.read(MAX_SECRET_BYTES).decode(errors="replace")
    seed = key_seed_of(phrase)
    address = keystore.add(name, seed, session.password(name, is_new=True), owner)
    session.show(
        {"name": name.lower(), "address": address}, [f"Restored {name.lower()}: {address}"]
    )
    with suppress(LullError):  # A key can be restored without a node.
        session.client.core.transport.timeout = _ADVICE_SECONDS
        if keystore.key_address(name) not in session.client.signers(address).keys:
            note(f"Warning: this key does not sign for {address} at present.")
        note_other_accounts(session, name)


@key.command(name="list")
def list_keys(session: Session) -> None:
    """List your signing keys and their addresses."""
    keystore = session.client.keystore
    keys, rows = [], []
    for name in keystore.names():
        address, own = keystore.address(name), keystore.key_address(name)
        keys.append({"name": name, "address": address} | ({"key": own} if own != address else {}))
        rows.append([name, address, f"signs as {own}" if own != address else ""])
    none = "There are no keys yet. Make one with `lull-wallet key new NAME`."
    session.show(keys, columns(rows) or [none])


@key.command()
@options.who("name")
def address(session: Session, name: str) -> None:
    """Print the address of a signing key, a contact or a dev account.

    By default NAME is the sender that `lull-wallet use` saved.
    """
    found = session.client.names.address(name)
    session.show({"name": name.lower(), "address": found}, [found])


@key.command()
@click.argument("name")
@click.option(
    "--new-password-file",
    type=FILE,
    help="Read the new password from this file, instead of asking.",
)
def passwd(session: Session, name: str, new_password_file: Path | None) -> None:
    """Change a signing key's password. Its address and phrase stay the same."""
    keystore = session.client.keystore
    address, old = keystore.address(name), session.password(name)
    if new_password_file:
        chosen = read_password(new_password_file)
    else:
        keystore.unlock(name, old)  # Catch a wrong password before asking for the new one.
        chosen = ask_secret(f"New password for {name}", "--new-password-file", twice=True)
    session.client.change_password(name, old, chosen)
    warning = "A copy of its file from before still opens with the old one."
    done = f"Changed the password of {name.lower()}. {warning}"
    session.show({"name": name.lower(), "address": address}, [done])


@key.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Delete the key without checking for funds.")
@options.yes
def remove(session: Session, name: str, force: bool, yes: bool) -> None:
    """Delete a signing key that has no funds, and signs for no account.

    Only its recovery phrase can bring it back.
    """
    client, name = session.client, name.lower()
    client.keystore.check_has(name)
    try:
        if not force:
            client.check_key_is_unused(name)
    except LullError as error:
        if error.code != "key_in_use":
            error.add_note("The key was kept, since it may have funds. --force does not check.")
        raise
    if not yes:
        confirm(f"Only its phrase can bring {name} back. Remove it?", "the key was kept")
    client.remove_key(name, force=force)
    session.show({"name": name}, [f"Removed {name}. Its phrase restores it, with `key import`."])


def _ask_phrase() -> str:
    """Returns a recovery phrase that is typed or pasted at the terminal, without echoing it.

    A newline alone does not end the phrase, because for one phrase in sixteen the first half is
    itself a valid phrase, of another key. `getpass` cannot be used, since it discards whatever was
    pasted after the first line.
    """
    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    try:
        _turn_off(terminal, termios.ECHO)
        click.echo(_PROMPT, nl=False, err=True)
        typed = ""
        while len(typed) < MAX_SECRET_BYTES and (line := os.read(terminal, MAX_SECRET_BYTES)):
            typed += line.decode(errors="replace")
            words = len(words_of(typed))
            if typed.endswith("\n") and words >= MAX_WORDS:
                break
            if words and typed.endswith("\n\n") and not _is_still_pasting(terminal):
                break
        return typed
    finally:
        # Whatever else was pasted must reach neither the password prompt nor the shell.
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
        click.echo(err=True)


def _is_still_pasting(terminal: int) -> bool:
    by_lines = termios.tcgetattr(terminal)
    _turn_off(terminal, termios.ICANON)  # Or `select` would miss a line with no newline.
    is_waiting = bool(select.select([terminal], [], [], _PASTE_GAP_SECONDS)[0])
    termios.tcsetattr(terminal, termios.TCSANOW, by_lines)
    return is_waiting


def _turn_off(terminal: int, mode: int) -> None:
    settings = termios.tcgetattr(terminal)
    settings[_LOCAL_MODES] &= ~mode
    termios.tcsetattr(terminal, termios.TCSANOW, settings)
