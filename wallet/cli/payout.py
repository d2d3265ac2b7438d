"""`payout`: show the plan, ask, pay, and sum up."""

import codecs
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import click

from chain.address import format_address
from chain.display import counted, format_time
from chain.transaction import Acquire, Release, Transfer
from wallet.cli.output import facts, say
from wallet.cli.session import PATH, Session, read_file, sender_option, timeout_option, with_session
from wallet.errors import BadInput, CheckFailed, FencedOut, LeaseHeld, LullError, NotKnownYet
from wallet.payout.plan import Plan, compare
from wallet.payout.rows import PayoutFile, read_payout, run_name
from wallet.payout.run import DEFAULT_TIMEOUT_SECONDS, RowResult, Run
from wallet.spreadsheet import save_rows, text_cell
from wallet.wallet import Wallet

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
progress_timeout_option = timeout_option(
    DEFAULT_TIMEOUT_SECONDS, "How long to go without progress."
)

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_RESULTS_HEADER = (
    "line",
    "id",
    "to",
    "amount",
    "memo",
    "result",
    "reason",
    "hash",
    "height",
    "key",
)
_UNKNOWN = RowResult("not_known_yet")


@click.command()
@click.argument("path", metavar="FILE", type=PATH)
@sender_option()
@click.option("--run", "name", metavar="NAME", required=True, help="Use it again for a rerun.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and pay nothing.")
@yes_option
@click.option("--results", type=PATH, metavar="FILE", help="Write each row's result as CSV.")
@click.option(
    "--decimal-mark",
    type=click.Choice(list(_MARKS)),
    metavar="point|comma",
    help="Settles amounts such as 1,500.",
)
@click.option("--encoding", metavar="NAME", help="For a code page other than Windows-1252.")
@progress_timeout_option
@with_session
def payout(
    session: Session,
    path: Path,
    sender: str,
    name: str,
    dry_run: bool,
    yes: bool,
    results: Path | None,
    decimal_mark: str | None,
    encoding: str | None,
    timeout: float,
) -> None:
    """Pay every row of a CSV file exactly once. To run it again is always safe."""
    run = run_name(name)
    if results:
        _check_may_write(results)
    if encoding:
        try:
            encoding = codecs.lookup(encoding).name
        except LookupError:
            raise BadInput(f"{encoding} is not an encoding such as cp1251 or utf-8.") from None
    session.connect(min(timeout, 10))
    names, decimals = session.client.names, session.client.genesis.decimals
    file = read_payout(path, run, names, decimals, _MARKS.get(decimal_mark or ""), encoding)
    pay_file(session, sender, file, timeout, dry_run=dry_run, ask=not yes, results=results)


def pay_file(
    session: Session,
    sender: str,
    file: PayoutFile,
    timeout: float,
    *,
    ask: bool,
    dry_run: bool = False,
    results: Path | None = None,
    released: Collection[str] = (),
) -> None:
    client, address = session.client, session.client.names.address(sender)
    plan = compare(client, address, file, client.patience(timeout), released)
    figures, lines = _preview(session, address, file, plan)
    if dry_run:
        session.show(figures, [*lines, "This is a dry run. Nothing was paid."])
        if results:
            save_rows(results, _result_rows(session, file, {}, RowResult("dry_run")))
        return
    for line in lines:
        say(line, err=session.as_json)
    if ask and (plan.due or plan.corrected):
        _confirm(f"Pay {counted(len(plan.due), 'row')}?")
    wallet = Wallet.open(client, sender, partial(session.password, sender))
    replayed = [payment for payment in plan.recorded.values() if payment.id in released]
    wallet.outbox.decide(replayed, "replayed")

    stopped: LullError | None = None
    with _progress_bar(len(file.rows)) as advance:
        run = Run(wallet, file, timeout, released, advance, lambda held: _announce(held.holder))
        try:
            run.pay(plan)
        except LullError as error:
            stopped = error
        except (KeyboardInterrupt, OSError) as error:
            stopped = NotKnownYet(f"The run was interrupted. {error}".strip())
    if results:
        save_rows(results, _result_rows(session, file, run.results, _UNKNOWN))
    _sum_up(session, file, run, stopped)


