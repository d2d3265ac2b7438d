"""Stops a run that would pay a row whose status says that it is paid, rejected or the like."""

from collections import Counter
from collections.abc import Hashable, Sequence

from chain.display import counted, cut_short
from wallet.errors import BadInput
from wallet.payout.rows import PayoutFile, Row

_MOST_LISTED = 20


def check_no_marked_row_is_due(file: PayoutFile, due: Sequence[Row]) -> None:
    """Raises `BadInput` with the code `marked_rows`. `due` has the rows that the run would pay.

    Only those count, so a user may mark the rows that the run has paid, and run it again.
    """
    if not (marked := [row for row in file.rows if row.mark]):
        return
    # Equal rows get their keys by their order, so only their numbers can be compared.
    excess = Counter(map(_payment, due))
    excess.subtract(_payment(row) for row in file.rows if not row.mark)
    if lines := [f"  line {row.line}: {row.mark}" for row in marked if excess[_payment(row)] > 0]:
        raise BadInput(
            f"{file.path} marks {counted(len(lines), 'row')} as not to be paid, which run "
            f"{file.run} would pay. Nothing was paid.",
            *cut_short(lines, _MOST_LISTED),
            "Delete those rows, or correct their status.",
            code="marked_rows",
        )


def _payment(row: Row) -> Hashable:
    return row.id, row.to, row.amount, row.memo
