"""Reads one sheet of an .xlsx workbook as records. Importing it loads openpyxl, which is slow."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from msgspec import Struct
from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import from_excel

# openpyxl's public streaming reader shows neither hidden rows nor a formula beside its value, and
# it drops rows beyond the size that a sheet declares. So this uses the parser under it.
from openpyxl.worksheet._reader import COL_TAG, FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser

from chain.display import cut_short
from wallet.errors import BadInput
from wallet.tables.records import CellType, Record

SHEET_COLUMNS = 16_384
MAX_CELLS = 20_000_000  # With the empty ones between those of a row, which take memory too.

_MOST_LISTED = 10
_MOST_HELD = 2**20  # XML elements, which stay in memory until their row ends.
_MERGE_TAG = ROW_TAG.replace("}row", "}mergeCell")
# Built-in formats, by number, that openpyxl reports as General.
_ASIAN_DATE_FORMATS = {*range(27, 37), *range(50, 59), *range(71, 82)}
_DATE = CellType(fault="holds a date or a time; type the amount there as a number")
_HIDDEN = CellType(fault="is in a hidden column; show that column")
_ERROR = CellType(fault="holds an error; correct it", is_unknown=True)
_NO_VALUE = CellType(
    fault="holds a formula with no stored value; recalculate the workbook in a spreadsheet, "
    "and save it",
    is_unknown=True,
)

# Quoted text, escaped characters, padding, and brackets with a colour, a locale or a currency.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|([$€£¥₹₿])')
_DATE_OR_TIME = re.compile("[dmyhs]")
# A percentage, an exponent, a fraction, or thousands that a last comma cuts off.
_SCALED = re.compile(r"%|e[+-]|/|[0#?],+(?![0#?,])")


class NumberFormat(Struct, frozen=True):
    """How a cell shows a positive number."""

    is_date: bool = False
    is_plain: bool = True  # It shows the number itself, and not a percentage of it or the like.
    decimals: int | None = None  # The most that it shows. None stands for all.
    least_digits: int = 0  # 3 for `000`, which shows 7 as 007.
    unit: str = ""  # Any text beside the number, such as a currency sign.


def read_sheet(
    data: bytes, wanted: str | None, max_bytes: int, max_rows: int
) -> tuple[str, list[Record]]:
    """Returns the name and the records of the wanted sheet, or of the only one that has rows.

    It stops after `max_rows` records. Raises `BadInput`, worded as `Table`'s errors are, with the
    code `unsettled_sheet` where naming a sheet would help.
    """
    try:
        book = _Book(_unpacked(data, max_bytes))
        sheet = book.only_sheet() if wanted is None else book.sheet_named(wanted)
        found, merged, cells = list[Record](), list[str](), 0
        for record, is_hidden in book.rows(sheet, merged):
            if is_hidden:
                raise BadInput(
                    f"row {record.line} of the sheet {sheet.title!r} is hidden or filtered out. "
                    "Show all rows, and delete those that are not wanted",
                    code="hidden_rows",
                )
            if (cells := cells + len(record.cells)) > MAX_CELLS:
                raise BadInput(f"it has over {MAX_CELLS:,} cells. Delete the columns far right")
            found.append(record)
            if len(found) >= max_rows:
                break
        _check_nothing_is_covered(found, merged)
        return sheet.title, found
    except BadInput:
        raise
    except Exception as error:  # openpyxl has no class of its own for a damaged file.
        raise BadInput(
            "it is not an .xlsx workbook, or it is damaged. Save it again, as .xlsx or as CSV"
        ) from error


def _unpacked(data: bytes, max_bytes: int) -> io.BytesIO:
    """Returns the archive without compression, so that no part can outgrow its declared size."""
    with zipfile.ZipFile(io.BytesIO(data)) as packed:
        if sum(part.file_size for part in packed.infolist()) > max_bytes:
            raise BadInput(
                f"it unpacks to over {max_bytes // 2**20} MB. "
                "Save the sheet as CSV, or split it into several files"
            )
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as unpacked:
            for part in {part.filename: part for part in packed.infolist()}.values():
                if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile  # The other methods ignore the limit on a read.
                with packed.open(part) as content:
                    unpacked.writestr(part.filename, content.read(part.file_size))
    return copy


def _check_nothing_is_covered(rows: list[Record], merged: list[str]) -> None:
    """Raises `BadInput` if a merged range, such as `A2:A3`, has kept values that it hides."""
    visited = 0
    for cells in merged:
        left, top, right, bottom = (edge or 0 for edge in range_boundaries(cells))
        start, end = (bisect_left(rows, at, key=attrgetter("line")) for at in (top, bottom + 1))
        if (visited := visited + end - start) > MAX_CELLS:
            raise ValueError("too many merged cells")
        if any(any(row.cells[left - (row.line > top) : right]) for row in rows[start:end]):
            raise BadInput(
                f"its merged cells {cells} hide a value. Unmerge them", code="hidden_rows"
            )


class _Book:
    """An open workbook."""

    def __init__(self, file: io.BytesIO) -> None:
        with warnings.catch_warnings(action="ignore"):  # About features that saving would lose.
            self._book: Any = load_workbook(file, read_only=True, keep_links=False)
        # A program that cannot calculate stores 0 for each formula, and sets this flag. openpyxl
        # reports the flag as set also where it is absent.
        archive = zipfile.ZipFile(file)
        settings = (name for name in archive.namelist() if name.endswith("workbook.xml"))
        flag = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
        self._is_uncalculated = any(flag.search(archive.read(name)) for name in settings)
        self._formats: dict[int, NumberFormat] = {}

    def only_sheet(self) -> Any:
        sheets = [sheet for sheet in self._book.worksheets if next(self.rows(sheet, []), None)]
        if not sheets:
            raise BadInput("no sheet of it has any rows")
        if len(sheets) > 1 or sheets[0].sheet_state != "visible":
            raise BadInput(f"it has rows in {_listed(sheets)}", code="unsettled_sheet")
        return sheets[0]

    def sheet_named(self, name: str) -> Any:
        sheets = self._book.worksheets
        by_number = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        by_name = by_number | {sheet.title.strip().casefold(): sheet for sheet in sheets}
        if (sheet := by_name.get(name.strip().casefold())) is None:
            lack = f"it has no sheet {name[:40]!r}, but only {_listed(sheets)}"
            raise BadInput(lack, code="unsettled_sheet")
        return sheet

    def rows(self, sheet: Any, merged: list[str]) -> Iterator[tuple[Record, bool]]:
        """Yields each row that is not empty, and whether it is hidden. It then fills `merged`."""
        parser: Any = WorkSheetParser(
            xml := sheet._get_source(), sheet._shared_strings, data_only=True
        )
        hidden_columns: set[int] = set()
        last_line = held = 0
        # On opening the sheet, openpyxl has had defusedxml refuse any entity that it declares.
        for _, element in iterparse(xml):
            if (held := held + 1) > _MOST_HELD:
                raise ValueError("too much XML for one row")
            if element.tag == COL_TAG and _is_hidden(element, "width"):
                first, last = int(element.attrib["min"]), int(element.attrib["max"])
                hidden_columns.update(range(first - 1, min(last, SHEET_COLUMNS)))
            elif element.tag == _MERGE_TAG:
                merged.append(element.attrib["ref"])
            elif element.tag == ROW_TAG:
                held = 0
                line, parsed = parser.parse_row(element)
                parser.row_dimensions.clear()
                if line <= last_line:  # A spreadsheet would show only one of two such rows.
                    raise ValueError("rows out of order")
                last_line, cells, types = line, list[str](), dict[int, CellType]()
                for source, cell in zip(element, parsed, strict=True):
                    at = cell["column"] - 1
                    text, kind = self._cell(sheet, source, cell, at in hidden_columns)
                    if text:
                        cells += [""] * (at + 1 - len(cells))
                        cells[at] = text
                        if kind:
                            types[at] = kind
                if cells:
                    record = Record(
                        line, cells, SHEET_COLUMNS, " ".join(filter(None, cells)), (), types
                    )
                    yield record, _is_hidden(element, "ht")
                element.clear()

    def _cell(
        self, sheet: Any, source: Element, cell: dict[str, Any], is_hidden: bool
    ) -> tuple[str, CellType | None]:
        """Returns a cell's text and, unless the cell holds text, its type."""
        value, style = cell["value"], cell["style_id"] or 0
        if (formula := source.find(FORMULA_TAG)) is not None:
            is_empty_text = source.get("t") == "str" and source.find(VALUE_TAG) is not None
            if (value is None and not is_empty_text) or (not value and self._is_uncalculated):
                return f"={formula.text or ''}", _NO_VALUE
        if cell["data_type"] == "e":
            return value or "#N/A", _ERROR
        if value is None or isinstance(value, str):
            return (value or "").replace("_x000D_", "").strip(), _HIDDEN if is_hidden else None
        if isinstance(value, bool):
            return str(value).upper(), None
        if cell["data_type"] == "d":
            return _date_text(value), _DATE
        if style not in self._formats:
            styled = ReadOnlyCell(sheet, 1, 1, None, style_id=style)
            is_date = styled.style_array.numFmtId in _ASIAN_DATE_FORMATS
            self._formats[style] = number_format("d" if is_date else styled.number_format or "")
        if (shown := self._formats[style]).is_date:
            with suppress(OverflowError, ValueError):
                return _date_text(from_excel(value, self._book.epoch)), _DATE
            return "####", _DATE
        # A spreadsheet keeps 15 digits. What lies beyond them is noise from binary fractions.
        text = f"{Decimal(f'{value:.15g}'):f}" if value else "0"
        decimals = len(text.partition(".")[2])
        return text.zfill(shown.least_digits), _number_type(shown, decimals, is_hidden)


