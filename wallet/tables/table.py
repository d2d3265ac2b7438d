"""Finds the table in a file: its separator or sheet, its header if it has one, and its rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from msgspec import Struct

from chain.address import PREFIX
from chain.text.display import cut_short
from wallet.errors import BadInput
from wallet.tables.records import NotARecord, Record, encoding_of, records

MAX_FILE_BYTES = 100 * 2**20
MAX_ROWS = 500_000
FIRST_ROWS = 50  # How many rows are searched for the header, and sampled to choose columns.
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}

_COLUMNS_LISTED = 12
_LONGEST_TITLE_SHOWN = 40
_XLSX_START = b"PK\x03\x04"
_XLS_START = b"\xd0\xcf\x11\xe0"  # An .xlsx with a password begins so too.

CellsTest = Callable[[list[str]], bool]

# `%` and currency signs are not among these: they change what a title means.
_DECORATION = re.compile(r"[\s_\-.:*()\[\]]+")
_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])")


class Source(Struct, frozen=True):
    """One way to read a file as records: as text with a separator, or as a workbook's sheet."""

    records: Callable[[], Iterator[Record]]
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None


class Column(Struct, frozen=True):
    """A column's number, counted from 1, and its title, which may be empty."""

    number: int
    title: str

    def __str__(self) -> str:
        return f"`{self.title[:_LONGEST_TITLE_SHOWN]}`" if self.title else f"column {self.number}"


class Table:
    """A table whose rows are read as they are asked for, so a caller keeps only what it uses.

    A place is a column's position, counted from 0. Errors are `BadInput`, worded for `naming_file`
    to complete: "it has over 500,000 rows".
    """

    def __init__(self, source: Source, above: list[Record], header: Record | None) -> None:
        self._records = source.records
        self.encoding, self.separator, self.sheet = source.encoding, source.separator, source.sheet
        self.above = above  # The rows above the header, which are usually a title.
        self.header = header
        self.titles = header.cells if header else []

    def rows(self, on_aside: Callable[[Record], object] = lambda record: None) -> Iterator[Record]:
        """Yields every row. A repeated header or a footnote goes to `on_aside` instead."""
        notes: list[Record] = []  # Prose after an empty row. It is a footnote if no row follows.
        next_line = 0
        for at, record in enumerate(self._records(), -len(self.above) - bool(self.header)):
            is_apart = record.line > next_line
            next_line = record.next_line
            if at < 0:
                continue
            if at >= MAX_ROWS:
                raise BadInput(f"it has over {MAX_ROWS:,} rows. Split it into several files")
            if (is_apart or notes) and _is_prose(record):
                notes.append(record)
            elif record.cells == self.titles:  # Tables that were pasted together repeat it.
                on_aside(record)
            else:
                yield from notes
                notes.clear()
                yield record
        for note in notes:
            on_aside(note)

    @cached_property
    def first_rows(self) -> list[Record]:
        """The first rows, which are enough to see what each column holds."""
        return list(islice(self.rows(), FIRST_ROWS))

    @cached_property
    def width(self) -> int:
        """The number of cells that a row should have."""
        shown_by = [self.header] if self.header else self.first_rows
        return max((record.width for record in shown_by), default=0)

    def title(self, place: int) -> str:
        return self.header.cell(place) if self.header else ""

    def column(self, place: int) -> Column:
        return Column(place + 1, self.title(place))

    def sample(self, place: int) -> list[str]:
        """Returns the column's cells in the first rows, except the empty ones."""
        return [cell for record in self.first_rows if (cell := record.cell(place))]

    def titled(self, pattern: re.Pattern[str], places: Iterable[int] | None = None) -> list[int]:
        """Returns the places, by default of all titles, whose `title_key` matches."""
        places = range(len(self.titles)) if places is None else places
        return [at for at in places if pattern.fullmatch(title_key(self.title(at)))]

    def places_named(self, name: str) -> list[int]:
        """Returns the columns with this title, in any spelling, or else with this number."""
        for spelling in (str.strip, title_key):
            wanted = spelling(name)
            found = [at for at, title in enumerate(self.titles) if spelling(title) == wanted]
            if wanted and found:
                return found
        is_number = re.fullmatch(r"[1-9][0-9]{0,6}", name.strip())
        return [int(name) - 1] if is_number and int(name) <= self.width else []

    def all_named(self, name: str) -> list[int]:
        """Returns the columns that `places_named` does. Raises `BadInput` if there is none."""
        if places := self.places_named(name):
            return places
        raise BadInput(f"it has no column {name[:70]!r}{self.header_in_words()}")

    def place_named(self, name: str) -> int:
        """Returns the one column with this title or number, or raises `BadInput`."""
        first, *others = self.all_named(name)
        if others:
            raise BadInput(f"it has several columns {self.column(first)}. Name one by its number")
        return first

    def names_of(self, places: Iterable[int]) -> Iterator[str]:
        """Yields what an option can call each column: its title if that will do, or its number."""
        uses = Counter(self.titles)
        for at in places:
            title = self.title(at)
            can_be_typed = title.isprintable() and 0 < len(title) <= _LONGEST_TITLE_SHOWN
            yield title if can_be_typed and uses[title] == 1 and "=" not in title else str(at + 1)

    def header_in_words(self) -> str:
        """Returns a sentence that lists the titles, to follow one that says which is missing."""
        if not self.header:
            return ""
        titles = [str(self.column(at)) for at, title in enumerate(self.titles) if title]
        listed = ", ".join(cut_short(titles, _COLUMNS_LISTED, "..."))
        return f". Its header, on line {self.header.line}, has {listed}"


