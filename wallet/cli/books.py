"""The commands `history`, `balances` and `journal`, which write reports for bookkeeping."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, TypeVar

import click

from chain.address import LENGTH
from chain.api import wire
from chain.text.display import printable
from wallet.books.balances import AccountBalance
from wallet.books.layouts import (
    balance_rows,
    hledger_text,
    journal_rows,
    statement_rows,
    with_total,
)
from wallet.books.periods import Period, misdating, period_of
from wallet.cli import options
from wallet.cli.command import command
from wallet.cli.output import columns, note, progress_bar
from wallet.cli.session import Session
from wallet.errors import BadInput
from wallet.files import write_whole, writing
from wallet.tables.spreadsheet import save_rows, write_rows

DEFAULT_LIMIT = 50
_ITEMS_PER_UPDATE = 500

T = TypeVar("T")

since_option = click.option(
    "--since", metavar="WHEN", help="Start at this date or time, such as 2027-01-31T09:00."
)
until_option = click.option(
    "--until", metavar="WHEN", help="End at this date or time. A date includes that whole day."
)
out_option = options.out("Save to this new file.")


@command()
@click.option(
    "--at",
    metavar="WHEN",
    help="Show the balances at this time, or at the end of this date. By default, now.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV. --out always writes CSV.")
@out_option
def balances(session: Session, at: str | None, as_csv: bool, out: Path | None) -> None:
    """List every account's balance, and the coins that it has in holds.

    The total always equals the chain's supply.

    \b
    Example:
      lull-wallet balances --at 2027-01-31 --out january.csv
    """
    if (as_csv or out) and session.as_json:
        raise BadInput("Give either --json, or --csv or --out.")
    _begin_report(session, None, at)
    accounts = _with_progress(session.client.balances(at, session.zone), "Accounts", out)
    if as_csv or out:
        _put_rows(balance_rows(accounts), out)
    else:
        sys.stdout.writelines((_as_json if session.as_json else _as_table)(session, accounts))


@command()
@since_option
@until_option
@click.option(
    "--format",
    "layout",
    type=click.Choice(["hledger", "csv"], case_sensitive=False),
    required=True,
    help="Write a journal for the hledger accounting tool, or CSV.",
)
@click.option(
    "--no-opening",
    is_flag=True,
    help="Leave out the opening balances, to continue the journal of the period before.",
)
@out_option
def journal(session: Session, layout: str, no_opening: bool, out: Path | None, **when: Any) -> None:
    """Export the whole ledger as double-entry bookkeeping.

    The journal has every payment, fee and hold of the period, after the opening balances.

    \b
    Example:
      lull-wallet journal --format hledger --since 2027-01-01 --out 2027.journal
    """
    if session.as_json:
        raise BadInput("`journal` has no JSON output. Leave out --json.")
    _begin_report(session, **when)
    zone, opening = session.zone, not no_opening
    entries = session.client.journal(**when, timezone=zone, opening=opening)
    entries = _with_progress(entries, "Entries", out)
    if layout == "csv":
        _put_rows(journal_rows(entries, zone), out)
    elif out:
        with writing(out):
            write_whole(out, map(str.encode, hledger_text(entries, zone, opening)), private=False)
    else:
        sys.stdout.writelines(hledger_text(entries, zone, opening))


def _as_table(session: Session, accounts: Iterable[AccountBalance]) -> Iterator[str]:
    """Yields the table's lines. No amount is wider than the supply, which sets the widths."""
    genesis = session.client.genesis
    width = max(len("balance"), len(str(genesis.supply)) + 1, genesis.decimals + 2)

    def line(address: str, balance: str, held: str, name: str) -> str:
        text = f"{address:{LENGTH}}  {balance:>{width}}  {held:>{width}}  {name}"
        return printable(text).rstrip() + "\n"

    yield line("address", "balance", "held", "name")
    for each in with_total(accounts):
        name = each.name if each.address else f"{each.total:f} in all, which is the supply"
        yield line(each.address or "total", f"{each.balance:f}", f"{each.held:f}", name)


def _as_json(session: Session, accounts: Iterable[AccountBalance]) -> Iterator[str]:
    genesis = session.client.genesis
    yield '{"accounts": ['
    for number, each in enumerate(accounts):
        balance, held = session.units(each.balance), session.units(each.held)
        fields = {"address": each.address, "name": each.name, "balance": balance, "held": held}
        yield ", " * bool(number) + json.dumps(fields)
    yield f'], "total": "{genesis.supply}"}}\n'  # `balances` has checked that they add up.


@command()
@options.who()
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print a full statement as CSV, with a running balance."
)
@out_option
@since_option
@until_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"List the newest N entries. By default {DEFAULT_LIMIT}.",
)
def history(
    session: Session, who: str, as_csv: bool, out: Path | None, limit: int | None, **when: Any
) -> None:
    """List what an account sent and received, newest first.

    WHO is a name or an address. By default it is the sender that `lull-wallet use` saved. --csv and
    --out write a full statement for a spreadsheet.

    \b
    Examples:
      lull-wallet history alice
      lull-wallet history alice --since 2027-01-01 --until 2027-01-31 --out january.csv
    """
    if (as_csv or out) and (limit or session.as_json):
        raise BadInput(
            "--csv and --out write a full statement as CSV. Leave out --limit and --json."
        )
    client, period = session.client, _begin_report(session, **when)
    address = client.names.address(who)
    if as_csv or out:
        lines = client.statement(address, **when, timezone=session.zone)
        _put_rows(statement_rows(_with_progress(lines, "Lines", out), session.zone), out)
        return
    limit, end = limit or DEFAULT_LIMIT, when["until"] and client.api.moment(period.until_ms).cursor
    newest = client.api.history(address, limit=min(limit + 1, wire.MAX_PAGE_ITEMS), before=end)
    entries = list(
        islice(takewhile(lambda each: each.time_ms >= period.since_ms, newest), limit + 1)
    )
    if len(entries) > limit:
        note(f"These are the newest {limit:,}. For more, use --limit or --csv.")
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


def _begin_report(session: Session, since: str | None, until: str | None) -> Period:
    """Returns the report's period, and warns if the chain's clock has misdated any of it."""
    period = period_of(since, until, session.zone)
    if warning := misdating(session.client.status(), period):
        note(f"Warning: {warning}")
    return period


def _with_progress(items: Iterable[T], title: str, out: Path | None) -> Iterator[T]:
    if not out and sys.stdout.isatty():  # The printed rows already show the progress.
        yield from items
        return
    with progress_bar(title, None) as advance:
        count = 0
        for count, item in enumerate(items, 1):
            if count % _ITEMS_PER_UPDATE == 0:
                advance(count)
            yield item
        advance(count)


def _put_rows(rows: Iterable[Sequence[object]], out: Path | None) -> None:
    if out:
        with writing(out):
            save_rows(out, rows)
    else:
        write_rows(sys.stdout, rows)
