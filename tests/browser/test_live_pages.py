"""The explorer, in real Chromium."""

import re
import signal
from decimal import Decimal
from itertools import accumulate
from pathlib import Path

from playwright.sync_api import expect

from chain.text.display import format_time
from chain.transaction import Acquire, Cancel, Fence
from tests.support.browser import amounts, notices, search, turn
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    COIN,
    hold,
    settle,
    split,
    stranger,
    transfer,
)
from wallet import Client, verify_receipt

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{7*7}}'
ORDINARY = "山田\u3000太郎 1\u202f200\xa0€ می\u200cروم 👩\u200d💻 \U0001fae9"
HOUR_MS = 3_600_000


def test_a_payment_is_seen_to_go_from_the_pool_into_a_block_and_become_final(
    page, lull, sign, submit
):
    page.goto(lull.url)
    expect(page.locator("pre")).to_contain_text("lull-wallet send 1.5 --from alice --to bob")
    page.evaluate("window.sameDocument = true")
    lull.pause()
    bodies = transfer(amount=COIN), Acquire("job", "me", HOUR_MS), transfer(amount=10**7 * COIN)
    submit(*(sign(nonce, body) for nonce, body in enumerate(bodies)), wait=0)
    expect(page.locator("#pool li")).to_contain_text(["no. 1 in", "for the lease", "no. 3 in"])
    expect(page.locator("#paused")).to_contain_text("The node is paused.")
    expect(page.locator("main")).not_to_contain_text("Nobody has paid")
    lull.step()
    expect(page.locator(".chain .unfinal")).to_contain_text(["3 inside, 1 would fail"])
    expect(page.locator("#latest .tag")).to_have_text(["insufficient_funds", "ok"])
    expect(page.locator("#latest .state")).to_have_text(["final in 2 rounds"] * 2)
    expect(page.locator("#others .what")).to_contain_text(["not known yet"])
    expect(page.locator("#pool")).to_have_count(0)
    lull.resume()
    expect(page.locator("#others .what")).to_have_text(["alice acquired the lease job for 1 hour"])
    expect(page.locator("#latest .state")).to_have_text(["final", "✓ final"])
    expect(page.locator("#paused")).to_have_count(0)
    expect(page.locator(".chain .reason")).to_have_text(
        ["genesis", "transactions", "finality", "finality"]
    )
    expect(notices(page)).to_have_count(0)
    assert page.evaluate("window.sameDocument")


def test_a_free_failure_says_whether_it_can_still_pay_and_then_where_it_stood(
    page, lull, sign, submit
):
    expires_ms = lull.client.status().time_ms + HOUR_MS
    early, rival = sign(1, expires_ms=expires_ms), sign(1, transfer(amount=2))
    late = sign(0, expires_ms=1)
    submit(early, rival, late, sign(0))
    page.goto(f"{lull.url}/tx/{early.hash.hex()}")
    expect(page.locator("#tags .tag")).to_have_text(["nonce_too_high", "can still pay"])
    expect(page.locator(".lead")).to_contain_text(f"again, until {format_time(expires_ms)}.")
    assert not re.search(r"\.[A-Z]", page.locator(".lead").inner_text())
    submit(early)
    expect(page.locator("#tags .tag")).to_have_text(["ok", "final"])
    expect(page.locator("#places .what")).to_have_text(["Block 4", "Block 1"])
    expect(page.locator("#places .tag")).to_have_text(["ok", "nonce_too_high"])
    for dead in (rival, late):
        page.goto(f"{lull.url}/tx/{dead.hash.hex()}")
        expect(page.locator(".lead")).to_contain_text("can never succeed")
    page.goto(f"{lull.url}/block/1")
    expect(page.locator(".entries .state")).to_have_text(
        ["ok in block 4", "final", "final", "✓ final"]
    )


def test_an_open_page_follows_its_transaction_or_block_through_finality_and_a_revert(
    page, lull, sign, submit
):
    lull.pause()
    snapshot = lull.snapshot()
    (queued,) = submit(sign(0), wait=0)
    page.goto(f"{lull.url}/tx/{queued.hash}")
    expect(page.locator("#tags .tag")).to_have_text(["pending"])
    lull.resume()
    expect(page.locator("#tags .tag")).to_have_text(["ok", "final"])
    lull.revert(snapshot)
    expect(page.locator("h1")).to_have_text("Not found")
    expect(notices(page)).to_contain_text(["was reverted", "has gone"])

    submit(sign(0))
    page.goto(f"{lull.url}/block/3")
    expect(page.locator("h1 .tag")).to_have_text("not yet final")
    submit(sign(1))
    expect(page.locator("h1 .tag")).to_have_text("final")
    expect(notices(page)).to_have_count(0)


