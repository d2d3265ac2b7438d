"""Stops a run that another of this home's signing keys has already paid.

Effect keys belong to one sender, so the ledger itself would let a new key pay every row again.
"""

from collections import Counter
from pathlib import Path

from chain.address import format_address
from chain.display import counted, format_time
from wallet.errors import BadInput
from wallet.files import write_whole
from wallet.payout.plan import Plan, effects_of_run
from wallet.payout.rows import PayoutFile
from wallet.trust.bound_chain import BoundChain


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
    remembered = (path.name for path in _directory(chain, file.run).glob("[!.]*"))
    others = sorted({*chain.names.own, *remembered} - {sender})
    if not (others and plan.due):
        return
    paid_here = {(each.to, each.amount) for each in plan.taken.values() if each.state == "paid"}
    due = Counter[object]((format_address(row.to), str(row.amount)) for row in plan.due)
    for other in others:
        theirs, last_ms = Counter[object](), 0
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
