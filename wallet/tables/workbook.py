"""Reads one sheet of an .xlsx workbook as records. Importing it loads openpyxl, which is slow."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from string import digits
from xml.etree.ElementTree import Element

from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import from_excel, from_ISO8601

from chain.text.display import cut_short
from wallet.errors import BadInput
from wallet.tables.number_formats import NumberFormat, number_format
from wallet.tables.records import CellType, Record
from wallet.tables.workbook_parts import Sheet, StruckOut, Workbook, is_set, unescaped

SHEET_COLUMNS = 16_384
SHEET_ROWS = 1_048_576
MAX_CELLS = 20_000_000  # With the empty ones between those of a row, which take memory too.

_MOST_LISTED = 10
_LEAST_HEIGHT_POINTS = 5  # Nobody can read a lower row, or a narrower column.
_LEAST_WIDTH_CHARACTERS = 1
_KEPT_DIGITS = 15  # Of a number, by a spreadsheet. What lies beyond is noise from binary fractions.
_GENERAL_DECIMALS = 8  # The format General shows about this many, or else an exponent.
_NOISE = Decimal("1e-9")

_RECALCULATE = "recalculate the workbook in a spreadsheet, and save it"
_HIDDEN_ROW = "is hidden or filtered out"
_DATE = CellType(fault="holds a date or a time; type the amount there as a number")
_ERROR = CellType(fault="holds an error; correct it", is_unknown=True)
_NO_VALUE = CellType(fault=f"holds a formula with no stored value; {_RECALCULATE}", is_unknown=True)
_STALE = CellType(
    fault=f"holds a formula, in a workbook that asks to be recalculated; {_RECALCULATE}",
    is_unknown=True,
)
_TOO_LONG = CellType(
    fault=f"is a number of over {_KEPT_DIGITS} digits, which a spreadsheet rounds; "
    "format the cell as text, and type it again",
    is_unknown=True,
)


def read_sheet(
    data: bytes, wanted: str | None, max_bytes: int, max_rows: int, allow_hidden_rows: bool
) -> tuple[str, list[Record]]:
    """Returns the name and the records of the wanted sheet, or of the only one that has rows.

    It stops after `max_rows` records. Raises `BadInput`, worded as `Table`'s errors are, with the
    code `unsettled_sheet` where naming a sheet would help.
    """
    try:
        book = Workbook(data, max_bytes)
        sheet = _only_sheet(book) if wanted is None else _sheet_named(book, wanted)
        reader, found, cells = _SheetReader(book, sheet), list[Record](), 0
        for record in reader.records():
            if record.flaw == _HIDDEN_ROW and not allow_hidden_rows:
                raise BadInput(
                    f"row {record.line} of the sheet {sheet.title!r} {_HIDDEN_ROW}. "
                    "Show all rows, and delete those that are not wanted",
                    code="hidden_rows",
                )
            if (cells := cells + len(record.cells)) > MAX_CELLS:
                raise BadInput(f"it has over {MAX_CELLS:,} cells. Delete the columns far right")
            found.append(record)
            if len(found) >= max_rows:
                break
        _check_nothing_is_covered(found, reader.merged)
        return sheet.title, found
    except BadInput:
        raise
    except Exception as error:  # Zip files, XML and numbers each fail with errors of their own.
        raise BadInput(
            "it is not an .xlsx workbook, or it is damaged. Save it again, as .xlsx or as CSV"
        ) from error


def _only_sheet(book: Workbook) -> Sheet:
    sheets = [each for each in book.sheets if next(_SheetReader(book, each).records(), None)]
    if not sheets:
        raise BadInput("no sheet of it has any rows")
    if len(sheets) > 1 or not sheets[0].is_visible:
        raise BadInput(f"it has rows in {_listed(sheets)}", code="unsettled_sheet")
    return sheets[0]


def _sheet_named(book: Workbook, name: str) -> Sheet:
    by_number = {str(number): sheet for number, sheet in enumerate(book.sheets, 1)}
    by_name = by_number | {sheet.title.strip().casefold(): sheet for sheet in book.sheets}
    if (sheet := by_name.get(name.strip().casefold())) is None:
        lack = f"it has no sheet {name[:40]!r}, but only {_listed(book.sheets)}"
        raise BadInput(lack, code="unsettled_sheet")
    return sheet


def _listed(sheets: list[Sheet]) -> str:
    names = [repr(sheet.title) + ("" if sheet.is_visible else " (hidden)") for sheet in sheets]
    return ", ".join(cut_short(names, _MOST_LISTED))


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


class _SheetReader:
    """Reads a sheet's cells as a person who looks at it would."""

    def __init__(self, book: Workbook, sheet: Sheet) -> None:
        self._book = book
        self._sheet = sheet
        self._value_tag, self._formula_tag = book.namespace + "v", book.namespace + "f"
        self._cell_tag, self._string_tag = book.namespace + "c", book.namespace + "is"
        self._hidden_columns: set[int] = set()
        self._usual_height = float(_LEAST_HEIGHT_POINTS)
        self._has_formulas = False
        self.merged: list[str] = []  # It is complete once every record has been read.

    def records(self) -> Iterator[Record]:
        """Yields each row that is not empty."""
        namespace, line = self._book.namespace, 0
        settings = {
            namespace + name for name in ("col", "mergeCell", "sheetFormatPr", "sheetCalcPr")
        }
        for element in self._book.elements(self._sheet.part, "row", settings):
            if element.tag in settings:
                self._note(element.tag.removeprefix(namespace), element)
                continue
            previous, line = line, int(float(element.get("r", line + 1)))
            if not previous < line <= SHEET_ROWS:  # A spreadsheet would show only one of two.
                raise ValueError("rows out of order")
            if record := self._record(line, element):
                yield record

    def _note(self, name: str, setting: Element) -> None:
        if name == "mergeCell":
            self.merged.append(setting.attrib["ref"])
        elif name == "sheetFormatPr" and is_set(setting, "customHeight"):
            self._usual_height = float(setting.get("defaultRowHeight", self._usual_height))
        elif name == "sheetCalcPr" and is_set(setting, "fullCalcOnLoad") and self._has_formulas:
            raise BadInput(f"its sheet {self._sheet.title!r} may show stale values; {_RECALCULATE}")
        elif name == "col" and _is_hidden(setting, "width", _LEAST_WIDTH_CHARACTERS):
            first, last = max(int(setting.attrib["min"]), 1), int(setting.attrib["max"])
            places = range(first - 1, min(last, SHEET_COLUMNS))
            if not self._hidden_columns.isdisjoint(places):
                raise ValueError("a column is described twice")
            self._hidden_columns.update(places)

    def _record(self, line: int, row: Element) -> Record | None:
        cells, types, at, is_struck_out = list[str](), dict[int, CellType](), -1, False
        for cell in row.findall(self._cell_tag):
            name = cell.get("r")
            previous, at = at, column_index_from_string(name.rstrip(digits)) - 1 if name else at + 1
            if not len(cell):
                continue
            style = self._book.styles[int(cell.get("s") or 0)]
            shown = number_format(style.format_code)
            text, kind = self._cell(cell, shown, at in self._hidden_columns)
            if text:
                if at <= previous and cells[at : at + 1] not in ([], [""]):
                    raise ValueError("a cell is given twice")
                cells += [""] * (at + 1 - len(cells))
                cells[at] = str(text)
                is_struck_out |= style.is_struck_out or isinstance(text, StruckOut)
                if kind:
                    types[at] = kind
        if not cells:
            return None
        flaw = "is struck out" if is_struck_out else ""
        if _is_hidden(row, "ht", _LEAST_HEIGHT_POINTS, self._usual_height):
            flaw = _HIDDEN_ROW
        return Record(line, cells, SHEET_COLUMNS, " ".join(filter(None, cells)), (), types, flaw)

    def _cell(
        self, cell: Element, shown: NumberFormat, is_hidden: bool
    ) -> tuple[str, CellType | None]:
        """Returns a cell's text and, unless it is plain text, its type."""
        kind, value = cell.get("t", "n"), cell.findtext(self._value_tag)
        if (formula := cell.find(self._formula_tag)) is not None:
            self._has_formulas = True
            if not value and not (kind == "str" and value == ""):
                return f"={formula.text or ''}", _NO_VALUE
            if self._book.is_uncalculated:
                return f"={formula.text or ''}", _STALE
        if kind == "inlineStr" and (string := cell.find(self._string_tag)) is not None:
            return self._book.text_of(string), _text_type(shown, is_hidden)
        if kind == "e":
            return value or "#N/A", _ERROR
        if not value:
            return "", None
        if kind == "n":
            return _number(float(value), shown, is_hidden, self._book.epoch)
        if kind == "d":
            return _date_text(from_ISO8601(value)), _DATE
        if kind == "b":
            return "TRUE" if int(value) else "FALSE", None
        text = self._book.strings[int(value)] if kind == "s" else unescaped(value).strip()
        return text, _text_type(shown, is_hidden)


