"""A file that comes back changed, or under another name."""

import csv
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support.stand_ins import hurried_wallet, journal_of, unsettled
from tests.wallet.payout.test_run import PAY, TOO_MUCH, A, B, C, balances, run_file, save
from wallet import NotKnownYet, Unreachable
from wallet.payout.file_changes import rewritings


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0998", "998"),
        ("1.50", "1.5"),
        ("1.50", "1,5"),
        ("+49", "49"),
        ("1234567", "1,234,567"),
        ("12E3", "12000"),
        ("12E3", "1.20E+04"),
        ("123456789012", "1.23457E+11"),
        ("1234567890123456789", "1234567890123450000"),
        ("1-2", "02-Jan"),
        ("3/4", "04/03/2027"),
        ("2027-01-05", "1/5/2027"),
        ("2027-01-05", "46392"),
        ("2027-01", "Jan-27"),
        ("MAR1", "1-Mar"),
        ("true", "TRUE"),
        ("'007", "7"),
    ],
)
def test_what_a_spreadsheet_makes_of_an_id_is_recognised(old, new):
    assert rewritings([old], ["other", new]) == {old: new}


@pytest.mark.parametrize(
    ("old", "new"),
    [("998", "999"), ("998", "1000"), ("INV-1", "INV-01"), ("2027-01-05", "2027-01-06")],
)
def test_another_id_is_not_taken_for_a_rewritten_one(old, new):
    assert rewritings([old], [new]) == {}


@pytest.mark.parametrize("saved", ["998", ""])
def test_a_cancelled_row_does_not_pay_under_a_rewritten_or_lost_id(cli, lull, saved):
    save((A, TOO_MUCH, "0998"), header="to,amount,id")
    cli(PAY, code=1)
    cli("review cancel", cli("review list --json").json[0]["id"])
    lull.faucet("alice", TOO_MUCH)
    save((A, TOO_MUCH, saved), header="to,amount,id")
    assert "Put the ids back" in cli(f"{PAY} --home elsewhere", code=2).err
    assert balances(lull.client) == [0, 0, 0]


def test_paid_ids_that_were_rewritten_stop_the_run_with_no_word_of_a_new_name(cli):
    save((A, 1, "001"), (B, 2, "002"), header="to,amount,id")
    cli(PAY)
    save((A, 1, "1"), (B, 2, "2"), header="to,amount,id")
    error = cli(PAY, code=2).err
    assert (
        "rewritten" in error
        and "'001'" in error
        and "name" not in error.replace(str(Path.cwd()), "")
    )


def test_next_month_s_file_under_the_same_name_stops_and_says_when_those_rows_were_paid(cli):
    save((A, 1, "January"), header="to,amount,memo")
    cli(f"{PAY} --results results.csv")
    save((A, 1, "February"), header="to,amount,memo")
    error = cli(f"{PAY} --results results.csv", code=2).err
    (row,) = csv.DictReader(Path("results.csv").read_text("utf-8-sig").splitlines())
    assert "another memo" in error and row["memo"] == "January" and row["time"] in error


def test_rows_that_differ_only_in_their_memos_may_be_sorted_and_added_to(cli, lull):
    save((A, 1, "b"), (A, 1, "c"), header="to,amount,memo")
    cli(PAY)
    save((A, 1, "a"), (A, 1, "c"), (A, 1, "b"), header="to,amount,memo")
    cli(f"{PAY} --results results.csv")
    paid = {each.memo: each.hash for each in lull.client.deposits(A)}
    rows = csv.DictReader(Path("results.csv").read_text("utf-8-sig").splitlines())
    assert {row["memo"]: row["hash"] for row in rows} == paid and list(paid) == ["b", "c", "a"]


@pytest.mark.parametrize("second", [[(B, 2), (A, 1)], [(A, 1)], [(A, 1), (B, 2), (C, 3)]])
def test_the_same_file_under_another_name_stops_from_any_machine_unless_it_is_meant(
    cli, lull, second
):
    save((A, 1), (B, 2))
    cli(PAY)
    save(*second)
    line = PAY.replace("wages", "wages-1") + " --home elsewhere"
    error = cli(line, code=2).err
    assert "Run wages paid" in error and "--again" in error and lull.client.balance(A) == 1
    cli(f"{line} --again")
    cli(line)
    assert lull.client.balance(A) == 2


def test_another_file_or_a_day_later_is_no_repeat(cli, lull):
    save((A, 1), (B, 2))
    cli(PAY)
    save((A, 1), (B, 3))
    cli(PAY.replace("wages", "bonus"))
    lull.time(86_401)
    cli(PAY.replace("wages", "later"))
    assert lull.client.balance(A) == 3


@pytest.mark.parametrize(("seconds", "is_paid"), [(1, True), (3, True), (12, False)])
def test_a_slow_link_pays_or_ends_at_its_timeout_and_buys_one_lease(
    commands, lull, seconds, is_paid
):
    def take_time(path, answer):
        transport.runtime.skipped += seconds
        lull.time(seconds)
        return answer

    save((A, 1), (B, 2))
    alice, transport = hurried_wallet(lull)
    transport.on_answer = take_time
    with nullcontext() if is_paid else pytest.raises((NotKnownYet, Unreachable)):
        run_file(alice, timeout=15)
    assert balances(lull.client) == ([1, 2, 0] if is_paid else [0, 0, 0])
    assert [each.kind for each in lull.alice.history()].count("acquire") <= 1


def test_a_parked_row_is_all_that_a_long_run_leaves_unsettled(commands, lull):
    save((B, TOO_MUCH), *[(A, 1)] * 4500)
    run_file(lull.alice)
    assert len(unsettled(lull.alice)) == 1
    assert (journal_of(lull.alice).directory / "unsettled.index").stat().st_size < 2000


@pytest.mark.parametrize("damage", [b"insufficient_funds", b"parked "])
def test_a_damaged_record_unparks_no_row_and_stops_no_other_command(cli, lull, damage):
    save((A, TOO_MUCH))
    cli(PAY, code=1)
    (file,) = Path("home/journal").rglob("log")
    file.write_bytes(file.read_bytes().replace(damage, damage.upper()))
    lull.faucet("alice", TOO_MUCH)
    cli("send 1 --from alice --to bob")
    assert "is damaged" in cli("review list").err
    cli(PAY, code=1)
    assert balances(lull.client) == [0, 0, 0]
    cli("review replay --run wages")
    assert balances(lull.client) == [TOO_MUCH, 0, 0]
    cli("audit --accept")
    assert "is damaged" not in cli("review list").err


def test_one_stall_does_not_buy_a_long_lease(commands, lull):
    def stall_once(path, answer):
        if path.startswith("/v1/evidence"):
            transport.runtime.skipped += next(stalls, 0)
        return answer

    save((A, 1))
    alice, transport = hurried_wallet(lull)
    stalls, transport.on_answer = iter([10]), stall_once
    run_file(alice)
    (acquire,) = [each for each in lull.client.api.history(alice.address) if each.kind == "acquire"]
    assert acquire.ttl_ms == 8000
