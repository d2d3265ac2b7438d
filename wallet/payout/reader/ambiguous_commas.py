"""Finds the rows of a CSV file in which an unquoted comma may be part of a cell.

A comma may lie inside a number where exactly two digits follow it, or three with or without a
fraction. Beside the amount, that gives a row another reading in three ways:

- `A,1,200.50` under `to,amount,note` may pay 1200.5, and not 1.
- `A,Invoices 12,13,5000` under `to,memo,amount,note` may pay 5000, and not 13.
- `A,1,200.50` under `to,note,amount` may pay 1200.5, and not 200.5.

The neighbouring column rules a reading out if it is `id`, or if another row has a number there
that can only be a cell of its own.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from wallet.payout.reader.amounts import is_number, readings, without_unit
from wallet.payout.reader.columns import Columns, is_free_text
from wallet.tables.records import Record
from wallet.tables.table import CellsTest, Table

_TAIL = re.compile(r"[0-9]{2}|[0-9]{3}(\.[0-9]+)?")
_LAST_NUMBER = re.compile(r"(?<![^\s#])[0-9][0-9.]*$")
_MOST_PIECES = 9  # Of the largest amount, in groups of two.


class AmbiguousComma(Struct, frozen=True, gc=False):
    """A second way to read a row, in which a comma is part of a cell."""

    line: int
    amount: str  # As the cells stand.
    whole: str  # The text that may be one cell.
    otherwise: tuple[str, ...]  # What the row would then pay.

    def __str__(self) -> str:
        return (
            f"it pays {self.amount}, or {' or '.join(self.otherwise)} if {self.whole!r} is one cell"
        )


class CommaCheck:
    """Observes every row of a table, and then reports those with an ambiguous comma."""

    def __init__(
        self, table: Table, columns: Columns, mark: str | None, is_total: CellsTest
    ) -> None:
        """Starts a check. `mark` is the decimal mark, if the user has given it."""
        self._at, self._mark = columns.amount, mark
        self._is_comma_separated = table.separator == ","
        widths = {record.width for record in table.first_rows if not is_total(record.cells)}
        self._width = max(table.width, min(widths, default=0))
        self._id_follows = columns.id == self._at + 1
        self._looks_before = self._at - 1 not in (-1, columns.to, columns.id)
        self._may_shift = self._looks_before and columns.to < self._at
        # A "tail" is the digits after a comma inside a number. Even one digit may be a tail if the
        # rows differ in length, or if the next column has no title or should hold words.
        is_uneven = widths != {table.width}
        after = self._at + 1
        self._words_follow = after in (columns.memo, *columns.names) or is_free_text(
            table.title(after)
        )
        self._is_loose = is_uneven or not table.title(after) or self._words_follow
        self._overlong: list[AmbiguousComma] = []
        self._after: list[AmbiguousComma] = []
        self._before: list[AmbiguousComma] = []
        # The lines whose next cell is clearly a separate number. Each such line clears every
        # other row, so two of them clear the whole file.
        self._own_numbers_after: set[int] = set()
        self._has_own_number_before = self._has_words_before = False

    def observe(self, record: Record) -> None:
        """Takes note of one row."""
        if not self._is_comma_separated:
            return
        if record.width > self._width and (comma := self.of_overlong(record)):
            self._overlong.append(comma)
        elif not self._id_follows and len(self._own_numbers_after) < 2:
            self._look_after(record)
        if self._looks_before and not self._has_own_number_before:
            self._look_before(record)

    def of_overlong(self, record: Record) -> AmbiguousComma | None:
        """Returns the second reading of a row that has too many cells, if it has one."""
        if not self._is_comma_separated:
            return None
        shifted = self._shifted(record)
        if shifted and self._is_end_of_a_list(record):
            return shifted
        return self._joined(record, self._at) or shifted

    def in_doubt(self) -> Iterator[AmbiguousComma]:
        """Yields the second readings that nothing in the file rules out."""
        yield from self._overlong
        yield from (each for each in self._after if not self._own_numbers_after - {each.line})
        if not self._has_own_number_before:
            # A column of only numbers is trusted as a real one, unless the amount looks like 000.
            yield from (
                each for each in self._before if self._has_words_before or each.amount[0] == "0"
            )

    def _look_after(self, record: Record) -> None:
        amount, after = record.cell(self._at), without_unit(record.cell(self._at + 1))
        if not is_number(after):
            return
        is_tail = _TAIL.fullmatch(after) or (self._is_loose and len(after) == 1)
        is_fraction = self._words_follow and amount == "0"  # Else 0,0025 is passed over as zero.
        if (is_tail or is_fraction) and _is_one_number(record, amount, after):
            self._after += filter(None, [self._joined(record, self._at)])
        elif after == record.cell(self._at + 1) and not self._is_end_of_a_list(record):
            self._own_numbers_after.add(record.line)
        self._after += filter(None, [self._shifted(record)])

    def _look_before(self, record: Record) -> None:
        before, amount = record.cell(self._at - 1), record.cell(self._at)
        if not is_number(before):
            self._has_words_before |= bool(before)
        elif not _may_end(record, before, amount):
            self._has_own_number_before = True
        elif comma := self._joined(record, self._at - 1):
            self._before.append(comma)

    def _joined(self, record: Record, start: int) -> AmbiguousComma | None:
        """Returns the reading whose amount is the longest number that begins at `start`."""
        amount, pieces = record.cell(self._at), record.cells[start : start + _MOST_PIECES]
        while len(pieces) > 1:
            whole = without_unit(",".join(pieces))
            found = readings(whole) if whole in record.text else {}
            if self._mark == ".":
                found.pop(",", None)
            as_it_stands = readings(amount).values()
            if otherwise := tuple(each for each in found.values() if each not in as_it_stands):
                return AmbiguousComma(record.line, amount, whole, otherwise)
            pieces.pop()
        return None

    def _shifted(self, record: Record) -> AmbiguousComma | None:
        """Returns the reading that joins the amount to the cell before, and pays the next."""
        before, amount, after = map(record.cell, range(self._at - 1, self._at + 2))
        last = _LAST_NUMBER.search(before) if self._may_shift else None
        if not last or not readings(after) or after == amount:
            return None
        if _may_end(record, last[0], amount) or self._is_end_of_a_list(record):
            return AmbiguousComma(record.line, amount, f"{before[-40:]},{amount}", (after,))
        return None

    def _is_end_of_a_list(self, record: Record) -> bool:
        """Returns whether the amount looks like the end of a list, as in `Invoices 12,13`."""
        before, amount = record.cell(self._at - 1), record.cell(self._at)
        last = _LAST_NUMBER.search(before) if self._may_shift and amount.isdigit() else None
        if not last or not last.start() or len(last[0]) != len(amount):
            return False
        return f"{before},{amount}" in record.text or f"{before}, {amount}" in record.text


def _may_end(record: Record, before: str, amount: str) -> bool:
    """Returns whether the amount may be the cents or last three digits of the number before."""
    # Most amounts have three digits, so here they are not also taken for three decimals.
    could_be = len(amount) == 2 or "." in readings(f"{before},{amount}")
    return bool(_TAIL.fullmatch(amount)) and could_be and _is_one_number(record, before, amount)


def _is_one_number(record: Record, head: str, tail: str) -> bool:
    """Returns whether `head,tail` is a number, with no quote or space beside the comma."""
    whole = f"{head},{tail}"
    return whole in record.text and bool(readings(whole))