def test_other_blocks_at_the_same_heights_are_noticed(page, lull, sign, submit):
    lull.pause()
    snapshot = lull.snapshot()
    submit(sign(0, transfer(amount=COIN)), wait=0)
    lull.step()
    page.goto(f"{lull.url}/block/1")
    page.context.set_offline(True)
    expect(notices(page)).to_contain_text(["not answering"])
    lull.revert(snapshot)
    submit(sign(0, transfer(amount=2 * COIN)), wait=0)
    lull.step()
    page.context.set_offline(False)
    expect(page.locator(".entries .amount")).to_have_text(["2"])
    expect(notices(page)).to_contain_text(["have been replaced"])
    page.get_by_role("button", name="Dismiss").click()
    expect(notices(page)).to_have_count(0)


def test_an_open_page_notices_that_a_reorg_has_taken_its_transaction(page, lull):
    lull.pause()
    sent = lull.alice.send("bob", 1, wait=False)
    lull.step()
    page.goto(f"{lull.url}/tx/{sent.hash}")
    expect(page.locator("h1")).to_contain_text("included")
    lull.reorg()
    expect(page.get_by_text("has gone")).to_be_visible()


def test_a_stopped_node_another_chain_and_a_new_token_each_get_their_own_notice(page, commands):
    def real_ledger(token):
        Path("token").write_text(token)
        return commands.start("--data ledger", listen=node.listen)

    Path("ledger.toml").write_text(
        f'[chain]\nname = "books"\nfee_account = "{stranger(1)}"\n'
        f'[chain.balances]\n{stranger(1)} = "5"\n'
        f'[node]\ntoken_file = "{Path("token").absolute()}"\n'
    )
    Path("token").write_text("a" * 16)
    commands.node("init --config ledger.toml --data ledger")
    node = commands.start()
    page.set_viewport_size({"width": 320, "height": 400})
    page.goto(node.url)
    page.locator("footer").scroll_into_view_if_needed()
    node.process.send_signal(signal.SIGSTOP)
    expect(notices(page)).to_contain_text(["not answering"])
    expect(notices(page)).to_be_in_viewport(ratio=1)

    node.kill()
    node = commands.start("--dev --reset --data chain", listen=node.listen)
    expect(notices(page)).to_contain_text(["Another chain"])
    with Client(node.url) as client:
        expect(page.locator("footer")).to_contain_text(client.genesis.chain_id.hex())

    node.kill()
    node = real_ledger("a" * 16)
    expect(notices(page).first).to_contain_text("access token has changed")
    page.goto(f"http://me:{'a' * 16}@{node.listen}/block/0")
    with page.expect_response(lambda response: "lull-seen" in response.request.headers) as refresh:
        expect(page.locator(".brand")).to_have_text("Lull books")
    assert refresh.value.status == 200
    node.kill()
    real_ledger("b" * 16)
    expect(notices(page)).to_contain_text(["access token has changed"])


