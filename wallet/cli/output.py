"""The wallet's printing. All text is escaped here, so that none can control the terminal."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

import click
import msgspec

from chain.outcome import Outcome
from chain.text.display import printable
from wallet.errors import LullError, NotKnownYet, NotPaid


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def note(*lines: str) -> None:
    """Prints to standard error. If that fails, the command goes on, as money may have moved."""
    try:
        say(*lines, err=True)
    except OSError:
        abandon_output(sys.stderr)


def say_json(value: object) -> None:
    # The standard encoder writes ASCII alone, with everything else escaped.
    click.echo(json.dumps(msgspec.to_builtins(value)))


@contextmanager
def ignoring_output_errors() -> Iterator[None]:
    """Keeps a full disk or a closed pipe from changing the exit code, as money may have moved."""
    try:
        yield
    except OSError as error:
        abandon_output(sys.stdout)
        note(f"The result could not be printed ({error.strerror}). The exit code stands.")


def abandon_output(stream: IO[str]) -> None:
    """Discards further output, so that the flush at exit cannot fail and set the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def facts(pairs: Mapping[str, object]) -> list[str]:
    """Returns an aligned line for each label and value, leaving out empty values."""
    return columns(
        [("", name, str(value)) for name, value in pairs.items() if value not in (None, "")]
    )


def columns(rows: Iterable[Sequence[str]]) -> list[str]:
    """Returns the rows as lines, with their columns aligned."""
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


@ignoring_output_errors()
def show_error(error: LullError, as_json: bool) -> None:
    prefix = "" if isinstance(error, NotPaid | NotKnownYet) else "Error: "
    first, *rest = lines_of(error)
    note(prefix + first, *rest)
    if as_json:
        say_json(error_fields(error))


def lines_of(error: LullError) -> list[str]:
    """Returns an error's message, and then the notes that the command has added.

    A message of one line stays on one line with its first note, for a script's log.
    """
    notes = [printable(each) for each in getattr(error, "__notes__", ())]
    if len(error.lines) == 1 and notes:
        return [f"{error.lines[0]} {notes[0]}", *notes[1:]]
    return [*error.lines, *notes]


def error_fields(error: LullError) -> dict[str, object]:
    """Returns an error as --json prints it."""
    fields = msgspec.to_builtins(error.receipt) if error.receipt else {}
    fields |= {name: value for name in ("hash", "key") if (value := getattr(error, name))}
    if error.key and isinstance(error, NotPaid | NotKnownYet):
        if error.code in list(Outcome):  # Also if the failure was foreseen and nothing was sent.
            fields["outcome"] = error.code
        fields["payment"] = "not_paid" if isinstance(error, NotPaid) else "not_known_yet"
    detail = "\n".join(lines_of(error))
    return {**fields, "code": str(error.code), "detail": detail, "retryable": error.retryable}


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Shows a progress bar at a terminal, and yields the function that updates it."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
