"""Reads a payout's file into checked rows, each with the effect key that makes it pay once."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from chain.address import looks_like_address
from chain.encoding import Malformed, encode
from chain.text.display import counted, cut_short
from chain.transaction import check_memo, check_text
from wallet.errors import BadInput, quoted
from wallet.home.names import Names, UnknownName
from wallet.journal.records import Labels
from wallet.payout.reader.amounts import AmountReader, UnsettledMark
from wallet.payout.reader.cells import Cells, TableContents, read_cells
from wallet.payout.reader.columns import ColumnFinder, Columns, ReadOptions
from wallet.payout.reader.reading import OtherColumns, Reading, reading_of
from wallet.payout.reader.selection import Selection
from wallet.payout.reader.totals import is_total_label
from wallet.payout.reader.unread import refusal
from wallet.tables.table import Table, has_address, naming_file, open_table

MAX_ID_BYTES = 64

_MOST_SUGGESTIONS = 10  # Each searches every contact.
_MOST_MISMATCHES = 10


class Row(Struct, frozen=True, gc=False):
    """A line of the file that pays. `amount` is in base units."""

    line: int
    to: bytes
    amount: int
    memo: str
    id: str | None
    key: str
    contact: str = ""  # The name of the contact that gave `to`, if one did.
    is_left_out: bool = False  # `only` does not select it, so it must not be paid now.
    labels: Labels = ()


class PayoutFile(Struct, frozen=True):
    """The rows of a file that pay, and how it was read."""

    run: str
    path: Path
    options: dict[str, Any]  # The `ReadOptions` as JSON values, for a replay.
    rows: list[Row]
    left_out: list[Row]  # Those that are whole enough to have been paid, for a rerun's checks.
    reading: Reading
    notes: list[str]
    other_columns: OtherColumns

    def check_has_no_unread_column(self) -> None:
        """Raises `BadInput` with the code `unread_columns`, which shows their values."""
        if self.reading.unread:
            page = self.reading.code_page
            note = f"The file was read as {page}. If that garbles it, name another with --encoding."
            raise refusal(str(self.path), self.reading.unread, [note] if page else [])

    def with_unread_columns_seen(self) -> "PayoutFile":
        """Returns the file as it is once a person has agreed to ignore its unread columns."""
        seen = [*self.options.get("seen_columns", ()), *(at.digest for at in self.reading.unread)]
        ignored = [*self.reading.ignored, *(each.column for each in self.reading.unread)]
        reading = replace(self.reading, ignored=ignored, unread=[])
        return replace(self, options=self.options | {"seen_columns": seen}, reading=reading)


def run_name(text: str) -> str:
    """Returns the name in lower case. Raises `BadInput` if it is not a valid run name."""
    if not (text.isascii() and re.fullmatch(r"[a-z0-9._-]{1,40}", text.lower())):
        raise BadInput("A run's name is 1 to 40 of a-z, 0-9 and ._- such as wages-2027-01.")
    return text.lower()


def lease_resource(run: str) -> str:
    return f"pay/{run}"


def row_key(run: str, identity: str | None, to: bytes, amount: int, repeat: int) -> str:
    """Returns a row's effect key. Never change this format, or old runs would be paid again."""
    if identity is not None:
        return f"pay/{run}/id/{identity}"
    return f"pay/{run}/row/{sha256(encode([to, amount, repeat])).hexdigest()[:32]}"


