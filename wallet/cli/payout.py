"""The `payout` command, which shows its plan, asks, pays, and reports each row's result."""

import errno
import sys
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from heapq import merge
from operator import attrgetter
from pathlib import Path
from typing import Any, NoReturn

import click

from chain.address import format_address
from chain.text.cells import text_cell
from chain.text.display import counted, cut_short, local_time, printable
from chain.transaction import Acquire, Release, Transfer
from wallet import BadInput, CheckFailed, FencedOut, LeaseHeld, LullError, NotKnownYet, Payout
from wallet.cli import options
from wallet.cli.advice import advise
from wallet.cli.command import FILE, command
from wallet.cli.files import read_file
from wallet.cli.output import error_fields, facts, lines_of, note, progress_bar, show_error
from wallet.cli.payout_reading import reading_figures, reading_lines, reading_notes
from wallet.cli.prompts import confirm
from wallet.cli.session import Session
from wallet.errors import unless_forbidden
from wallet.payout.plan import Plan, left_out_in_queue
from wallet.payout.reader.rows import PayoutFile, Row, lease_resource
from wallet.payout.reader.unread import settling_options
from wallet.payout.run import (
    DEFAULT_TIMEOUT_SECONDS,
    RowResult,
    Run,
    StoppedHalfway,
    results_so_far,
)
from wallet.tables.spreadsheet import save_rows

progress_timeout_option = options.timeout(
    "Give up after this long without progress.", DEFAULT_TIMEOUT_SECONDS
)

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}

RESULTS_HEADER = ("line", "id", "to", "amount", "memo", "result", "reason", "hash", "height", "key")

_LATER_TITLES = ("time", "to_name")  # A results file from before they were added lacks them.
_LINES_LISTED = 10


@command()
@click.argument("path", metavar="FILE", type=FILE)
@options.sender()
@click.option(
    "--run",
    metavar="NAME",
    required=True,
    help="A name for this payout. Use the same name to resume it.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan, and pay nothing.")
@options.yes
@click.option(
    "--again", is_flag=True, help="Pay even if another run or signing key has paid the same rows."
)
@click.option("--results", type=FILE, help="Write each row's result to this CSV file.")
@click.option(
    "--decimal-mark",
    type=click.Choice(list(_MARKS)),
    metavar="point|comma",
    help="The file's decimal mark, which decides whether 1,500 means 1500 or 1.5.",
)
@options.column("to", "The column of recipients, by title or number (from 1).")
@options.column(
    "amount",
    "The column of amounts, by title or number. Its cells are never joined to their neighbours.",
)
@options.column("memo", "The column of memos, if its title is not `memo`.")
@click.option(
    "--only",
    metavar="COLUMN=VALUE",
    multiple=True,
    help="Pay only the rows with this value, as in Status=pending. May be repeated.",
)
@click.option(
    "--ignore-column",
    "ignore_columns",
    metavar="COLUMN",
    multiple=True,
    help="Ignore a column that has no bearing on the payments, such as notes. May be repeated.",
)
@options.encoding
@options.sheet
@progress_timeout_option
def payout(session: Session, sender: str, run: str, dry_run: bool, yes: bool, **given: Any) -> None:
    """Pay every row of a CSV or .xlsx file exactly once.

    FILE needs a column of recipients and a column of amounts, such as `to` and `amount`. The
    command shows its plan and asks before it pays. If it is interrupted, run it again with the same
    --run, and it pays only the rows that are left.

    Any other column could change who should be paid, unless it is a plain label such as a name. The
    command asks about such a column. With --yes, name it in --only or --ignore-column.

    A row that cannot be paid is parked, which means set aside for `lull-wallet review`.

    \b
    Example:
      lull-wallet payout wages.csv --from alice --run wages-2027-01 --dry-run
    """
    if results := given.pop("results"):
        _check_may_write(results)
    given["decimal_mark"] = _MARKS.get(given["decimal_mark"])
    given = {option: value for option, value in given.items() if value != ""}
    can_ask = not yes and sys.stdin.isatty()  # A `yes` from a pipe has seen no values.
    given |= {"keep_other_columns": bool(results), "defer_unread": dry_run or can_ask}
    planned = Payout(session.wallet(sender), run=run, **given)
    pay_and_show(session, planned, dry_run=dry_run, ask=not yes, results=results)


