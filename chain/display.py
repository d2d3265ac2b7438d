"""Chain data as text that is safe to show."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

LAST_DATE_MS = 253_402_300_799_999

_EPOCH = datetime(1970, 1, 1)
# Controls, line and paragraph separators, overrides and isolates of direction, and lone surrogates.
# Listed by number, so that a character newer than this Python's tables is still shown.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever could steer a terminal, reorder a line or begin a new one."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def format_time(time_ms: int) -> str:
    if time_ms > LAST_DATE_MS:
        return "after the year 9999"
    return _format_second(time_ms // 1000)


@lru_cache(maxsize=16)
def _format_second(second: int) -> str:
    return f"{_EPOCH + timedelta(seconds=second)} UTC"


def format_duration(milliseconds: int) -> str:
    """In its largest unit, rounded."""
    for unit, size in (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000)):
        if milliseconds >= 2 * size:
            return counted(round(milliseconds / size), unit)
    return counted(round(milliseconds / 1000), "second")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
