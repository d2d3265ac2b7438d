"""The runbook, followed on a real ledger."""

import shutil
import time
from pathlib import Path

import pytest

from chain.transaction import Settle
from tests.support.signing import hold, key_of, signed, stranger
from tests.support.stand_ins import full_disk, hurried_client
from tests.support.vectors import SAMPLES
from wallet import BadInput, Client, NotKnownYet, ReviewQueue, Unreachable, Wallet
from wallet.errors import NoReply
from wallet.journal.log import Log
from wallet.orders.submitting import put_on_record
from wallet.remote.blocking import drive

PASSWORD = "correct horse"


class Ledger:
    def __init__(self, commands):
        commands.real_ledger()
        self._commands, self._node = commands, commands.start("--data ledger")
        self.client = Client(self._node.url)
        self.treasury = Wallet.open(self.client, "treasury", PASSWORD)

    def member(self, name):
        """With a home of their own."""
        client = Client(self._node.url, home=name)
        client.create_key(name, PASSWORD)
        return Wallet.open(client, name, PASSWORD)

    def back_up(self):
        self._commands.node("backup copy --data ledger")

    def restore(self, *homes):
        self._node.kill()
        self._commands.start("--data copy --promote", self._node.listen)
        return [self._commands.wallet(f"audit --accept --home {at}") for at in ("home", *homes)][-1]

    def replay(self, home="home", code=0):
        ran = self._commands.wallet(f"review replay --lost --home {home}", code=code)
        self._commands.wallet(f"review list --home {home}")
        return ran


@pytest.fixture
def ledger(commands):
    return Ledger(commands)


def test_what_waits_on_another_home_stays_queued_and_is_never_called_not_paid(commands, ledger):
    mia, shop = ledger.member("mia"), ledger.member("shop")
    ledger.treasury.send(shop.address, 200)
    ledger.back_up()
    ledger.treasury.send(mia.address, 500)
    shop.refund(mia.send(shop.address, 400, key="rent").hash, 100)
    mia.hold(shop.address, 50, ttl=3600, key="deposit")
    shop.settle(mia.address, "deposit", 35)
    before = mia.balance(), shop.balance()

    ledger.restore("mia", "shop")
    assert "refunds has not been made again" in ledger.replay("shop", code=3).err
    assert "stays in the queue" in ledger.replay("mia", code=3).err
    commands.wallet("payment rent --from mia --home mia", code=3)
    assert (mia.balance(), shop.balance()) == (0, 200)
    for home in ("home", "mia", "shop"):
        ledger.replay(home)
        assert commands.wallet(f"review list --json --home {home}").json == []
    assert (mia.balance(), shop.balance()) == before


@pytest.mark.parametrize("kind", [b"pin", b"undone"])
@pytest.mark.parametrize(
    ("place", "byte"),  # In its line break, kind, id and JSON. The last splits the line in two.
    [(-1, b"#"), (1, b"#"), (13, b"#"), (60, b"#"), (80, b"\n")],
)
def test_damage_to_a_line_that_payments_read_stops_them_until_it_is_accepted(
    ledger, kind, place, byte
):
    ledger.back_up()
    ledger.treasury.cancel("never")
    ledger.restore()
    data = bytearray((log := Path(ledger.client.chain().journal.log.path)).read_bytes())
    data[data.rindex(b"\n%b " % kind) + 1 + place] = ord(byte)
    log.write_bytes(data)
    treasury = Wallet(client := Client(ledger.client.url), ledger.treasury.key)
    with pytest.raises(BadInput) as raised:
        treasury.send(stranger(1), 1)
    assert raised.value.code == "damaged_pin"
    assert [each.key for each in client.accept().queued] == ["never"]
    treasury.send(stranger(1), 1)
    with pytest.raises(BadInput, match="had cancelled the key never"):
        treasury.send(stranger(1), 1, key="never")


def test_a_hold_that_had_been_returned_is_not_left_held(ledger):
    ledger.back_up()
    ledger.treasury.hold(stranger(1), 11, ttl=0.001, key="short")
    ledger.treasury.settle("treasury", "short", 0)
    payee = ledger.client.create_key("payee", PASSWORD).address
    ledger.treasury.send(payee, 1)
    ledger.treasury.hold(payee, 12, ttl=3600, key="long")
    Wallet.open(ledger.client, "payee", PASSWORD).settle("treasury", "long", 0)
    ledger.restore()
    assert "Made 5 of 5" in ledger.replay().out
    assert list(ledger.client.holds("treasury")) == []