def _number(
    value: float, shown: NumberFormat, is_hidden: bool, epoch: datetime
) -> tuple[str, CellType]:
    if shown.is_date:
        with suppress(OverflowError, ValueError):
            return _date_text(from_excel(value, epoch)), _DATE
        return "####", _DATE
    stored = Decimal(f"{value:.{_KEPT_DIGITS}g}") if value else Decimal(0)
    if abs(stored) >= 10**_KEPT_DIGITS:
        return f"{stored:f}", _TOO_LONG
    text = f"{stored:f}"
    if "." in text and shown.is_plain:
        is_general = shown.decimals is None
        seen = Decimal(f"{stored:.{_GENERAL_DECIMALS if is_general else shown.decimals}f}")
        # As in 1050.35 - 1000, which gives 50.3499999999999.
        if abs(seen - stored) < _NOISE and (seen or not is_general):
            text = f"{seen.normalize():f}" if seen else "0"
    decimals = len(text.partition(".")[2])
    return text.zfill(shown.least_digits), _number_type(shown, decimals, is_hidden)


@lru_cache(maxsize=1024)
def _number_type(shown: NumberFormat, decimals: int, is_hidden: bool) -> CellType:
    fault = _display_fault(shown, is_hidden)
    if not fault and shown.decimals is not None and decimals > shown.decimals:
        fault = "has more decimals than it shows; round it with ROUND, or show them all"
    return CellType(is_number=True, currency=shown.currency, fault=fault)


@lru_cache(maxsize=1024)
def _text_type(shown: NumberFormat, is_hidden: bool) -> CellType | None:
    fault = _display_fault(shown, is_hidden)
    return CellType(currency=shown.currency, fault=fault) if fault or shown.currency else None


def _display_fault(shown: NumberFormat, is_hidden: bool) -> str:
    if is_hidden:
        return "is in a hidden column; show that column"
    if shown.is_plain:
        return ""
    return (
        f"has the format `{shown.code:.80}`, which may show another amount; format it as a number"
    )


def _date_text(moment: object) -> str:
    return str(moment).removesuffix(" 00:00:00")


def _is_hidden(element: Element, size: str, least: float, usual: float | None = None) -> bool:
    given = element.get(size, least if usual is None else usual)
    return is_set(element, "hidden") or float(given) < least