def pay_and_show(
    session: Session,
    planned: Payout,
    *,
    ask: bool,
    dry_run: bool = False,
    results: Path | None = None,
) -> NoReturn:
    """Shows the plan, asks if `ask` is true, pays, and exits with a summary."""
    file, plan, released = planned.file, planned.plan, planned.released
    figures, lines = _preview(session, planned.wallet.address, file, plan)
    if dry_run:
        _end_dry_run(session, planned, figures, lines, results)
    # If there is nothing to confirm, print the outcome before the plan, so that it is not missed.
    has_question = plan.due or plan.corrected or file.reading.unread
    plan_first, plan_last = (lines, []) if has_question else ([], lines)
    session.say(*plan_first)
    if file.reading.unread:
        _ask_about_unread_columns(file)
        planned.ignore_unread_columns()
    # A script that runs `review replay` has already chosen those rows. Ask only if more are due.
    is_decided = bool(released) and len(plan.due) <= len(released) and not sys.stdin.isatty()
    if ask and (plan.due or plan.corrected) and not is_decided:
        confirm(f"Pay {counted(len(plan.due), 'row')}?", "nothing was paid")
    run = planned.start()
    stopped: LullError | None = None
    with progress_bar("Paying", len(plan.rows)) as run.on_progress:
        run.on_held = _announce
        try:
            planned.pay()
        except LullError as error:
            advise(error, session.client.url, session.node_option)
            stopped = error
        except (KeyboardInterrupt, OSError) as error:
            stopped = NotKnownYet(f"The run was interrupted. {error}".strip())
    try:
        if results:
            rows = _result_rows(
                session, file, run.rows, plan.left_out, run.results, "not_known_yet"
            )
            _save_results(results, rows)
    except LullError as error:  # The exit code is about the payments.
        note(
            *error.lines, "Once that is settled, a rerun writes the results and pays nothing twice."
        )
    value, lines, exit_code = _summary(session, file, run, stopped)
    lines += _queued_lines(plan)
    value["reading"] = reading_figures(planned.file)
    session.conclude(value, lines + plan_last, exit_code)


def _end_dry_run(
    session: Session,
    planned: Payout,
    figures: dict[str, object],
    lines: list[str],
    results: Path | None,
) -> NoReturn:
    file, plan = planned.file, planned.plan
    lines = [*lines, *_queued_lines(plan)]
    try:
        file.check_has_no_unread_column()
    except BadInput as refusal:
        session.show(figures | error_fields(refusal), lines)
        show_error(refusal, as_json=False)
        raise click.exceptions.Exit(refusal.exit_code) from None
    if results:
        rows = _result_rows(session, file, plan.rows, plan.left_out, results_so_far(plan), "due")
        _save_results(results, rows)
    session.conclude(figures, [*lines, "This is a dry run. Nothing was paid."])


def _ask_about_unread_columns(file: PayoutFile) -> None:
    """Raises unless the user agrees. The values go where the question does, and not to a pipe."""
    unread = file.reading.unread
    note(
        "The wallet does not read these columns, and would pay each row whatever they say:",
        *(f"  {each}" for each in unread),
    )
    question = f"Ignore {', '.join(str(each.column) for each in unread)}?"
    try:
        is_agreed = click.confirm(printable(question), err=True)
    except click.Abort:
        note("")
        is_agreed = False
    if not is_agreed:
        raise LullError("Nothing was paid.", *settling_options(unread), code="declined")