def test_a_lost_row_is_not_paid_as_another_invoice(commands, ledger):
    rows = f"to,amount,Invoice\n{stranger(1)},5,INV-1\n"
    payout = "payout rows.csv --from treasury --run r --yes"
    Path("rows.csv").write_text(rows)
    ledger.back_up()
    commands.wallet(payout)
    ledger.restore()

    Path("rows.csv").write_text(rows.replace("INV-1", "INV-2"))
    assert "was paid as 'INV-1'" in commands.wallet(payout, code=2).err


def test_a_lost_row_is_paid_as_it_was_and_a_cancelled_one_never(commands, ledger):
    rows = f"id,to,amount\n1,{stranger(1)},5\n2,{stranger(2)},7\n"
    payout = "payout rows.csv --from treasury --run r --yes"
    Path("rows.csv").write_text(rows)
    ledger.back_up()
    ledger.treasury.cancel("pay/r/id/2")
    commands.wallet(payout)
    ledger.restore()

    Path("rows.csv").write_text(rows.replace(",5\n", ",50\n"))
    assert "Before the ledger was restored" in commands.wallet(payout, code=2).err
    (row,) = [each for each in commands.wallet("review list --json").json if each["amount"]]
    commands.wallet(f"review replay {row['id']}")
    Path("rows.csv").write_text(rows)
    assert "1 parked" in commands.wallet(payout, code=1).out
    assert ledger.client.api.effects(ledger.treasury.address, ["pay/r/id/2"]) == {}
    ledger.replay()
    assert "1 cancelled" in commands.wallet(payout).out
    assert [ledger.client.balance(stranger(number)) for number in (1, 2)] == [5, 0]


def test_a_sender_s_payments_are_made_again_in_their_order(ledger):
    maria, shop = ledger.member("maria"), ledger.member("shop")
    ledger.treasury.send(maria.address, 52)
    ledger.back_up()
    maria.send(stranger(1), 1)
    ledger.treasury.send(maria.address, 60)
    maria.hold(shop.address, 100, ttl=3600, key="deposit")
    shop.settle(maria.address, "deposit", 10)
    maria.send(stranger(2), 40)
    before = maria.balance(), shop.balance()

    ledger.restore("maria", "shop")
    ledger.replay("maria", code=3)
    assert ledger.client.balance(stranger(2)) == 0
    for home, code in (("home", 0), ("maria", 3), ("shop", 0), ("maria", 0)):
        ledger.replay(home, code)
    assert (maria.balance(), shop.balance()) == before


def test_a_hold_that_is_made_again_keeps_its_end(ledger):
    ledger.back_up()
    placed = ledger.treasury.hold(stranger(1), 100, ttl=3600, key="deposit")
    ledger.restore()
    ledger.replay()
    (again,) = ledger.client.holds("treasury")
    assert again.time_ms > placed.time_ms
    assert abs(again.end_ms - placed.end_ms) < again.time_ms - placed.time_ms


def test_one_that_has_ended_is_returned_and_what_was_taken_is_owed(commands, ledger, until):
    shop = ledger.member("shop")
    ledger.treasury.send(shop.address, 5)
    ledger.back_up()
    hold = ledger.treasury.hold(shop.address, 100, ttl=1, key="deposit")
    shop.settle(ledger.treasury.address, "deposit", 30)
    ledger.restore("shop")
    until(lambda: time.time() * 1000 > hold.end_ms)
    ledger.replay()
    assert list(ledger.client.holds("treasury")) == []
    (owed,) = commands.wallet("review list --json --home shop").json
    assert owed["reason"] == "owed_by_payer" and ledger.client.coins(owed["taken"]) == 30
    assert shop.balance() == 5
    commands.wallet(f"review cancel {owed['id']} --home shop")
    assert shop.client.accept().queued == []  # Or the payer would be asked for it twice.


