"""Holds the code of docs/service.md to what the page promises, with two replicas and no home."""

import os
import re
import sqlite3
import subprocess
import sys
from ast import literal_eval
from calendar import timegm
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from threading import Event

import pytest

from chain.dev_accounts import ALL_NAMES, FAUCET
from tests.end_to_end.test_docs import blocks
from tests.support.service import (
    InProcess,
    UnderGunicorn,
    kept_size,
    post_all,
    save_the_pages_files,
)
from tests.support.signing import stranger
from tests.support.vectors import ROOT
from wallet import Keychain, NotAuthorized, Order, Unreachable, Wallet, verify_receipt
from wallet.errors import NoReply
from wallet.home.phrases import new_phrase
from wallet.remote.blocking import drive
from wallet.testing import fixtures

SHORT = 402, "insufficient_funds"


@pytest.fixture(scope="module")
def dev_ledger(request):
    """Starts one dev chain for the whole file, with the options that docs/testing.md shows."""
    (example,) = blocks(ROOT / "docs/testing.md", "python conftest.py")
    options = literal_eval(re.search(r"return (.*)", example)[1])
    with fixtures._temporary_node() as node:
        keys = fixtures._create_chain(node, dev=True, **options)
        node.start()
        with fixtures._lull_on(node, keys, request.node) as lull:
            yield lull


@pytest.fixture
def build(commands, monkeypatch):
    """Sets the service up on a ledger, and returns two replicas. Customer 7 has 10."""

    def two_replicas(ledger):
        treasury = Keychain(phrase := new_phrase()).address(0)
        if ledger.client.genesis.dev:
            ledger.treasury.send(treasury, 100_000)
        else:  # As on the guide's ledger, the service has every coin.
            for name in ALL_NAMES:
                getattr(ledger, "treasury" if name == FAUCET else name).send_all(treasury)
        variables = {"LULL_NODE": ledger.url, "LULL_TOKEN": ledger.token, "DATABASE": "service.db"}
        variables |= {"LEDGER_PHRASE": phrase, "LEDGER_CHAIN_ID": ledger.client.status().chain_id}
        # Not even root can make a directory there.
        variables |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "LULL_HOME"), "/dev/null/home")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        save_the_pages_files()
        a, b = InProcess(monkeypatch), InProcess(monkeypatch)
        assert a.app.test_cli_runner().invoke(args="init").exit_code == 0
        assert (a.sign_up(7), b.post("7/top-up/first?amount=10")) == (200, 200)
        return a, b

    return two_replicas


@pytest.fixture
def dev(dev_ledger):
    dev_ledger.reset()
    return dev_ledger


@pytest.fixture
def real(lull_factory):
    return lull_factory(dev=False, decimals=2, fees=0, token="t" * 20)


def usage(replica, ledger):
    now = datetime.fromtimestamp(ledger.client.status().time_ms / 1000, UTC)
    return costs(replica, f"7/usage/{now.year}/{now.month}")


def costs(replica, path):
    return [(item["name"], item["cost"]) for item in replica.ask("GET", path)[1]["items"]]


