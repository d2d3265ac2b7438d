"""What keeps one `send` from paying twice, or for nothing."""

import errno
import os
from pathlib import Path

import pytest

from tests.support.signing import signed, stranger, transfer
from tests.support.stand_ins import outbox_of
from wallet import NotKnownYet

SEND = "send 1 --from alice --to bob"


@pytest.fixture
def doubt(cli, lull):
    """The key of a `send` that named none, and ended with exit 3."""
    lull.pause()
    return cli(f"{SEND} --timeout 0 --json", code=3).json["key"]


@pytest.mark.parametrize(("has_paid", "stands"), [(True, "has paid"), (False, "not known yet")])
def test_the_same_line_after_a_doubt_is_refused_once(cli, lull, doubt, has_paid, stands):
    if has_paid:
        lull.resume()
        cli("review list")
    error = cli(SEND, code=2).err
    assert all(word in error for word in (stands, f"--key={doubt}", "--again"))
    lull.resume()
    assert lull.bob.balance() == 1_000_001
    cli(SEND)
    assert lull.bob.balance() == 1_000_002


def test_its_key_sees_a_doubt_through_and_again_pays_anew(cli, lull, doubt):
    lull.resume()
    cli(f"{SEND} --key {doubt}")
    cli(SEND)
    lull.pause()
    cli(f"{SEND} --timeout 0", code=3)
    lull.resume()
    cli(f"{SEND} --again")
    cli(SEND)
    assert lull.bob.balance() == 1_000_005


def test_payments_that_differ_or_were_meant_are_not_held_back(cli, lull, doubt):
    for line in (f"{SEND} --memo other", "send 2 --from alice --to bob") * 2:
        cli(f"{line} --no-wait")
    lull.resume()
    assert lull.bob.balance() == 1_000_007


@pytest.mark.parametrize(
    "key", ["INV-9\r", "INV-9 ", " INV-9", "INV\t9", "\ufeffINV-9", "INV-9\xa0"]
)
def test_a_key_that_only_looks_like_another_is_refused(cli, lull, key):
    cli(f"{SEND} --key INV-9")
    assert "spaces at its ends or control" in cli(f"{SEND} --key", key, code=2).err
    cli("sign 1 --from alice --to bob --out x --key", key, code=2)
    assert lull.bob.balance() == 1_000_001


def test_an_untidy_key_that_has_paid_is_still_found(cli, lull):
    body = transfer(amount=10**8, key="old ")
    lull.client.api.submit([signed(lull.client.genesis.chain_id, 0, body).raw], wait=60)
    assert "Already paid" in cli(f"{SEND} --key", "old ").out


def test_the_whole_balance_burns_no_fee_and_all_sends_what_can_be(cli, lull):
    ran = cli("send 1000000 --from alice --to bob --json", code=1)
    assert (
        ran.json["code"] == "insufficient_funds" and "999999.9999" in ran.err and "--all" in ran.err
    )
    assert lull.client.status().tip_height == 0
    line = "send --all --from alice --to bob --key sweep"
    assert "Paid 999999.9999" in cli(line).out and lull.alice.balance() == 0
    lull.faucet("alice", 5)
    assert "Already paid 999999.9999" in cli(line).out and lull.alice.balance() == 5
    assert "Already paid" in cli("send 999999.9999 --from alice --to bob --key sweep").out


def test_money_that_is_on_its_way_may_be_spent(lull):
    lull.pause()
    new = lull.new_wallet(5)
    accepted = new.send("bob", 4, wait=False)
    lull.resume()
    assert lull.client.wait(accepted.hash).outcome == "ok"


def test_a_balance_that_its_own_attempt_will_empty_is_no_reason_to_call_it_unpaid(cli, lull):
    lull.faults("forget")
    cli("send 999999 --from alice --to bob --key k --no-wait")
    cli("sign 999999 --from alice --to carol --nonce 0 --out other.tx --home elsewhere")
    cli("sign 999999 --from alice --to bob --key k --nonce 1 --out later.tx")
    cli("submit other.tx --home elsewhere")
    cli("send 999999 --from alice --to bob --key k", code=3)


def test_a_home_that_cannot_be_written_sends_nothing_and_denies_no_payment(commands, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    commands.real_ledger()
    commands.start("--data ledger")
    line = f"send 1 --from treasury --to {stranger(1)}"
    commands.wallet(f"{line} --key k")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "Nothing was sent" in commands.wallet(line, code=2).err
        commands.wallet("payment k --from treasury")
        for pin in Path("home/pins").rglob("*.note"):
            pin.unlink()
        commands.wallet("payment k --from treasury", code=3)
        assert commands.wallet(f"{line} --key k", code=None).code != 1
    assert commands.wallet(f"balance {stranger(1)}").out == "1\n"


def test_the_prompt_for_the_password_shows_what_is_paid(commands, monkeypatch):
    commands.real_ledger()
    commands.start("--data ledger")
    monkeypatch.delenv("LULL_PASSWORD_FILE")
    prompts = []
    monkeypatch.setattr("click.prompt", lambda text, **_: prompts.append(text) or "correct horse")
    commands.wallet(f"send 12.5 --from treasury --to {stranger(1)}")
    assert prompts == [f"Password for treasury, to pay 12.5 to {stranger(1)}"]


def test_an_item_that_has_died_is_not_called_pending(cli, lull):
    lull.faults("forget")
    cli(f"{SEND} --no-wait --key k")
    cli("send 1 --from alice --to carol --home elsewhere")
    said = cli("review list").err + cli("payment k --from alice", code=1).err
    assert "not paid" in said and "pending" not in said


def test_an_outbox_that_cannot_be_read_denies_no_payment(cli, lull):
    lull.alice.send("bob", 1, key="k")
    (outbox_of(lull.alice).directory / "send-x.record.jsonl").mkdir()
    assert "send-x" in cli("send 1 --from alice --to bob --key k", "--home", lull.home, code=3).err
    with pytest.raises(NotKnownYet):
        lull.alice.send("bob", 1, key="k")