def test_a_payment_that_was_in_doubt_is_listed_for_a_person_to_decide(commands, ledger):
    def lose_the_reply(send, body):
        send()
        transport.on_answer = unreachable
        raise NoReply

    def unreachable(path, answer):
        raise Unreachable

    ledger.back_up()
    client, transport = hurried_client(ledger.client.url, lose_the_reply)
    with pytest.raises(NotKnownYet):
        Wallet(client, ledger.treasury.key).send(stranger(1), 7, key="doubt")
    assert "1 payment may have paid" in ledger.restore().out
    ledger.replay()
    assert ledger.client.balance(stranger(1)) == 0
    (item,) = commands.wallet("review list --json").json
    commands.wallet(f"review replay {item['id']}")
    assert ledger.client.balance(stranger(1)) == 7


def test_what_paid_while_the_disk_was_nearly_full_is_listed(ledger, monkeypatch):
    def only_synced(log, data, is_synced):
        return append(log, data, is_synced) if is_synced else full_disk()

    ledger.back_up()
    ledger.treasury.send(stranger(1), 1, key="recorded")
    with monkeypatch.context() as patch:
        append = Log.append
        patch.setattr(Log, "append", only_synced)
        ledger.treasury.send(stranger(1), 2, key="unrecorded")
    listed = ledger.restore().out
    assert "(key recorded)" in listed and "(key unrecorded)" in listed


def test_a_key_that_was_emptied_is_said_to_hold_coins_again(ledger):
    leaked = ledger.member("leaked")
    ledger.treasury.send(leaked.address, 50)
    ledger.back_up()
    ledger.treasury.send(leaked.address, 60)
    leaked.send_all(stranger(1))
    assert "holds coins again: 50" in ledger.restore("leaked").out
    assert f"send --all --from leaked --to {stranger(1)}" in ledger.replay("leaked", code=3).out


def test_the_list_may_be_incomplete_for_a_home_that_kept_no_record(commands):
    shutil.copytree(SAMPLES / "1-in-doubt" / "home", "home")
    shutil.copytree(SAMPLES / "1" / "chain", "older")
    commands.start("--data older --promote --accept-clock")
    assert "may be incomplete" in commands.wallet("audit --accept").out


def test_a_wrong_password_holds_back_only_its_own_sender(ledger):
    ledger.client.create_key("ana", "another password")
    ana = Wallet.open(ledger.client, "ana", "another password")
    ledger.treasury.send(ana.address, 10)
    ledger.back_up()
    ana.send(stranger(1), 1)
    ledger.treasury.send(stranger(2), 2)
    ledger.restore()
    ran = ledger.replay(code=3)
    assert "Made 1 of 2 again" in ran.out and "Wrong password for ana" in ran.err
    assert [ledger.client.balance(stranger(at)) for at in (1, 2)] == [0, 2]
    Path("password").write_text("another password")
    assert "Made 1 of 1 again" in ledger.replay().out
    assert ledger.client.balance(stranger(1)) == 1


@pytest.mark.parametrize("replayed", [2, 1], ids=["with its return", "alone"])
def test_a_hold_that_was_in_doubt_is_not_live_again_if_its_return_is_queued(commands, replayed):
    ledger = Ledger(commands)
    payer, payee = ledger.treasury, Wallet(ledger.client, key_of("payee"))
    payer.send(payee.address, 1)
    ledger.back_up()
    chain, wallets = ledger.client.chain(), {each.address: each for each in (payer, payee)}
    orders = {
        payer: hold(payee.key, chain.units(5), "k", ttl_ms=1_000_000),
        payee: Settle(payer.key.public, "k", 0),
    }
    in_doubt = [signed(chain.id, 0, body, by.key, version=2) for by, body in orders.items()]
    drive(put_on_record(chain.journal, in_doubt, in_file=False, time_ms=1))
    ledger.restore()
    queue = ReviewQueue(ledger.client)
    assert [each.reason for each in queue.unchecked()] == ["may_have_paid"] * 2
    assert queue.make_again(queue.may_have_been_made()[:replayed], wallets.get, 10) == []
    made = payer.hold(payee.address, 5, key="k", ttl=1000)
    assert (made.state, made.end_ms - made.time_ms) == ("settled", 1)