def _save_results(path: Path, rows: Iterator[Sequence[object]]) -> None:
    try:
        save_rows(path, rows, overwrite=True)
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise BadInput(
                f"Cannot replace {path}, because that file is a mount point. Mount its directory "
                "instead, or give --results a file that is not mounted."
            ) from None
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def _queued_lines(plan: Plan) -> list[str]:
    lines = [
        f"Line {row.line} is left out, and stays in the review queue. "
        f"If it must never pay: lull-wallet review cancel {identity}"
        for identity, row in left_out_in_queue(plan).items()
    ]
    return cut_short(lines, _LINES_LISTED)


def _check_may_write(results: Path) -> None:
    if not results.parent.is_dir():
        raise BadInput(f"There is no directory {results.parent} for the results.")
    header = ",".join(RESULTS_HEADER).encode("utf-8-sig")
    if results.exists() and read_file(results, len(header))[: len(header)] not in (header, b""):
        raise BadInput(f"{results} exists, and only an earlier results file is overwritten.")


@cache
def _announce(holder: str) -> None:
    note(f"Waiting for the run's lease, which {holder} holds.")


def _preview(
    session: Session, address: str, file: PayoutFile, plan: Plan
) -> tuple[dict[str, object], list[str]]:
    """Returns the plan, as fields for --json and as lines of text."""
    fee_of, coins = session.client.genesis.fees, session.coins
    total, due = sum(row.amount for row in plan.rows), sum(row.amount for row in plan.due)
    lease_fees = fee_of[Acquire.kind] + fee_of[Release.kind] if plan.due else 0
    fees = len(plan.due) * fee_of[Transfer.kind] + lease_fees
    balance = int(session.client.api.account(address).balance)
    shortfall = max(0, due + fees - balance)
    cancelled = {key for key, effect in plan.taken.items() if effect.state == "cancelled"}
    details = {
        "in this run"
        if file.reading.left_out
        else "file": f"{counted(len(plan.rows), 'row')}, {coins(total)} in all",
        "paid before": _paid_before(session, plan),
        "cancelled": _lines_of(plan.rows, cancelled),
        "parked": _lines_of(plan.rows, plan.parked.keys() | plan.held_back),
        "to pay now": f"{counted(len(plan.due), 'row')}, {coins(due)} in all",
        "fees": coins(fees),
        "balance": coins(balance),
        "shortfall": f"{coins(shortfall)}, so some rows will be parked" if shortfall else None,
    }
    notes = _same_run_warnings(session, address, file.run)
    units = {"total": total, "due_total": due, "fees": fees, "balance": balance}
    figures = {
        "run": file.run,
        "rows": len(plan.rows),
        "paid": len(plan.taken) - len(cancelled),
        "cancelled": len(cancelled),
        "parked": len(plan.parked) + len(plan.held_back),
        "due": len(plan.due),
        **{name: str(value) for name, value in units.items()},
        "shortfall": str(shortfall),
        "reading": reading_figures(file),
        "notes": reading_notes(file) + notes,
    }
    run = f"Run {file.run}, from {session.name(address)}"
    return figures, [*reading_lines(session, file), run, *facts(details), *notes]


