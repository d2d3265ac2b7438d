"""Finds the table in a file as people really save it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, starmap, takewhile

import chardet
from msgspec import Struct

from wallet.errors import BadInput
from wallet.payout.layout import Cells, Layout, column_named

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
    del records[header_line]
    if len(records) > MAX_ROWS:
        raise BadInput(f"it has over {MAX_ROWS:,} rows. Split it into several runs")
    footnotes = _footnotes(records)
    # Tables that were pasted together repeat their header.
    rows = {at: cells for at, cells in records.items() if at not in footnotes and cells != header}
    is_ragged = any(len(cells) < len(header) for cells in rows.values())
    read = Layout(header, delimiter, is_ragged).cells
    return Table(
        encoding,
        delimiter,
        [*starmap(read, rows.items())],
        [*starmap(read, above.items())],
        footnotes,
    )


def _decode(data: bytes, named: str | None) -> tuple[str, str]:
    detect = partial(chardet.detect, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS)
    try:
        encoding = named or detect(data)["encoding"] or "utf-8"
        return data.decode(encoding).removeprefix("\ufeff"), encoding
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
                names = set(filter(None, map(column_named, cells)))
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


def _footnotes(records: dict[int, list[str]]) -> dict[int, str]:
    """Lines of prose at the very end, set apart from the table by an empty row."""
    lines = list(takewhile(lambda line: _is_prose(records[line]), reversed(records)))
    while lines and lines[-1] - 1 in records:
        lines.pop()
    return {line: "".join(records[line]) for line in reversed(lines)}


def _is_prose(cells: list[str]) -> bool:
    first, *others = filter(None, cells)
    has_words = re.search(r"[^\W\d] [^\W\d]|: ", first)
    return bool(has_words) and not others and "lull1" not in first.lower()
