"""What the commands that write a report have in common."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click

from wallet.books.periods import Period, misdating, period_of
from wallet.cli.files import PATH, writing
from wallet.cli.output import say
from wallet.cli.progress import counting, progress_bar
from wallet.cli.session import Session
from wallet.errors import BadInput
from wallet.tables.spreadsheet import save_rows, write_rows

T = TypeVar("T")

since_option = click.option(
    "--since", metavar="WHEN", help="Such as 2027-01-31 or 2027-01-31T09:00."
)
until_option = click.option(
    "--until", metavar="WHEN", help="A date includes the whole of that day."
)
out_option = click.option("--out", type=PATH, metavar="FILE", help="Save it in a new file.")


def begin_report(
    session: Session, since: str | None, until: str | None, out: Path | None
) -> Period:
    period = period_of(since, until, session.zone)
    if out and out.exists():
        raise BadInput(f"{out} exists, and is never overwritten. Name a new file.")
    if warning := misdating(session.client.status(), period):
        say(f"Warning: {warning}", err=True)
    return period


def with_progress(items: Iterable[T], title: str, out: Path | None) -> Iterator[T]:
    if not out and sys.stdout.isatty():  # The report is its own progress.
        yield from items
        return
    with progress_bar(title, None) as advance:
        yield from counting(items, advance)


def put_rows(rows: Iterable[Sequence[object]], out: Path | None) -> None:
    if out:
        with writing(out):
            save_rows(out, rows)
    else:
        write_rows(sys.stdout, rows)
