"""What keeps one `send` from paying twice, or for nothing."""

import os
import shutil
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.signing import signed, stranger, transfer
from tests.support.stand_ins import full_disk, journal_of
from wallet import BadInput, Client, NotKnownYet, NotPaid
from wallet.interactive.repeat_guard import GUARD_SECONDS
from wallet.journal.log import Log

SEND = "send 1 --from alice --to bob"


@pytest.fixture
def doubt(cli, lull):
    """The key of a `send` that named none, and ended with exit 3."""
    lull.pause()
    return cli(f"{SEND} --timeout 0 --json", code=3).json["key"]


@pytest.mark.parametrize(("has_paid", "stands"), [(True, "has paid"), (False, "not known yet")])
def test_every_repeat_of_a_line_that_ended_in_doubt_is_refused(cli, lull, doubt, has_paid, stands):
    if has_paid:
        lull.resume()
        cli("review list")
    for _ in range(3):
        error = cli(SEND, code=2).err
        assert all(word in error for word in (stands, f"--key={doubt}", "--again"))
    lull.resume()
    assert lull.bob.balance() == 1_000_001


def test_the_refusal_ends_after_a_day(cli, lull, doubt):
    lull.resume()
    (record,) = Path("home/journal").glob("*/commands/*")
    os.utime(record, (0, record.stat().st_mtime - GUARD_SECONDS + 60))
    cli(SEND, code=2)
    os.utime(record, (0, record.stat().st_mtime - 120))
    cli(SEND)
    assert not record.exists()


def test_it_also_ends_once_the_first_is_known_not_to_have_paid(cli, lull, doubt):
    lull.crash()
    lull.time(3600)
    lull.carol.send("dave", 1)
    cli(SEND)
    assert lull.bob.balance() == 1_000_001


def start_send(lull):
    line = [sys.executable, "-m", "wallet", *SEND.split(), "--timeout", "100"]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_line_that_was_killed_while_it_waited_is_not_repeated(cli, lull, until, ending):
    lull.pause()
    with start_send(lull) as first:
        until(lambda: lull.client.status().pool.size)
        first.send_signal(ending)
    lull.resume()
    assert "has paid" in cli(SEND, code=2).err
    assert lull.bob.balance() == 1_000_001


def test_equal_lines_that_run_at_once_all_pay(cli, lull, until):
    lull.pause()
    with start_send(lull) as first:
        until(lambda: lull.client.status().pool.size)
        cli(f"{SEND} --no-wait")
        lull.resume()
    cli(SEND)
    assert (first.returncode, lull.bob.balance()) == (0, 1_000_003)


def test_a_line_that_was_killed_before_it_signed_holds_back_no_other(cli, lull, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("wallet.send.trip.preflight", lambda *arguments: 1 / 0)
        cli(SEND)
    assert list(Path("home/journal").glob("*/commands/*"))
    cli(SEND)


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


def test_a_send_of_everything_is_still_one_after_a_replay(cli, lull):
    lull.pause()
    cli("send --all --from alice --to bob --key sweep --timeout 0", code=3)
    (item,) = cli("review list --json").json
    cli(f"review replay {item['id']} --timeout 0", code=3)
    (item,) = cli("review list --json").json
    assert (item["is_all"], item["attempts"]) == (True, 2)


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
    commands.real_ledger()
    commands.start("--data ledger")
    line = f"send 1 --from treasury --to {stranger(1)}"
    commands.wallet(f"{line} --key k")
    shutil.copytree("home", "other")
    commands.wallet(f"{line} --home other")  # So that the pins of the first home are behind.
    with monkeypatch.context() as patch:
        patch.setattr(Log, "append", full_disk)
        for unsent in (line, f"{line} --key new"):
            assert "Nothing was sent" in commands.wallet(unsent, code=2).err
        commands.wallet("payment k --from treasury")
        commands.wallet(f"{line} --key k")
    assert commands.wallet(f"balance {stranger(1)}").out == "2\n"


def test_what_must_write_to_a_full_home_names_it(lull_factory, monkeypatch, tmp_path):
    ledger = lull_factory(dev=False)
    ledger.alice.send(ledger.bob.address, 1)
    client = Client(ledger.url, home=tmp_path / "elsewhere")
    monkeypatch.setattr(os, "fsync", full_disk)
    for call in (client.audit, client.accept, lambda: next(client.follow_deposits(stranger(1)))):
        with pytest.raises(BadInput, match=str(client.home)) as error:
            call()
        assert (error.value.code, error.value.retryable) == ("file_error", False)


def test_a_send_makes_one_sync(lull_factory, monkeypatch):
    ledger, syncs = lull_factory(dev=False), []
    ledger.alice.send(ledger.bob.address, 1)
    monkeypatch.setattr(os, "fsync", syncs.append)
    for number in range(3):
        ledger.alice.send(ledger.bob.address, 1, key=f"order/{number}")
    assert len(syncs) == 3
    ledger.alice.client.close()
    assert len(syncs) == 4  # For the last outcome and pin.


def test_an_expired_hold_is_named_with_the_command_that_takes_it_back(cli, lull):
    cli("hold place 999900 --from alice --to bob --ttl 1 --key 'the deposit'")
    lull.time(2)
    for ran in (
        cli("send 500 --from alice --to bob", code=1),
        cli("send --all --from alice --to bob"),
    ):
        assert "999900 is in the hold the deposit" in ran.err
    cli(ran.err.partition("lull-wallet ")[2])
    assert lull.alice.balance() == Decimal("999899.9999")


def test_the_command_that_balance_suggests_for_an_expired_hold_works_as_it_is_printed(
    commands, lull
):
    lull.alice.hold("bob", 20, ttl=1, key="old")
    lull.alice.hold("bob", 30, ttl=3600, key="live")
    lull.time(2)
    advice = commands.wallet(f"balance alice --node {lull.url}").err
    assert "50 is held" in advice and "20 is in the hold old" in advice and "live" not in advice
    words = advice.rpartition("lull-wallet ")[2]
    assert f"--node {lull.url}" in words and "Returned all" in commands.wallet(words).out


def test_a_repeated_hold_says_that_it_was_not_extended(cli):
    line = "hold place 5 --from alice --to bob --key k --ttl"
    assert [("not extended" in cli(line, ttl).out) for ttl in (60, 60, 600)] == [False, False, True]


def test_all_of_an_empty_account_is_nothing_to_send(lull):
    for coins in (None, "0.0001"):
        with pytest.raises(NotPaid, match="nothing to send"):
            (lull.new_wallet(coins) if coins else lull.new_wallet()).send_all("bob")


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
    lull.time(3600)
    lull.carol.send("dave", 1)
    said = cli("review list").err + cli("payment k --from alice", code=1).err
    assert "not paid" in said and "pending" not in said


def test_a_journal_that_cannot_be_read_denies_no_payment(cli, lull):
    lull.alice.send("bob", 1, key="k")
    (log := Path(journal_of(lull.alice).log.path)).unlink()
    log.mkdir()
    assert str(lull.home) in cli(f"{SEND} --key k", "--home", lull.home, code=3).err
    with pytest.raises(NotKnownYet) as doubt:
        lull.alice.send("bob", 2, key="other")
    assert not doubt.value.retryable
