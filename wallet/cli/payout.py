"""`payout`: show the plan, ask, pay, and sum up."""

import sys
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import click

from chain.display import counted
from wallet import BadInput, LullError, NotKnownYet, Payout
from wallet.cli.advice import advise
from wallet.cli.files import PATH, read_file, writing
from wallet.cli.options import sender_option, timeout_option, with_session
from wallet.cli.output import say
from wallet.cli.payout_reading import advising_on_options, sheet_option
from wallet.cli.payout_reports import RESULTS_HEADER, preview, result_rows, summary
from wallet.cli.progress import progress_bar
from wallet.cli.prompts import confirm
from wallet.cli.session import Session
from wallet.payout.run import DEFAULT_TIMEOUT_SECONDS, results_so_far
from wallet.tables.spreadsheet import save_rows

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
progress_timeout_option = timeout_option(
    DEFAULT_TIMEOUT_SECONDS, "How long to go without progress."
)

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


@click.command()
@click.argument("path", metavar="FILE", type=PATH)
@sender_option()
@click.option("--run", "name", metavar="NAME", required=True, help="Use it again for a rerun.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and pay nothing.")
@yes_option
@click.option("--again", is_flag=True, help="Pay, although another run or key has paid the same.")
@click.option("--results", type=PATH, metavar="FILE", help="Write each row's result as CSV.")
@click.option(
    "--decimal-mark",
    type=click.Choice(list(_MARKS)),
    metavar="point|comma",
    help="Settles amounts such as 1,500.",
)
@click.option("--to-column", metavar="COLUMN", help="The recipients: a title, or a number from 1.")
@click.option(
    "--amount-column",
    metavar="COLUMN",
    help="The amounts, likewise. Its cells are never joined to their neighbours.",
)
@click.option("--memo-column", metavar="COLUMN", help="The memos, if their title is not `memo`.")
@click.option(
    "--ignore-column",
    "ignore_columns",
    metavar="COLUMN",
    multiple=True,
    help="Take no notice of a column, such as a status. May be repeated.",
)
@click.option("--encoding", metavar="NAME", help="For a code page other than Windows-1252.")
@sheet_option
@progress_timeout_option
@with_session
def payout(
    session: Session,
    path: Path,
    sender: str,
    name: str,
    dry_run: bool,
    yes: bool,
    again: bool,
    results: Path | None,
    decimal_mark: str | None,
    timeout: float,
    **reading: Any,
) -> None:
    """Pay every row of a CSV or .xlsx file exactly once. To run it again is always safe."""
    if results:
        _check_may_write(results)
    reading["decimal_mark"] = _MARKS.get(decimal_mark or "")
    options = {option: value for option, value in reading.items() if value}
    options["keep_other_columns"] = bool(results)
    with advising_on_options():
        planned = Payout(
            session.wallet(sender), path, name, again=again, timeout=timeout, **options
        )
    pay_and_show(session, planned, dry_run=dry_run, ask=not yes, results=results)


def pay_and_show(
    session: Session,
    planned: Payout,
    *,
    ask: bool,
    dry_run: bool = False,
    results: Path | None = None,
) -> NoReturn:
    file, plan, released = planned.file, planned.plan, planned.released
    figures, lines = preview(session, planned.wallet.address, file, plan)
    if dry_run:
        if results:
            rows = result_rows(session, file, plan.rows, results_so_far(plan), "due")
            with writing(results):
                save_rows(results, rows, overwrite=True)
        session.conclude(figures, [*lines, "This is a dry run. Nothing was paid."])
    # With nothing to agree to, the outcome comes first, where it cannot be missed.
    plan_first, plan_last = (lines, []) if plan.due or plan.corrected else ([], lines)
    for line in plan_first:
        say(line, err=session.as_json)
    # A replay is itself the decision about its rows, so a script is asked only about further ones.
    is_decided = bool(released) and len(plan.due) <= len(released) and not sys.stdin.isatty()
    if ask and (plan.due or plan.corrected) and not is_decided:
        confirm(f"Pay {counted(len(plan.due), 'row')}?", "nothing was paid")
    run = planned.start()
    stopped: LullError | None = None
    with progress_bar("Paying", len(file.rows)) as run.on_progress:
        run.on_held = _announce
        try:
            planned.pay()
        except LullError as error:
            advise(error, session.client.url)
            stopped = error
        except (KeyboardInterrupt, OSError) as error:
            stopped = NotKnownYet(f"The run was interrupted. {error}".strip())
    try:
        if results:
            rows = result_rows(session, file, run.rows, run.results, "not_known_yet")
            save_rows(results, rows, overwrite=True)
    except OSError as error:
        say(f"Cannot write {results}: {error.strerror}. A rerun writes it again.", err=True)
    value, lines, exit_code = summary(session, file, run, stopped)
    session.conclude(value | {"reading": figures["reading"]}, lines + plan_last, exit_code)


def _check_may_write(results: Path) -> None:
    if not results.parent.is_dir():
        raise BadInput(f"There is no directory {results.parent} for the results.")
    header = ",".join(RESULTS_HEADER).encode("utf-8-sig")
    if results.exists() and read_file(results, len(header))[: len(header)] not in (header, b""):
        raise BadInput(f"{results} exists, and only an earlier results file is overwritten.")


@cache
def _announce(holder: str) -> None:
    say(f"Waiting for the run's lease, which {holder} holds.", err=True)
