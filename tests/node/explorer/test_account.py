"""An account's page: the order of its holds, and the jump to a date."""

import re
from datetime import UTC, datetime, timedelta

from tests.support.pages import Page
from tests.support.signing import hold


def test_expired_holds_do_not_hide_the_live_ones(lull, sign, submit):
    lives_ms = [1, 1, 3_600_000, 1, 3_600_000]
    submit(*(sign(n, hold(key=f"h{n}", ttl_ms=ttl_ms)) for n, ttl_ms in enumerate(lives_ms)))
    lull.time(1)
    for each in (lull.alice, lull.bob):
        page = Page(f"{lull.url}/account/{each.address}").html.partition('id="history"')[0]
        assert re.findall(r'class="tag [^>]*>(\w+)', page) == ["live", "live", "expired"]


def test_a_date_without_rows_says_which_rows_are_shown_instead(lull):
    paid = lull.alice.send("bob", 1)
    day = datetime.fromtimestamp(paid.time_ms / 1000, UTC).date()
    before, after = day - timedelta(days=1), day + timedelta(days=1)

    def text(query):
        return Page(f"{lull.url}/account/{lull.bob.address}?date={query}").text

    assert f"The history begins after {before}, so these are its oldest rows." in text(before)
    assert f"The history has no row on {after}" in text(after)
    assert "The history" not in text(day) + text(f"{after}&start_offset=1440")
