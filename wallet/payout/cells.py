"""Reads a payout's table in one pass, and keeps only the cells that are used."""

import re
from itertools import compress, count

from msgspec import Struct

from wallet.payout.ambiguous_commas import AmbiguousComma, CommaCheck
from wallet.payout.amounts import is_number
from wallet.payout.columns import Columns
from wallet.payout.currencies import Currencies
from wallet.payout.statuses import Statuses
from wallet.payout.totals import is_total_label
from wallet.tables.records import Record
from wallet.tables.table import CellsTest, Table


class Cells(Struct, frozen=True, gc=False):
    """A row as text. `fault` says why its cells cannot be trusted, if so."""

    line: int
    to: str
    amount: str
    memo: str
    id: str
    name: str
    fault: str | None
    is_number_cell: bool  # Whether a workbook holds the amount as a number.
    mark: str  # The status that marks the row as not to be paid, if it has one.


class TableContents(Struct, frozen=True):
    """A payout's table as text, before its rows are checked."""

    rows: list[Cells]
    has_ids: bool
    total: Cells | None  # A last row of totals, which is not among `rows`.
    asides: list[Record]  # Repeated headers and footnotes.
    filled: set[int]  # The places of the columns that hold anything, if only a title.
    commas: list[AmbiguousComma]
    notes: list[str]


def read_cells(
    table: Table, columns: Columns, decimal_mark: str | None, is_total: CellsTest
) -> TableContents:
    """Returns the table's contents. Raises `BadInput` if it is unreadable or mixes currencies."""
    commas = CommaCheck(table, columns, decimal_mark, is_total)
    currencies = Currencies(table, columns.unused, columns.amount)
    statuses, ends_in_total = Statuses(table, columns.unused), False
    needed = {columns.to, columns.memo, columns.id, *statuses.places, *currencies.places}
    asides: list[Record] = []
    rows, filled = [], {at for at, title in enumerate(table.titles) if title}
    width, titled = table.width, [*table.titles, ""].index("")
    for record in table.rows(asides.append):
        is_odd = record.inner_rows or len(record.cells) > width
        fault = _layout_fault(record, table, columns, commas) if is_odd else None
        ends_in_total = (
            not fault and _names_nobody(record.cell(columns.to)) and is_total(record.cells)
        )
        if not (fault or ends_in_total):
            commas.observe(record)
            currencies.check(record)
        if len(record.cells) > titled:
            filled.update(compress(count(), record.cells))
        cell = record.cell
        name = " ".join(map(cell, columns.names)) if columns.names else ""
        paid = cell(columns.to), cell(columns.amount), cell(columns.memo), cell(columns.id)
        if record.types:
            fault = record.fault(() if ends_in_total else needed, columns.amount)
        is_number_cell = record.type(columns.amount).is_number
        rows.append(Cells(record.line, *paid, name, fault, is_number_cell, statuses.mark(record)))
    total = rows.pop() if ends_in_total else None
    has_ids, in_doubt = any(cells.id for cells in rows), list(commas.in_doubt())
    return TableContents(rows, has_ids, total, asides, filled, in_doubt, currencies.notes())


def _names_nobody(to: str) -> bool:
    """Returns whether the recipient's cell is empty, a count or a label such as `Total`."""
    return not to or is_number(to) or is_total_label(to)


def _layout_fault(record: Record, table: Table, columns: Columns, commas: CommaCheck) -> str | None:
    for cells in record.inner_rows:
        if len(cells) > max(columns.to, columns.amount):
            to, amount = cells[columns.to], cells[columns.amount]
            if re.fullmatch(r"\S+", to) and re.fullmatch(r"[\d.,' ]+", amount):
                return "a quoted cell runs on over what looks like further rows; close its quote"
    if len(record.cells) <= table.width:
        return None
    comma = commas.of_overlong(record)
    return (
        f"it has more cells than the {'header' if table.header else 'first rows'}"
        f"{f': {comma}' if comma else ''}; quote any cell that holds {table.separator!r}"
    )
