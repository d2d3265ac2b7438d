"""Asks for a recovery phrase at a terminal, where it may come on several lines."""

import os
import select
import sys
import termios

import click

from wallet.files import MAX_SECRET_BYTES
from wallet.keys.phrases import MAX_WORDS, words_of

_PROMPT = f"Recovery phrase (end one of under {MAX_WORDS} words with an empty line): "
_PASTE_GAP_SECONDS = 0.1
_LOCAL_MODES = 3


def ask_phrase() -> str:
    """Reads standard input, which must be a terminal, and echoes nothing.

    A line end alone does not end the phrase: the first half of one in sixteen is itself a phrase,
    of another key. `getpass` will not do, since it throws away what was pasted after a line.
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
    _turn_off(terminal, termios.ICANON)  # Otherwise a last line with no end would not show.
    is_waiting = bool(select.select([terminal], [], [], _PASTE_GAP_SECONDS)[0])
    termios.tcsetattr(terminal, termios.TCSANOW, by_lines)
    return is_waiting


def _turn_off(terminal: int, mode: int) -> None:
    settings = termios.tcgetattr(terminal)
    settings[_LOCAL_MODES] &= ~mode
    termios.tcsetattr(terminal, termios.TCSANOW, settings)