def _preview(
    session: Session, address: str, file: PayoutFile, plan: Plan
) -> tuple[dict[str, object], list[str]]:
    fee_of, coins = session.client.genesis.fees, session.coins
    total, due = sum(row.amount for row in file.rows), sum(row.amount for row in plan.due)
    lease_fees = fee_of[Acquire.kind] + fee_of[Release.kind] if plan.due else 0
    fees = len(plan.due) * fee_of[Transfer.kind] + lease_fees
    balance = int(session.client.api.account(address).balance)
    shortfall = max(0, due + fees - balance)
    paid = [effect for effect in plan.taken.values() if effect.state == "paid"]
    past = "nothing: this run is new"
    if paid:
        times = [effect.time_ms for effect in paid]
        when = " to ".join(dict.fromkeys(map(format_time, (min(times), max(times)))))
        spent = coins(sum(int(effect.amount or 0) for effect in paid))
        past = f"{counted(len(paid), 'row')}, {spent} in all, at {when}"
    details = {
        "file": f"{counted(len(file.rows), 'row')}, {coins(total)} in all",
        "paid before": past if paid or not (plan.taken or plan.recorded) else "nothing",
        "cancelled": len(plan.taken) - len(paid) or None,
        "parked": (plan.parked and f"{len(plan.parked):,}, which only `review replay` tries again")
        or None,
        "to pay now": f"{counted(len(plan.due), 'row')}, {coins(due)} in all",
        "fees": coins(fees),
        "balance": coins(balance),
        "shortfall": (shortfall and f"{coins(shortfall)}: rows that cannot be paid will be parked")
        or None,
    }
    counts = {
        "rows": len(file.rows),
        "paid": len(paid),
        "parked": len(plan.parked),
        "due": len(plan.due),
    }
    units = {
        "total": total,
        "due_total": due,
        "fees": fees,
        "balance": balance,
        "shortfall": shortfall,
    }
    figures = {"run": file.run, **counts, **{name: str(value) for name, value in units.items()}}
    title = f"Run {file.run}, from {session.name(address)}"
    return figures, [title, *facts(details), *file.notes]


def _sum_up(session: Session, file: PayoutFile, run: Run, stopped: LullError | None) -> None:
    states = Counter(run.results.get(row.key, _UNKNOWN).state for row in file.rows)
    new = sum(result.is_new for result in run.results.values())
    counts = {state: states[state] for state in ("paid", "cancelled", "parked", "not_known_yet")}
    others = [
        f", {count:,} {state.replace('_', ' ')}"
        for state, count in counts.items()
        if count and state != "paid"
    ]
    paid = f"{states['paid']:,} of {counted(len(file.rows), 'row')} paid"
    lines = [f"{paid} ({new:,} by this command){''.join(others)}."]
    if states["parked"]:
        lines.append("See why with `lull-wallet review list`.")
    value = {"run": file.run, "rows": len(file.rows), **counts, "paid_now": new}
    exit_code = 1 if states["parked"] else 0
    if cause := stopped or run.takeover:
        for line in cause.lines:
            say(line, err=True)
        value |= {"code": cause.code, "detail": str(cause)}
    if stopped:
        # A node that went away or stayed full has not failed any row: they are still to be paid.
        is_final = isinstance(stopped, FencedOut | BadInput | CheckFailed | LeaseHeld)
        exit_code = stopped.exit_code if is_final else NotKnownYet.exit_code
        lines.append("Run the same command again to see the rest through. It pays nothing twice.")
    session.show(value, lines, exit_code)


def _result_rows(
    session: Session, file: PayoutFile, results: dict[str, RowResult], otherwise: RowResult
) -> Iterator[Sequence[object]]:
    yield _RESULTS_HEADER
    for row in file.rows:
        result = results.get(row.key, otherwise)
        what = format_address(row.to), session.coins(row.amount), text_cell(row.memo)
        how = result.state, text_cell(result.reason), text_cell(result.hash or ""), result.height
        yield row.line, text_cell(row.id or ""), *what, *how, text_cell(row.key)


def _check_may_write(results: Path) -> None:
    if not results.parent.is_dir():
        raise BadInput(f"There is no directory {results.parent} for the results.")
    header = ",".join(_RESULTS_HEADER).encode("utf-8-sig")
    if results.exists() and read_file(results, len(header))[: len(header)] not in (header, b""):
        raise BadInput(f"{results} exists, and only an earlier results file is overwritten.")


def _confirm(question: str) -> None:
    try:
        is_confirmed = click.confirm(question, err=True)
    except click.Abort:
        say(err=True)
        raise BadInput(
            "No answer was given, so nothing was paid. --yes skips the question."
        ) from None
    if not is_confirmed:
        raise LullError("Nothing was paid, as you chose.", code="declined")


@cache
def _announce(holder: str) -> None:
    say(f"Waiting for the run's lease, which {holder} holds.", err=True)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("Paying", total=total)
        yield lambda done: bar.update(task, completed=done)
