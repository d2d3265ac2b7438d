"""Amounts with decimal commas and thousands separators. One with two readings is never guessed."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from chain.amounts import parse_coins
from chain.encoding import Malformed

_OTHER_SEPARATORS = " \u00a0\u202f\u2009'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
# A spreadsheet puts this between cells only where the mark is not its decimal one.
_UNLIKELY_SEPARATOR = {".": ";", ",": ","}


def _pattern(mark: str) -> re.Pattern[str]:
    # Groups of three, or India's twos before the last three, with one separator throughout.
    separators = _OTHER_MARK[mark] + _OTHER_SEPARATORS
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?P<three>[{separators}])[0-9]{{3}}(?:(?P=three)[0-9]{{3}})*"
        r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    )
    return re.compile(rf"\+?(?P<whole>{grouped}|[0-9]*)(?:[{mark}](?P<fraction>[0-9]+))?")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_NOT_A_DIGIT = re.compile(r"\D")


class UnsettledMark(Malformed):
    """The amount depends on which mark is the decimal one, and the file does not show that."""


class AmountReader:
    """Reads the amounts of one file, each in the light of the others."""

    def __init__(
        self, texts: Iterable[str], separator: str | None, mark: str | None, decimals: int
    ) -> None:
        """`texts` are all that are text. Without `mark`, they may show which is the decimal one."""
        self._decimals = decimals
        self._told = mark
        self._separator = separator
        self._texts = texts

    def units(self, text: str, is_number_cell: bool = False) -> int:
        """Returns base units, perhaps 0. Raises `UnsettledMark`, or `Malformed` for no amount."""
        if is_number_cell:  # A workbook stores a number in one way, whatever mark it shows.
            return parse_coins(text, self._decimals)
        found = readings(text)
        if not found:
            raise Malformed("an amount is a positive number, with no currency sign or exponent")
        if self._told and self._told not in found:
            raise Malformed(f"it is not a number with {self._told!r} as its decimal mark")
        is_plain = len(set(found.values())) == 1
        mark = self._told or (next(iter(found)) if is_plain else self._settle(text))
        if not mark:
            raise UnsettledMark(
                f"it could mean {found['.']} or {found[',']}, "
                "and the other amounts do not settle the decimal mark"
            )
        return parse_coins(found[mark], self._decimals)

    def _settle(self, text: str) -> str | None:
        mark, may_multiply = self._shown
        return mark if mark and (mark in text or may_multiply) else None

    @cached_property
    def _shown(self) -> tuple[str | None, bool]:
        """The one mark that the file shows, and whether surely enough to make 1.500 into 1500."""
        showing: Counter[str] = Counter()  # Amounts that fit this decimal mark alone.
        multiplied: Counter[str] = Counter()  # Those that it makes a thousand times as much.
        shows_thousands = False
        for text, count in Counter(self._texts).items():
            found = readings(text)
            if len(found) == 1:
                showing[mark := next(iter(found))] += count
                shows_thousands |= _OTHER_MARK[mark] in text
            elif len(set(found.values())) > 1:
                multiplied["," if "." in text else "."] += count
        if len(showing) != 1:
            return None, False
        ((mark, count),) = showing.items()
        # One cell may be a slip of the hand, and so may a few that go against the separator.
        enough = max if self._separator == _UNLIKELY_SEPARATOR[mark] else min
        return mark, shows_thousands or count >= enough(2, multiplied[mark])


def readings(text: str) -> dict[str, str]:
    """The shortest plain decimal that the text means, under each decimal mark that it fits."""
    if text.isdigit() and text.isascii():
        return dict.fromkeys(_PATTERNS, text.lstrip("0") or "0")
    found = {}
    for mark, pattern in _PATTERNS.items():
        match = pattern.fullmatch(text)
        if match and (match["whole"] or match["fraction"]) and mark not in match["whole"]:
            whole = _NOT_A_DIGIT.sub("", match["whole"]).lstrip("0") or "0"
            fraction = (match["fraction"] or "").rstrip("0")
            found[mark] = f"{whole}.{fraction}" if fraction else whole
    return found


def is_number(text: str) -> bool:
    """Whether it is a number of either sign, under either decimal mark."""
    return text[-1:].isdigit() and bool(readings(text.removeprefix("-")))
