"""`history`: a list for the terminal, or a statement for a spreadsheet."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import dropwhile, islice, takewhile
from pathlib import Path

import click

from chain import wire
from chain.display import format_time
from chain.encoding import MAX_UINT
from wallet.books.statement import Line, misdating, statement
from wallet.cli.output import columns, say
from wallet.cli.session import PATH, Session, who_argument, with_session, writing
from wallet.errors import BadInput
from wallet.tables.spreadsheet import save_rows, text_cell, write_rows

DEFAULT_LIMIT = 50

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEADER = ("time", "counterparty", "amount", "fee", "memo", "balance", "kind", "outcome", "hash")


@click.command()
@who_argument()
@click.option("--csv", "as_csv", is_flag=True, help="A whole statement, with a running balance.")
@click.option(
    "--out", type=PATH, metavar="FILE", help="Save the statement in a new file, for Excel."
)
@click.option("--since", metavar="WHEN", help="Such as 2027-01-31 or 2027-01-31T09:00, in UTC.")
@click.option("--until", metavar="WHEN", help="A date includes the whole of that day.")
@click.option("--limit", type=click.IntRange(1), help=f"By default the newest {DEFAULT_LIMIT}.")
@with_session
def history(
    session: Session,
    who: str,
    as_csv: bool,
    out: Path | None,
    since: str | None,
    until: str | None,
    limit: int | None,
) -> None:
    """List what an account sent and received."""
    since_ms = _moment_ms(since, is_end=False) if since else 0
    until_ms = _moment_ms(until, is_end=True) if until else MAX_UINT
    if since_ms >= until_ms:
        raise BadInput("--since must come before --until.")
    if (as_csv or out) and (limit or session.as_json):
        raise BadInput("A statement is whole and is CSV, so it takes neither --limit nor --json.")
    if out and out.exists():
        raise BadInput(f"{out} exists, and is never overwritten. Name a new file.")
    address = session.client.names.address(who)
    if warning := misdating(session.client.status(), until_ms):
        say(f"Warning: {warning}", err=True)
    if as_csv or out:
        rows = _statement_rows(
            session,
            statement(session.client.api, session.client.genesis, address, since_ms, until_ms),
        )
        if out:
            with writing(out):
                save_rows(out, rows)
        else:
            write_rows(sys.stdout, rows)
        return
    limit = limit or DEFAULT_LIMIT
    newest = session.client.api.history(address, limit=min(limit + 1, wire.MAX_PAGE_ITEMS))
    before_end = dropwhile(lambda entry: entry.time_ms >= until_ms, newest)
    entries = list(
        islice(takewhile(lambda entry: entry.time_ms >= since_ms, before_end), limit + 1)
    )
    lines = columns(
        (
            format_time(each.time_ms),
            f"block {each.height}",
            each.hash,
            each.outcome,
            session.summary(each),
        )
        for each in entries[:limit]
    )
    if len(entries) > limit:
        click.echo(f"These are the newest {limit:,}. For more, use --limit or --csv.", err=True)
    session.show(entries[:limit], lines or ["Nothing was sent or received."])


def _statement_rows(session: Session, lines: Iterable[Line]) -> Iterator[Sequence[str]]:
    yield _HEADER
    for line in lines:
        time = format_time(line.time_ms).removesuffix(" UTC")
        amount, fee, balance = map(session.coins, (line.amount, line.fee, line.balance))
        texts = map(text_cell, (line.kind, line.outcome, line.hash))
        yield time, text_cell(line.counterparty), amount, fee, text_cell(line.memo), balance, *texts


def _moment_ms(text: str, is_end: bool) -> int:
    bare = re.sub(r"(?i)\s*UTC$", "", text.strip())  # As `history` prints it.
    try:
        moment = datetime.fromisoformat(bare)
    except ValueError:
        raise BadInput(
            f"{text!r:.40} is not a time such as 2027-01-31 or 2027-01-31T09:00."
        ) from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    is_whole_day = len(bare) <= len(date.max.isoformat())
    return (since_epoch + timedelta(days=is_end and is_whole_day)) // timedelta(milliseconds=1)
