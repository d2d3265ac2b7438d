"""`balances` and `journal`: the whole ledger, for an auditor."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from chain.address import LENGTH
from chain.display import printable
from wallet.books.balances import AccountBalance
from wallet.books.layouts import balance_rows, hledger_text, journal_rows, with_total
from wallet.cli.files import writing
from wallet.cli.options import with_session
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
from wallet.files import write_whole


@click.command()
@click.option("--at", metavar="WHEN", help="A date means the end of that day. By default, now.")
@click.option("--csv", "as_csv", is_flag=True, help="As CSV, as --out is too.")
@out_option
@with_session
def balances(session: Session, at: str | None, as_csv: bool, out: Path | None) -> None:
    """List every account, with what it has in holds. The total is the supply."""
    if (as_csv or out) and session.as_json:
        raise BadInput("Give either --json, or --csv or --out.")
    begin_report(session, None, at, out)
    accounts = with_progress(session.client.balances(at, session.zone), "Accounts", out)
    if as_csv or out:
        put_rows(balance_rows(accounts), out)
    else:
        sys.stdout.writelines((_as_json if session.as_json else _as_table)(session, accounts))


@click.command()
@since_option
@until_option
@click.option(
    "--format", "layout", type=click.Choice(["hledger", "csv"], case_sensitive=False), required=True
)
@click.option(
    "--no-opening",
    is_flag=True,
    help="Leave out the opening balances, to continue the journal of the period before.",
)
@out_option
@with_session
def journal(
    session: Session,
    since: str | None,
    until: str | None,
    layout: str,
    no_opening: bool,
    out: Path | None,
) -> None:
    """Write the whole ledger as double entries, with fees, holds and opening balances."""
    if session.as_json:
        raise BadInput("A journal is for hledger or is CSV, so it takes no --json.")
    begin_report(session, since, until, out)
    zone, opening = session.zone, not no_opening
    entries = session.client.journal(since, until, zone, opening=opening)
    entries = with_progress(entries, "Entries", out)
    if layout == "csv":
        put_rows(journal_rows(entries, zone), out)
    elif out:
        with writing(out):
            write_whole(out, map(str.encode, hledger_text(entries, zone, opening)), private=False)
    else:
        sys.stdout.writelines(hledger_text(entries, zone, opening))


def _as_table(session: Session, accounts: Iterable[AccountBalance]) -> Iterator[str]:
    """No amount is wider than the supply, so the columns are known before the first row."""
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
    yield f'], "total": "{genesis.supply}"}}\n'  # The accounts have been checked against it.
