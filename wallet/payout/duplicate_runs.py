"""Stops a run whose rows were already paid under another run name or by another sender.

Effect keys include the run's name and belong to one sender, so the chain itself would pay again.
"""

from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from chain.address import format_address
from chain.text.display import counted, format_time
from wallet.errors import BadInput, unless_forbidden
from wallet.files import write_whole
from wallet.payout.plan import Plan, effects_of_run
from wallet.payout.reader.rows import PayoutFile, lease_resource
from wallet.trust.bound_chain import BoundChain

WINDOW_MS = 24 * 60 * 60 * 1000


async def check_is_no_duplicate_run(
    chain: BoundChain, sender: str, file: PayoutFile, plan: Plan, timeout: float
) -> None:
    """Raises `BadInput` if a run of the last day paid all the due rows, or only such rows.

    A run that stopped halfway has paid only some of them.
    """
    if not plan.due or any(effect.state == "paid" for effect in plan.taken.values()):
        return
    since_ms = (await chain.deadline(timeout).retry(chain.api.status)).time_ms - WINDOW_MS
    runs = await chain.deadline(timeout).retry(partial(_runs_since, chain, sender, since_ms))
    others = [run for run in runs if run != file.run]
    ours = Counter(
        (format_address(row.to), str(row.amount), row.memo) for row in plan.due if others
    )
    for run in others:
        theirs, last_ms = Counter[object](), 0
        async for page in effects_of_run(chain, sender, run, timeout):
            paid = [each for each in page if each.state == "paid" and each.time_ms >= since_ms]
            theirs.update((each.to, each.amount, each.memo) for each in paid)
            last_ms = max([last_ms, *(each.time_ms for each in paid)])
        if theirs and (theirs <= ours or ours <= theirs):
            rows = counted(min(theirs.total(), ours.total()), "row")
            raise BadInput(
                f"Run {run} paid {rows} at {format_time(last_ms)}, with the same recipients, "
                f"amounts and memos as in {file.path}. Run {file.run} would pay them again, so "
                f"nothing was paid. To go on with {run}, use that name.",
                code="paid_by_another_run",
            )


async def _runs_since(chain: BoundChain, sender: str, since_ms: int) -> list[str]:
    """Returns the runs whose lease ended after this time, as it does after any later payment."""
    prefix = lease_resource("")
    leases = chain.api.leases(sender, prefix=prefix)
    return [
        each.resource.removeprefix(prefix) async for each in leases if each.expires_ms >= since_ms
    ]


def remember_sender(chain: BoundChain, sender: str, run: str) -> None:
    """Notes that this home pays the run from this address, whose key may later be removed."""
    if not (path := _directory(chain, run) / sender).exists():
        write_whole(path, b"", overwrite=True)


async def check_no_other_sender_paid(
    chain: BoundChain, sender: str, file: PayoutFile, plan: Plan, timeout: float
) -> None:
    """Raises `BadInput` if another sender's run of this name paid any row that is due.

    Rows are compared by recipient and amount. A run that has already paid one of the other's rows
    was begun on purpose, and goes on.
    """
    remembered = {path.name for path in _directory(chain, file.run).glob("[!.]*")}
    others = sorted({*chain.names.own, *remembered} - {sender})
    if not (others and plan.due):
        return
    paid_here = {(each.to, each.amount) for each in plan.taken.values() if each.state == "paid"}
    due = Counter[object]((format_address(row.to), str(row.amount)) for row in plan.due)
    for other in others:
        theirs, last_ms = Counter[object](), 0
        # If this home has paid the run from there, it must find out what was paid, or else stop.
        with nullcontext() if other in remembered else unless_forbidden():
            async for page in effects_of_run(chain, other, file.run, timeout):
                paid = [each for each in page if each.state == "paid"]
                theirs.update((each.to, each.amount) for each in paid)
                last_ms = max([last_ms, *(each.time_ms for each in paid)])
        if (twice := (theirs & due).total()) and paid_here.isdisjoint(theirs):
            raise BadInput(
                f"Run {file.run} has paid {counted(twice, 'row')} of {file.path} from "
                f"{chain.names.name(other)}, by {format_time(last_ms)}. From "
                f"{chain.names.name(sender)} it would pay them again, so nothing was paid. "
                "To finish the run, pay from the first key, or delete the paid rows from the file.",
                code="paid_by_another_run",
            )


def _directory(chain: BoundChain, run: str) -> Path:
    return chain.home / "senders" / chain.id.hex() / f"run-{run}"
