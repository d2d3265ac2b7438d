"""Finds the columns that the wallet does not read. A file pays only once a person settles them.

Any column can change who should be paid, and no list of words knows them all. So a column that has
content must be used, be a plain label, or be named by the user.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import compress, count

import msgspec
from msgspec import Struct

from chain.text.display import counted, cut_short
from wallet.errors import BadInput
from wallet.payout.reader.labels import is_payment_label
from wallet.tables.table import Column, Table

_COMMONEST = _RAREST = 3
_LONGEST_SHOWN = 40
_MOST_LISTED = 50


class Value(Struct, frozen=True):
    """A cell's text, and how many rows have it."""

    text: str
    rows: int

    def __str__(self) -> str:
        cut = "..." if len(self.text) > _LONGEST_SHOWN else ""
        shown = f"{self.text[:_LONGEST_SHOWN]!r}{cut}" if self.text else "empty"
        return f"{shown} ({counted(self.rows, 'row')})"


class UnreadColumn(Struct, frozen=True):
    """A column that nothing accounts for, with enough of its values for a person to judge it."""

    column: Column
    name: str  # What an option should call it: its title, or else its number.
    commonest: list[Value]
    rarest: list[Value]  # Of the values that are not among the commonest.
    distinct: int
    digest: str  # Of its title and values, so that an answer holds only for what was seen.

    def __str__(self) -> str:
        between = self.distinct - len(self.commonest) - len(self.rarest)
        skipped = [counted(between, "other value")] if between else []
        values = [*map(str, self.commonest), *skipped, *map(str, self.rarest)]
        return f"{self.column}: {', '.join(values)}"


class ColumnTally:
    """Counts the values of every column that its title or an option does not account for."""

    def __init__(self, table: Table, accounted_for: Collection[int]) -> None:
        self._table = table
        self._accounted_for = accounted_for
        self._first_other = next(at for at in count() if at not in accounted_for)
        self._selected: defaultdict[int, dict[str, int]] = defaultdict(dict)
        self._left_out: defaultdict[int, dict[str, int]] = defaultdict(dict)
        self._rows = self._selected_rows = 0

    def observe(self, cells: list[str], is_selected: bool) -> None:
        """Takes note of one row."""
        self._rows += 1
        self._selected_rows += is_selected
        if len(cells) > self._first_other:
            columns = self._selected if is_selected else self._left_out
            for at in compress(count(), cells):
                if at not in self._accounted_for:
                    values, cell = columns[at], cells[at]
                    values[cell] = values.get(cell, 0) + 1

    def unread(self, seen: Collection[str]) -> list[UnreadColumn]:
        """Returns the columns with content that are no labels, and whose digest is not `seen`."""
        found = []
        places = sorted({*self._selected, *self._left_out})
        for at, name in zip(places, self._table.names_of(places), strict=True):
            values = _with_empty_cells(self._selected.get(at, {}), self._selected_rows)
            if is_payment_label(self._table.title(at), values):
                continue
            if at not in self._selected:  # Being empty may say something too, as under `Approved`.
                values = _with_empty_cells(self._left_out[at], self._rows)
            # The left-out rows count here, so that marking a row as paid keeps the answer.
            filled = Counter(self._selected.get(at)) + Counter(self._left_out.get(at))
            texts = sorted(_with_empty_cells(filled, self._rows))
            digest = sha256(msgspec.json.encode([name, texts])).hexdigest()[:16]
            found.append(_described(self._table.column(at), name, values, digest))
        return [each for each in found if each.digest not in seen]


def refusal(file_name: str, unread: Sequence[UnreadColumn], notes: Sequence[str]) -> BadInput:
    """Returns the error for a file with these columns. `notes` help to make sense of the values."""
    return BadInput(
        f"{file_name} has {counted(len(unread), 'column')} that the wallet does not read, and any "
        "column could change who should be paid. Nothing was paid.",
        *cut_short([f"  {each}" for each in unread], _MOST_LISTED, "  and {:,} more"),
        *notes,
        *settling_options(unread),
        code="unread_columns",
    )


def settling_options(unread: Sequence[UnreadColumn]) -> list[str]:
    """Returns the advice on these columns, with options that are ready to paste into a shell."""
    listed = unread[:_MOST_LISTED]
    return [
        "If a column says which rows to pay, give `lull-wallet payout` the value to pay:",
        *(f"  {' or '.join(_only_options(each))}" for each in listed),
        "If a column has no bearing on who is paid or how much, ignore it:",
        "  " + ignore_options(each.name for each in listed),
        "If a column holds the amounts or the memos, name it in --amount-column or --memo-column.",
    ]


def ignore_options(names: Iterable[str]) -> str:
    """Returns the options that ignore these columns, ready to paste into a shell."""
    return " ".join(f"--ignore-column {shlex.quote(name)}" for name in names)


def _only_options(unread: UnreadColumn) -> list[str]:
    """Returns an option for each value, since the commonest may well be the one for `paid`."""
    texts = [each.text for each in unread.commonest + unread.rarest]
    can_be_typed = all(text.isprintable() and len(text) <= _LONGEST_SHOWN for text in texts)
    if len(texts) < unread.distinct or not can_be_typed:
        texts = ["VALUE"]
    return [f"--only {shlex.quote(f'{unread.name}={text}')}" for text in texts]


def _with_empty_cells(filled: Mapping[str, int], rows: int) -> Counter[str]:
    values = Counter(filled)
    if empty := rows - values.total():
        values[""] = empty
    return values


def _described(column: Column, name: str, values: Counter[str], digest: str) -> UnreadColumn:
    ranked = values.most_common()
    commonest = [Value(*each) for each in ranked[:_COMMONEST]]
    rarest = [Value(*each) for each in ranked[_COMMONEST:][-_RAREST:]]
    return UnreadColumn(column, name, commonest, rarest, len(values), digest)
