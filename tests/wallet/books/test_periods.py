"""Which moments a date stands for, in every time zone."""

import csv
import io
import random
from bisect import bisect
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

import pytest

from wallet import BadInput
from wallet.books.periods import period_of

DAY_SECONDS = 86_400
SEASON_SECONDS = 91 * DAY_SECONDS


def clock_changes(zone, year):
    """The seconds at which the zone's offset changes in a year."""

    def offset(second):
        return datetime.fromtimestamp(second, zone).utcoffset()

    start = int(datetime(year, 1, 1, tzinfo=UTC).timestamp())
    for low, high in pairwise(range(start, start + 5 * SEASON_SECONDS, SEASON_SECONDS)):
        if (before := offset(low)) != offset(high):
            yield low + bisect(range(low, high), False, key=lambda at: offset(at) != before)


def test_in_every_zone_each_moment_is_in_exactly_one_day_which_is_the_day_shown():
    chance, changes_seen = random.Random(1), 0
    for zone in map(ZoneInfo, sorted(available_timezones())):
        changes = list(clock_changes(zone, chance.randrange(2026, 2100)))
        changes_seen += len(changes)
        for second in [*changes, chance.randrange(1_800_000_000, 4_000_000_000)]:
            nearby = [-3_600_000, -1, 0, 3_599_999, chance.randrange(-(10**8), 10**8)]
            for time_ms in (1000 * second + each for each in nearby):
                shown = datetime.fromtimestamp(time_ms // 1000, zone).date()
                days = [shown + timedelta(days=step) for step in (-1, 0, 1)]
                periods = {day: period_of(day, day, zone) for day in days}
                found = [day for day, it in periods.items() if it.since_ms <= time_ms < it.until_ms]
                assert found == [shown], (zone, time_ms)
    assert changes_seen > 300


@pytest.mark.parametrize(
    ("zone", "moment", "day"),
    [
        ("America/Santiago", "2028-04-02T03:30Z", date(2028, 4, 1)),
        ("America/Nuuk", "2028-03-26T01:30Z", date(2028, 3, 26)),
    ],
)
def test_every_report_puts_a_payment_at_a_midnight_clock_change_on_one_day(
    lull, cli, zone, moment, day
):
    # 2084 has the calendar of 2028, and will long be ahead of the clock of the node.
    moment, day = datetime.fromisoformat(moment).replace(year=2084), day.replace(year=2084)
    lull.time(moment.timestamp() - lull.client.status().time_ms / 1000)
    paid = lull.alice.send("bob", 1).hash
    for each in (day + timedelta(days=step) for step in (-1, 0, 1)):
        for report in ("history bob", "history bob --csv", "journal --format hledger"):
            text = cli(f"{report} --since {each} --until {each} --timezone {zone}").out
            assert (paid in text) == (each == day)
        rows = csv.DictReader(io.StringIO(cli(f"balances --csv --at {each} --timezone {zone}").out))
        balance = next(float(row["balance"]) for row in rows if row["name"] == "bob")
        assert balance == 1_000_000 + (each >= day)


def test_a_day_that_a_zone_skipped_is_empty():
    period = period_of("2011-12-30", "2011-12-30", "Pacific/Apia")
    assert period.since_ms == period.until_ms
    with pytest.raises(BadInput, match="before its end"):
        period_of("2011-12-30", "2011-12-29", "Pacific/Apia")


def test_the_first_and_the_last_date_take_in_all_time():
    period = period_of(date.min, date.max, "Pacific/Kiritimati")
    assert period == period_of(None, None, "UTC")


def test_a_time_that_is_shown_with_an_offset_for_its_zone_can_be_given_back():
    period = period_of("2028-04-01 23:30:00 -03", "2028-04-01 23:30:00 -04", "America/Santiago")
    assert period.until_ms - period.since_ms == 3_600_000