def _summary(
    session: Session, file: PayoutFile, run: Run, stopped: LullError | None
) -> tuple[dict[str, object], list[str], int]:
    """Returns the outcome, as fields for --json, lines of text and an exit code."""
    states = Counter(result.state for result in run.results.values())
    rest = {name: states[name] for name in ("cancelled", "parked")}
    rest["not_known_yet"] = len(run.rows) - len(run.results)
    new = sum(result.is_new for result in run.results.values())
    paid = f"{states['paid']:,} of {counted(len(run.rows), 'row')} paid ({new:,} by this command)"
    others = [f"{count:,} {name.replace('_', ' ')}" for name, count in rest.items() if count]
    lines = [", ".join([paid, *others]) + "."]
    value = {
        "run": file.run,
        "rows": len(run.rows),
        "paid": states["paid"],
        **rest,
        "paid_now": new,
    }
    times = [each.time_ms or 0 for each in run.results.values() if each.state == "paid"]
    if times and not new and not stopped:
        earlier = f"{counted(len(times), 'row')} of this file at {_when(session, times)}"
        lines.insert(0, f"Nothing was paid now: run {file.run} had already paid {earlier}.")
        if not states["parked"]:
            lines.append("If this is a new payout, give it a new run name.")
        value["last_paid_ms"] = max(times)
    if states["parked"]:
        lines.append("See why with `lull-wallet review list`. A rerun does not retry a parked row.")
    if cause := stopped or run.takeover:
        note(*lines_of(cause))
        value |= {"code": cause.code, "detail": "\n".join(lines_of(cause))}
    if not stopped:
        return value, lines, 1 if states["parked"] else 0
    needs_a_person = isinstance(stopped, BadInput | CheckFailed | StoppedHalfway)
    if isinstance(stopped, StoppedHalfway):
        lines.append("Once that is settled, run the same command again. It pays nothing twice.")
    elif not needs_a_person:
        lines.append("Run the same command again to pay the rest. It pays nothing twice.")
    if isinstance(stopped, FencedOut | LeaseHeld) or (needs_a_person and not run.has_rows_in_doubt):
        return value, lines, stopped.exit_code
    # An unreachable or busy node does not mean that any row has failed.
    return value, lines, NotKnownYet.exit_code


def _result_rows(
    session: Session,
    file: PayoutFile,
    rows: Sequence[Row],
    left_out: Sequence[Row],
    results: Mapping[str, RowResult],
    otherwise: str,
) -> Iterator[Sequence[object]]:
    yield *RESULTS_HEADER, *_LATER_TITLES, *map(text_cell, _distinct(file.other_columns.titles))
    never_due = {row.line for row in left_out}
    for row in merge(rows, left_out, key=attrgetter("line")):
        known = RowResult("left_out") if row.line in never_due else results.get(row.key)
        result = known or RowResult(otherwise)
        what = format_address(row.to), session.coins(row.amount), text_cell(row.memo)
        how = result.state, text_cell(result.reason), text_cell(result.hash or ""), result.height
        time = local_time(result.time_ms, session.zone)[0] if result.time_ms else ""
        others = map(text_cell, file.other_columns.cells(row.line))
        later = time, text_cell(row.contact or session.client.names.label(what[0]))
        yield row.line, text_cell(row.id or ""), *what, *how, text_cell(row.key), *later, *others


def _distinct(titles: Sequence[str]) -> Iterator[str]:
    """Yields the user's column titles, numbered where they clash with ours or each other."""
    uses = Counter([*RESULTS_HEADER, *_LATER_TITLES])
    for title in titles:
        uses[title.lower()] += 1
        yield title if uses[title.lower()] == 1 else f"{title} ({uses[title.lower()]})"


def _paid_before(session: Session, plan: Plan) -> str:
    if not (paid := [effect for effect in plan.taken.values() if effect.state == "paid"]):
        return "nothing" if plan.taken or plan.recorded else "nothing: this run is new"
    when = _when(session, [effect.time_ms for effect in paid])
    spent = session.coins(sum(int(effect.amount or 0) for effect in paid))
    return f"{counted(len(paid), 'row')}, {spent} in all, at {when}"


def _when(session: Session, times_ms: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(map(session.time, (min(times_ms), max(times_ms)))))


def _lines_of(rows: Sequence[Row], keys: Container[str]) -> str | None:
    if not (lines := [str(row.line) for row in rows if row.key in keys]):
        return None
    listed = ", ".join(cut_short(lines, _LINES_LISTED, "..."))
    return f"{counted(len(lines), 'row')}: line {listed}"


def _same_run_warnings(session: Session, address: str, run: str) -> list[str]:
    """Returns a warning for each other signing key that has a run of this name.

    Effect keys belong to one sender, so finishing a run from another account pays its rows again.
    """
    others = {other: name for other, name in session.client.names.own.items() if other != address}
    names = []
    for other, name in others.items():
        with unless_forbidden():
            names += [name] if session.client.api.lease(other, lease_resource(run)) else []
    return [
        f"{name} also has a run named {run}. Whatever that one paid does not count here."
        for name in names
    ]