@lru_cache(maxsize=1024)
def _number_type(shown: NumberFormat, decimals: int, is_hidden: bool) -> CellType:
    fault = ""
    if is_hidden:
        fault = _HIDDEN.fault
    elif not shown.is_plain:
        fault = "does not show this number, but a percentage or the like; format it as a number"
    elif shown.decimals is not None and decimals > shown.decimals:
        fault = "has more decimals than it shows; round it with ROUND, or show them all"
    return CellType(is_number=True, unit=shown.unit, fault=fault)


def _date_text(moment: object) -> str:
    return str(moment).removesuffix(" 00:00:00")


def _is_hidden(element: Element, size: str) -> bool:
    return element.get("hidden") in ("1", "true") or not float(element.get(size, 1))


def _listed(sheets: list[Any]) -> str:
    names = [
        repr(sheet.title) + ("" if sheet.sheet_state == "visible" else " (hidden)")
        for sheet in sheets
    ]
    return ", ".join(cut_short(names, _MOST_LISTED))


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat:
    """Returns the meaning of a format's code, such as `#,##0.00 "EUR"`."""
    sections = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', code[:255] or "General")
    # The first section is for positive numbers. With conditions, any may be, so the worst counts.
    shown = map(_section, sections[: 3 if re.search(r"\[[<>=]", code) else 1])
    return min(shown, key=lambda each: (each.is_plain, each.decimals is None, each.decimals))


def _section(code: str) -> NumberFormat:
    unit = "".join(map("".join, _LITERAL.findall(code))).strip(" \u00a0()+,")
    digits = _LITERAL.sub("", code).lower().strip()
    if digits in ("general", "@"):
        return NumberFormat(unit=unit)
    if _DATE_OR_TIME.search(digits):
        return NumberFormat(is_date=True)
    return NumberFormat(
        is_plain=bool(re.search("[0#?]", digits)) and not _SCALED.search(digits),
        decimals=len(re.findall("[0#?]", digits.partition(".")[2])),
        least_digits=0 if digits.strip("0") else len(digits),
        unit=unit,
    )
