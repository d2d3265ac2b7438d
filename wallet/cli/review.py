"""`review`: list what is parked, and decide."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import click

from chain import wire
from chain.display import counted
from wallet.cli.items import describe, describe_offline
from wallet.cli.options import timeout_option, with_session
from wallet.cli.output import columns, error_fields, facts, say
from wallet.cli.paying import deliver_and_show, unlock_for
from wallet.cli.payout import pay_file, progress_timeout_option, yes_option
from wallet.cli.payout_reading import advising_on_options
from wallet.cli.restores import refilled_key_lines
from wallet.cli.session import Session
from wallet.delivery import review as queue
from wallet.delivery.endings import decision_lines
from wallet.delivery.payment import Payment, State
from wallet.delivery.recorded import damaged_ids
from wallet.delivery.report import code_of
from wallet.errors import BadInput, Unreachable
from wallet.journal import Journal, all_journals
from wallet.journal.records import AFTER_A_RESTORE, LOST
from wallet.orders.replay import make_again
from wallet.payout.rows import read_payout, run_name
from wallet.remote.blocking import drive

_DONE = {"cancel": "cancelled", "hold": "placed", "settle": "the hold is settled for that"}
_DAMAGE = (
    "Warning: {path} is damaged. The next run of a payout parks the rows that it may have lost. "
    "Any other payment that it may have lost stays not known yet, until its key is sent again or "
    "cancelled. If you have settled those, `lull-wallet audit --accept` ends this warning."
)


@click.group()
def review() -> None:
    """Decide on payments that are parked or not known yet."""


@review.command(name="list")
@with_session
def list_queue(session: Session) -> None:
    """Show each one, and what would help. Those that the chain has settled leave the queue."""
    in_words: Callable[[queue.Item], str]
    try:
        drive(session.client.core.connect())
        journal = session.chain.journal
        drive(queue.settle(session.chain, payments := queue.queued(journal)))
        if damaged_ids(journal):
            say(_DAMAGE.format(path=journal.log.path), err=True)
        in_words = partial(describe, session)
    except Unreachable as error:
        journals = all_journals(session.client.home, session.client.core.runtime)
        payments = [each for journal in journals for each in queue.queued(journal)]
        if not payments:
            raise
        say(f"{error} This is the wallet's own record, unchecked.", err=True)
        in_words = describe_offline
    for payment in payments:
        if payment.is_settled:
            verdict = _DONE.get(queue.item_of(payment).kind, "paid")
            if payment.state is not State.DONE:
                verdict = f"not paid ({code_of(payment)})" if payment.moves_coins else "paid"
            say(f"{payment.id} is settled, and leaves the queue: {verdict}.", err=True)
    items = [queue.item_of(payment) for payment in payments if not payment.is_settled]
    lines = [f"{counted(len(items), 'payment')} to review."]
    for item in items:
        where = item.file and f"{item.file}, line {item.line} (run {item.run})"
        details = {
            "key": item.key,
            "attempts": item.attempts,
            "reason": item.reason,
            "file": where,
            "help": item.help,
        }
        lines += [
            "",
            f"{item.id}  {item.state.replace('_', ' ')}  {in_words(item)}",
            *facts(details),
        ]
    if items:
        lines += [
            "",
            "Fix a row in its file and rerun, or use `review replay ID` or `review cancel ID`.",
        ]
    session.show(items, lines)


@review.command()
@click.argument("identity", metavar="[ID]", required=False)
@click.option("--key", metavar="KEY", help="With --from: a key that is not in the queue.")
@click.option("--from", "sender", metavar="WHO")
@timeout_option()
@with_session
def cancel(
    session: Session, identity: str | None, key: str | None, sender: str | None, timeout: float
) -> None:
    """Cancel a payment's key on the chain, so that it never pays from any machine."""
    left = session.connect(timeout)
    if identity and key:
        raise BadInput("Give either an id or --key, and not both.")
    if identity:
        payment = queue.find(session.chain.journal, identity)
        if payment.hold_name:
            drive(queue.give_up(session.chain, payment))
            session.conclude(
                {"id": payment.id}, ["It has left the queue, and the hold is as it was."]
            )
        key, sender = payment.key, session.name(payment.sender)
    elif sender is None and (saved := session.client.saved):
        sender = saved.sender
    if not (key and sender):
        raise BadInput("Give either an id from `lull-wallet review list`, or --key and --from.")
    _cancel_and_show(session, sender, key, left)


