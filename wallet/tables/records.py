"""Splits the bytes of a delimited text file into records, one at a time."""

import csv
import io
from collections.abc import Container, Iterator

import chardet
from msgspec import Struct

from wallet.errors import BadInput

MAX_COLUMNS = 2**20

# Code pages cannot be told apart by a few letters, so any other must be named.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


class CellType(Struct, frozen=True):
    """The type of a workbook's cell that is not just plain text."""

    is_number: bool = False  # Its text then has a decimal point, and no thousands separator.
    currency: str = ""  # What its format shows beside the number.
    fault: str = ""  # Why it cannot be paid as an amount, worded to follow "cell B2".
    is_unknown: bool = False  # It has no value, so the fault applies to any use of the cell.


_TEXT = CellType()


class Record(Struct, frozen=True, gc=False):
    """A row of the file that is not empty."""

    line: int  # The line on which the row begins.
    cells: list[str]  # Without spaces around them, and without the empty ones at the end.
    width: int  # How many cells were written, the empty ones included.
    text: str  # As it was written, with its quotes.
    # Each later line of a quoted cell, split as a row would be: a stray quote swallows rows.
    inner_rows: tuple[list[str], ...] = ()
    types: dict[int, CellType] | None = None  # By place. Only a workbook has them.
    flaw: str = ""  # Why a person would not count a workbook's row, such as "is struck out".

    @property
    def next_line(self) -> int:
        """The number of the line after this row."""
        return self.line + len(self.inner_rows) + 1

    def cell(self, place: int | None) -> str:
        """Returns the cell at this position, counted from 0, or "" if there is none."""
        return self.cells[place] if place is not None and 0 <= place < len(self.cells) else ""

    def type(self, place: int | None) -> CellType:
        """Returns the type of the cell at this position."""
        return self.types.get(place, _TEXT) if self.types and place is not None else _TEXT

    def fault(self, needed: Container[int | None], amount: int | None = None) -> str | None:
        """Returns a message if a needed workbook cell has no value, or the amount is unusable."""
        for at, kind in (self.types or {}).items():
            if kind.fault and (at == amount or (kind.is_unknown and at in needed)):
                return f"cell {_letters(at)}{self.line}, {self.cells[at][:40]!r}, {kind.fault}"
        return None


class NotARecord(BadInput):
    """The text cannot be split with this separator, though with another it might."""


def encoding_of(data: bytes) -> str:
    """Returns the name of the data's encoding: ASCII, UTF-8, UTF-16, UTF-32 or Windows-1252."""
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def records(data: bytes, encoding: str, separator: str) -> Iterator[Record]:
    """Yields the rows that are not empty.

    Raises `NotARecord`, or `BadInput` with the code `not_text`, when it reaches a bad line.
    """
    taken: list[str] = []  # The lines of the row that is being read.
    padding, number = separator + " \n", 1

    def feed() -> Iterator[str]:
        for line in _lines(data, encoding):
            # Padding is cut off as text, since as cells it would take eight times the memory.
            kept = line if taken or '"' in line else line.rstrip(padding)
            if len(kept) > MAX_COLUMNS and kept.count(separator) > MAX_COLUMNS:
                raise NotARecord(f"line {number} has over {MAX_COLUMNS:,} columns")
            taken.append(line)
            yield kept
        if taken:
            raise csv.Error  # The reader would close the quote itself, and say nothing.

    try:
        for written in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
            text, cells = "".join(taken), list(map(str.strip, written))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                width = len(written) if '"' in text else text.count(separator) + 1
                inner_rows = _inner_rows(written, separator) if len(taken) > 1 else ()
                yield Record(number, cells, width, text, inner_rows)
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise NotARecord(
            f"line {number} opens a quote that is never closed, or has a huge cell"
        ) from None


def _letters(place: int) -> str:
    """Returns a column's name in a spreadsheet: A for 0, and AA for 26."""
    return "" if place < 0 else _letters(place // 26 - 1) + chr(ord("A") + place % 26)


def _lines(data: bytes, encoding: str) -> Iterator[str]:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding)
        yield text.readline().removeprefix("\ufeff")
        yield from text
    except (LookupError, ValueError):
        raise BadInput(
            f"it is not text in {encoding}. Save it as CSV UTF-8", code="not_text"
        ) from None


def _inner_rows(cells: list[str], separator: str) -> tuple[list[str], ...]:
    lines = (line for cell in cells for line in cell.split("\n")[1:])
    return tuple([each.strip(' "') for each in line.split(separator)] for line in lines)
