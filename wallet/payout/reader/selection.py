"""Chooses the rows to pay by what their cells say, as `--only COLUMN=VALUE` asks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from chain.text.display import counted
from wallet.errors import BadInput
from wallet.tables.records import Record
from wallet.tables.table import Column, Table


class LeftOut(Struct, frozen=True):
    """How many rows are left out because they have this value in this column."""

    column: Column
    value: str
    rows: int

    def __str__(self) -> str:
        value = repr(self.value[:40]) if self.value else "empty"
        return f"{counted(self.rows, 'row')} where {self.column} is {value}"


class Selection:
    """Conditions on a table's rows. A row is selected if each column has a value wanted there."""

    def __init__(self, table: Table, conditions: Iterable[str]) -> None:
        """Takes texts such as `Status=pending`. Raises `BadInput`, worded as `Table` does."""
        self._table = table
        self._wanted: dict[int, set[str]] = {}
        for condition in conditions:
            name, equals, value = condition.partition("=")
            if not (name.strip() and equals):
                raise BadInput(f"the condition {condition[:70]!r} is not written as COLUMN=VALUE")
            self._wanted.setdefault(table.place_named(name), set()).add(_comparable(value))
        self.places = self._wanted.keys()

    def unmet(self, record: Record) -> tuple[int, str] | None:
        """Returns the place and the cell that leave this row out, or None if it is selected."""
        for at, wanted in self._wanted.items():
            if _comparable(cell := record.cell(at)) not in wanted:
                return at, cell
        return None

    def summary(self, unmet: Counter[tuple[int, str]]) -> list[LeftOut]:
        """Returns the counts by value, commonest first. Each value has its commonest spelling."""
        spellings: dict[tuple[int, str], str] = {}
        counts = Counter[tuple[int, str]]()
        for (at, cell), rows in unmet.most_common():
            counts[at, spellings.setdefault((at, _comparable(cell)), cell)] += rows
        return [LeftOut(self._table.column(at), cell, n) for (at, cell), n in counts.most_common()]


def _comparable(text: str) -> str:
    # A keyboard and a file may spell an accented or a full-width letter with different code points.
    return unicodedata.normalize("NFKC", text).strip().casefold()
