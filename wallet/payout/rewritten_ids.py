"""What a spreadsheet may make of an id that it takes for a number, a date or a truth value."""

import re
from collections.abc import Hashable, Iterable, Iterator
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import combinations

_DIGITS_KEPT = 15
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(f"({'|'.join(_MONTHS)})[a-z]*")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.: t]+\d{1,4}){1,5}[. ]*(am|pm)?")
_ANY_SERIAL_DATE = "a date, as the count of days that a spreadsheet keeps"


def rewritings(old_ids: Iterable[str], new_ids: Iterable[str]) -> dict[str, str]:
    """For each old id that could have become one of the new ones, that one."""
    if not (old_ids := list(old_ids)):
        return {}
    by_meaning = {meaning: new for new in new_ids for meaning in _read(new)}
    matches = ((old, by_meaning.get(form)) for old in old_ids for form in _saved(old))
    return {old: new for old, new in reversed([*matches]) if new is not None}


def _saved(identity: str) -> Iterator[Hashable]:
    """What is left of an id once a spreadsheet has kept only its meaning."""
    yield (text := _plain(identity))
    for number in _numbers(text):
        yield number
        yield Context(_DIGITS_KEPT, ROUND_DOWN).plus(number)
        yield Context(_DIGITS_KEPT, ROUND_HALF_UP).plus(number)
        for digits in range(1, _DIGITS_KEPT):
            yield "rounded", Context(digits, ROUND_HALF_UP).plus(number)
    if parts := _date_parts(text):
        yield from (parts, _ANY_SERIAL_DATE)


def _read(identity: str) -> Iterator[Hashable]:
    yield (text := _plain(identity))
    for number in _numbers(text):
        yield ("rounded", number) if "e" in text else number
        yield number
    if re.fullmatch(r"[3-5]\d{4}", text):
        yield _ANY_SERIAL_DATE
    parts = _date_parts(text)  # It may have gained a year or a day.
    yield from (some for count in range(2, len(parts) + 1) for some in combinations(parts, count))


def _plain(identity: str) -> str:
    return " ".join(identity.casefold().removeprefix("'").removeprefix("=").strip('"').split())


def _numbers(text: str) -> set[Decimal]:
    bare = re.sub(r"[\s'$%\u20ac\u00a3]", "", text)
    spellings = (
        bare.replace(",", ""),
        bare.replace(".", "").replace(",", "."),
        bare.replace(",", "."),
    )
    return {Decimal(each) for each in spellings if _NUMBER.fullmatch(each)}


def _date_parts(text: str) -> tuple[int, ...]:
    """In no order, since the order is what changes. A year has two digits."""
    numeric = _MONTH.sub(lambda month: f" {_MONTHS.index(month[1]) + 1} ", text).strip(" -/.,")
    if not _DATE_OR_TIME.fullmatch(numeric.replace(",", "")):
        return ()
    return tuple(sorted(int(each) % 100 for each in re.findall(r"\d+", numeric)))
