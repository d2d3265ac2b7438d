"""Turns the dates and times that a user gives into periods, in a time zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from msgspec import Struct

from chain.api import wire
from chain.encoding import MAX_UINT
from chain.text.display import format_duration, format_time
from wallet.errors import BadInput

When = str | date | datetime | None
Zone = str | tzinfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Period(Struct, frozen=True):
    """The time from `since_ms` up to, but not including, `until_ms`."""

    since_ms: int
    until_ms: int


def period_of(since: When, until: When, timezone: Zone) -> Period:
    """Returns the period between two times. A date as `until` includes the whole of that day."""
    zone = zone_of(timezone)
    first, last = _date_or_time(since, zone), _date_or_time(until, zone)
    since_ms = 0 if first is None else _start_ms(first, zone)
    until_ms = MAX_UINT if last is None else _end_ms(last, zone)
    is_one_day = first == last and not isinstance(first, datetime)  # Empty, if its zone skipped it.
    if first is not None and since_ms >= until_ms and not is_one_day:
        raise BadInput("A period's start must come before its end.")
    return Period(max(0, since_ms), max(0, until_ms))


def zone_of(timezone: Zone) -> tzinfo:
    """Returns the time zone of this name. Raises `BadInput` if there is none."""
    if isinstance(timezone, tzinfo):
        return timezone
    if (name := timezone.strip().lower().replace(" ", "_")) == "utc":
        return UTC
    import zoneinfo  # Most commands start sooner without it.

    known = {each.lower(): each for each in zoneinfo.available_timezones()}
    if name not in known:
        raise BadInput(f"{timezone!r:.60} is not a time zone, such as Europe/Berlin or UTC.")
    return zoneinfo.ZoneInfo(known[name])


def misdating(status: wire.Status, period: Period) -> str | None:
    """Returns a warning if the chain's clock has put wrong dates on entries of the period."""
    if status.misdated_after_ms is None or period.until_ms <= status.misdated_after_ms:
        return None
    return (
        f"The chain's clock is {format_duration(status.clock_lead_ms or 0)} ahead, so entries made "
        f"after {format_time(max(0, status.misdated_after_ms))} are dated late. This period is "
        "affected: it may lack some that were made in it, or show them under a wrong date."
    )


def _start_ms(when: date, zone: tzinfo) -> int:
    """Returns when a day or a time begins. Of two midnights, the first begins the day."""
    moment = when if isinstance(when, datetime) else datetime.combine(when, time.min)
    return (moment.replace(tzinfo=moment.tzinfo or zone) - _EPOCH) // timedelta(milliseconds=1)


def _end_ms(when: date, zone: tzinfo) -> int:
    """Returns when a day or a time is over.

    A day ends where the next begins, since a clock change can skip or repeat its own last hour.
    """
    if isinstance(when, datetime):
        return _start_ms(when, zone)
    return MAX_UINT if when == date.max else _start_ms(when + timedelta(days=1), zone)


def _date_or_time(when: When, zone: tzinfo) -> date | None:
    if not isinstance(when, When):
        raise BadInput(f"A time is a date, a datetime or text, and not {type(when).__name__}.")
    return _parsed(when, zone) if isinstance(when, str) else when


def _parsed(text: str, zone: tzinfo) -> date:
    """Returns the date or time in the text, which may end in a zone's name such as `CET`."""
    bare, name = text.strip(), ""
    if match := re.fullmatch(r"(.*\d)\s*([A-Za-z]{3,5})", bare):
        bare, name = match[1], match[2].upper()
    try:
        moment = datetime.fromisoformat(bare)
    except ValueError:
        raise BadInput(
            f"{text!r:.40} is not a time such as 2027-01-31 or 2027-01-31T09:00."
        ) from None
    if len(bare) <= len(date.max.isoformat()):
        return moment.date()
    if not name:
        return moment
    # An hour that a zone goes through twice has two names.
    for each in (moment.replace(tzinfo=one, fold=fold) for one in (zone, UTC) for fold in (0, 1)):
        if each.tzname() == name:
            return each
    raise BadInput(f"{text!r:.40} is not in the time zone {zone}. Name its zone, or its offset.")
