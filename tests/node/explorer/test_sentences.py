"""What the explorer and the wallet's `tx` say happened to the money."""

import re
import subprocess

import pytest

from chain.api import wire
from chain.refunds import refund_key
from chain.text.display import exact_duration
from chain.text.sentences import return_command
from chain.transaction import Acquire, Cancel, Fence, Release, Renew
from tests.support.pages import Page
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    COIN,
    address,
    hold,
    key_of,
    settle,
    signed,
    split,
    transfer,
)

HOUR_MS = 3_600_000


@pytest.fixture
def told(lull, cli):
    """Returns a transaction's page, and checks that `tx` begins with the same sentence."""

    def told(transaction_hash, code=0):
        page = Page(f"{lull.url}/tx/{transaction_hash}")
        page.said = cli(f"tx {transaction_hash}", code=code).out
        first = re.sub(r"([0-9a-f]{12})[0-9a-f]{52}", r"\1", page.said.splitlines()[0])
        assert first.replace('"', "") == re.sub(r"(?<=\d),(?=\d)", "", page.heading)
        return page

    return told


def history(lull, key):
    return Page(f"{lull.url}/account/{address(key)}")


def test_a_settle_says_who_was_paid_and_what_went_back(lull, told):
    held = lull.alice.hold("bob", 50, ttl=3600, key="tab", memo="Bar tab").hash
    live = told(held)
    assert re.fullmatch(
        "alice has 50 held for bob until .* nobody has been paid yet.", live.heading
    )
    assert "1 hour" in live.text and live.text.count("until") == 1
    assert "/receipt" not in live.html
    assert re.search("Can be spent1,000,000 .* Held0 .* Held for it 50 ", history(lull, BOB).text)
    assert re.search("spent999,949.9999 .* Held50 .* Held for it 0 ", history(lull, ALICE).text)

    settled = lull.bob.settle("alice", "tab", 35).hash
    page = told(settled)
    assert page.heading == "alice paid bob 35, and the other 15 went back to alice."
    assert "Fee0.0001, paid by bob" in page.text
    assert "Bar tab" in page.text and "Bar tab" in page.said
    assert f'"/tx/{held}"' in page.html and held in page.said and "/receipt" in page.html
    assert told(held).heading == page.heading and "/receipt" not in told(held).html
    payer_s, payee_s = (history(lull, each).row(settled) for each in (ALICE, BOB))
    assert payer_s.startswith("paid 35 to bob, of 50 held Bar tab 15 returned")
    assert payee_s.startswith("from alice, of 50 held Bar tab +35")


def test_an_expired_hold_gives_the_command_that_returns_it(lull, cli, told):
    held = lull.alice.hold("bob", 20, ttl=5, key="-it's mine").hash
    lull.time(5)
    page = told(held)
    assert (
        page.heading
        == "bob was paid nothing, and alice's hold of 20 stays locked until it is returned."
    )
    assert "Held for it 0 " in history(lull, BOB).text and "tag good" not in page.html
    command = re.search("lull-wallet (hold settle .*)", page.said)[1]
    assert command in page.text
    cli(command)
    page = told(held)
    assert page.heading == "bob was paid nothing, and the whole hold of 20 went back to alice."
    assert "Hold returned" in page.text
    assert Page(f"{lull.url}/block/1").row(held).endswith("returned")


@pytest.mark.parametrize("key", ["a'; echo $(b) \"", "two\nlines \u202e'é"])
def test_a_shell_reads_the_hold_s_key_back_from_the_command(key):
    fields = dict.fromkeys(["hash", "payer", "payee", "held", "memo"], "")
    command = return_command(
        wire.HoldStatus(state="expired", key=key, end_ms=0, **fields), "a", "a", ""
    )
    echo = f"printf %s {command.partition(' -- ')[2].removesuffix(' 0')}"
    assert command.isprintable() and subprocess.check_output(["bash", "-c", echo]).decode() == key


