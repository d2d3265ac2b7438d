"""Finds the table in a file as people really save it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import charset_normalizer
from msgspec import Struct

from chain.address import looks_like_address
from wallet.errors import BadInput

MAX_FILE_BYTES = 100 * 2**20
MAX_ROWS = 500_000
HEADER_WITHIN_ROWS = 50

_COLUMNS = {
    "to": "to",
    "address": "to",
    "recipient": "to",
    "amount": "amount",
    "memo": "memo",
    "id": "id",
}
_DELIMITERS = ",;\t"
# Code pages cannot be told apart by a few letters, so any other must be named.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_END = "\x00end"


class Cells(Struct, frozen=True, gc=False):
    line: int
    to: str
    amount: str
    memo: str
    id: str | None
    fault: str | None


class Table(Struct, frozen=True):
    encoding: str
    delimiter: str
    rows: list[Cells]
    footnotes: list[int]  # The lines under the table that were passed over.


def read_table(data: bytes, encoding: str | None = None) -> Table:
    if data.startswith(_WORKBOOK_STARTS):
        raise BadInput("it is a workbook, not a text file. Save the sheet as CSV")
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"it has over {MAX_FILE_BYTES // 2**20} MB. Split it into several runs")
    text, encoding = _decode(data, encoding)
    delimiter, header_line, header = _find_header(text)
    places = _places(header)
    rows: list[Cells] = []
    loners: list[int] = []
    for line, cells in _records(text, delimiter):
        if line <= header_line or cells == header:  # Pasted tables repeat their header.
            continue
        if len(rows) == MAX_ROWS:
            raise BadInput(f"it has over {MAX_ROWS:,} rows. Split it into several runs")
        named = {name: cells[at] if at < len(cells) else "" for name, at in places.items()}
        fault = _fault_of_shape(cells, len(header), places["amount"], delimiter)
        rows.append(
            Cells(line, named["to"], named["amount"], named.get("memo", ""), named.get("id"), fault)
        )
        loners = [*loners, line] if _is_footnote(cells) and len(loners) < HEADER_WITHIN_ROWS else []
    return Table(encoding, delimiter, rows[: len(rows) - len(loners)], loners)


def _decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    best = charset_normalizer.from_bytes(
        data, cp_isolation=[encoding] if encoding else _ENCODINGS
    ).best()
    if best is None:
        raise BadInput(
            f"it is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as "
            "CSV UTF-8, or name its encoding with --encoding"
        )
    return str(best), best.encoding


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
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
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
                names = {_COLUMNS[name] for name in map(str.lower, cells) if name in _COLUMNS}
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


def _places(header: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for at, title in enumerate(header):
        if name := _COLUMNS.get(title.lower()):
            if name in places:
                both = f"`{header[places[name]]}` and `{title}`"
                raise BadInput(
                    f"its columns {both} mean the same. Rename the one that is not meant"
                )
            places[name] = at
    return places


def _fault_of_shape(cells: list[str], width: int, amount_at: int, delimiter: str) -> str | None:
    if any(
        "\n" in cell and re.search(r"(?is)lull1\w{58}.*[,;\t]|[,;\t].*lull1\w{58}", cell)
        for cell in cells
    ):
        return "a quoted cell runs on over what looks like further rows; close its quote"
    if len(cells) > width and (
        any(cells[width:]) or (delimiter == "," and cells[amount_at + 1][:1].isdigit())
    ):
        return f"it has more cells than the header; put quotes around any that holds {delimiter!r}"
    return None


def _is_footnote(cells: list[str]) -> bool:
    """One cell of prose: nothing that could be a recipient or an amount."""
    filled = [cell for cell in cells if cell]
    is_prose = len(filled) == 1 and " " in filled[0] and any(map(str.isalpha, filled[0]))
    return (
        is_prose
        and not any(map(looks_like_address, filled[0].split()))
        and not re.search(r"^\S+\s+[\d.,]+$", filled[0])
    )
