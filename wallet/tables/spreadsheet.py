"""CSV that a spreadsheet can open without running anything in it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from chain.display import printable
from wallet.files import write_whole

_EQUALS, _SIGNS = "=\uff1d", r"+\-@\uff0b\uff0d\uff20"
# A spreadsheet may split a line at another separator than the comma, and quotes do not stop that.
# Tabs and line ends are spelled out by `printable`. Spaces, commas and colons are common in prose,
# so after those a sign is left alone where it can call nothing, as in "Rent - May" and "@maria".
_BEFORE_FORMULA = re.compile(
    rf"""(?:^|(?<=[;|]))(?=[\s"']*[{_EQUALS}{_SIGNS}])"""
    rf"""|(?<=[\s,:])(?=["']*(?:[{_EQUALS}](?!\s)|[{_SIGNS}](?![\w.,%]*(?:\s|$))))"""
)
_ROWS_AT_A_TIME = 500


def text_cell(text: str) -> str:
    """Returns the text with a `'` wherever a spreadsheet could take the rest for a formula."""
    return text if text.isalnum() else _BEFORE_FORMULA.sub("'", printable(text))


def original_text(cell: str) -> str:
    """Returns the cell without the `'` marks that `text_cell` adds."""
    return re.sub("'", lambda mark: "" if _BEFORE_FORMULA.match(cell, mark.start()) else "'", cell)


def write_rows(file: IO[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(rows)


def save_rows(path: Path, rows: Iterable[Sequence[object]], overwrite: bool = False) -> None:
    """Saves all of the rows or none. Raises what `write_whole` does, and whatever `rows` does."""
    write_whole(path, _encoded(rows), overwrite, private=False)


def _encoded(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8  # Without it, Excel would not take the file for UTF-8.
    left = iter(rows)
    while some := list(islice(left, _ROWS_AT_A_TIME)):
        write_rows(text := io.StringIO(), some)
        yield text.getvalue().encode()