def test_a_settle_that_is_not_final_is_no_fact(lull, told, sign, submit):
    held = lull.alice.hold("bob", 50, ttl=60, key="h").hash
    lull.pause()
    (settling,) = submit(sign(0, settle(35 * COIN), sender=BOB), wait=0)
    assert told(settling.hash, code=3).heading.endswith("is pending.")
    lull.step()
    lull.time(60)
    assert (
        told(held).heading == "alice still has 50 held for bob: a settle for 35 is not final yet."
    )
    assert told(settling.hash, code=3).heading.startswith("Not known yet: bob's settle of 35")
    assert "expired" not in history(lull, ALICE).text
    lull.reorg()
    assert told(held).heading.startswith("bob was paid nothing")
    assert "A reorg removed its block" in Page(f"{lull.url}/tx/{settling.hash}").text


def test_a_failure_is_told_as_one_only_once_it_is_final(lull, told, sign, submit):
    lull.pause()
    (failing,) = submit(sign(0, split({BOB: 10**6 * COIN, CAROL: COIN})), wait=0)
    lull.step()
    assert "tag bad" not in told(failing.hash, code=3).html + Page(f"{lull.url}/block/1").html
    lull.step(2)
    page = told(failing.hash, code=1)
    assert (
        page.heading == "alice's split of 1,000,001 to bob and carol failed, and nobody was paid."
    )
    for shown in (page.text, page.said, history(lull, ALICE).row(failing.hash)):
        assert "balance was below the amount" in shown
    assert "/receipt" not in page.html and "final" not in page.text


def test_a_free_failure_s_row_waits_for_its_second_attempt_to_be_final(lull, sign, submit):
    early, _ = submit(second := sign(1), sign(0))
    lull.pause()
    submit(second, wait=0)
    lull.step()
    assert "again in block 4, not final yet" in Page(f"{lull.url}/block/1").row(early.hash)
    lull.step(2)
    row = Page(f"{lull.url}/block/1").row(early.hash)
    assert "another attempt succeeded" in row and "ok in block 4" in row


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("taker", "heading", "reason"),
    [
        (Cancel("k"), "failed, and nobody was paid.", "has been cancelled"),
        (transfer(key="k"), "paid nobody, but the attempt", "has been used by"),
        (transfer(CAROL, key="k"), "moved no money itself", "used for something else"),
    ],
)
def test_a_free_failure_cannot_pay_once_its_key_is_taken(
    lull, cli, told, sign, submit, version, taker, heading, reason
):
    (early,) = submit(sign(5, transfer(key="k"), version=version))
    before = told(early.hash, code=1)
    assert "can still pay" in before.text and "could still succeed" in before.said
    submit(sign(0, taker, version=3 - version))
    page = told(early.hash, code=1)
    assert heading in page.heading
    for shown in (page.text, page.said, cli(f"explain {early.hash}").out):
        assert reason in shown and "can never succeed" in shown and "still" not in shown
    assert "still" not in Page(f"{lull.url}/block/1").row(early.hash)


def test_a_free_failure_cannot_succeed_once_its_hold_or_lease_is_gone(lull, sign, submit):
    _, lease = submit(sign(0, hold(ttl_ms=HOUR_MS)), sign(1, Acquire("job", "me", HOUR_MS)))
    lease_id = bytes.fromhex(lease.hash)
    early = submit(
        sign(9, settle(5), sender=BOB),
        sign(9, transfer(fence=Fence("job", lease.token))),
        sign(9, Renew("job", lease_id, HOUR_MS)),
    )

    def obstacles():
        return [lull.client.wait(each.hash).context.outlook.obstacle for each in early]

    assert obstacles() == [None, None, None]
    lull.pause()
    submit(sign(0, settle(1), sender=BOB), sign(2, Release("job", lease_id)), wait=0)
    lull.step()
    assert obstacles() == [None, None, None]
    lull.resume()
    submit(sign(3))
    assert obstacles() == ["hold_settled", "lease_ended", "lease_ended"]
    submit(sign(4, Acquire("job", "another", HOUR_MS)))
    assert obstacles() == ["hold_settled", "stale_token", "not_holder"]