def go_to(ledger, year, month, day):
    ledger.time(timegm((year, month, day, 0, 0, 0)) - ledger.client.status().time_ms // 1000)


def post_that_is_delayed(replica, path, monkeypatch):
    """Makes an order whose payment stays on the network. Returns what lets that arrive."""
    transport, delayed = replica.transport, []

    async def hold_back(*request):
        delayed.append(request)
        raise NoReply("No answer came.")

    with monkeypatch.context() as patch:
        patch.setattr(transport, "post", hold_back)
        assert replica.post(path) == (503, "not_known_yet")
    return lambda: drive(transport.post(*delayed[0]))


def accept_the_loss():
    statement = re.search(r"Run `(UPDATE .*?)`", (ROOT / "docs/service.md").read_text())[1]
    with closing(sqlite3.connect("service.db")) as db, db:
        db.execute(statement)


def start_a_change_of_phrase(monkeypatch):
    old = os.environ["LEDGER_PHRASE"]
    monkeypatch.setenv("LEDGER_OLD_PHRASE", old)
    monkeypatch.setenv("LEDGER_PHRASE", new_phrase())
    return Keychain(old)


def change_phrase():
    return subprocess.run([sys.executable, "change_phrase.py"], capture_output=True, text=True)


def test_the_manuals_fixture_has_the_fees_of_the_guides_ledger(dev):
    assert "--fee 0 " in (ROOT / "docs/service.md").read_text()
    assert set(dev.client.status().fees.values()) == {"0"}


def test_each_order_gets_its_status_from_either_replica(build, dev):
    a, b = build(dev)
    for path, answer in [
        ("7/charge/r1?amount=2", 200),
        ("7/charge/r1?amount=3", (409, "key_conflict")),
        ("7/reserve/r1?amount=2", (409, "key_conflict")),
        ("7/charge/r2?amount=9", SHORT),
        ("7/reserve/job?amount=5", 200),
        ("7/refund/job?amount=1&part=1", (409, "not_charged")),
        ("7/capture/job?amount=6", (409, "over_hold")),
        ("7/capture/job?amount=3", 200),
        ("7/capture/job?amount=4", (409, "hold_settled")),
        ("7/reserve/job?amount=5", (409, "hold_settled")),
        ("7/capture/other?amount=1", (409, "no_hold")),
        ("7/refund/job?amount=1&part=1", 200),
        ("7/refund/job?amount=2&part=1", (409, "key_conflict")),
        ("7/refund/job?amount=3&part=2", (400, "over_refund")),
        ("7/refund/job?amount=1&part=3", (400, "refund_part_missing")),
        ("7/refund/r1?amount=1&part=two", (400, "bad_input")),
        ("7/refund/r1?part=1", (400, "bad_input")),
        ("7/refund/r2?amount=1&part=1", (409, "not_charged")),
        ("7/cancel/r1", (409, "paid")),
        ("7/cancel/r2", 200),
        ("7/charge/r2?amount=1", (409, "key_cancelled")),
        ("7/refund/r2?amount=1&part=1", (409, "key_cancelled")),
        ("7/top-up/huge?amount=1000000", SHORT),
        ("8/top-up/first?amount=1", (404, "no_customer")),
        ("7/charge/ana@example.com?amount=1", (400, "bad_name")),
        *((f"7/charge/r3?amount={at}", (400, "bad_input")) for at in ("", 0, -1, "NaN", "0.001")),
    ]:
        assert (a.post(path), b.post(path)) == (answer, answer), path
    assert a.balance(7) == "6"


def test_a_reservation_that_has_expired_is_refused_and_its_coins_can_be_spent(build, dev):
    a, b = build(dev)
    assert a.post("7/reserve/job?amount=10") == 200
    assert b.post("7/charge/r1?amount=4") == SHORT
    dev.time(3600)
    assert b.post("7/capture/job?amount=1") == (409, "hold_expired")
    assert b.post("7/charge/r1?amount=4") == 200
    assert a.post("7/reserve/job?amount=10") == (409, "hold_settled")

    assert a.post("7/reserve/small?amount=1") == 200
    dev.time(3600)
    assert b.post("7/reserve/small?amount=1") == (409, "hold_expired")
    assert b.balance(7) == "6"


@pytest.mark.parametrize("is_first_on_time", [True, False])
def test_a_top_up_that_is_retried_with_another_amount_pays_one_of_them(
    build, dev, monkeypatch, is_first_on_time
):
    a, b = build(dev)
    arrive = post_that_is_delayed(a, "7/top-up/t?amount=50", monkeypatch)
    if is_first_on_time:
        arrive()
    paid, other = (50, 45) if is_first_on_time else (45, 50)
    assert b.post("7/top-up/t?amount=45") == ((409, "key_conflict") if is_first_on_time else 200)
    if not is_first_on_time:
        arrive()
    assert a.post(f"7/top-up/t?amount={other}") == (409, "key_conflict")
    assert a.post(f"7/top-up/t?amount={paid}") == 200
    assert a.balance(7) == str(10 + paid)


@pytest.mark.slow
def test_a_charge_that_found_the_node_down_and_is_never_retried_is_not_billed(build, dev):
    a, b = build(dev)
    dev.kill()
    answer = a.post("7/charge/abandoned?amount=3")
    dev.start()
    assert answer == (503, "unreachable")
    assert (a.post("7/charge/r1?amount=1"), b.post("7/charge/r2?amount=1")) == (200, 200)
    assert usage(b, dev) == [("r1", "1"), ("r2", "1")] and b.balance(7) == "8"


def test_a_charge_in_doubt_is_not_sent_again_and_expires_in_ten_minutes(build, dev, monkeypatch):
    a, b = build(dev)
    arrive = post_that_is_delayed(a, "7/charge/abandoned?amount=3", monkeypatch)
    assert a.post("7/charge/r1?amount=1") == 200
    dev.time(11 * 60)
    assert b'"expired"' in arrive() and b.balance(7) == "9"


@pytest.mark.parametrize("is_cancelled", [True, False])
def test_402_does_not_rule_out_an_earlier_request_but_a_cancel_does(
    build, dev, monkeypatch, is_cancelled
):
    a, b = build(dev)
    arrive = post_that_is_delayed(a, "7/charge/slow?amount=10", monkeypatch)
    assert b.post("7/charge/other?amount=1") == 200
    assert b.post("7/charge/slow?amount=10") == SHORT
    if is_cancelled:
        assert b.post("7/cancel/slow") == 200
    assert b.post("7/top-up/more?amount=1") == 200
    arrive()
    if not is_cancelled:
        assert (b.balance(7), b.post("7/cancel/slow")) == ("0", (409, "paid"))
        assert b.post("7/refund/slow?amount=10&part=1") == 200
    assert b.balance(7) == "10"


@pytest.mark.parametrize("requests", [20, pytest.param(21_000, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
def test_a_customer_with_nothing_stores_nothing(build, dev, requests):
    a, b = build(dev)
    assert a.post("7/charge/last?amount=10") == 200
    height = dev.client.status().tip_height
    for number in range(requests // 2):
        assert a.post(f"7/charge/r{number}?amount=1") == SHORT
        assert b.post(f"7/reserve/j{number}?amount=1") == SHORT
    assert b.post("7/charge/last?amount=10") == 200
    assert dev.client.status().tip_height == height
    assert usage(a, dev) == [("last", "10")]


def test_a_months_usage_has_what_was_paid_in_that_month(build, dev):
    a, b = build(dev)
    year = datetime.now(UTC).year + 1
    go_to(dev, year, 12, 31)
    dev.time(23.5 * 3600)
    for path in ("charge/r1?amount=2", "reserve/late?amount=5", "reserve/free?amount=1"):
        assert a.post(f"7/{path}") == 200
    assert a.post("7/capture/free?amount=0") == 200
    go_to(dev, year + 1, 1, 1)
    for path in (
        "capture/late?amount=3",
        "refund/r1?amount=0.5&part=1",
        "top-up/more?amount=10",
        "reserve/whole?amount=1",
        "capture/whole?amount=1",
        "reserve/open?amount=1",
        "cancel/never",
    ):
        assert b.post(f"7/{path}") == 200
    customer, revenue = a.names["wallet_of"](7), a.names["address_of"](1)
    failed = dev.client.submit(Wallet(dev.client, customer.key).sign(revenue, 999, memo="race"))
    assert failed.code == "insufficient_funds"

    assert costs(a, f"7/usage/{year}/11") == []
    assert costs(a, f"7/usage/{year}/12") == [("r1", "2")]
    assert costs(a, f"7/usage/{year + 1}/1") == [("late", "3"), ("r1", "-0.5"), ("whole", "1")]
    assert dev.client.balance(revenue) == Decimal("5.5")


@pytest.mark.slow
def test_a_long_month_comes_in_pages(build, dev):
    a, b = build(dev)
    assert a.post("7/top-up/more?amount=10") == 200
    go_to(dev, year := datetime.now(UTC).year + 1, 3, 2)
    revenue, names = a.names["address_of"](1), [f"r{number}" for number in range(1500)]
    customer = Wallet(dev.client, a.names["keys"][7])
    customer.send_batch([Order(revenue, "0.01", name, name) for name in names])
    after = a.ask("GET", month := f"7/usage/{year}/3")[1]["after"]
    assert costs(a, month) + costs(b, f"{month}?after={after}") == [(at, "0.01") for at in names]
    assert b.ask("GET", f"{month}?after={after}")[1]["after"] is None


def test_a_restore_stops_an_idle_replica_until_the_loss_is_accepted(build, real, monkeypatch):
    a, idle = build(real)
    backup = real.backup()
    assert a.post("7/charge/r1?amount=10") == 200
    assert a.post("7/top-up/second?amount=5") == 200
    size = kept_size()
    real.restore(backup)
    for replica in (idle, a, InProcess(monkeypatch)):
        assert replica.post("7/charge/r2?amount=10") == (503, "went_back")
    while real.client.status().final_height <= size:
        real.alice.cancel(f"to make block {real.client.status().tip_height}")
    assert InProcess(monkeypatch).post("7/charge/r2?amount=10") == (503, "forked")
    assert kept_size() == size

    accept_the_loss()
    resumed = InProcess(monkeypatch)
    assert resumed.post("7/top-up/first?amount=10") == 200
    assert resumed.post("7/top-up/second?amount=5") == 200
    assert resumed.balance(7) == "15"
    receipt = real.client.receipt_file(resumed.ask("POST", "7/charge/r2?amount=1")[1]["hash"])
    assert verify_receipt(receipt, os.environ["LEDGER_CHAIN_ID"]).memo == "r2"


@pytest.mark.slow
def test_a_slow_replica_never_moves_the_kept_checkpoint_back(build, real, monkeypatch):
    a, slow = build(real)
    real.alice.cancel("to make a block")
    audit, sizes = slow.client.audit, []

    def audit_and_stall(note):
        seen = audit(note)
        assert a.post("7/charge/r1?amount=1") == 200
        sizes.extend([seen.size, kept_size()])
        return seen

    monkeypatch.setattr(slow.client, "audit", audit_and_stall)
    assert slow.balance(7) == "9"
    assert sizes[0] < sizes[1] == kept_size()


def test_an_order_is_not_confirmed_until_its_checkpoint_is_kept(build, dev, monkeypatch):
    a, b = build(dev)
    calls = count()

    def audit_only_once(note):
        if next(calls):
            raise Unreachable("The node is gone.")

    monkeypatch.setattr(a.client, "audit", audit_only_once)
    assert a.post("7/charge/r1?amount=1") == (503, "unreachable")
    assert (b.post("7/charge/r1?amount=1"), b.balance(7)) == (200, "9")


@pytest.mark.slow
def test_racing_replicas_charge_once_and_never_overdraw(build, real, commands):
    a, _ = build(real)
    replicas = [UnderGunicorn(commands), UnderGunicorn(commands)]
    assert a.sign_up(8) == 200
    assert post_all(replicas, ["7/top-up/a?amount=90", "8/top-up/a?amount=5"] * 3) == {200: 6}
    twice = [f"7/charge/r{number // 2}?amount=0.25" for number in range(300)]
    assert post_all(replicas, twice) == {200: 300} and a.balance(7) == "62.5"
    racing = [f"8/charge/r{number}?amount=1" for number in range(30)]
    assert post_all(replicas, racing) == {200: 5, SHORT: 25} and a.balance(8) == "0"


@pytest.mark.slow
def test_the_phrase_is_changed_while_the_service_goes_on(build, real, commands, monkeypatch):
    a, _ = build(real)
    replicas, numbers = [UnderGunicorn(commands), UnderGunicorn(commands)], range(10, 50)
    assert {a.sign_up(number) for number in (9, *numbers)} == {200}  # 9 never gets any coins.
    assert post_all(replicas, [f"{number}/top-up/a?amount=1000" for number in numbers]) == {200: 40}
    assert (a.post("7/charge/r1?amount=1"), a.post("7/reserve/job?amount=5")) == (200, 200)
    is_over = Event()

    def keep_charging(replica, name):
        made = 0
        while not is_over.is_set():
            path = f"{numbers[made % 40]}/charge/{name}{made}?amount=1"
            assert replica.post(path) == 200 or replica.post(path) == 200
            made += 1
        return made

    with ThreadPoolExecutor() as threads:
        callers = [
            threads.submit(keep_charging, *each) for each in zip(replicas, "ab", strict=True)
        ]
        try:
            old = start_a_change_of_phrase(monkeypatch)
            replicas[0].restart()
            assert replicas[0].sign_up(60) == replicas[1].sign_up(61) == 200
            replicas[1].restart()
            assert change_phrase().stdout == "All 46 accounts have the new phrase.\n"
            monkeypatch.delenv("LEDGER_OLD_PHRASE")
            for replica in replicas:
                replica.restart()
        finally:
            is_over.set()
    charged = sum(caller.result() for caller in callers)
    assert charged and sum(int(replicas[0].balance(at)) for at in numbers) == 40_000 - charged

    orders = ["7/charge/r1?amount=1", "7/capture/job?amount=2", "7/refund/r1?amount=1&part=1"]
    assert post_all(replicas, orders) == {200: 3} and replicas[1].balance(7) == "8"
    for number in (9, 60, 61):
        assert replicas[0].post(f"{number}/top-up/a?amount=1") == 200
        assert replicas[1].post(f"{number}/charge/a?amount=1") == 200
    for number in (0, 1, 7, 9, 61, *numbers):
        with pytest.raises(NotAuthorized):
            Wallet(real.client, old[number]).check_can_send()
    new = Keychain(os.environ["LEDGER_PHRASE"])
    assert real.client.signs_for(new.address(7)) == [old.address(7)]
    assert a.sign_up(62) == 503  # A replica that was forgotten still has only the old phrase.


@pytest.mark.slow
def test_a_change_of_phrase_names_what_it_could_not_change(build, real, monkeypatch):
    a, _ = build(real)
    assert a.sign_up(8) == 200
    old = start_a_change_of_phrase(monkeypatch)
    Wallet(real.client, old[8]).set_signers([real.bob.key])
    Wallet(real.client, old[7]).send(stranger(1), 1)
    ran = change_phrase()
    assert ran.returncode == 1 and not ran.stdout
    assert re.findall(r"Account (\d+) is not changed", ran.stderr) == ["8"]
    assert f"{stranger(1)} has coins, and is not in the table" in ran.stderr


@pytest.mark.slow
def test_a_change_of_phrase_refuses_phrases_that_are_missing_or_swapped(build, real, monkeypatch):
    a, _ = build(real)
    first, second = os.environ["LEDGER_PHRASE"], new_phrase()
    for new, old, is_right in [
        (first, "", False),
        (first, first, False),
        (first, second, False),
        (second, first, True),
        (second, first, True),
        (first, second, False),  # This would give the accounts back to the leaver.
        (third := new_phrase(), second, True),
    ]:
        monkeypatch.setenv("LEDGER_PHRASE", new)
        monkeypatch.setenv("LEDGER_OLD_PHRASE", old)
        ran = change_phrase()
        assert ("All 3" in ran.stdout, "must be a new" in ran.stderr) == (is_right, not is_right)
    assert real.client.signers(a.names["address_of"](7)).keys == [Keychain(third).address(7)]
