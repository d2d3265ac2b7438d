"""`history`: a list for the terminal, or a statement for a spreadsheet."""

from collections.abc import Sequence
from itertools import islice, takewhile
from pathlib import Path

import click

from chain import wire
from wallet.books.layouts import statement_rows
from wallet.books.periods import Period
from wallet.cli.options import who_argument, with_session
from wallet.cli.output import columns, say
from wallet.cli.reports import (
    begin_report,
    out_option,
    put_rows,
    since_option,
    until_option,
    with_progress,
)
from wallet.cli.session import Session
from wallet.errors import BadInput

DEFAULT_LIMIT = 50


@click.command()
@who_argument()
@click.option("--csv", "as_csv", is_flag=True, help="A whole statement, with a running balance.")
@out_option
@since_option
@until_option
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
    if (as_csv or out) and (limit or session.as_json):
        raise BadInput("A statement is whole and is CSV, so it takes neither --limit nor --json.")
    client, period = session.client, begin_report(session, since, until, out)
    address = client.names.address(who)
    if as_csv or out:
        lines = client.statement(address, since, until, session.zone)
        put_rows(statement_rows(with_progress(lines, "Lines", out), session.zone), out)
        return
    limit, end = limit or DEFAULT_LIMIT, until and client.api.moment(period.until_ms).cursor
    newest = client.api.history(address, limit=min(limit + 1, wire.MAX_PAGE_ITEMS), before=end)
    entries = list(
        islice(takewhile(lambda each: each.time_ms >= period.since_ms, newest), limit + 1)
    )
    if len(entries) > limit:
        say(f"These are the newest {limit:,}. For more, use --limit or --csv.", err=True)
    rows = columns(_row(session, entry, address) for entry in entries[:limit])
    if client.genesis.fee_account == client.names.public(address) and not session.as_json:
        whole = entries if len(entries) <= limit else None
        rows.append(_fees_collected(session, address, period, whole))
    session.show(entries[:limit], rows or ["Nothing was sent or received."])


def _fees_collected(
    session: Session, address: str, period: Period, entries: Sequence[wire.Entry] | None
) -> str:
    if entries is None:
        return "It also collects every fee, which --csv lists."
    api = session.client.api
    ends = [api.moment(time_ms).cursor for time_ms in (period.since_ms, period.until_ms)]
    before, after = (int(api.balance(address, cursor).balance) for cursor in ends)
    collected = (
        after - before - sum(each.net_for(address) - each.fee_for(address) for each in entries)
    )
    return f"It also collected +{session.coins(collected)} in fees, which --csv lists."


def _row(session: Session, entry: wire.Entry, address: str) -> tuple[str, ...]:
    net, fee = entry.net_for(address), entry.fee_for(address)
    return (
        session.time(entry.time_ms),
        f"block {entry.height}",
        entry.hash,
        entry.outcome,
        f"{'+' if net > 0 else ''}{session.coins(net)}",
        f"fee {session.coins(fee)}" if fee else "",
        session.summary(entry),
    )
