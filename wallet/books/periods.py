"""What a date or a time means, in a time zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from msgspec import Struct

from chain import wire
from chain.display import format_duration, format_time
from chain.encoding import MAX_UINT
from wallet.errors import BadInput

When = str | date | datetime | None
Zone = str | tzinfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Period(Struct, frozen=True):
    """From `since_ms`, up to but not including `until_ms`."""

    since_ms: int
    until_ms: int


def period_of(since: When, until: When, timezone: Zone) -> Period:
    """A date as `until` includes the whole of that day."""
    zone = zone_of(timezone)
    since_ms = 0 if since is None else _moment_ms(since, zone, is_end=False)
    until_ms = MAX_UINT if until is None else _moment_ms(until, zone, is_end=True)
    if since is not None and since_ms >= until_ms:
        raise BadInput("A period's start must come before its end.")
    return Period(max(0, since_ms), max(0, until_ms))


def zone_of(timezone: Zone) -> tzinfo:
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
    """Says so, if the chain's clock has put wrong dates on entries of a period."""
    if status.misdated_after_ms is None or period.until_ms <= status.misdated_after_ms:
        return None
    return (
        f"The chain's clock is {format_duration(status.clock_lead_ms or 0)} ahead, so entries made "
        f"after {format_time(max(0, status.misdated_after_ms))} are dated late. This period is "
        "affected: it may lack some that were made in it, or show them under a wrong date."
    )


def _moment_ms(when: str | date, zone: tzinfo, is_end: bool) -> int:
    moment = _parsed(when, zone) if isinstance(when, str) else when
    if not isinstance(moment, date):
        raise BadInput(f"A time is a date, a datetime or text, and not {type(when).__name__}.")
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.max if is_end else time.min, zone)
        return -((_EPOCH - moment) // timedelta(milliseconds=1))
    return (moment.replace(tzinfo=moment.tzinfo or zone) - _EPOCH) // timedelta(milliseconds=1)


def _parsed(text: str, zone: tzinfo) -> date:
    """It may end in the name of its zone, as times are shown."""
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
