"""Finds the table in a file as people really save it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import chardet
from msgspec import Struct

from wallet.errors import BadInput
from wallet.payout.layout import COLUMNS, Cells, Layout

MAX_FILE_BYTES = 100 * 2**20
MAX_ROWS = 500_000
HEADER_WITHIN_ROWS = 50

_DELIMITERS = ",;\t"
# Code pages cannot be told apart by a few letters, so any other must be named.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_END = "\x00end"


class Table(Struct, frozen=True):
    encoding: str
    delimiter: str
    rows: list[Cells]
    above: list[Cells]  # Over the header: a title, unless the sheet was sorted with its header.
    footnotes: dict[int, str]


def read_table(data: bytes, encoding: str | None = None) -> Table:
    if data.startswith(_WORKBOOK_STARTS):
        raise BadInput("it is a workbook, not a text file. Save the sheet as CSV")
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"it has over {MAX_FILE_BYTES // 2**20} MB. Split it into several runs")
    text, encoding = _decode(data, encoding)
    delimiter, header_line, header = _find_header(text)
    records = dict(islice(_records(text, delimiter), HEADER_WITHIN_ROWS + MAX_ROWS + 1))
    above = {line: records.pop(line) for line in [at for at in records if at < header_line]}
    footnotes = _take_footnotes(records)
    # Tables that were pasted together repeat their header.
    records = {line: cells for line, cells in records.items() if cells != header}
    if len(records) > MAX_ROWS:
        raise BadInput(f"it has over {MAX_ROWS:,} rows. Split it into several runs")
    layout = Layout(
        header, delimiter, is_ragged=any(len(each) < len(header) for each in records.values())
    )
    rows, titles = ([layout.cells(*record) for record in part.items()] for part in (records, above))
    return Table(encoding, delimiter, rows, titles, footnotes)


def _decode(data: bytes, named: str | None) -> tuple[str, str]:
    try:
        found = (
            named
            or chardet.detect(data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS)[
                "encoding"
            ]
        )
        return data.decode(found or "utf-8").removeprefix("\ufeff"), found or "utf-8"
    except (LookupError, ValueError):
        raise BadInput(
            f"it is not text in {named or 'UTF-8, UTF-16 or Windows-1252'}. Save it as "
            "CSV UTF-8, or name its encoding with --encoding, such as cp1251"
        ) from None


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it begins."""
    lines = chain(io.StringIO(text, newline=None), [_END])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            if any(map(str.strip, cells)):  # A line break in a cell is kept, as a sign of a slip.
                yield line, [cell if "\n" in cell else cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        pass
    raise BadInput(f"line {line} opens a quote that is never closed, or has a huge cell")


def _find_header(text: str) -> tuple[str, int, list[str]]:
    nearest: set[str] = set()
    found = []
    for delimiter in _DELIMITERS:
        with suppress(BadInput):  # Quotes may only make sense under another delimiter.
            for line, cells in islice(_records(text, delimiter), HEADER_WITHIN_ROWS):
                names = {
                    COLUMNS[name]
                    for name in (cell.strip().lower() for cell in cells)
                    if name in COLUMNS
                }
                if names >= {"to", "amount"}:
                    found.append((line, delimiter, cells))
                    break
                nearest = max(nearest, names, key=len)
    if found:
        line, delimiter, cells = min(found)
        return delimiter, line, cells
    wanted = {"to": "`to` (or `address`, `recipient`)", "amount": "`amount`"}
    missing = " and no column ".join(text for name, text in wanted.items() if name not in nearest)
    raise BadInput(f"it has no column {missing}. It needs a header such as: to,amount,memo")


def _take_footnotes(records: dict[int, list[str]]) -> dict[int, str]:
    """Lines of prose at the very end, set apart from the table by an empty row."""
    notes: dict[int, str] = {}
    for line in reversed(records):
        filled = [cell for cell in records[line] if cell]
        if (
            len(filled) > 1
            or not re.search(r"[^\W\d] [^\W\d]|: ", filled[0])
            or "lull1" in filled[0].lower()
        ):
            break
        notes[line] = filled[0]
    while notes and min(notes) - 1 in records:
        del notes[min(notes)]
    return {line: notes[line] for line in sorted(notes) if records.pop(line)}
