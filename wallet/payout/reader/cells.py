"""Reads a payout's table in one pass, and keeps only the cells that are used."""

import re
from collections import Counter
from itertools import compress, count

from msgspec import Struct

from wallet.errors import BadInput
from wallet.journal.records import Labels
from wallet.payout.reader.ambiguous_commas import AmbiguousComma, CommaCheck
from wallet.payout.reader.amounts import is_number
from wallet.payout.reader.columns import Columns, ReadOptions
from wallet.payout.reader.selection import LeftOut, Selection
from wallet.payout.reader.totals import is_total_label
from wallet.payout.reader.unread import ColumnTally, UnreadColumn
from wallet.tables.records import Record
from wallet.tables.table import CellsTest, Table

_LONGEST_LABEL = 80  # The journal keeps each row's labels.


class Cells(Struct, frozen=True, gc=False):
    """A row as text. `fault` says why its cells cannot be trusted, if so."""

    line: int
    to: str
    amount: str
    memo: str
    id: str
    name: str
    labels: Labels
    fault: str | None
    is_number_cell: bool  # Whether a workbook holds the amount as a number.
    is_left_out: bool


class TableContents(Struct, frozen=True):
    """A payout's table as text, before its rows are checked."""

    rows: list[Cells]
    has_ids: bool
    total: Cells | None  # A last row of totals, which is not among `rows`.
    asides: list[Record]  # Repeated headers and footnotes.
    filled: set[int]  # The places of the columns that hold anything, if only a title.
    commas: list[AmbiguousComma]
    left_out: list[LeftOut]
    unread: list[UnreadColumn]
    currency: str  # What the formats of a workbook's amounts show beside them, if anything.


def read_cells(
    table: Table, columns: Columns, selection: Selection, options: ReadOptions, is_total: CellsTest
) -> TableContents:
    """Returns the table's contents. Raises `BadInput` if it is unreadable or mixes currencies."""
    commas = CommaCheck(table, columns, options.decimal_mark, is_total)
    tally = ColumnTally(table, columns.accounted_for)
    needed = {columns.to, columns.memo, columns.id, *selection.places}
    asides: list[Record] = []
    unmet_counts = Counter[tuple[int, str]]()
    currency_lines: dict[str, int] = {}
    rows, filled = [], {at for at, title in enumerate(table.titles) if title}
    width, titled = table.width, [*table.titles, ""].index("")
    is_last_a_total = False
    for record in table.rows(asides.append):
        cell = record.cell
        is_odd = record.inner_rows or len(record.cells) > width
        fault = _layout_fault(record, table, columns, commas) if is_odd else None
        is_last_a_total = not fault and _names_nobody(cell(columns.to)) and is_total(record.cells)
        # A row is left out only by a cell that has a value, and surely stands in its column.
        can_be_left_out = selection.places and not (fault or record.fault(selection.places))
        unmet = selection.unmet(record) if can_be_left_out else None
        if unmet:
            unmet_counts[unmet] += 1
        if not (fault or is_last_a_total):
            commas.observe(record)
            tally.observe(record.cells, is_selected=not unmet)
        if len(record.cells) > titled:
            filled.update(compress(count(), record.cells))
        name = " ".join(map(cell, columns.names)) if columns.names else ""
        labels = _labels(record, columns.payment_labels) if columns.payment_labels else ()
        paid = cell(columns.to), cell(columns.amount), cell(columns.memo), cell(columns.id)
        amount_type = record.type(columns.amount)
        if record.types:
            is_paid = not (is_last_a_total or unmet)
            fault = record.fault(needed if is_paid else (), columns.amount)
        if record.flaw and not unmet:
            fault = f"it {record.flaw}; delete it, or make it look like the other rows"
        if table.sheet and not (fault or is_last_a_total or unmet) and paid[1].strip("0.,"):
            currency_lines.setdefault(amount_type.currency, record.line)
        rows.append(
            Cells(record.line, *paid, name, labels, fault, amount_type.is_number, bool(unmet))
        )
    total = rows.pop() if is_last_a_total else None
    if total and unmet:
        unmet_counts -= Counter([unmet])
    return TableContents(
        rows=rows,
        has_ids=any(cells.id for cells in rows),
        total=total,
        asides=asides,
        filled=filled,
        commas=list(commas.in_doubt()),
        left_out=selection.summary(unmet_counts),
        unread=tally.unread(options.seen_columns),
        currency=_only_currency(currency_lines),
    )


def _labels(record: Record, kinds: dict[int, str]) -> Labels:
    cells = ((kind, record.cell(at)[:_LONGEST_LABEL]) for at, kind in kinds.items())
    return tuple((kind, cell) for kind, cell in cells if cell)


def _only_currency(first_lines: dict[str, int]) -> str:
    """Returns the currency that every amount shows, or "". Raises `BadInput` if they differ."""
    if len(first_lines) > 1:
        one, other, *_ = (
            f"{repr(unit) if unit else 'no currency'} on line {line}"
            for unit, line in first_lines.items()
        )
        raise BadInput(
            f"its amounts show {one} and {other}, but both would be paid as this chain's coins. "
            "Write every amount in coins, and give them one format",
            code="mixed_currencies",
        )
    return next(iter(first_lines), "")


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
