"""Notices next month's file under an old run's name, by its references, dates or period.

A row with the same recipient and amount has the same effect key, so it would pass for paid. The
ledger holds no labels, so only the home that paid a row can tell.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from chain.address import parse_address
from chain.text.display import counted
from wallet.journal.records import FOUND, PAID, Labels, Loss, payment_id, record_in
from wallet.payout.file_changes import rewritings, stop
from wallet.payout.plan import Plan
from wallet.payout.reader.labels import REFERENCE, kind_of_label
from wallet.payout.reader.rows import PayoutFile, Row
from wallet.payout.reader.unread import ignore_options
from wallet.trust.bound_chain import BoundChain

_LEADING_ZEROS = re.compile(r"^0+")
_TIME_OF_DAY = re.compile(r"[ t]\d+:\d.*")


def check_labels_are_as_paid(chain: BoundChain, sender: str, file: PayoutFile, plan: Plan) -> None:
    """Raises `BadInput` if a paid row now has another reference, date or period."""
    rows = {row.key: row for row in plan.rows + plan.left_out if row.labels}
    if not (when_paid := _other_labels_when_paid(chain, sender, plan, rows)):
        return
    suspects = {_identity(rows[key]) for key in when_paid}
    before = _grouped((rows[key], labels) for key, labels in when_paid.items())
    now = _grouped((row, row.labels) for row in rows.values() if _identity(row) in suspects)
    changes, kinds = {}, set()
    for (identity, kind), old in before.items():
        new = now.get((identity, kind), {})
        for text in _replaced(kind, old, new):
            row = old[text]
            shown = " and ".join(repr(cell) for its_kind, cell in row.labels if its_kind == kind)
            changes[row.line] = (
                f"line {row.line} says {shown or 'nothing'}, and was paid as {text!r}"
            )
            kinds.add(kind)
    if changes:
        titles = (each.title for each in file.reading.unused if kind_of_label(each.title) in kinds)
        ignoring = ignore_options(titles)
        stop(
            f"Run {file.run} has paid {counted(len(changes), 'row')} of {file.path} "
            f"with another {' or '.join(sorted(kinds))}",
            [changes[line] for line in sorted(changes)],
            "If the whole file is a new payout, give it a new run name, which pays every row.",
            "If only these rows are new, put the old ones back, and add these below them.",
            f"If you have only corrected those cells, run `lull-wallet payout` with {ignoring}.",
        )


def _other_labels_when_paid(
    chain: BoundChain, sender: str, plan: Plan, rows: Mapping[str, Row]
) -> dict[str, Labels]:
    """Returns, by effect key, the old labels of the changed rows that this home may have paid."""
    public, found = parse_address(sender), {}
    paid = {key for key, effect in plan.taken.items() if effect.state == "paid" and key in rows}
    key_by_id = {payment_id(chain.id, public, key): key for key in paid}
    for line in chain.journal.scan(PAID, FOUND) if paid else ():
        if line.id in key_by_id and line.data and (origin := record_in(line).origin):
            found[key_by_id[line.id]] = origin.labels
    for key, entry in plan.recorded.items():  # A run was killed, or a restore has lost the row.
        is_known_unpaid = entry.parked and entry.loss is not Loss.LOST and key not in paid
        if key in rows and not is_known_unpaid and (origin := entry.instruction.origin):
            found[key] = origin.labels
    return {key: labels for key, labels in found.items() if labels != rows[key].labels}


def _identity(row: Row) -> Hashable:
    """Equal rows with no id have one identity, since they swap keys when the file is sorted."""
    return row.id or (row.to, row.amount)


def _grouped(labelled: Iterable[tuple[Row, Labels]]) -> dict[tuple[Hashable, str], dict[str, Row]]:
    """Returns each label's text with its row, by the row's identity and the label's kind."""
    groups: dict[tuple[Hashable, str], dict[str, Row]] = defaultdict(dict)
    for row, labels in labelled:
        for kind, text in labels:
            groups[_identity(row), kind][text] = row
    return groups


def _replaced(kind: str, old: Iterable[str], new: Iterable[str]) -> list[str]:
    """Returns the old texts that are gone, unless they were only emptied or reformatted."""
    present = {_plain(kind, text) for text in new}
    gone = {text: plain for text in old if (plain := _plain(kind, text)) not in present}
    if not (gone and present):
        return []
    if kind == REFERENCE:
        return [*gone]
    # In the same layout, the same numbers in another order are another date.
    rewritten = rewritings(gone.values(), present)
    return [
        text
        for text, plain in gone.items()
        if _layout(rewritten.get(plain, plain)) == _layout(plain)
    ]


def _plain(kind: str, text: str) -> str:
    """Returns a label without what a spreadsheet may drop or change when it saves."""
    return (_LEADING_ZEROS if kind == REFERENCE else _TIME_OF_DAY).sub("", text.casefold())


def _layout(date: str) -> str:
    """Returns a date's pattern, such as `9-9-9` for 2027-01-31 and `a-9` for jan-27."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", date))
