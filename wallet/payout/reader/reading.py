"""A record of how a payout's file was read, for the user to check before anything is paid."""

import codecs
from collections.abc import Iterable, Sequence
from itertools import compress, count

import msgspec
from msgspec import Struct

from chain.address import format_address, looks_like_address
from chain.text.names import folded
from wallet.payout.reader.cells import Cells, TableContents
from wallet.payout.reader.columns import Columns
from wallet.payout.reader.selection import LeftOut
from wallet.payout.reader.unread import UnreadColumn
from wallet.tables.records import Record
from wallet.tables.table import Column, Table

_decode = msgspec.msgpack.Decoder(dict[int, str]).decode


class PassedOver(Struct, frozen=True, gc=False):
    """A line that is not empty, and pays nothing."""

    line: int
    reason: str  # zero_amount, title, repeated_header, footnote or total
    text: str


class SharedAddress(Struct, frozen=True):
    """An address under several names, as after pasting it into the wrong row."""

    address: str
    names: list[str]
    lines: list[int]  # The first of each name.


class Reading(Struct, frozen=True):
    """How a file was read: its format, its columns and the lines that were skipped."""

    encoding: str | None  # A text file has these two, and a workbook has the next.
    separator: str | None
    sheet: str | None
    header_line: int | None
    used: dict[str, Column]  # By role: to, amount, and perhaps memo and id.
    selecting: list[Column]  # Those that `only` names.
    ignored: list[Column]  # Labels, empty columns, and those that the user has said to ignore.
    unread: list[UnreadColumn]
    left_out: list[LeftOut]
    passed_over: list[PassedOver]
    shared_addresses: list[SharedAddress]

    @property
    def code_page(self) -> str | None:
        """The encoding, unless it is one of Unicode's. No code page can be told from the bytes."""
        name = codecs.lookup(self.encoding or "utf-8").name
        return None if name.startswith(("utf", "ascii")) else self.encoding

    @property
    def unused(self) -> list[Column]:
        """The columns that give no part of a payment, in their order."""
        columns = {*self.selecting, *self.ignored, *(each.column for each in self.unread)}
        return sorted(columns - set(self.used.values()), key=lambda each: each.number)


def reading_of(
    table: Table, columns: Columns, contents: TableContents, recipients: Sequence[bytes | None]
) -> Reading:
    """Returns how the table was read. `recipients` has one for each row, None if unpaid."""
    every_row = zip(contents.rows, recipients, strict=True)
    rows = [(cells, to) for cells, to in every_row if not cells.is_left_out]
    unread = {each.column.number - 1 for each in contents.unread}
    roles = {"to": columns.to, "amount": columns.amount, "memo": columns.memo}
    roles["id"] = columns.id if contents.has_ids else None
    used = {role: at for role, at in roles.items() if at is not None}
    ignored = contents.filled - {*used.values(), *columns.selecting, *unread}
    passed_over = [
        *(_aside(record, "title") for record in table.above),
        *(
            _aside(record, "repeated_header" if record.cells == table.titles else "footnote")
            for record in contents.asides
        ),
        *(PassedOver(cells.line, "zero_amount", cells.to[:80]) for cells, to in rows if not to),
        *(PassedOver(cells.line, "total", cells.amount) for cells in [contents.total] if cells),
    ]
    return Reading(
        table.encoding,
        table.separator,
        table.sheet,
        table.header.line if table.header else None,
        {role: table.column(at) for role, at in used.items()},
        [table.column(at) for at in columns.selecting],
        [table.column(at) for at in sorted(ignored)],
        contents.unread,
        contents.left_out,
        sorted(passed_over, key=lambda each: each.line),
        _shared_addresses((cells, to) for cells, to in rows if to),
    )


def _aside(record: Record, reason: str) -> PassedOver:
    return PassedOver(record.line, reason, " ".join(filter(None, record.cells))[:80])


def _shared_addresses(paying: Iterable[tuple[Cells, bytes]]) -> list[SharedAddress]:
    first_of: dict[bytes, Cells] = {}
    lines_of: dict[bytes, dict[str, tuple[str, int]]] = {}
    for cells, to in paying:
        first = first_of.setdefault(to, cells)
        for each in (first, cells) if (first.name, first.to) != (cells.name, cells.to) else ():
            if name := each.name.strip() or ("" if looks_like_address(each.to) else each.to):
                lines_of.setdefault(to, {}).setdefault(folded(name), (name, each.line))
    shared = {to: dict(names.values()) for to, names in lines_of.items() if len(names) > 1}
    return [
        SharedAddress(format_address(to), list(lines), list(lines.values()))
        for to, lines in shared.items()
    ]


class OtherColumns:
    """The columns that are not used, kept so that the results file can repeat them.

    Only cells that are not empty are stored, so padding costs no memory.
    """

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self.titles = [column.title or f"column {column.number}" for column in columns]
        self._places = [column.number - 1 for column in columns]
        self._by_line: dict[int, bytes] = {}
        wanted = set(self._places)
        for record in table.rows() if wanted else ():
            cells = record.cells
            if kept := {at: cells[at] for at in compress(count(), cells) if at in wanted}:
                self._by_line[record.line] = msgspec.msgpack.encode(kept)

    def cells(self, line: int) -> list[str]:
        """Returns one cell for each title, from the row that begins on this line."""
        kept = _decode(self._by_line[line]) if line in self._by_line else {}
        return [kept.get(at, "") for at in self._places]