def read_payout(
    path: Path,
    run: str,
    names: Names,
    decimals: int,
    keep_other_columns: bool = False,
    defer_unread: bool = False,
    **said: Any,
) -> PayoutFile:
    """Returns the file's checked rows. Raises `BadInput`, which names every bad line.

    `said` holds the `ReadOptions`, which settle a file that can be read in two ways, or in none.
    With `defer_unread`, a file that has unread columns is returned, for a person to judge.
    """
    options, recipient = ReadOptions(**said), cache(names.parse_recipient)
    finder = ColumnFinder(recipient, options)
    with naming_file(path, "paid"):
        table = open_table(
            path,
            finder.is_header,
            finder.is_row,
            options.encoding,
            options.sheet,
            allow_hidden_rows=bool(options.only),
        )
        selection = Selection(table, options.only)
        columns = finder.choose(table, selection)
        contents = read_cells(table, columns, selection, options, finder.is_total)
    # Left-out rows count here too, so that marking a row as paid cannot change another's amount.
    texts = (cells.amount for cells in contents.rows if not cells.is_number_cell)
    amounts = AmountReader(texts, table.separator, options.decimal_mark, decimals)
    checker = _RowChecker(run, names, recipient, amounts, contents.has_ids)
    checker.faults += _payments_above(table, columns, finder)
    if options.amount_column is None and contents.commas:
        checker.code = "split_amount"
        checker.faults += [
            (comma.line, f"a comma may have split a cell: {comma}; put quotes around its amount")
            for comma in contents.commas
        ]
    checked = [checker.check(cells) for cells in contents.rows]
    if contents.total and not checker.faults:
        checker.check_total(contents.total, contents.rows)
    checker.refuse_if_faulty(path, may_need_only=bool(contents.unread))
    if not (any(checked) or contents.left_out):
        lack = "only amounts of zero" if checked else "a header, and no rows under it"
        raise BadInput(f"{path} has {lack}.")
    reading = reading_of(table, columns, contents, [row.to if row else None for row in checked])
    file = PayoutFile(
        run=run,
        path=path.absolute(),
        options=to_builtins(options),
        rows=[row for row in checked if row and not row.is_left_out],
        left_out=[row for row in checked if row and row.is_left_out],
        reading=reading,
        notes=_notes(contents) + _contact_mismatches(names, contents.rows),
        other_columns=OtherColumns(table, reading.unused if keep_other_columns else ()),
    )
    if not defer_unread:
        file.check_has_no_unread_column()
    return file


