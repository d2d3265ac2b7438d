"""Compares a file with the ledger and the journal, to see what is left to pay."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from chain import wire
from chain.address import parse_address
from chain.transaction import Fence, Transfer
from wallet.delivery.payment import Payment, State
from wallet.delivery.recorded import damaged_ids, lost_cancels, unsettled
from wallet.journal.lines import UNREADABLE
from wallet.journal.records import AFTER_A_RESTORE, Origin, payment_id
from wallet.payout import changes
from wallet.payout.rows import PayoutFile, Row, lease_resource
from wallet.trust.bound_chain import BoundChain


class Plan(Struct):
    """What is left to pay. Each row is in `taken`, `parked`, `cancelled_again` or `due`."""

    rows: list[Row]  # Identical rows keep the effect keys that they had in earlier attempts.
    taken: dict[str, wire.Effect]  # Paid or cancelled on the chain, by effect key.
    parked: dict[str, Payment]  # Set aside until the user decides.
    due: list[Row]
    recorded: dict[str, Payment]  # This run's unsettled payments in the journal.
    corrected: list[Payment]  # Those of `recorded` whose rows were since edited or deleted.
    cancelled_again: set[str]  # Keys whose cancellation a restore undid. They are cancelled first.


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
    in_order = _with_keys_as_before(
        file.rows, memos | {key: each.memo for key, each in effects.items()}
    )
    rows = {row.key: row for row in in_order}
    changes.check_rows_are_as_paid(chain, file, rows, effects)

    taken = {key: effect for key, effect in effects.items() if key in rows}
    uncancelled = {each.key for each in lost_cancels(chain.journal.head(), sender)}
    uncancelled &= rows.keys() - taken.keys()
    plan = Plan(in_order, taken, {}, [], recorded, [], uncancelled)
    for key, payment in recorded.items():
        if key in effects:
            continue
        is_held_back = payment.id not in released and payment.reason not in AFTER_A_RESTORE
        if not (row := rows.get(key)) or _transfer(row, payment.fence) != payment.body:
            plan.corrected.append(payment)
        elif payment.state is State.PARKED and is_held_back:
            plan.parked[key] = payment
    for row in in_order if lost else ():
        payment = payment_of(chain, sender, file, row, fence=None)
        may_be_lost = payment.id in lost or UNREADABLE in lost
        if may_be_lost and row.key not in taken and row.key not in plan.parked:
            payment.transition(State.PARKED, "damaged_record")
            plan.parked[row.key] = payment
    changes.check_lost_rows_are_as_paid(chain, file, plan.corrected)
    changes.check_no_row_inherits_a_cancellation(rows, taken, plan.corrected)
    not_due = taken.keys() | plan.parked.keys() | uncancelled
    plan.due = [row for row in in_order if row.key not in not_due]
    changes.check_no_marked_row_is_due(file, plan.due)
    return plan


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


def _with_keys_as_before(rows: list[Row], memos: Mapping[str, str | None]) -> list[Row]:
    """Returns the rows, each with the effect key that it had in earlier attempts.

    Rows that differ only in memo get their keys by order, so sorting the sheet would swap them.
    """
    if all(memos.get(row.key) in (None, row.memo) for row in rows):
        return rows
    equals = defaultdict(list)
    for row in rows:
        equals[row.id, row.to, row.amount].append(row)
    keys: dict[int, str] = {}
    for group in equals.values():
        by_memo = defaultdict(list)
        for row in reversed(group):
            by_memo[memos.get(row.key)].append(row.key)
        keys |= {row.line: by_memo[row.memo].pop() for row in group if by_memo[row.memo]}
        left = {key for held in by_memo.values() for key in held}
        others = (row.line for row in group if row.line not in keys)
        keys |= dict(zip(others, [row.key for row in group if row.key in left], strict=True))
    return [replace(row, key=keys[row.line]) for row in rows]
