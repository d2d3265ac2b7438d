"""Reads amounts with decimal commas and thousands separators, and refuses ambiguous ones."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from chain.amounts import format_coins, parse_coins
from chain.encoding import Malformed
from wallet.payout.reader.totals import MONTH

_OTHER_SEPARATORS = " \u00a0\u202f\u2009'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
# For each decimal mark, the cell separator that a spreadsheet would not use with it.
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
_WITH_CENTS = re.compile(r"[1-9][0-9]*\.[0-9]{1,2}")
_NOT_A_DIGIT = re.compile(r"\D")
# A sign or a short word after a number, such as €, EUR or kr. After a day comes a month instead.
_UNIT = re.compile(rf"(?<=[0-9])\s*(?!({MONTH})$)([^\W\d_]{{1,5}}|[$¢-¥฿₠-\u20cf])$", re.IGNORECASE)


class UnsettledMark(Malformed):
    """The amount depends on the decimal mark, and the file does not show which that is."""


class AmountReader:
    """Reads the amounts of one file, and infers the decimal mark from all of them."""

    def __init__(
        self, texts: Iterable[str], separator: str | None, mark: str | None, decimals: int
    ) -> None:
        """Takes all the amounts that are text, and the decimal mark if the user gave it."""
        self._decimals = decimals
        self._given_mark = mark
        self._separator = separator
        self._texts = texts

    def units(self, text: str, is_number_cell: bool = False) -> int:
        """Returns base units, perhaps 0. Raises `UnsettledMark`, or `Malformed` for no amount."""
        if is_number_cell:  # A workbook stores a number in one way, whatever mark it shows.
            return parse_coins(text, self._decimals)
        found = readings(text)
        if not found:
            raise Malformed("an amount is a positive number, with no currency sign or exponent")
        if self._given_mark and self._given_mark not in found:
            raise Malformed(f"it is not a number with {self._given_mark!r} as its decimal mark")
        is_plain = len(set(found.values())) == 1
        mark = self._given_mark or (next(iter(found)) if is_plain else self._inferred_mark(text))
        if not mark:
            raise UnsettledMark(
                f"it could mean {found['.']} or {found[',']}, "
                "and the other amounts do not settle the decimal mark"
            )
        return parse_coins(found[mark], self._decimals)

    def check_total(self, text: str, is_number_cell: bool, rows_sum: int) -> None:
        """Raises `Malformed` unless the text is an amount that equals `rows_sum` base units."""
        added_up = format_coins(rows_sum, self._decimals)
        try:
            agrees = self.units(text, is_number_cell) == rows_sum
        except UnsettledMark:  # A total pays nothing, so either of its readings may agree.
            agrees = added_up in readings(text).values()
        if not agrees:
            raise Malformed(
                f"the rows above it add up to {added_up}; correct the total or the rows"
            )

    def _inferred_mark(self, text: str) -> str | None:
        mark, may_multiply = self._evidence
        return mark if mark and (mark in text or may_multiply) else None

    @cached_property
    def _evidence(self) -> tuple[str | None, bool]:
        """The decimal mark that the file shows, and whether it is sure enough to multiply.

        Reading 1.500 as 1500 pays a thousand times more than 1.5, so it needs more evidence.
        """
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
        # One cell may be a typo. So may several, if their mark is unusual with this separator.
        enough = max if self._separator == _UNLIKELY_SEPARATOR[mark] else min
        return mark, shows_thousands or count >= enough(2, multiplied[mark])


def readings(text: str) -> dict[str, str]:
    """Returns the text as a plain decimal, for each decimal mark with which it is a number."""
    if text.isdigit() and text.isascii():
        return dict.fromkeys(_PATTERNS, text.lstrip("0") or "0")
    if _WITH_CENTS.fullmatch(text):  # Most amounts are like this or the above, so both are quick.
        return {".": text.rstrip("0").removesuffix(".")}
    found = {}
    for mark, pattern in _PATTERNS.items():
        match = pattern.fullmatch(text)
        if match and (match["whole"] or match["fraction"]) and mark not in match["whole"]:
            whole = _NOT_A_DIGIT.sub("", match["whole"]).lstrip("0") or "0"
            fraction = (match["fraction"] or "").rstrip("0")
            found[mark] = f"{whole}.{fraction}" if fraction else whole
    return found


def without_unit(text: str) -> str:
    """Returns the text without what may be a currency at its end: `50` for `50 EUR`."""
    return text if text[-1:].isdigit() else _UNIT.sub("", text, count=1)


def is_number(text: str) -> bool:
    """Returns whether the text is a number, of either sign and with either decimal mark."""
    return text[-1:].isdigit() and bool(readings(text.removeprefix("-")))
