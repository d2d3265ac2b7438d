import csv
import io
import json
import os
import shutil
import subprocess
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.support.signing import stranger
from tests.support.stand_ins import hurried_client
from wallet import AsyncClient, BadInput, CheckFailed, Order
from wallet.books.periods import period_of

FEE = Decimal("0.0001")
HOSTILE = "=1+1 ; tag:x\n    accounts:thief  5\r\u2028| x"
NAMES = {stranger(1): "=Ana  ;María: (x)", stranger(2): "@a:b"}


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def days(lull, cli):
    """Three days, each with payments just after its noon in UTC. Also the balances after each."""
    for address, name in NAMES.items():
        cli("contact add --", name, address)
    now = datetime.fromtimestamp(lull.client.status().time_ms / 1000, UTC)
    noon = (now + timedelta(days=1)).replace(hour=12, minute=0)
    lull.time(noon - now)
    work = [
        lambda: (
            lull.alice.send(stranger(1), "1.001", memo=HOSTILE),
            lull.alice.hold("bob", 50, ttl=10**6, key="h"),
        ),
        lambda: (lull.bob.settle("alice", "h", 35), lull.bob.split({stranger(2): 1000, "bob": 1})),
        lambda: (lull.alice.hold("bob", 7, ttl=9, key="i", memo=HOSTILE), lull.carol.cancel("c")),
    ]
    seen = {}
    for number, do in enumerate(work):
        do()
        accounts = map(lull.client.api.account, [each.address for each in lull.client.balances()])
        seen[str(noon.date() + timedelta(days=number))] = {
            each.address: (lull.client.coins(each.balance), lull.client.coins(each.held))
            for each in accounts
        }
        lull.time(86_400)
    return seen


def test_balances_at_any_day_are_what_they_were_and_total_the_supply(lull, cli, days):
    supply = lull.client.coins(lull.client.status().supply)
    for day, then in days.items():
        *rows, total = table(cli(f"balances --at {day} --csv").out)
        assert {
            row["address"]: (Decimal(row["balance"]), Decimal(row["held"])) for row in rows
        } == then
        assert (total["name"], Decimal(total["total"])) == ("total", supply)
    assert {row["name"] for row in rows} >= {"alice", "'=Ana ;María: (x)", "'@a:b"}
    assert f"{supply} in all" in cli("balances").out
    accounts = cli("balances --at 1960-01-01 --json").json["accounts"]
    assert sum(int(each["balance"]) for each in accounts) == lull.client.units(supply)


needs_hledger = pytest.mark.skipif(not shutil.which("hledger"), reason="hledger is not installed")


def hledger(files, *arguments):
    command = ["hledger", *(f"--file={each}" for each in files), *arguments]
    return subprocess.check_output(
        command, encoding="utf-8", env={"LANG": "C.UTF-8", "PATH": os.environ["PATH"]}
    )


def assert_hledger_finds(balances, files):
    hledger(files, "check", "ordereddates")
    found = Counter()
    for row in table(hledger(files, "balance", "--flat", "--no-total", "-O", "csv", "not:equity")):
        book, *_, address = row["account"].split(":")
        found[book, address] += Decimal(row["balance"])
    expected = Counter()
    for address, (balance, held) in balances.items():
        expected.update({("accounts", address): balance, ("held", address): held})
    assert found == expected


@needs_hledger
@pytest.mark.parametrize("first", [None, 1, 2])
def test_hledger_checks_the_journal_and_finds_the_same_balances(cli, days, first):
    since, last = "" if first is None else f"--since {[*days][first]}", [*days][first or 2]
    cli(f"journal {since} --until {last} --format hledger --out books.journal")
    assert_hledger_finds(days[last], ["books.journal"])
    entries = json.loads(hledger(["books.journal"], "print", "-O", "json"))
    assert not any(each["tcomment"].strip() or each["ttags"] for each in entries)


@needs_hledger
def test_hledger_s_balance_sheet_shows_every_account(cli, days):
    cli("journal --format hledger --out books.journal")
    sheet, last = hledger(["books.journal"], "bs"), [*days.values()][-1]
    assert all(address in sheet for address, sums in last.items() if any(sums))


@needs_hledger
def test_journals_with_no_opening_continue_the_first_in_hledger(cli, days):
    files = [f"{day}.journal" for day in days]
    for number, day in enumerate(days):
        option = "--no-opening" if number else ""
        cli(f"journal --since {day} --until {day} {option} --format hledger --out {files[number]}")
        header = Path(files[number]).read_text().splitlines()[0]
        assert ("is a continuation" in header) == bool(number)
    assert_hledger_finds(days[day], files)


def test_no_opening_leaves_out_the_opening_balances_and_nothing_else(lull, cli, days):
    since = [*days][1]
    whole = list(lull.client.journal(since))
    changes = [each for each in whole if each.kind != "opening balance"]
    assert 0 < len(changes) < len(whole)
    assert list(lull.client.journal(since, opening=False)) == changes
    rows = table(cli(f"journal --since {since} --no-opening --format csv").out)
    assert {row["hash"] for row in rows} == {each.hash for each in changes}