def open_table(
    path: Path,
    is_header: CellsTest,
    is_row: CellsTest,
    encoding: str | None = None,
    sheet: str | None = None,
    allow_hidden_rows: bool = False,
) -> Table:
    """Returns the table that starts at the first header, or failing that at the first row.

    `is_header` and `is_row` recognise those. Words just above a first row are taken as a header
    with unknown titles. Raises `OSError`, or `BadInput` as `Table` does. A caller that allows a
    workbook's hidden rows must look at each record's `flaw`.
    """
    sources = _sources(path, encoding, sheet, allow_hidden_rows)
    if found := _earliest(sources, is_header):
        source, top = found
        # A summary over the table may have such titles too, but it has no row under them.
        with suppress(NotARecord):
            start = islice(source.records(), FIRST_ROWS)
            before_rows = list(takewhile(lambda each: not is_row(each.cells), start))
            for at, record in enumerate(before_rows[len(top) :], len(top)):
                if is_header(record.cells) and record.cells != top[-1].cells:
                    top = before_rows[: at + 1]
        return Table(source, top[:-1], top[-1])
    # Failing both, any table will do: the caller can then say which column it lacks.
    if found := _earliest(sources, is_row) or _earliest(sources, _has_columns):
        source, top = found
        # A mistyped first row must be refused as a row, and not be passed over as a title.
        over = list(dropwhile(lambda each: _has_values(each.cells), reversed(top)))[::-1]
        if over and _has_columns(over[-1].cells):
            return Table(source, over[:-1], over[-1])
        return Table(source, over, None)
    if name := sources[0].sheet:
        raise BadInput(f"its sheet {name!r} holds no table of two or more columns")
    raise BadInput("it holds no table. Its columns need commas, semicolons or tabs between them")


@contextmanager
def naming_file(path: Path, verb: str) -> Iterator[None]:
    """Raises any error in reading a table as `BadInput`, such as "x.csv cannot be paid: ..."."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except BadInput as error:
        raise BadInput(f"{path} cannot be {verb}: {error}.", code=error.code) from None


def has_address(text: str) -> bool:
    """Returns whether the text contains the prefix of an address."""
    return f"{PREFIX}1" in text.lower()


def _sources(
    path: Path, encoding: str | None, sheet: str | None, allow_hidden_rows: bool
) -> list[Source]:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"it has over {MAX_FILE_BYTES // 2**20} MB. Split it into several files")
    if data.startswith(_XLS_START):
        raise BadInput(
            "it is an .xls workbook, or one with a password. Save it as .xlsx with no password"
        )
    if data.startswith(_XLSX_START):
        from wallet.tables.workbook import read_sheet  # Slow, and only a workbook needs it.

        # One record more than any table may have, so that `Table` refuses a longer sheet.
        most_rows = FIRST_ROWS + MAX_ROWS + 1
        name, found = read_sheet(data, sheet, MAX_FILE_BYTES, most_rows, allow_hidden_rows)
        return [Source(partial(iter, found), sheet=name)]
    if sheet is not None:
        raise BadInput("it is a text file, which has no sheets. Name none")
    encoding = encoding or encoding_of(data)
    return [Source(partial(records, data, encoding, each), encoding, each) for each in SEPARATORS]


def _earliest(sources: list[Source], test: CellsTest) -> tuple[Source, list[Record]] | None:
    """Returns the source whose record passes the test soonest, and its records up to there."""
    found = []
    for source in sources:
        top = []
        with suppress(NotARecord):
            for record in islice(source.records(), FIRST_ROWS):
                top.append(record)
                if test(record.cells):
                    found.append((source, top))
                    break
    return min(found, key=lambda each: each[1][-1].line, default=None)


def _has_columns(cells: list[str]) -> bool:
    return len(cells) - cells.count("") > 1


def _has_values(cells: list[str]) -> bool:
    """Returns whether these are several cells, of which one is an address or a number."""
    return _has_columns(cells) and any(
        has_address(cell) or re.fullmatch(r"\W*\d[\W\d]*", cell) for cell in filter(None, cells)
    )


def _is_prose(record: Record) -> bool:
    text = record.cells[-1]
    has_words = re.search(r"[^\W\d] [^\W\d]|: ", text)
    return bool(has_words) and not _has_columns(record.cells) and not has_address(text)


def title_key(title: str) -> str:
    """Returns one spelling for `Wallet Address`, `wallet_address` and `walletAddress`."""
    return _DECORATION.sub("", title.casefold())


def title_words(title: str) -> str:
    """Returns the words in lower case: `net pay` for `Net Pay:`, `net_pay` and `netPay`."""
    spaced = _CAMEL_CASE.sub(" ", unicodedata.normalize("NFKC", title))
    return " ".join(_WORD.findall(spaced.casefold()))
