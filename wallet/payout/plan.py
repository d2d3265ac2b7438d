"""Compares a file with the ledger and the journal, to see what is left to pay."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from functools import partial

from msgspec import Struct

from chain import wire
from chain.address import parse_address
from chain.display import counted, cut_short
from chain.transaction import Fence, Transfer
from wallet.delivery.payment import Payment, State
from wallet.delivery.recorded import damaged_ids, lost_cancels, unsettled
from wallet.errors import BadInput
from wallet.journal.lines import UNREADABLE
from wallet.journal.records import AFTER_A_RESTORE, Origin, payment_id
from wallet.payout import changes
from wallet.payout.equal_rows import with_keys_as_before
from wallet.payout.rows import PayoutFile, Row, lease_resource
from wallet.trust.bound_chain import BoundChain

_MOST_LISTED = 20


class Plan(Struct):
    """What is left to pay. Each row is in `taken`, `parked`, `cancelled_again` or `due`."""

    rows: list[Row]  # A left-out row is here only if it is in `taken` or `parked`.
    taken: dict[str, wire.Effect]  # Paid or cancelled on the chain, by effect key.
    parked: dict[str, Payment]  # Set aside until the user decides.
    due: list[Row]
    recorded: dict[str, Payment]  # This run's unsettled payments in the journal.
    corrected: list[Payment]  # Those of `recorded` whose rows were since edited or deleted.
    cancelled_again: set[str]  # Keys whose cancellation a restore undid. They are cancelled first.
    left_out: list[Row]  # The other left-out rows, which are no concern of this run.


async def compare(
    chain: BoundChain,
    sender: str,
    file: PayoutFile,
    timeout: float,
    released: Collection[str] = (),
    between_pages: Callable[[], Awaitable[None]] | None = None,
) -> Plan:
    """Returns the plan. Raises `BadInput` if the file has changed so that it could pay twice.

    `released` holds the ids of parked rows to try again. `timeout` is for each page.
    """
    effects: dict[str, wire.Effect] = {}
    async for page in effects_of_run(chain, sender, file.run, timeout):
        effects |= {effect.key: effect for effect in page}
        if between_pages:
            await between_pages()
    of_runs = (each for each in unsettled(chain.journal) if each.sender == sender)
    recorded = {each.key: each for each in of_runs if each.origin and each.origin.run == file.run}
    lost = await _ids_that_may_be_lost(chain, sender, file.run, timeout)
    memos = {key: getattr(each.body, "memo", None) for key, each in recorded.items()}
    memos |= {key: each.memo for key, each in effects.items()}
    in_order = with_keys_as_before(file, memos, effects)
    rows = {row.key: row for row in in_order}
    changes.check_rows_are_as_paid(chain, file, rows, effects)

    taken = {key: effect for key, effect in effects.items() if key in rows}
    uncancelled = {each.key for each in lost_cancels(chain.journal.head(), sender)}
    selected = [row for row in in_order if not row.is_left_out]
    uncancelled &= {row.key for row in selected} - taken.keys()
    plan = Plan([], taken, {}, [], recorded, [], uncancelled, [])
    for key, payment in recorded.items():
        if key in effects:
            continue
        row, is_parked = rows.get(key), payment.state is State.PARKED
        if row and row.is_left_out and is_parked:
            plan.parked[key] = payment
        # If a row was left out while it was being sent, the new lease ends its attempts.
        elif not row or row.is_left_out or _transfer(row, payment.fence) != payment.body:
            plan.corrected.append(payment)
        elif is_parked and payment.id not in released and payment.reason not in AFTER_A_RESTORE:
            plan.parked[key] = payment
    for row in selected if lost else ():
        payment = payment_of(chain, sender, file, row, fence=None)
        may_be_lost = payment.id in lost or UNREADABLE in lost
        if may_be_lost and row.key not in taken and row.key not in plan.parked:
            payment.transition(State.PARKED, "damaged_record")
            plan.parked[row.key] = payment
    changes.check_lost_rows_are_as_paid(chain, file, plan.corrected)
    changes.check_no_row_inherits_a_cancellation(rows, taken, plan.corrected)
    not_due = taken.keys() | plan.parked.keys() | uncancelled
    plan.due = [row for row in selected if row.key not in not_due]
    plan.rows = [row for row in in_order if not row.is_left_out or row.key in not_due]
    plan.left_out = [row for row in in_order if row.is_left_out and row.key not in not_due]
    _check_no_left_out_row_is_released(file, plan, released)
    _check_some_row_is_selected(file, plan)
    return plan


def left_out_in_queue(plan: Plan) -> dict[str, Row]:
    """Returns the left-out rows that are in the review queue, by their ids there."""
    queued = (row for row in plan.rows if row.is_left_out and row.key in plan.parked)
    return {plan.parked[row.key].id: row for row in queued}


def _check_no_left_out_row_is_released(
    file: PayoutFile, plan: Plan, released: Collection[str]
) -> None:
    queued = left_out_in_queue(plan)
    if named := [f"  line {row.line}: {at}" for at, row in queued.items() if at in released]:
        raise BadInput(
            f"Run {file.run} pays only rows with {_conditions(file)}, so it leaves out "
            f"{counted(len(named), 'row')} of {file.path} that this would replay. "
            "Nothing was paid.",
            *cut_short(named, _MOST_LISTED),
            "To pay such a row, change it in the file. If it must never pay, cancel it.",
            code="row_left_out",
        )


def _check_some_row_is_selected(file: PayoutFile, plan: Plan) -> None:
    """Raises `BadInput` if the conditions may be mistyped, and not merely used up by this run."""
    if not (file.rows or any(effect.state == "paid" for effect in plan.taken.values())):
        queued = left_out_in_queue(plan)
        stays = [
            f"Line {row.line} stays in the review queue, as {at}." for at, row in queued.items()
        ]
        raise BadInput(
            f"{file.path} has no row to pay with {_conditions(file)}. Nothing was paid.",
            *cut_short([f"  {each}" for each in file.reading.left_out], _MOST_LISTED),
            *cut_short(stays, _MOST_LISTED),
            code="no_row_selected",
        )


def _conditions(file: PayoutFile) -> str:
    return ", ".join(map(repr, file.options["only"]))


async def _ids_that_may_be_lost(
    chain: BoundChain, sender: str, run: str, timeout: float
) -> Collection[str]:
    """Returns the ids of the payments whose journal lines are damaged.

    A line with an unreadable id could belong to any run that has begun. It counts against each such
    run until that run has parked its rows.
    """
    lost = set(damaged_ids(chain.journal))
    if UNREADABLE in lost:
        checked = {line.id for line in chain.journal.unsettled().get(UNREADABLE, ())}
        lease = partial(chain.api.lease, sender, lease_resource(run))
        if run_id(chain, sender, run) in checked or not await chain.deadline(timeout).retry(lease):
            lost.remove(UNREADABLE)
    return lost


def run_id(chain: BoundChain, sender: str, run: str) -> str:
    return payment_id(chain.id, parse_address(sender), lease_resource(run))


async def effects_of_run(
    chain: BoundChain, sender: str, run: str, timeout: float
) -> AsyncGenerator[list[wire.Effect], None]:
    """Yields the run's paid and cancelled effect keys, a page at a time."""
    after: str | None = ""
    while after is not None:
        read = partial(chain.api.effects_page, sender, f"{lease_resource(run)}/", after)
        page = await chain.deadline(timeout).retry(read)
        yield page.items
        after = page.next


def payment_of(
    chain: BoundChain, sender: str, file: PayoutFile, row: Row, fence: Fence | None
) -> Payment:
    identity = payment_id(chain.id, parse_address(sender), row.key)
    return Payment(identity, sender, _transfer(row, fence), origin_of(file, row))


def origin_of(file: PayoutFile, row: Row) -> Origin:
    return Origin(file.run, str(file.path), row.line, file.options)


def _transfer(row: Row, fence: Fence | None) -> Transfer:
    return Transfer(row.to, row.amount, row.memo, row.key, fence)