class _RowChecker:
    def __init__(
        self,
        run: str,
        names: Names,
        recipient: Callable[[str], bytes],
        amounts: AmountReader,
        has_ids: bool,
    ) -> None:
        self._run = run
        self._names = names
        self._suggestions: dict[str, str] = {}
        self._recipient = recipient
        self._amounts = amounts
        self._units = cache(amounts.units)
        self._contact = cache(names.contact)
        self._has_ids = has_ids
        self._repeats: Counter[tuple[bytes, int]] = Counter()
        self._first_with_id: dict[str, Cells] = {}
        self.faults: list[tuple[int, str]] = []
        self.code: str | None = None

    def check(self, cells: Cells) -> Row | None:
        """Returns the row, or None if its amount is zero or it is not valid."""
        if cells.is_left_out:
            return self._left_out_row(cells)
        if cells.fault:
            self.faults.append((cells.line, cells.fault))
            return None
        faults = []
        to, amount = b"", 0
        try:
            amount = self._units(cells.amount, cells.is_number_cell)
        except Malformed as error:
            faults.append(self._amount_fault(cells, error))
        if not amount and not faults:
            return None
        try:
            to = self._recipient(cells.to)
        except Malformed as error:
            lack = "no recipient; if it is a row of totals, delete it"
            hint = self._suggestion(cells.to) if isinstance(error, UnknownName) else ""
            hint += "; only the last row may be a total" if is_total_label(cells.to) else ""
            faults.append(f"recipient {quoted(cells.to)}: {error}{hint}" if cells.to else lack)
        try:
            check_memo(cells.memo)
            identity = self._identity(cells) if self._has_ids else None
        except Malformed as error:
            faults.append(str(error))
        if faults:
            self.faults += [(cells.line, fault) for fault in faults]
            return None
        return self._row(cells, to, amount, identity)

    def check_total(self, total: Cells, rows: list[Cells]) -> None:
        """Adds to `faults` unless the total is the sum of all rows, the left-out ones included."""
        rows_sum = 0
        for cells in rows:
            fault = cells.fault
            try:
                rows_sum += self._units(cells.amount, cells.is_number_cell) if cells.amount else 0
            except Malformed as error:
                fault = fault or self._amount_fault(cells, error)
            if fault:
                self.faults.append((cells.line, f"it is left out, but the total needs it: {fault}"))
        if total.fault:
            self.faults.append((total.line, total.fault))
        elif not self.faults:
            try:
                self._amounts.check_total(total.amount, total.is_number_cell, rows_sum)
            except Malformed as error:
                self.faults.append((total.line, f"total {quoted(total.amount)}: {error}"))

    def refuse_if_faulty(self, path: Path, may_need_only: bool) -> None:
        if self.faults:
            bad = counted(len({line for line, _ in self.faults}), "bad line")
            in_order = sorted(self.faults, key=lambda each: each[0])
            listed = [f"  line {line}: {fault}" for line, fault in in_order]
            if may_need_only and not self.code:
                listed.append("If a column says which rows to pay, --only leaves the others out.")
            raise BadInput(f"{path} has {bad}. Nothing was paid.", *listed, code=self.code)

    def _left_out_row(self, cells: Cells) -> Row | None:
        """Returns the row if it has an effect key. It need not be valid, since it is not paid."""
        first = self._first_with_id.setdefault(cells.id, cells) if cells.id else cells
        if not first.is_left_out:  # The file says both that this id is to be paid, and that not.
            self.faults.append((cells.line, _repeated_id(first)))
        if first is not cells or (self._has_ids and not cells.id):
            return None
        with suppress(Malformed):
            if amount := self._units(cells.amount, cells.is_number_cell):
                return self._row(cells, self._recipient(cells.to), amount, cells.id or None)
        return None

    def _row(self, cells: Cells, to: bytes, amount: int, identity: str | None) -> Row:
        key = row_key(self._run, identity, to, amount, self._repeats[to, amount])
        self._repeats[to, amount] += 1
        contact = self._contact(cells.to)
        name = contact.name if contact else ""
        return Row(
            cells.line, to, amount, cells.memo, identity, key, name, cells.is_left_out, cells.labels
        )

    def _amount_fault(self, cells: Cells, error: Malformed) -> str:
        if isinstance(error, UnsettledMark):
            self.code = self.code or "unsettled_decimal_mark"
        return f"amount {quoted(cells.amount)}: {error}" if cells.amount else "no amount"

    def _suggestion(self, who: str) -> str:
        if who not in self._suggestions and len(self._suggestions) < _MOST_SUGGESTIONS:
            self._suggestions[who] = self._names.suggestion(who)
        return self._suggestions.get(who, "")

    def _identity(self, cells: Cells) -> str:
        if not cells.id:
            raise Malformed("it has no id, though other rows have; give one to all or to none")
        check_text("id", cells.id, longest=MAX_ID_BYTES)
        if (first := self._first_with_id.setdefault(cells.id, cells)) is not cells:
            raise Malformed(_repeated_id(first))
        return cells.id


def _repeated_id(first: Cells) -> str:
    return f"the id {first.id!r} is repeated from line {first.line}"


def _payments_above(
    table: Table, columns: Columns, finder: ColumnFinder
) -> Iterator[tuple[int, str]]:
    for record in table.above:
        to = record.cell(columns.to)
        if record.cell(columns.amount) and (looks_like_address(to) or finder.is_recipient(to)):
            where = "the header; move the header up" if table.header else "a title; move that up"
            yield record.line, f"it is above {where}"
        elif not table.header and has_address(record.text):
            yield record.line, "it holds an address, but is not laid out as the rows below are"


def _contact_mismatches(names: Names, rows: list[Cells]) -> list[str]:
    """Returns warnings for rows with a contact's name but another address, as in a forgery."""
    found = []
    with suppress(BadInput):  # A file of addresses pays although the contacts are damaged.
        for cells in rows:
            contact = cells.name and looks_like_address(cells.to) and names.contact(cells.name)
            if contact and contact.address != cells.to.lower() and not cells.is_left_out:
                found.append(
                    f"Line {cells.line} pays {cells.to}, but your contact {contact.name!r} "
                    f"is {contact.address}."
                )
    return cut_short(found, _MOST_MISMATCHES, "{:,} more lines differ from a contact.")


def _notes(contents: TableContents) -> list[str]:
    notes = [
        f"The amounts are paid as they stand. Line {comma.line} pays {comma.amount}, "
        f"and {comma.whole!r} is taken as two cells."
        for comma in contents.commas[:1]
    ]
    if contents.currency:
        notes.append(f"The amounts show {contents.currency!r}, and are paid in this chain's coins.")
    return notes
