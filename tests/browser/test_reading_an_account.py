"""What a member or a bookkeeper does with the explorer, in real Chromium."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from chain.transaction import Acquire
from tests.support.browser import amounts, notices, search, turn
from tests.support.signing import BOB, COIN, address, hold, key_of, settle, split, transfer

HOUR_MS = 3_600_000
SHOP = key_of("shop")
BROKEN_ACROSS_LINES = """parts => parts.filter(part => {
    const boxes = part.getClientRects();
    return boxes.length > 1 || boxes[0].right > 320;
}).map(part => part.textContent)"""


def rows(page):
    return page.locator("#rows .where a:first-child").evaluate_all("all => all.map(a => a.href)")


def is_refresh(response):
    headers = response.request.headers
    return "lull-seen" in headers and "lull-if-new-block" not in headers


def has_link(page, label):
    return page.locator(".pager").first.get_by_role("link", name=label, exact=True).count()


@pytest.mark.parametrize(("start", "onward"), [("Oldest", "Newer"), (None, "Older")])
def test_a_reader_who_turns_every_page_sees_each_row_once(page, lull, sign, submit, start, onward):
    submit(*(sign(nonce, transfer(SHOP, nonce + 1)) for nonce in range(251)))
    page.goto(f"{lull.url}/account/{address(SHOP)}")
    if start:
        turn(page, start)
    seen, total = rows(page), sum(amounts(page, ".change"))
    while has_link(page, onward):
        turn(page, onward)
        expect(page.locator("#rows li").first).to_be_in_viewport(ratio=1)
        seen += rows(page)
        total += sum(amounts(page, ".change"))
    assert len(seen) == len(set(seen)) == 251 + 1  # With the opening balance.
    assert [total] == amounts(page, "#balance")


def test_a_payment_that_arrives_pushes_no_row_onto_the_next_page(page, lull, sign, submit):
    submit(*(sign(nonce, transfer(SHOP)) for nonce in range(60)))
    page.goto(f"{lull.url}/account/{address(SHOP)}?#rows")
    read = rows(page)
    submit(sign(60, transfer(SHOP)))
    expect(page.locator(".position").first).to_have_text("1 to 51 of 61")
    assert rows(page)[1:] == read
    submit(*(sign(nonce, transfer(SHOP)) for nonce in range(61, 200)))
    expect(page.locator(".position").first).to_have_text("91 to 190 of 200")
    assert rows(page)[-50:] == read
    assert turn(page, "Older") == "191 to 200 of 200"
    assert turn(page, "Newest") == "1 to 50 of 200"
    submit(*(sign(nonce, transfer(SHOP)) for nonce in range(200, 300)))
    expect(page.locator(".position").first).to_have_text("51 to 150 of 300")
    page.locator(".pager").last.get_by_role("link", name="Newest").click()
    expect(page.locator(".position").first).to_have_text("1 to 50 of 300")
    expect(page.locator("#rows li").first).to_be_in_viewport(ratio=1)


def test_back_returns_to_the_rows_that_were_read_so_that_older_repeats_none(
    page, lull, sign, submit
):
    submit(*(sign(nonce, transfer(SHOP)) for nonce in range(70)))
    page.goto(f"{lull.url}/account/{address(SHOP)}")
    read = rows(page)
    with page.expect_navigation():
        page.locator("#rows .where a").first.click()
    submit(*(sign(nonce, transfer(SHOP)) for nonce in range(70, 80)))
    page.go_back()
    assert turn(page, "Older") == "61 to 80 of 80"
    assert not set(read) & set(rows(page))


def test_holds_that_come_and_go_neither_repeat_nor_hide_another(page, lull, sign, submit):
    submit(*(sign(n, hold(key=f"h{n}", ttl_ms=HOUR_MS + n)) for n in range(60)))
    page.goto(f"{lull.url}/account/{lull.bob.address}/incoming-holds")
    later = (sign(n, hold(key=f"h{n}", ttl_ms=2 * HOUR_MS)) for n in (60, 61))
    submit(*later, sign(0, settle(1, key="h59"), sender=BOB))
    expect(page.locator(".position").first).to_have_text("1 to 51 of 61")
    seen = rows(page)
    turn(page, "Next")
    assert len(seen + rows(page)) == len(set(seen + rows(page))) == 61


def test_times_and_the_jump_to_a_date_are_in_the_browser_s_zone(browser, lull, sign, submit):
    now = datetime.fromtimestamp(lull.client.status().time_ms / 1000, UTC)
    # At 20:00 UTC it is 05:00 on the next day in Tokyo.
    evening = now.replace(hour=20, minute=0, second=0) + timedelta(days=1)
    lull.time((evening - now).total_seconds())
    for day in range(3):
        submit(*(sign(60 * day + n, transfer(SHOP, memo=f"day {day}")) for n in range(60)))
        lull.time(86_400)
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.goto(f"{lull.url}/account/{address(SHOP)}")
        second_day = (evening + timedelta(days=2)).date()
        page.get_by_label("Date").fill(str(second_day))
        page.get_by_role("button", name="Go to date").click()
        expect(page.locator(".position").first).to_have_text("61 to 110 of 180")
        first = page.locator("#rows li").first
        expect(first).to_be_in_viewport(ratio=1)
        for _ in range(2):  # By the second refresh, the first is drawn. It must keep the zone.
            with page.expect_response(is_refresh):
                expect(first).to_contain_text("day 1")
        expect(first.locator("time")).to_have_text(re.compile(f"{second_day} 05:0.:.. GMT\\+9"))
        for date, position in [("1999-01-01", "131 to 180"), ("9999-12-31", "1 to 50")]:
            page.get_by_label("Date").fill(date)
            page.get_by_role("button", name="Go to date").click()
            expect(page.locator(".position").first).to_have_text(f"{position} of 180")


@pytest.mark.parametrize(
    ("date", "start", "end"),
    [("2027-04-03", -180, -240), ("2027-09-04", -240, -240), ("2027-09-05", -240, -180)],
)
def test_a_day_is_whole_where_the_clocks_change_at_midnight(browser, lull, date, start, end):
    lull.alice.send("bob", 1)
    with browser.new_context(timezone_id="America/Santiago") as context:
        page = context.new_page()
        page.goto(f"{lull.url}/account/{lull.bob.address}")
        page.get_by_label("Date").fill(date)
        with page.expect_navigation():
            page.get_by_role("button", name="Go to date").click()
        query = dict(parse_qsl(urlsplit(page.url).query))
    assert (int(query.get("start_offset", end)), int(query["utc_offset"])) == (start, end)


def test_twelve_windows_of_one_browser_all_stay_current(page, lull):
    windows = [page, *(page.context.new_page() for _ in range(11))]
    watch = """new MutationObserver(() => window.wasStale ||= document.body.matches(".stale"))
        .observe(document.body, {attributes: true})"""
    for window in windows:
        window.goto(lull.url)
        window.evaluate(watch)
    for _ in range(5):
        with windows[-1].expect_response(is_refresh):
            pass
    lull.alice.send("bob", 1)
    for window in windows:
        expect(window.locator("#latest .what")).to_have_text(["alice paid bob"])
        assert not window.evaluate("window.wasStale")


def test_a_reorg_speaks_of_lost_transactions_only_if_there_were_any(page, lull):
    lull.alice.send("bob", 1)
    lull.pause()
    page.goto(lull.url)
    lull.time(1)
    lull.reorg()
    expect(notices(page)).to_have_text([re.compile(r"have been replaced\. Dismiss")])
    lull.alice.send("bob", 1, wait=False)
    lull.step()
    expect(page.locator("#latest .what").first).to_contain_text("not known yet")
    lull.reorg()
    expect(notices(page)).to_contain_text(["the transactions in them forgotten"])


def test_a_milder_notice_does_not_replace_a_graver_one(page, lull):
    snapshot = lull.snapshot()
    lull.alice.send("bob", 1)
    page.goto(lull.url)
    lull.revert(snapshot)
    expect(notices(page)).to_contain_text(["was reverted"])
    lull.pause()
    lull.alice.send("bob", 2, wait=False)
    lull.step()
    expect(page.locator("#latest .what")).to_contain_text(["not known yet"])
    lull.reorg()
    expect(page.locator("#latest .what")).to_have_count(0)
    expect(notices(page)).to_contain_text(["was reverted"])


def test_rows_grow_with_the_reader_s_font_and_pager_links_are_easy_to_tap(page, lull, sign, submit):
    submit(*(sign(nonce, transfer(SHOP)) for nonce in range(51)))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{lull.url}/account/{address(SHOP)}")
    box = page.get_by_role("link", name="Older").first.bounding_box()
    assert min(box["width"], box["height"]) >= 44
    page.evaluate("document.documentElement.style.fontSize = '24px'")
    expect(page.locator("#rows .what").first).to_have_css("font-size", "24px")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_no_amount_or_short_address_breaks_on_a_phone(page, lull, sign, submit):
    large, most = 111_111 * COIN + 11_111_111, 2**63 - 1
    others = {key_of(number): 1234 * COIN + 1 for number in range(15)}
    receipts = submit(
        sign(0, split({SHOP: large, **others})),
        sign(1, transfer(SHOP, most)),
        sign(2, hold(SHOP, large, ttl_ms=HOUR_MS)),
        sign(3, hold(SHOP, large, key="open", ttl_ms=HOUR_MS)),
        sign(0, settle(large // 3), sender=SHOP),
        sign(4, Acquire("job", "me", HOUR_MS)),
    )
    accounts = (address(SHOP), lull.alice.address, lull.client.status().fee_account)
    page.set_viewport_size({"width": 320, "height": 700})
    paths = ["/", "/block/0", "/block/1", *(f"/account/{each}" for each in accounts)]
    for path in (*paths, *(f"/tx/{each.hash}" for each in receipts)):
        page.goto(lull.url + path)
        parts = page.locator(".coins, .short, time")
        assert parts.count() and parts.evaluate_all(BROKEN_ACROSS_LINES) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, path


def test_a_wrong_token_gets_a_page_and_the_right_one_finds_a_name(browser, commands):
    name = '<img src=x onerror="document.title=1"> & Co'
    commands.wallet("contact add", name, address(SHOP))
    Path("names.csv").write_text(commands.wallet("contact list --csv").out, "utf-8")
    Path("token").write_text("a" * 16)
    settings = '[node]\ntoken_file="token"\nnames_file="names.csv"'
    Path("config.toml").write_text(f'[chain]\nname="secret club"\ndev=true\n{settings}')
    commands.node("init --config config.toml --data chain")
    node = commands.start()
    with browser.new_context(http_credentials={"username": "me", "password": "b" * 16}) as context:
        page = context.new_page()
        assert page.goto(node.url).status == 401
        expect(page.locator("h1")).to_have_text("That access token is wrong")
        expect(page.locator("body")).to_have_css("max-width", "576px")
        assert "secret club" not in page.content()
    with browser.new_context(http_credentials={"username": "me", "password": "a" * 16}) as context:
        page = context.new_page()
        page.goto(node.url)
        expect(search(page, "& co")).to_have_text(name)
        assert page.title().startswith(name) and not page.locator("main img").count()
