"""Amounts with decimal commas and thousands separators. One with two readings is never guessed."""

import re
from collections.abc import Iterable

from chain.amounts import parse_payable
from chain.encoding import Malformed

_OTHER_SEPARATORS = " \u00a0\u202f\u2009'\u2019"


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    # Groups of three, or India's twos before the last three, with one separator throughout.
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?P<three>[{separator}{_OTHER_SEPARATORS}])[0-9]{{3}}(?:(?P=three)[0-9]{{3}})*"
        r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    )
    return re.compile(rf"\+?(?P<whole>{grouped}|[0-9]*)(?:[{mark}](?P<fraction>[0-9]+))?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class AmountReader:
    def __init__(
        self, texts: Iterable[str], delimiter: str, mark: str | None, decimals: int
    ) -> None:
        """Without `mark`, the file's other amounts may show which it uses."""
        self._decimals = decimals
        self._told = mark
        self._shown = {
            next(iter(found)) for text in set(texts) if len(found := _readings(text)) == 1
        }
        self._is_comma_separated = delimiter == ","

    def units(self, text: str) -> int:
        found = _readings(text)
        if not found:
            raise Malformed("an amount is a positive number, with no currency sign or exponent")
        if self._told and self._told not in found:
            raise Malformed(f"it is not a number with {self._told!r} as its decimal mark")
        mark = self._told or (
            next(iter(found)) if len(set(found.values())) == 1 else self._settle(text)
        )
        if not mark:
            raise Malformed(
                f"it could mean {found['.']} or {found[',']}; "
                "say which with --decimal-mark point or --decimal-mark comma"
            )
        return parse_payable(found[mark], self._decimals)

    def _settle(self, text: str) -> str | None:
        if len(self._shown) == 1:
            return next(iter(self._shown))
        # Where the comma is the decimal mark, spreadsheets do not separate cells with it.
        return "." if self._is_comma_separated and "." in text and not self._shown else None


def _readings(text: str) -> dict[str, str]:
    """The plain decimal that the text means, under each decimal mark that it fits."""
    found = {}
    for mark, pattern in _PATTERNS.items():
        match = pattern.fullmatch(text)
        if match and (match["whole"] or match["fraction"]) and mark not in match["whole"]:
            whole = "".join(filter(str.isdigit, match["whole"]))
            found[mark] = f"{whole}.{match['fraction']}" if match["fraction"] else whole
    return found
