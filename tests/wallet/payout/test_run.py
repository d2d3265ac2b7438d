import csv
import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import trio

from chain import execution
from tests.support.live import live_node
from tests.support.signing import stranger
from tests.support.stand_ins import hurried_wallet, journal_of
from wallet import Client
from wallet.payout.plan import compare
from wallet.payout.reader.rows import read_payout
from wallet.payout.run import Run
from wallet.remote.blocking import drive
from wallet.review.queue import queued
from wallet.send.policy import RETRY_LIMIT

A, B, C = map(stranger, range(3))
PAY = "payout rows.csv --from alice --run wages --yes"
TOO_MUCH = 2_000_000


def save(*rows, header="to,amount"):
    Path("rows.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def balances(client):
    return [client.balance(who) for who in (A, B, C)]


def run_file(wallet, timeout=3600):
    file = read_payout(Path("rows.csv"), "wages", wallet.client.names, 8)
    run = Run(chain := wallet.client.chain(), drive(wallet.core.signer()), file, timeout)
    drive(run.pay(drive(compare(chain, wallet.address, file, timeout))))
    return [run.results[row.key] for row in file.rows]


def test_nothing_is_sent_before_the_whole_file_is_good_and_the_user_agrees(cli, lull):
    save((A, 1), (B, "x"))
    assert "line 3" in cli(PAY, code=2).err
    save((A, 1), (B, TOO_MUCH))
    plan = cli(f"{PAY} --dry-run --json").json
    assert (plan["rows"], plan["total"], plan["fees"]) == (2, "200000100000000", "40000")
    assert int(plan["shortfall"]) == int(plan["total"]) + 40_000 - int(plan["balance"])
    assert "--yes" in cli(PAY.removesuffix("--yes"), code=2).err
    assert "this run is new" in cli(PAY.removesuffix("--yes"), stdin="n\n", code=1).out
    assert lull.client.status().tip_height == 0


def test_equal_rows_are_each_paid_and_a_resorted_longer_file_pays_only_what_is_new(cli, lull):
    save((A, 1), (A, 1), (B, 2))
    cli(PAY.removesuffix("--yes"), stdin="y\n")
    assert not lull.client.api.lease(lull.alice.address, "pay/wages").live
    save((C, 3), (B, 2), (A, 1), (A, 1), (A, 1))
    assert "3 rows, 4 in all, at 20" in cli(f"{PAY} --home elsewhere").out
    height = lull.client.status().tip_height
    assert cli(f"{PAY} --json").json["paid_now"] == 0
    assert (balances(lull.client), lull.client.status().tip_height) == ([3, 2, 3], height)


@pytest.mark.parametrize("header", ["to,amount,name", "to,amount,id"])
def test_a_paid_row_that_was_edited_stops_the_run_and_is_named(cli, lull, header):
    save((A, 1, "x"), (B, 2, "y"), header=header)
    cli(PAY)
    save((A, 1, "x"), (B, 20, "y"), (C, 3, "z"), header=header)
    assert f"2 to {B}" in cli(PAY, code=2).err
    assert balances(lull.client) == [1, 2, 0]


def test_a_rerun_asks_the_ledger_even_about_rows_that_were_paid(cli, lull):
    snapshot = lull.snapshot()
    save((A, 1))
    cli(PAY)
    lull.revert(snapshot)
    assert cli(f"{PAY} --json").json["paid_now"] == 1


def test_a_shortfall_parks_rows_for_free_until_a_top_up_and_a_replay(cli, lull):
    save((A, 1, "=1+1"), (B, TOO_MUCH, ""), (C, 3, ""), header="to,amount,memo")
    cli(f"{PAY} --results results.csv", code=1)
    with Path("results.csv").open(encoding="utf-8-sig") as file:
        results = [(row["line"], row["result"], row["memo"]) for row in csv.DictReader(file)]
    assert results == [("2", "paid", "'=1+1"), ("3", "parked", ""), ("4", "paid", "")]
    assert cli("balance alice").out == "999995.9996\n"
    (item,) = cli("review list --json").json
    assert (item["reason"], item["file"], item["line"]) == (
        "insufficient_funds",
        str(Path("rows.csv").absolute()),
        3,
    )

    lull.faucet("alice", TOO_MUCH)
    save((B, TOO_MUCH, ""), (A, 1, "=1+1"), (C, 3, ""), header="to,amount,memo")
    cli(f"{PAY} --results results.csv", code=1)
    assert [each["line"] for each in cli("review list --json").json] == [2]
    cli("review replay --run wages")
    assert (balances(lull.client), cli("review list --json").json) == ([1, TOO_MUCH, 3], [])
    assert "only an earlier results file" in cli(f"{PAY} --results rows.csv", code=2).err


def test_replaying_one_id_releases_only_that_row(cli, lull):
    save((A, TOO_MUCH), (B, TOO_MUCH))
    cli(PAY, code=1)
    lull.faucet("alice", 2 * TOO_MUCH)
    cli("review replay", cli("review list --json").json[1]["id"], code=1)
    assert balances(lull.client) == [0, TOO_MUCH, 0]


@pytest.mark.parametrize("header", ["to,amount,name", "to,amount,id"])
def test_a_corrected_row_is_paid_once_even_if_the_old_one_is_replayed_from_a_second_home(
    cli, lull, header
):
    save((A, 1, "x"), (B, TOO_MUCH, "y"), header=header)
    for home in ("home", "second"):
        cli(f"{PAY} --home {home}", code=1)
    (old,) = cli("review list --json").json
    save((A, 1, "x"), (B, 2, "y"), header=header)
    cli(PAY)
    assert cli("review list --json").json == []
    lull.faucet("alice", TOO_MUCH)
    assert "was corrected" in cli("review replay", old["id"], code=2).err
    cli("review replay --home second", old["id"])
    assert balances(lull.client) == [1, 2, 0]
    assert cli("review list --json --home second").json == []


def test_a_cancelled_row_counts_as_done_on_every_machine(cli, lull):
    save((A, 1), (B, TOO_MUCH))
    cli(PAY, code=1)
    cli("review cancel", cli("review list --json").json[0]["id"])
    lull.faucet("alice", TOO_MUCH)
    shutil.rmtree("home")
    assert cli(f"{PAY} --json").json.items() >= {"paid": 1, "cancelled": 1}.items()
    assert balances(lull.client) == [1, 0, 0]


def test_deleting_a_cancelled_row_cannot_cancel_its_equal(cli, lull):
    save((B, TOO_MUCH), (B, TOO_MUCH))
    cli(PAY, code=1)
    cli("review cancel", cli("review list --json").json[0]["id"])
    save((B, TOO_MUCH))
    assert "Put the cancelled row back" in cli("review replay --run wages", code=2).err


def test_a_replay_in_a_script_asks_before_it_pays_rows_that_nobody_released(cli, lull):
    save((B, TOO_MUCH))
    cli(PAY, code=1)
    save((B, TOO_MUCH), (C, 777))
    assert "--yes" in cli("review replay --run wages", code=2).err
    assert balances(lull.client) == [0, 0, 0]


def test_a_dry_run_s_results_keep_what_was_paid(cli):
    save((A, 1))
    cli(PAY)
    save((A, 1), (B, 2))
    cli(f"{PAY} --dry-run --results results.csv")
    rows = csv.DictReader(Path("results.csv").read_text("utf-8-sig").splitlines())
    assert [(row["result"], bool(row["hash"])) for row in rows] == [("paid", True), ("due", False)]


def test_a_sender_with_nothing_parks_every_row(commands, lull):
    save((A, 1), (B, 2))
    broke = lull.new_wallet()
    assert [result.reason for result in run_file(broke)] == ["fee_unaffordable"] * 2
    save((A, 1), (C, 2))
    run_file(broke)
    assert len(queued(journal_of(broke))) == 2


@pytest.mark.parametrize(
    ("answer", "sends"),
    [({"state": "pending"}, RETRY_LIMIT), ({"state": "final", "outcome": "moon_phase"}, 1)],
)
def test_exhausted_retries_and_an_unknown_outcome_park_a_row(commands, lull, answer, sends):
    def swallow_rows(send, body):
        if b"/row/" not in body:
            return send()
        copies.append(body)
        return json.dumps({"hash": "00", **answer}).encode()

    copies = []
    save((A, 1))
    alice, _ = hurried_wallet(lull, swallow_rows)
    assert [result.state for result in run_file(alice)] == ["parked"]
    assert (len(queued(journal_of(alice))), len(copies)) == (1, sends)


def test_a_long_run_renews_its_lease(commands, lull):
    def take_five_seconds_a_window(send, body):
        answer = send()
        if b"/row/" in body:
            lull.time(5)
        return answer

    save(*[(A, 1)] * 4500)
    run_file(hurried_wallet(lull, take_five_seconds_a_window)[0])
    kinds = [
        each.kind
        for each in lull.client.api.history(lull.alice.address, "0")
        if each.kind != "transfer"
    ]
    assert (kinds, lull.client.balance(A)) == (["acquire", "renew", "renew", "release"], 4500)


async def test_a_poison_row_is_parked_and_the_rows_after_it_are_paid(commands, monkeypatch):
    real = execution._judge_payment
    monkeypatch.setattr(
        execution,
        "_judge_payment",
        lambda body, *rest: 1 / (body.amount - 2 * 10**8) and real(body, *rest),
    )
    save((A, 1), (B, 2), (C, 3))
    async with live_node(Path("chain")) as node:
        url = f"http://127.0.0.1:{node.port}"
        ran = await trio.to_thread.run_sync(lambda: commands.wallet(f"{PAY} --node {url}", code=1))
        assert "2 of 3 rows paid" in ran.out
        assert await trio.to_thread.run_sync(balances, Client(url)) == [1, 0, 3]
        listed = await trio.to_thread.run_sync(commands.wallet, f"review list --json --node {url}")
        assert [item["reason"] for item in listed.json] == ["poison"]


@pytest.mark.parametrize("trouble", ["a full disk", "another home's change of signers"])
def test_a_run_that_has_sent_rows_never_says_that_nothing_was_sent(cli, lull, monkeypatch, trouble):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def deliver_and_break(run, rows):
        await deliver(run, rows)
        monkeypatch.setattr(Run, "_deliver", deliver)
        if trouble == "a full disk":
            monkeypatch.setattr(os, "fsync", no_space)
            monkeypatch.setattr(os, "fdatasync", no_space, raising=False)
        else:
            lull.alice.set_signers([lull.bob.key])

    deliver = Run._deliver
    monkeypatch.setattr(Run, "_deliver", deliver_and_break)
    monkeypatch.setattr("wallet.payout.run.WINDOW", 2)
    save((A, 1), (B, 2), (C, 3))
    ran = cli(PAY, code=None)
    assert ran.code in (1, 3) and "2 of 3 rows paid" in ran.out
    assert "stopped after it had sent some rows" in ran.err and "Nothing was" not in ran.text
    assert balances(lull.client) == [1, 2, 0]
