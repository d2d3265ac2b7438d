"""CSV that a spreadsheet can open without running anything in it."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from chain.display import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def text_cell(text: str) -> str:
    text = printable(text)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def write_rows(file: IO[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(rows)


def save_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    # Without the byte-order mark, Excel would not take it for UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        write_rows(file, rows)
