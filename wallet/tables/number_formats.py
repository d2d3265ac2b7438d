"""What a workbook's number format shows of a number."""

import re
from functools import lru_cache

from msgspec import Struct

# Quoted text, escaped characters, padding, and brackets with a colour, a locale or a currency.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|([$€£¥₹₿])')
_DATE_OR_TIME = re.compile("[dmyhs]")
# A percentage, an exponent, a fraction, or thousands that a last comma cuts off.
_SCALED = re.compile(r"%|e[+-]|/|[0#?],+(?![0#?,])")


class NumberFormat(Struct, frozen=True):
    """How a cell shows a positive number."""

    is_date: bool = False
    is_plain: bool = True  # It shows the number itself, and not a percentage of it or the like.
    decimals: int | None = None  # The most that it shows. None stands for all.
    least_digits: int = 0  # 3 for `000`, which shows 7 as 007.
    unit: str = ""  # Any text beside the number, such as a currency sign.


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat:
    """Returns the meaning of a format's code, such as `#,##0.00 "EUR"`."""
    sections = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', code[:255] or "General")
    # The first section is for positive numbers. With conditions, any may be, so the worst counts.
    shown = map(_section, sections[: 3 if re.search(r"\[[<>=]", code) else 1])
    return min(shown, key=lambda each: (each.is_plain, each.decimals is None, each.decimals))


def _section(code: str) -> NumberFormat:
    unit = "".join(map("".join, _LITERAL.findall(code))).strip(" \u00a0()+,")
    digits = _LITERAL.sub("", code).lower().strip()
    if digits in ("general", "@"):
        return NumberFormat(unit=unit)
    if _DATE_OR_TIME.search(digits):
        return NumberFormat(is_date=True)
    return NumberFormat(
        is_plain=bool(re.search("[0#?]", digits)) and not _SCALED.search(digits),
        decimals=len(re.findall("[0#?]", digits.partition(".")[2])),
        least_digits=0 if digits.strip("0") else len(digits),
        unit=unit,
    )