def test_the_journal_as_csv_balances_entry_by_entry_and_holds_no_formula(cli, days):
    rows, sums, totals = table(cli("journal --format csv").out), Counter(), Counter()
    for row in rows:
        sums[row["entry"]] += Decimal(row["amount"])
        totals[row["book"], row["address"]] += Decimal(row["amount"])
        assert not any(row[name].startswith(("=", "@")) for name in ("name", "memo", "key"))
    assert not any(sums.values())
    assert {row["kind"] for row in rows} == {
        "opening balance",
        "transfer",
        "hold",
        "settle",
        "split",
        "fee",
    }
    last = [*days.values()][-1]
    assert {each: (totals["balance", each], totals["held", each]) for each in last} == last


def test_a_statement_opens_with_the_balance_of_its_day_and_reads_only_its_period(lull, cli, days):
    first, second, _ = days
    for address in (lull.alice.address, lull.bob.address, lull.client.status().fee_account):
        opening, *_, last = table(
            cli(f"history {address} --csv --since {second} --until {second}").out
        )
        assert Decimal(opening["balance"]) == days[first][address][0]
        assert Decimal(last["balance"]) == days[second][address][0]
    lines = table(cli("history alice --csv").out)
    assert (lines[1]["counterparty"], lines[1]["name"]) == (stranger(1), "'=Ana ;María: (x)")

    lull.alice.send_batch([Order("bob", 1)] * 50)
    client, transport = hurried_client(lull.url)
    sizes = []
    transport.on_answer = lambda path, answer: sizes.append(len(answer)) or answer
    for period in ({"since": "2999-01-01"}, {"until": "2001-01-01"}):
        assert len(list(client.statement("alice", **period))) == 1
    assert max(sizes) < 1000


def test_plain_history_adds_up_and_follows_the_time_zone(lull, cli, days):
    first = next(iter(days))
    rows = [line.split("  ok  ")[1].split() for line in cli("history alice").out.splitlines()]
    fees = sum(Decimal(row[2]) for row in rows if row[1] == "fee")
    assert 1_000_000 + sum(Decimal(row[0]) for row in rows) - fees == lull.alice.balance()
    status = lull.client.status()
    collected = lull.client.balance(status.fee_account) - lull.client.coins(
        lull.client.api.account(status.fee_account).opening_balance
    )
    assert f"collected +{collected.normalize()} " in cli(f"history {status.fee_account}").out
    cli("history alice --csv --since 9999-12-31T23:59 --timezone America/Adak")
    # Noon in UTC is two on the next morning there.
    assert "Nothing" in cli(f"history alice --until {first} --timezone pacific/kiritimati").out
    assert f"{first} 21:00" in cli(f"history alice --until {first} --timezone Asia/Tokyo").out
    assert "Europe/Berlin" in cli("history alice --timezone Mars", code=2).err


@pytest.mark.parametrize(
    ("day", "hours"), [("2027-03-28", 23), (date(2027, 10, 31), 25), ("20270601", 24)]
)
def test_a_day_is_as_long_as_its_zone_makes_it(day, hours):
    period = period_of(day, day, "Europe/Berlin")
    assert period.until_ms - period.since_ms == hours * 3_600_000


def test_a_time_as_it_is_shown_can_be_given_back():
    period = period_of(
        "2027-10-31 02:30:00 CEST", "2027-10-31 02:30:00 CET", ZoneInfo("Europe/Berlin")
    )
    assert period.until_ms - period.since_ms == 3_600_000
    assert period_of("2027-10-31 00:30 UTC", None, "Europe/Berlin").since_ms == period.since_ms
    with pytest.raises(BadInput, match="zone"):
        period_of("2027-10-31 02:30 CET", None, "UTC")


def test_balances_that_miss_the_supply_are_refused(lull):
    client, transport = hurried_client(lull.url)
    transport.on_answer = lambda path, answer: answer.replace(b'"held":"0"', b'"held":"1"', 1)
    with pytest.raises(CheckFailed, match="supply"):
        list(client.balances())


async def test_a_report_holds_to_its_moment_while_the_ledger_moves_on(lull):
    lull.alice.send_batch([Order(stranger(number), 1) for number in range(1100)])
    async with AsyncClient(lull.url, home=lull.home) as client:
        accounts = [await anext(report := client.balances())]
        lull.alice.send_batch([Order(stranger(number), 1) for number in range(1000, 1200)])
        accounts += [each async for each in report]
    assert sum(each.balance == 1 for each in accounts) == 1100


def test_a_report_that_fails_leaves_no_file(lull, cli):
    cli("journal --format csv --since 2027-01-02 --until 2027-01-01 --out books", code=2)
    lull.kill()
    cli("balances --out books", code=4)
    assert not Path("books").exists()
