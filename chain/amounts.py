"""Converts between coins as people write them and the whole base units that the chain counts."""

import re
from functools import lru_cache

from chain.encoding import MAX_UINT, Malformed

MAX_DECIMALS = 18

_PLAIN_DECIMAL = re.compile(r"(?=\.?[0-9])([0-9]{0,40})(?:\.([0-9]{1,80}))?")


@lru_cache(maxsize=64)  # A service charges the same few prices again and again.
def parse_coins(text: str, decimals: int) -> int:
    """Returns an amount in base units. Raises `Malformed` rather than round it.

    Zero is allowed, since a fee may be zero.
    """
    match = _PLAIN_DECIMAL.fullmatch(text)
    if not match:
        raise Malformed("an amount is a plain positive decimal, such as 12 or 1.5")
    whole, fraction = match[1] or "0", (match[2] or "").rstrip("0")
    if len(fraction) > decimals:
        raise Malformed(f"this chain has {decimals} decimal places, and this needs {len(fraction)}")
    units = int(whole + fraction.ljust(decimals, "0"))
    if units > MAX_UINT:
        raise Malformed(f"no amount can be above {format_coins(MAX_UINT, decimals)}")
    return units


def parse_payable(text: str, decimals: int) -> int:
    """Returns an amount in base units, as `parse_coins` does, but refuses zero."""
    if units := parse_coins(text, decimals):
        return units
    raise Malformed("an amount must be above zero")


def format_coins(units: int, decimals: int) -> str:
    whole, fraction = divmod(abs(units), 10**decimals)
    sign = "-" if units < 0 else ""
    return f"{sign}{whole}.{fraction:0{decimals}}".rstrip("0") if fraction else f"{sign}{whole}"
