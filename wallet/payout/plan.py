"""Compares a file with the ledger and the journal, to see what is left to pay."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from functools import partial

from msgspec import Struct

from chain.address import parse_address
from chain.api import wire
from chain.text.display import counted, cut_short
from chain.transaction import Cancel, Fence, Transfer
from wallet.errors import BadInput
from wallet.journal.lines import UNREADABLE
from wallet.journal.records import Origin, payment_id
from wallet.payout import file_changes
from wallet.payout.equal_rows import with_keys_as_before
from wallet.payout.reader.rows import PayoutFile, Row, lease_resource
from wallet.send.instruction import Instruction
from wallet.send.reasons import Stage
from wallet.send.recorded import Parked, Unsettled, damaged_ids, queued_safeguards, unsettled
from wallet.trust.bound_chain import BoundChain

_MOST_LISTED = 20


class Plan(Struct):
    """What is left to pay. Each row is in `taken`, `parked`, `held_back` or `due`."""

    rows: list[Row]  # A left-out row is here only if it is in `taken` or `parked`.
    taken: dict[str, wire.Effect]  # Paid or cancelled on the chain, by effect key.
    parked: dict[str, Unsettled]  # Set aside until the user decides.
    due: list[Row]
    recorded: dict[str, Unsettled]  # This run's unsettled payments in the journal.
    corrected: list[Unsettled]  # Those of `recorded` whose rows were since edited or deleted.
    held_back: set[str]  # The keys whose cancel is in the review queue.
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
    recorded = _unsettled_rows(chain, sender, file.run)
    lost = await _ids_that_may_be_lost(chain, sender, file.run, timeout)
    memos = {key: getattr(each.instruction.body, "memo", None) for key, each in recorded.items()}
    memos |= {key: each.memo for key, each in effects.items()}
    in_order = with_keys_as_before(file, memos, effects)
    rows = {row.key: row for row in in_order}
    file_changes.check_rows_are_as_paid(chain, file, rows, effects)

    taken = {key: effect for key, effect in effects.items() if key in rows}
    safeguards = (each.instruction.body for each in queued_safeguards(chain.journal, sender))
    held_back = {each.key for each in safeguards if isinstance(each, Cancel)}
    selected = [row for row in in_order if not row.is_left_out]
    held_back &= {row.key for row in selected} - taken.keys()
    plan = Plan([], taken, {}, [], recorded, [], held_back, [])
    for key, entry in recorded.items():
        if key in effects:
            continue
        row, payment = rows.get(key), entry.instruction
        if row and row.is_left_out and entry.parked:
            plan.parked[key] = entry
        # If a row was left out while it was being sent, the new lease ends its attempts.
        elif not row or row.is_left_out or _transfer(row, payment.fence) != payment.body:
            plan.corrected.append(entry)
        elif entry.parked and payment.id not in released and not entry.loss:
            plan.parked[key] = entry
    for row in selected if lost else ():
        payment = payment_of(chain, sender, file, row, fence=None)
        may_be_lost = payment.id in lost or UNREADABLE in lost
        if may_be_lost and row.key not in taken and row.key not in plan.parked:
            plan.parked[row.key] = Unsettled(payment, parked=Parked(Stage.RECORD_DAMAGED))
    plan.held_back = held_back - plan.parked.keys()
    file_changes.check_lost_rows_are_as_paid(chain, file, plan.corrected)
    file_changes.check_no_row_inherits_a_cancellation(rows, taken, plan.corrected)
    not_due = taken.keys() | plan.parked.keys() | held_back
    plan.due = [row for row in selected if row.key not in not_due]
    plan.rows = [row for row in in_order if not row.is_left_out or row.key in not_due]
    plan.left_out = [row for row in in_order if row.is_left_out and row.key not in not_due]
    _check_no_left_out_row_is_released(file, plan, released)
    _check_some_row_is_selected(file, plan)
    return plan


def _unsettled_rows(chain: BoundChain, sender: str, run: str) -> dict[str, Unsettled]:
    rows = {}
    for entry in unsettled(chain.journal):
        row = entry.instruction
        if row.sender == sender and row.origin and row.origin.run == run:
            rows[row.key] = entry
    return rows


def left_out_in_queue(plan: Plan) -> dict[str, Row]:
    """Returns the left-out rows that are in the review queue, by their ids there."""
    queued = (row for row in plan.rows if row.is_left_out and row.key in plan.parked)
    return {plan.parked[row.key].instruction.id: row for row in queued}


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
    chain: BoundChain,
    sender: str,
    file: PayoutFile,
    row: Row,
    fence: Fence | None,
    is_key_new: bool = False,
) -> Instruction:
    identity = payment_id(chain.id, parse_address(sender), row.key)
    body, origin = _transfer(row, fence), origin_of(file, row)
    return Instruction(identity, sender, body, origin, is_key_new=is_key_new)


def origin_of(file: PayoutFile, row: Row) -> Origin:
    return Origin(file.run, str(file.path), row.line, file.options, row.labels)


def _transfer(row: Row, fence: Fence | None) -> Transfer:
    return Transfer(row.to, row.amount, row.memo, row.key, fence)
