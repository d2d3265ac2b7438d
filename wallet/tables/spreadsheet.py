"""Writes CSV files for spreadsheets. Callers escape users' text with `text_cell`."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from wallet.files import write_whole

_ROWS_AT_A_TIME = 500


def write_rows(file: IO[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(rows)


def save_rows(path: Path, rows: Iterable[Sequence[object]], overwrite: bool = False) -> None:
    """Writes the file atomically. Errors from `write_whole` and from `rows` pass through."""
    write_whole(path, _encoded(rows), overwrite, private=False)


def _encoded(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8  # Without it, Excel would not take the file for UTF-8.
    left = iter(rows)
    while some := list(islice(left, _ROWS_AT_A_TIME)):
        write_rows(text := io.StringIO(), some)
        yield text.getvalue().encode()
