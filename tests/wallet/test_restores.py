"""The runbook, followed on a real ledger."""

from pathlib import Path

import pytest

from tests.support.signing import stranger
from wallet import Client, Wallet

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
        for home in ("home", *homes):
            self._commands.wallet(f"audit --accept --home {home}")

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
    commands.wallet(payout)
    assert [ledger.client.balance(stranger(number)) for number in (1, 2)] == [5, 0]