def test_a_refund_links_the_payment_that_its_key_names(lull, told, sign, submit):
    first, second, third = (lull.alice.send("bob", 5).hash for _ in range(3))
    for paid, memo in [(first, None), (second, f"refund of {third[:12]}")]:
        page = told(refund := lull.bob.refund(paid, 2, memo=memo).hash)
        assert page.heading == f"bob paid alice 2, as a refund of the payment {paid[:12]}."
        assert f'"/tx/{paid}"' in page.html
        assert history(lull, ALICE).row(refund).startswith("refund from bob")
    key = refund_key(ALICE.public, "never paid", b"")
    (claim,) = submit(sign(0, transfer(ALICE, COIN, f"refund of {third}", key), sender=BOB))
    assert told(claim.hash).heading == "bob paid alice 1, marked as a refund."


def test_rows_name_the_other_party_and_mark_this_account_s_leg(lull, told, sign, submit):
    member = key_of("member")
    shared, paid = submit(
        sign(0, split({BOB: COIN, member: 2 * COIN})), sign(0, transfer(amount=COIN), sender=member)
    )
    page = history(lull, member)
    assert page.row(paid.hash).startswith("to bob")
    assert page.row(shared.hash).startswith(
        "from alice, in a split: 1 to bob and 2 to this account"
    )
    assert "<mark>" in page.html and address(member)[:10] not in "".join(page.rows)
    assert history(lull, BOB).row(paid.hash).startswith(f"from {address(member)[:10]}…")
    (cancel,) = submit(sign(1, Cancel("k")))
    assert told(cancel.hash).heading == "alice cancelled the effect key k, and nobody was paid."


def test_a_signature_s_expiry_is_shown_only_while_it_matters(lull, sign, submit):
    lull.pause()
    (sent,) = submit(sign(0, expires_ms=4_102_444_800_000), wait=0)
    assert "2100-01-01" in Page(f"{lull.url}/tx/{sent.hash}").text
    lull.step(3)
    assert "2100-01-01" not in Page(f"{lull.url}/tx/{sent.hash}").text


def test_what_a_revert_removed_is_not_blamed_on_a_restart(lull, cli):
    snapshot = lull.snapshot()
    paid = lull.alice.send("bob", 1).hash
    lull.revert(snapshot)
    for digits in (paid, paid[:12]):
        for shown in (Page(f"{lull.url}/tx/{digits}").text, cli(f"tx {digits}", code=3).err):
            assert "a revert or a restore" in shown


@pytest.mark.parametrize("fees", [{}, {"transfer": 0}])
def test_the_fee_account_lists_only_what_paid_it(lull_factory, commands, fees):
    lull = lull_factory(decimals=0, fees=fees)
    commands.wallet(re.search("lull-wallet (send .*?\\d{4,5})", Page(lull.url).text)[1])
    poor, chain_id = key_of("poor"), lull.client.genesis.chain_id
    lull.faucet(address(poor), 1)
    transactions = [
        signed(chain_id, 0, Cancel("a"), poor, version=2),
        signed(chain_id, 0, Cancel("b"), poor, version=2),
        signed(chain_id, 0, transfer(key="k"), version=2),
        signed(chain_id, 9),
    ]
    receipts = lull.client.api.submit([each.raw for each in transactions], 60)
    assert [each.outcome for each in receipts] == ["ok", "fee_unpaid", "ok", "nonce_too_high"]
    page = Page(f"{lull.url}/account/{lull.treasury.address}")
    listed = [each.hash[:12] in page.text for each in receipts]
    assert listed == [True, False, not fees, False]
    assert len(page.rows) == (3 if fees else 5)  # With the faucet's payment and the opening.


@pytest.mark.parametrize(
    ("milliseconds", "words"),
    [(HOUR_MS, "1 hour"), (90_000, "1 minute 30 seconds"), (30 * 24 * HOUR_MS, "30 days")],
)
def test_a_duration_is_in_words_and_exact(milliseconds, words):
    assert exact_duration(milliseconds) == words