def test_new_blocks_leave_the_keyboard_its_place(page, lull, sign, submit):
    def pay(nonce):
        submit(sign(nonce))
        expect(page.locator("#figures p").first).to_have_text(str(3 * nonce + 1))

    submit(sign(0))
    page.goto(lull.url)
    page.get_by_role("searchbox").fill("half typed")
    page.locator(".chain a").last.focus()
    pay(1)
    expect(page.locator(".chain a:focus b")).to_have_text("3")
    pay(2)  # Block 3 is no longer drawn.
    expect(page.locator(".chain a:focus")).to_have_count(1)
    for nonce in range(3, 9):
        page.keyboard.press("Tab")
        pay(nonce)
    expect(page.locator("#latest a:focus")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_have_value("half typed")


def test_every_account_s_rows_add_up_from_its_opening_balance(page, lull, sign, submit):
    bodies = [
        split({BOB: 3 * COIN, CAROL: 4 * COIN, ALICE: COIN}),
        hold(amount=9 * COIN, ttl_ms=HOUR_MS),
        hold(amount=2 * COIN, key="open", ttl_ms=HOUR_MS),
        transfer(amount=10**7 * COIN),
        transfer(to=ALICE),
        Cancel("k"),
        *[transfer(amount=COIN // 2)] * 55,
    ]
    lull.faucet("alice", 7)
    submit(
        *(sign(nonce, body) for nonce, body in enumerate(bodies)),
        sign(0, settle(5 * COIN), sender=BOB),
        sign(99),
    )
    for address in (lull.client.status().fee_account, lull.bob.address, lull.alice.address):
        page.goto(f"{lull.url}/account/{address}")
        changes, balances = amounts(page, ".change"), amounts(page, ".balance")
        turn(page, "Older")
        changes += amounts(page, ".change")
        balances += amounts(page, ".balance")
        true_balance = Decimal(lull.client.api.account(address).balance) / COIN
        assert sum(changes) == balances[0] == amounts(page, "#balance")[0] == true_balance
        assert set(balances) <= set(accumulate(reversed(changes)))
    expect(page.locator("#held")).to_have_text("2")
    expect(page.locator("#holds .what")).to_have_text([re.compile(r"^\s*for bob,\s+until")])
    page.goto(f"{lull.url}/account/{lull.bob.address}/incoming-holds")
    expect(page.locator(".what")).to_have_text([re.compile(r"^\s*from alice,\s+until")])


def test_ended_leases_hide_neither_the_live_one_nor_the_history(page, lull, sign, submit):
    ended = [sign(nonce, Acquire(f"job {nonce}", "me", 1)) for nonce in range(60)]
    submit(*ended, sign(60, Acquire("zebra", "me", HOUR_MS)))
    lull.time(1)
    page.goto(f"{lull.url}/account/{lull.alice.address}")
    expect(page.locator("#leases .what")).to_have_text(["zebra by me"])
    expect(page.locator("#history li").first).to_be_in_viewport()
    page.get_by_text("60 ended leases").click()
    expect(page.locator(".position").first).to_have_text("1 to 50 of 60")


def test_block_0_lists_what_it_fixes(page, lull):
    page.goto(f"{lull.url}/block/0")
    for fact in (lull.client.genesis.validator.hex(), "0.0001 for transfer", "Fee account"):
        expect(page.locator("dl")).to_contain_text(fact)
    assert sum(amounts(page, ".amount")) * COIN == lull.client.genesis.supply


def test_one_box_finds_a_height_an_address_or_the_start_of_a_hash(page, lull):
    paid = lull.alice.send("bob", "1.5")
    page.goto(lull.url)
    for text, title in [
        ("1", "Block 1"),
        (lull.client.api.block(1).hash[:13], "Block 1"),
        (lull.client.api.block(3).hash, "Block 3"),
        (f" {lull.bob.address.upper()} ", "bob"),
        ("99", "Not found"),
        (lull.bob.address[:-1], "Not found"),
        (paid.hash[:12], "alice paid bob 1.5."),
    ]:
        expect(search(page, text)).to_contain_text(title)
    with page.expect_download() as download:
        page.get_by_text("Download the receipt").click()
    assert verify_receipt(download.value.path().read_bytes(), lull.client.genesis.chain_id) == paid
    for path, title in [
        (f"/tx/{paid.hash}/", "alice paid bob 1.5."),
        (f"/tx/{paid.hash[:12]}", "alice paid bob 1.5."),
        ("/block/abc", "Not found"),
        ("/nowhere", "Not found"),
    ]:
        page.goto(lull.url + path)
        expect(page.locator("h1")).to_contain_text(title)


def test_each_long_list_tells_its_position_and_goes_both_ways(page, lull, sign, submit):
    submit(*map(sign, range(120)))
    lull.pause()
    submit(*map(sign, range(120, 240)), wait=0)
    for path, (first, back, on, last), ends in [
        ("/block/1", ("First", "Previous", "Next", "Last"), ("101 to 120", "51 to 100")),
        ("/pool", ("First", "Previous", "Next", "Last"), ("101 to 120", "51 to 100")),
        (
            f"/account/{lull.bob.address}",
            ("Newest", "Newer", "Older", "Oldest"),
            ("71 to 120", "21 to 70"),
        ),
    ]:
        page.goto(lull.url + path)
        positions = [turn(page, label) for label in (on, last, back, first)]
        assert positions == [f"{each} of 120" for each in ("51 to 100", *ends, "1 to 50")]


def test_text_stays_as_it_was_written_and_every_page_fits_a_phone(page, lull, sign, submit):
    tower, most = "a" + "\u0301" * 120, 2**63 - 1
    submit(
        sign(0, Acquire(MARKUP, MARKUP, HOUR_MS)),
        sign(1, transfer(memo=ORDINARY + "\u202e\n")),
        sign(2, transfer(memo=tower)),
        sign(3, hold(key="W" * 128, memo=MARKUP, ttl_ms=HOUR_MS)),
        failure := sign(4, transfer(BOB, most, MARKUP + "W" * 170, MARKUP, Fence(MARKUP, 1))),
    )
    lull.pause()
    submit(sign(5, transfer(amount=most, memo=MARKUP)), wait=0)
    page.set_viewport_size({"width": 320, "height": 700})
    account = f"/account/{lull.alice.address}"
    for path in (
        f"/tx/{failure.hash.hex()}",
        account,
        f"{account}/holds",
        "/pool",
        "/block/1",
        "/",
    ):
        policy = page.goto(lull.url + path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img").count() == 0 and page.title() != "1"
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        assert page.locator(".entries li, dd").evaluate_all(
            "rows => rows.every(row => row.scrollWidth <= row.clientWidth)"
        )
    assert ORDINARY + "\\u202e\\n" in page.locator("#latest .text").all_text_contents()
    expect(page.locator("#latest li", has_text=tower)).to_have_css("overflow-y", "clip")
    expect(search(page, MARKUP)).to_have_text("Not found")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
