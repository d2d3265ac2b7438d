"""A page that stays open on a deployed node: behind TLS, in a takeover, with a limited token."""

import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.node.mirror.cluster import Cluster
from tests.node.mirror.proxy import HAPROXY
from tests.support.browser import notices
from tests.support.ledgers import PAYER, SHOP, create_ledger
from tests.support.postgres import INITDB, running_postgres
from tests.support.signing import address
from tests.support.tls import start_tls_node
from wallet import Client, Wallet


def test_a_page_behind_tls_stays_current(browser, commands):
    node = start_tls_node(commands)
    # The test's own certificate is signed by nobody whom the browser knows.
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(node.url)
        expect(page.locator("pre")).to_contain_text("--node https://127.0.0.1:")
        commands.wallet(f"send 1 --from alice --to bob --node {node.url} --ca-file cert.pem")
        expect(page.locator("#latest .what")).to_have_text(["alice paid bob"])
        expect(notices(page)).to_have_count(0)


@pytest.mark.skipif(not (HAPROXY and INITDB), reason="it needs HAProxy and PostgreSQL")
def test_a_page_goes_on_through_a_takeover_and_tells_of_no_lost_block(page, tmp_path):
    create_ledger(tmp_path / "a")
    with running_postgres() as postgres, Cluster(tmp_path, postgres) as cluster:
        cluster.start()
        active, _ = cluster.active_and_standby()
        with Client(cluster.url, home=tmp_path / "home") as client:
            wallet = Wallet(client, PAYER)
            wallet.send(address(SHOP), 1, timeout=60)
            page.goto(f"{cluster.url}/account/{address(SHOP)}")
            page.evaluate("window.sameDocument = true")
            active.stop()
            expect(notices(page)).to_contain_text(["may be out of date"])
            wallet.send(address(SHOP), 2, timeout=60)
        expect(page.locator("#balance")).to_have_text("3")
        expect(notices(page)).to_have_count(0)
        assert page.evaluate("window.sameDocument")


def test_a_member_s_page_opens_at_their_account_and_stays_current(browser, commands):
    member, operator = "m" * 16, "o" * 16
    tokens = Path("tokens").absolute()
    tokens.write_text(f"{member} {address(SHOP)}\n{operator} all\n")
    Path("token").write_text(operator)
    Path("config.toml").write_text(f'[chain]\nname="t"\ndev=true\n[node]\ntoken_file="{tokens}"')
    commands.node("init --config config.toml --data chain")
    node = commands.start()
    with browser.new_context(http_credentials={"username": "me", "password": member}) as context:
        page = context.new_page()
        page.goto(node.url)
        expect(page).to_have_url(f"{node.url}/account/{address(SHOP)}")
        options = f"--node {node.url} --token-file token"
        commands.wallet(f"send 2 --from alice --to {address(SHOP)} {options}")
        expect(page.locator("#balance")).to_have_text("2")
        expect(notices(page)).to_have_count(0)
        tokens.write_text(f"{member} {address(PAYER)}\n{operator} all\n")
        node.process.send_signal(signal.SIGHUP)
        expect(notices(page)).to_contain_text(["no longer shows this page to your access token"])
