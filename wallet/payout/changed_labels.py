"""Notices next month's file under an old run's name, by its invoice numbers, dates or period.

A row with the same recipient and amount has the same effect key, so it would pass for paid. The
ledger holds no labels, so only the home that paid a row can tell.
"""

from collections.abc import Hashable, Iterable
from functools import cache

from chain.address import parse_address
from chain.text.display import counted
from wallet.journal.records import FOUND, PAID, Labels, payment_id, record_in
from wallet.payout.file_changes import rewritings, stop
from wallet.payout.plan import Plan
from wallet.payout.reader.rows import PayoutFile, Row
from wallet.trust.bound_chain import BoundChain


def check_labels_are_as_paid(chain: BoundChain, sender: str, file: PayoutFile, plan: Plan) -> None:
    """Raises `BadInput` if a paid row now has another reference, date or period."""
    paid = {key for key, effect in plan.taken.items() if effect.state == "paid"}
    if not (rows := {row.key: row for row in plan.rows if row.labels and row.key in paid}):
        return
    # Equal rows with no id swap their keys when the file is sorted, so any of them may have it.
    in_file = {(_twins(row), label) for row in plan.rows + plan.left_out for label in row.labels}
    is_rewritten = cache(lambda old, new: bool(rewritings([old], [new])))
    changes = {}
    for key, labels in _labels_when_paid(chain, sender, rows).items():
        row = rows[key]
        for title, old in labels:
            new = dict(row.labels).get(title)
            if new and (_twins(row), (title, old)) not in in_file and not is_rewritten(old, new):
                changes[row.line] = f"line {row.line} says {new!r}, and was paid as {old!r}"
    if changes:
        stop(
            f"Run {file.run} has paid {counted(len(changes), 'row')} of {file.path} "
            "with another reference, date or period",
            [changes[line] for line in sorted(changes)],
            "If this is a new payout, give it a new run name. "
            "If not, put those cells back, or name their column in --ignore-column.",
        )


def _labels_when_paid(chain: BoundChain, sender: str, keys: Iterable[str]) -> dict[str, Labels]:
    public, found = parse_address(sender), {}
    key_by_id = {payment_id(chain.id, public, key): key for key in keys}
    for line in chain.journal.scan(PAID, FOUND):
        if line.id in key_by_id and line.data and (origin := record_in(line).origin):
            found[key_by_id[line.id]] = origin.labels
    return found


def _twins(row: Row) -> Hashable:
    """Returns what a row shares with those that it could be taken for."""
    return row.id or (row.to, row.amount)
