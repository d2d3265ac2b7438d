"""The `review` commands, which list the payments that need a decision and act on them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import click

from chain.api import wire
from chain.text.display import counted, cut_short
from wallet import BadInput, Holding, ReviewItem, ReviewQueue, Unreachable
from wallet.cli import options
from wallet.cli.command import group
from wallet.cli.output import columns, error_fields, facts, note
from wallet.cli.payout import pay_and_show, progress_timeout_option
from wallet.cli.receipts import paying, show_holding, show_receipt
from wallet.cli.restores import refilled_key_lines
from wallet.cli.session import Session
from wallet.cli.signers import save_for_approval
from wallet.home.wording import order_in_words

_DAMAGE = (
    "Warning: {path} is damaged. The next run of a payout parks the rows that it may have lost. "
    "Any other payment that it may have lost stays not known yet, until its key is sent again or "
    "cancelled. If you have settled those, `lull-wallet audit --accept` ends this warning."
)


@group()
def review() -> None:
    """Cancel or retry the payments that need your decision.

    A parked payment could not be paid, and the wallet has stopped trying. A payment that is not
    known yet may still go through. After `audit --accept`, the queue also holds the payments,
    cancels and changes of signers that the ledger lacks. Nothing is sent until you replay it.
    """


@review.command(name="list")
def list_queue(session: Session) -> None:
    """List the payments in the queue, with advice for each.

    A payment that has since been paid or cancelled leaves the queue.
    """
    queue = ReviewQueue(session.client)
    in_words: Callable[[ReviewItem], str] = session.order
    try:
        listing = queue.refresh()
        items = listing.items
        if listing.damaged_file:
            note(_DAMAGE.format(path=listing.damaged_file))
        for identity, ending in listing.settled.items():
            note(f"{identity} is settled, and leaves the queue: {ending}.")
    except Unreachable as error:
        if not (items := queue.unchecked()):
            raise
        note(f"{error} This is the wallet's own record, unchecked.")
        in_words = partial(order_in_words, coins=lambda units: f"{units} base units", name=str)
    are_payments = not any(item.kind in ("cancel", "signers") for item in items)
    lines = [f"{counted(len(items), 'payment' if are_payments else 'item')} to review."]
    for item in items:
        where = item.file and f"{item.file}, line {item.line} (run {item.run})"
        details = {"key": item.key, "attempts": item.attempts, "reason": item.reason}
        details |= {"file": where, "help": item.help, "command": item.command}
        title = f"{item.id}  {item.state.replace('_', ' ')}  {in_words(item)}"
        lines += ["", title, *facts(details)]
    if items:
        use = "Fix a row in its file and rerun, or use" if any(at.file for at in items) else "Use"
        ending = "`review cancel ID`"
        if not are_payments or any(item.command or item.is_owed for item in items):
            ending += ", or `review drop ID` where its help says so"
        lines += ["", f"{use} `review replay ID` or {ending}."]
    session.show(items, lines)


@review.command()
@click.argument("identity", metavar="[ID]", required=False)
@click.option(
    "--key", metavar="KEY", help="Cancel this effect key, even if it is not in the queue."
)
@click.option("--from", "sender", metavar="WHO", help="The signing key that --key belongs to.")
@options.out("Send nothing, and save it for other signers to approve.")
@options.timeout()
def cancel(
    session: Session,
    identity: str | None,
    key: str | None,
    sender: str | None,
    out: Path | None,
    timeout: float,
) -> None:
    """Cancel a payment on the chain, so that no machine can ever pay it.

    Give an ID from `review list`, or an effect key with --key and --from. The exit code is 1 if the
    payment has already gone through.

    \b
    Example:
      lull-wallet review cancel --key invoice-42 --from alice
    """
    left = session.client.connect(timeout)
    if identity and key:
        raise BadInput("Give either an id or --key, and not both.")
    if identity:
        item = (queue := ReviewQueue(session.client)).find(identity)
        if item.kind == "settle" or item.signers:  # Neither has an effect key to cancel.
            _drop(session, queue, item)
        key, sender = item.key, session.name(item.sender)
    elif sender is None and (saved := session.client.saved):
        sender = saved.sender
    if not (key and sender):
        raise BadInput("Give either an id from `lull-wallet review list`, or --key and --from.")
    if out:
        save_for_approval(session, out, session.wallet(sender).sign_cancel(key, left))
    effect = session.wallet(sender).cancel(key, left)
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
@click.argument("identity", metavar="ID")
@options.timeout()
def drop(session: Session, identity: str, timeout: float) -> None:
    """Take an item off the queue, and send nothing.

    This is for a cancel or a change of signers that you no longer want, and for a payment that this
    wallet cannot sign. It rules nothing out, and says what remains possible.

    \b
    Example:
      lull-wallet review drop 3f9c2a71
    """
    session.client.connect(timeout)
    queue = ReviewQueue(session.client)
    _drop(session, queue, queue.find(identity))


@review.command()
@click.argument("identity", metavar="[ID]", required=False)
@click.option("--run", "name", metavar="NAME", help="Retry all of this payout's parked rows.")
@click.option(
    "--lost",
    is_flag=True,
    help="Redo all that this wallet saw succeed, and that a restore of the node has undone.",
)
@options.yes
@progress_timeout_option
def replay(
    session: Session, identity: str | None, name: str | None, lost: bool, yes: bool, timeout: float
) -> None:
    """Try a payment again.

    Give an ID from `review list`, or --run, or --lost. For a payout's row, the wallet reads the
    payout's file again, and also pays any other row of it that is due. --lost leaves out whatever
    this wallet did not see succeed, so replay such an item by its ID.

    \b
    Example:
      lull-wallet review replay --run wages-2027-01
    """
    if [bool(identity), bool(name), lost].count(True) != 1:
        raise BadInput("Give one of an id from `lull-wallet review list`, --run NAME and --lost.")
    session.client.connect(min(timeout, 10))
    queue = ReviewQueue(session.client)
    if lost:
        _make_again(session, queue, queue.lost(), timeout)
    items = [queue.find(identity)] if identity else queue.parked_rows(name or "")
    first, sender = items[0], session.name(items[0].sender)
    if identity and first.is_from_a_restore:
        _make_again(session, queue, items, timeout)
    if first.run:
        planned = queue.replay_rows(items, session.wallet(sender), timeout)
        pay_and_show(session, planned, ask=not yes)
    with paying(session, sender, again=True) as wallet:
        if isinstance(result := queue.resend(first, wallet, timeout), Holding):
            show_holding(session, result)
        show_receipt(session, result, wallet.seconds_unlocked)


@review.command()
def log(session: Session) -> None:
    """List the past decisions on payments in the queue."""
    decisions = ReviewQueue(session.client).decisions()
    rows = [
        (session.time(each.time_ms), each.id, each.decision, each.reason, each.key)
        for each in decisions
    ]
    session.show(decisions, columns(rows) or ["No decision has been recorded."])


def _drop(session: Session, queue: ReviewQueue, item: ReviewItem) -> NoReturn:
    remains = queue.drop(item)
    session.conclude({"id": item.id, "detail": remains}, [f"It has left the queue. {remains}"])


def _make_again(
    session: Session, queue: ReviewQueue, lost: Sequence[ReviewItem], timeout: float
) -> NoReturn:
    errors = queue.make_again(lost, lambda sender: session.wallet(session.name(sender)), timeout)
    for error in errors:
        note(f"{error.key or session.name(error.sender)}: {error.lines[0]}")
    made = len(lost) - len(errors)
    if undecided := queue.may_have_been_made():
        ids = ", ".join(cut_short([each.id for each in undecided], 5))
        note(f"These may have been made, and wait for your decision in `review list`: {ids}")
    session.conclude(
        {"lost": len(lost), "made_again": made, "errors": [*map(error_fields, errors)]},
        [f"Made {made:,} of {len(lost):,} again.", *refilled_key_lines(session, lost)],
        max((error.exit_code for error in errors), default=0),
    )