def _cancel_and_show(session: Session, sender: str, key: str, timeout: float) -> None:
    effect = session.wallet(sender, f", to cancel {key}").cancel(key, timeout)
    if effect.state == "cancelled":
        session.conclude(effect, [f"Cancelled, in block {effect.height}. {key} can never pay."])
    if effect.payee:
        done = f"placed a hold of {session.coins(effect.held)} for {session.name(effect.payee)}"
    else:
        legs = effect.legs or [wire.Leg(to=effect.to or "", amount=effect.amount or "0")]
        done = "paid " + ", ".join(
            f"{session.coins(leg.amount)} to {session.name(leg.to)}" for leg in legs
        )
    session.conclude(effect, [f"Not cancelled: it has already {done}, as {effect.hash}."], 1)


@review.command()
@click.argument("identity", metavar="[ID]", required=False)
@click.option("--run", "name", metavar="NAME", help="Release all of this run's parked rows.")
@click.option("--lost", is_flag=True, help="All that a restore of the ledger has undone.")
@yes_option
@progress_timeout_option
@with_session
def replay(
    session: Session, identity: str | None, name: str | None, lost: bool, yes: bool, timeout: float
) -> None:
    """Try again. A row's run is paid anew from its file as that now stands."""
    if [bool(identity), bool(name), lost].count(True) != 1:
        raise BadInput("Give one of an id from `lull-wallet review list`, --run NAME and --lost.")
    session.connect(min(timeout, 10))
    journal = session.chain.journal
    if lost:
        _replay_lost(
            session, [each for each in queue.queued(journal) if each.reason == LOST], timeout
        )
    payments = (
        [queue.find(journal, identity)]
        if identity
        else _parked_of_run(journal, run_name(name or ""))
    )
    first, sender = payments[0], session.name(payments[0].sender)
    if identity and first.reason in AFTER_A_RESTORE:
        _replay_lost(session, payments, timeout)
    elif source := first.origin:
        names, decimals = session.client.names, session.client.genesis.decimals
        with advising_on_options(is_replay=True):
            file = read_payout(Path(source.path), source.run, names, decimals, **source.options)
        released = {payment.id for payment in payments}
        pay_file(session, sender, file, timeout, ask=not yes, again=True, released=released)
    else:
        wallet = unlock_for(session, sender, first)
        journal.append(decision_lines(journal, payments, "replayed"))
        deliver_and_show(session, wallet, Payment(first.id, first.sender, first.body), timeout)


@review.command()
@with_session
def log(session: Session) -> None:
    """Show the decisions that this wallet has recorded."""
    decisions = list(queue.decisions(session.chain.journal))
    rows = [
        (session.time(each.time_ms), each.id, each.decision, each.reason, each.key)
        for each in decisions
    ]
    session.show(decisions, columns(rows) or ["No decision has been recorded."])


def _replay_lost(session: Session, lost: Sequence[Payment], timeout: float) -> NoReturn:
    keys = {}
    for sender, own in queue.by_sender(lost).items():
        purpose = f", to do {counted(len(own), 'thing')} again"
        keys[sender] = session.wallet(session.name(sender), purpose).key
    errors = drive(make_again(session.chain, keys, lost, timeout))
    for error in errors:
        say(f"{error.key}: {error.lines[0]}", err=True)
    made = len(lost) - len(errors)
    session.conclude(
        {"lost": len(lost), "made_again": made, "errors": [*map(error_fields, errors)]},
        [f"Made {made:,} of {len(lost):,} again.", *refilled_key_lines(session, lost)],
        max((error.exit_code for error in errors), default=0),
    )


def _parked_of_run(journal: Journal, run: str) -> Sequence[Payment]:
    parked = [each for each in queue.queued(journal) if each.origin and each.origin.run == run]
    if not parked:
        raise BadInput(f"This wallet has no parked row of run {run}. Rerun `payout` to finish it.")
    if len({payment.sender for payment in parked}) > 1:
        raise BadInput(f"Several senders have a run named {run}. Replay its rows by their ids.")
    return parked
