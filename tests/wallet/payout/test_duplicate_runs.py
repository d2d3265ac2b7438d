"""A run's name that is used again, from another key or for another month."""

import csv
import shutil
from pathlib import Path

import pytest

from tests.support.signing import stranger

A, B = stranger(1), stranger(2)
PAY = "payout rows.csv --run wages --yes --from"


def save(*rows):
    Path("rows.csv").write_text("to,amount\n" + "".join(f"{to},{coins}\n" for to, coins in rows))


@pytest.mark.parametrize("old_key", ["kept, with no note of its runs", "removed"])
def test_the_same_run_from_a_new_key_stops_unless_it_is_meant(cli, lull, monkeypatch, old_key):
    Path("password").write_text("correct horse")
    monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
    for name in ("old", "new"):
        cli("key new", name)
    cli("dev faucet 100 --to old")
    save((A, 1))
    cli(f"{PAY} old")
    cli("send --all --from old --to new")
    if old_key == "removed":
        cli("key remove old --force --yes")
    else:
        shutil.rmtree("home/senders")
    lull.time(40 * 86_400)
    save((A, 1), (B, 2))
    error = cli(f"{PAY} new", code=2).err
    assert "has paid 1 row" in error and "--again" in error
    assert (lull.client.balance(A), lull.client.balance(B)) == (1, 0)
    cli(f"{PAY} new --again")
    save((A, 1), (B, 2), (A, 1))
    cli(f"{PAY} new")
    assert (lull.client.balance(A), lull.client.balance(B)) == (3, 2)


def test_another_key_may_pay_the_rest_of_a_run_but_not_then_all_of_it(cli, lull):
    save((A, 1))
    cli(f"{PAY} alice")
    save((B, 2))
    cli(f"{PAY} bob")
    save((A, 1), (B, 2))
    assert "from alice" in cli(f"{PAY} bob", code=2).err
    assert (lull.client.balance(A), lull.client.balance(B)) == (1, 2)


def test_a_run_with_nothing_left_says_first_that_nothing_was_paid_and_when_its_rows_were(cli, lull):
    save((A, 1))
    assert "Nothing was paid" not in cli(f"{PAY} alice --results results.csv").out
    (row,) = csv.DictReader(Path("results.csv").read_text("utf-8-sig").splitlines())
    lull.time(31 * 86_400)
    first, *rest = cli(f"{PAY} alice").out.splitlines()
    assert first.startswith("Nothing was paid now") and row["time"] in first
    assert "If this is a new payout, give it a new run name." in rest
    (deposit,) = lull.client.deposits(A)
    assert cli(f"{PAY} alice --json").json["last_paid_ms"] == deposit.time_ms
