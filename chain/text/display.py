"""Formats text, times and counts so that they are safe to show."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

LAST_DATE_MS = 253_402_300_799_999

_LARGE_UNITS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Controls, line and paragraph separators, overrides and isolates of direction, and lone surrogates.
# Listed by number, so that a character newer than this Python's tables is still shown.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Returns the text with escapes for what could control a terminal, or reorder a line."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def format_time(time_ms: int, zone: tzinfo = UTC) -> str:
    return "after the year 9999" if time_ms > LAST_DATE_MS else " ".join(local_time(time_ms, zone))


def local_time(time_ms: int, zone: tzinfo) -> tuple[str, str]:
    """Returns a time such as `2027-01-31 09:00:00`, and the zone's name at that time."""
    return _local_second(min(time_ms, LAST_DATE_MS) // 1000, zone)


@lru_cache(maxsize=16)
def _local_second(second: int, zone: tzinfo) -> tuple[str, str]:
    moment = _EPOCH + timedelta(seconds=second)
    with suppress(OverflowError):  # On the last day of the year 9999.
        moment = moment.astimezone(zone)
    return str(moment.replace(tzinfo=None)), moment.tzname() or ""


def format_duration(milliseconds: int) -> str:
    """Returns a length of time, rounded to one unit, such as "3 hours"."""
    for unit, size in _LARGE_UNITS:
        if milliseconds >= 2 * size:
            return counted(round(milliseconds / size), unit)
    return counted(round(milliseconds / 1000), "second")


def exact_duration(milliseconds: int) -> str:
    """Returns a length of time in words and with nothing rounded, such as "1 hour 30 minutes"."""
    words = []
    for unit, size in (*_LARGE_UNITS, ("second", 1000), ("millisecond", 1)):
        count, milliseconds = divmod(milliseconds, size)
        words += [counted(count, unit)] if count else []
    return " ".join(words) or "0 seconds"


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 block" or "2,000 blocks"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def in_a_list(items: Sequence[str], last_word: str = "and") -> str:
    """Returns the items as "a, b and c"."""
    return f" {last_word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def cut_short(lines: Sequence[str], most: int, rest: str = "and {:,} more") -> list[str]:
    """Returns the first `most` lines, and then a line that counts any that were left out."""
    return [*lines[:most], rest.format(len(lines) - most)] if len(lines) > most else list(lines)
