"""CSV that a spreadsheet can open without running anything in it."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from chain.display import printable
from wallet.files import write_whole

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_ROWS_AT_A_TIME = 500


def text_cell(text: str) -> str:
    text = printable(text)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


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
