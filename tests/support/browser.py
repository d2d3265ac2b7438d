"""Fixtures and helpers for the tests that drive the explorer in real Chromium."""

import shutil
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from tests.support.signing import signed

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("the explorer's tests need `chromium` on PATH")
    # Imported late, since every run of any test loads this file.
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test on any script error, policy violation or request to another host."""
    page, complaints = browser.new_context(timezone_id="UTC").new_page(), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: "Policy" in message.text and complaints.append(message.text))
    page.on(
        "request",
        lambda request: (
            urlsplit(request.url).hostname == "127.0.0.1" or complaints.append(request.url)
        ),
    )
    yield page
    page.context.close()
    assert complaints == []


@pytest.fixture
def sign(lull):
    return lambda *fields, **more: signed(lull.client.genesis.chain_id, *fields, **more)


@pytest.fixture
def submit(lull):
    def submit(*transactions, wait=60):
        return lull.client.api.submit([each.raw for each in transactions], wait)

    return submit


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.get_by_role("searchbox").press("Enter")
    return page.locator("h1")


def notices(page):
    return page.locator("#notices p:visible")


def turn(page, label):
    with page.expect_navigation():
        page.locator(".pager").first.get_by_role("link", name=label, exact=True).click()
    return page.locator(".position").first.inner_text()


def amounts(page, selector):
    texts = page.locator(selector).all_inner_texts()
    return [Decimal(text.replace(",", "").replace("\N{MINUS SIGN}", "-")) for text in texts]
