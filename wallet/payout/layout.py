"""Which cell of a row is which, and the signs that a row's cells have slipped."""

import re

from msgspec import Struct

from wallet.errors import BadInput

_COLUMNS = ("to", "amount", "memo", "id")
_SYNONYMS = {"address": "to", "recipient": "to"}


class Cells(Struct, frozen=True, gc=False):
    line: int
    to: str
    amount: str
    memo: str
    id: str | None
    fault: str | None


def column_named(title: str) -> str | None:
    title = title.strip().lower()
    return title if title in _COLUMNS else _SYNONYMS.get(title)


class Layout:
    def __init__(self, header: list[str], delimiter: str, is_ragged: bool) -> None:
        self._width = len(header)
        self._delimiter = delimiter
        self._is_ragged = is_ragged
        self._places: dict[str, int] = {}
        for at, title in enumerate(header):
            if name := column_named(title):
                if name in self._places:
                    both = f"`{header[self._places[name]]}` and `{title}`"
                    raise BadInput(f"its columns {both} mean the same. Rename one of them")
                self._places[name] = at

    def cells(self, line: int, cells: list[str]) -> Cells:
        named = self._named(cells)
        fault = self._fault(cells)
        return Cells(
            line, named["to"], named["amount"], named.get("memo", ""), named.get("id"), fault
        )

    def _named(self, cells: list[str]) -> dict[str, str]:
        return {
            name: cells[at].strip() if at < len(cells) else "" for name, at in self._places.items()
        }

    def _fault(self, cells: list[str]) -> str | None:
        if any("\n" in cell and self._holds_a_row(cell) for cell in cells):
            return "a quoted cell runs on over what looks like further rows; close its quote"
        if any(cells[self._width :]):
            return f"it has more cells than the header; quote any that holds {self._delimiter!r}"
        if self._delimiter == "," and self._may_have_a_split_amount(cells):
            return "a comma may have split its amount; quote all of it, or end a whole one in .0"
        return None

    def _holds_a_row(self, cell: str) -> bool:
        for line in cell.split("\n")[1:]:
            named = self._named([each.strip(' "') for each in line.split(self._delimiter)])
            if re.fullmatch(r"\S+", named["to"]) and re.fullmatch(r"[\d.,' ]+", named["amount"]):
                return True
        return False

    def _may_have_a_split_amount(self, cells: list[str]) -> bool:
        """A number beside the amount is common, so it takes a second sign."""
        at = self._places["amount"]
        both = ",".join(cells[at : at + 2])
        if not re.fullmatch(r"\d+,\d+(\.\d+)?", both) or at + 1 == self._places.get("id"):
            return False
        has_slipped = len(cells) > self._width or (self._is_ragged and len(cells) == self._width)
        is_plainly_one_number = bool(re.fullmatch(r"\d{1,3},(000|\d{3}\.\d\d)", both))
        return has_slipped or (is_plainly_one_number and at + 1 == self._places.get("memo"))
