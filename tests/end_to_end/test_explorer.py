"""The explorer, in real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from wallet import Fence, NotPaid, Order, verify_receipt

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{7*7}}'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the explorer's tests need `chromium` on PATH")


@pytest.fixture
def page(lull):
    """Fails the test on any script error, policy violation or request to another origin."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, complaints = browser.new_page(), []
        page.on("pageerror", complaints.append)
        page.on(
            "console", lambda message: "Policy" in message.text and complaints.append(message.text)
        )
        page.on(
            "request",
            lambda request: request.url.startswith(lull.url) or complaints.append(request.url),
        )
        page.goto(lull.url)
        yield page
        browser.close()
    assert complaints == []


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.get_by_role("searchbox").press("Enter")
    return page.locator("h1")


def test_a_payment_appears_without_a_reload_and_so_does_each_step_to_finality(page, lull):
    expect(page.locator("pre")).to_contain_text("lull-wallet send 1.5 --from alice --to bob")
    page.evaluate("window.sameDocument = true")
    lull.pause()
    lull.alice.send("bob", "1.5", wait=False)
    expect(page.locator("#figures")).to_contain_text("1 of 10,000")
    lull.step()
    expect(page.locator(".chain .unfinal")).to_contain_text(["final in 2 rounds"])
    lull.resume()
    expect(page.locator("#latest .amount")).to_have_text(["1.5"])
    expect(page.locator(".chain .reason")).to_have_text(
        ["genesis", "transactions", "finality", "finality"]
    )
    expect(page.locator(".chain .final")).to_have_count(2)
    lull.crash()
    lull.alice.send("bob", 2)
    expect(page.locator("#latest .amount")).to_have_text(["2", "1.5"])
    assert page.evaluate("window.sameDocument")


def test_one_box_finds_a_height_a_hash_or_an_address(page, lull):
    paid = lull.alice.send("bob", "1.5")
    for text, title in [
        ("1", "Block 1"),
        (lull.client.api.block(1).hash, "Block 1"),
        (lull.client.api.block(3).hash, "Block 3"),
        (f" {lull.bob.address.upper()} ", "bob"),
        ("99", "Not found"),
        (lull.bob.address[:-1], "Not found"),
        (paid.hash, "Transfer of 1.5"),
    ]:
        expect(search(page, text)).to_contain_text(title)
    with page.expect_download() as download:
        page.get_by_text("Download the receipt").click()
    assert verify_receipt(download.value.path().read_bytes(), lull.client.genesis.chain_id) == paid


def test_markup_stays_text_and_every_page_fits_a_phone(page, lull):
    lull.alice.send_batch([Order("bob", 1)] * 60)
    lease = lull.alice.lease(MARKUP, holder=MARKUP)
    with pytest.raises(NotPaid) as failure:
        lull.alice.send(
            "bob", 1, memo=MARKUP + "W" * 170, key=MARKUP, fence=Fence(lease.resource, 999)
        )
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", f"/tx/{failure.value.hash}", "/block/7", f"/account/{lull.alice.address}"):
        policy = page.goto(lull.url + path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img").count() == 0 and page.title() != "1"
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_text("Older").click()
    expect(page.locator(".entries").last.locator("li")).to_have_count(12)
    expect(search(page, MARKUP)).to_have_text("Not found")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
