""" "Nothing was sent" must not hide that an earlier call may have paid."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.signing import stranger, transfer
from tests.support.stand_ins import (
    damage,
    full_disk,
    hurried_client,
    hurried_wallet,
    journal_of,
    unsettled,
)
from wallet import (
    BadInput,
    Client,
    NotKnownYet,
    NotPaid,
    Unreachable,
    Wallet,
)
from wallet.journal.log import Log
from wallet.journal.records import Loss
from wallet.send.endings import parked_line
from wallet.send.instruction import instruction_for
from wallet.send.recorded import Parked

SEND = "send 1 --from alice --to bob"


@pytest.fixture
def doubt(cli, lull):
    """The key of a `send` that named none, and ended with exit 3."""
    lull.pause()
    return cli(f"{SEND} --timeout 0 --json", code=3).json["key"]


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


def test_a_journal_that_cannot_be_read_denies_no_payment(cli, lull):
    lull.alice.send("bob", 1, key="k")
    (log := Path(journal_of(lull.alice).log.path)).unlink()
    log.mkdir()
    assert str(lull.home) in cli(f"{SEND} --key k", "--home", lull.home, code=3).err
    with pytest.raises(NotKnownYet) as doubt:
        lull.alice.send("bob", 2, key="other")
    assert not doubt.value.retryable


@pytest.mark.parametrize("is_new_process", [False, True])
def test_a_key_in_doubt_is_never_called_unreachable(lull, cli, is_new_process):
    lull.pause()
    alice, _ = hurried_wallet(lull)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k", timeout=0)
    lull.resume()
    alice.send("carol", 1)
    lull.kill()
    alice = Wallet(hurried_client(lull.url)[0], alice.key) if is_new_process else alice
    for ask in (lambda: alice.send("bob", 1, key="k"), lambda: alice.payment("k")):
        with pytest.raises(NotKnownYet):
            ask()
    cli("send 1 --from alice --to bob --key k --timeout 0", code=3)
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="other")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("review list", 0),
        ("send 1 --from alice --to bob --key k", 0),
        ("send 2 --from alice --to bob --key k", 1),
        ("review cancel --from alice --key k", 1),
    ],
)
def test_nor_is_one_that_another_program_has_since_found_paid(lull, cli, line, code):
    lull.pause()
    alice, _ = hurried_wallet(lull)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k", timeout=0)
    lull.resume()
    cli(line, code=code)
    assert unsettled(alice) == []
    lull.kill()
    with pytest.raises(NotKnownYet, match="may have paid"):
        alice.send("bob", 1, key="k")
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="other")


def test_nor_is_a_settle_whose_record_is_damaged(lull):
    lull.alice.hold("bob", 5, ttl=3600, key="k")
    lull.pause()
    bob, _ = hurried_wallet(lull, name="bob")
    bob.settle("alice", "k", 5, wait=False)
    damage(bob, b'"raw"')
    lull.kill()
    with pytest.raises(NotKnownYet):
        Wallet(hurried_client(lull.url)[0], bob.key).settle(lull.alice.address, "k", 5)


@pytest.mark.parametrize("is_new_process", [False, True])
@pytest.mark.parametrize("record", ["damaged", "lost in a restore"])
def test_nor_is_a_key_whose_attempts_are_not_all_on_record(lull, record, is_new_process):
    alice, _ = hurried_wallet(lull)
    lost = instruction_for(alice.client.genesis.chain_id, alice.key.public, transfer(key="k"))
    journal_of(alice).append([parked_line(lost, Parked(Loss.LOST))])
    if record == "damaged":
        damage(alice, b"lost_in_restore")
    lull.kill()
    alice = Wallet(hurried_client(lull.url)[0], alice.key) if is_new_process else alice
    for ask in (lambda: alice.send("bob", 1, key="k"), lambda: alice.payment("k")):
        with pytest.raises(NotKnownYet):
            ask()
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="other")


def test_a_key_that_never_left_is_not_paid_and_the_node_is_not_blamed(lull):
    def never_leaves(send, body):
        raise Unreachable("Connection refused.")

    alice, _ = hurried_wallet(lull, never_leaves)
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="k", timeout=60)
    with pytest.raises(NotPaid):
        alice.payment("k")
