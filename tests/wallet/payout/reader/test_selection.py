"""`--only`: which rows it leaves out, and what becomes of those in reruns and in the queue."""

import csv
from pathlib import Path

import pytest

from tests.support.stand_ins import hurried_wallet, unsettled
from tests.wallet.payout.reader.test_columns import PAY, save
from tests.wallet.payout.reader.test_rows import A, B, paid, payments, read, written
from wallet import BadInput, Payout

__all__ = ["read"]

PENDING = f"{PAY} --only status=pending"
SHEET = "to;amount;Status;Date paid / A;1;Pending; / A;2; PENDING ;1 May / B;3;Prüfen; / B;4;;"


def balances(lull):
    return lull.client.balance(A), lull.client.balance(B)


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        (["status= pending "], "A=1 A=2"),
        ("status=\uff50ending", "A=1 A=2"),
        (["Status=pending", "3=PRU\u0308FEN"], "A=1 A=2 B=3"),
        (["Status=pending", "Date paid="], "A=1"),
        (["Date paid="], "A=1 B=3 B=4"),
        (["amount=4"], "B=4"),
    ],
)
def test_values_of_a_column_are_alternatives_and_all_columns_must_hold(read, only, expected):
    assert paid(read(written(SHEET), only=only, defer_unread=True)) == expected


def test_the_plan_counts_the_left_out_rows_by_value_and_the_results_list_them(cli, lull):
    save("to,amount,Approved / A,1,yes / B,2,pending / B,3,Pending / B,4, / Total,10,")
    plan = cli(f"{PAY} --only Approved=yes --results results.csv").out
    assert [line for line in plan.splitlines() if line.startswith("Left out")] == [
        "Left out: 2 rows where `Approved` is 'pending'",
        "Left out: 1 row where `Approved` is empty",
    ]
    rows = csv.DictReader(Path("results.csv").read_text("utf-8-sig").splitlines())
    assert [(row["result"], row["Approved"]) for row in rows][:2] == [
        ("paid", "yes"),
        ("left_out", "pending"),
    ]
    assert balances(lull) == (1, 0)


def test_a_left_out_row_need_not_be_valid_unless_a_total_needs_its_amount(read):
    text = "id;to;amount;s / 1;A;5;go / ;nobody;2;no / 2;B;;no / 2;B;lots;no"
    clean = payments(read(written("id;to;amount / 1;A;5")))
    assert payments(read(written(text), only=["s=go"])) == clean
    with pytest.raises(BadInput, match=r"line 5: it is left out, but the total needs it"):
        read(written(f"{text} / ;Total;7"), only=["s=go"])
    assert (
        payments(read(written(text.replace("lots", "1") + " / ;Total;8"), only=["s=go"])) == clean
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("to,amount,s / A,5,go / B,1,200,go", "line 3: it has more cells"),
        ("id,to,amount,s / 7,A,5,no / 7,A,5,go", "line 3: the id '7' is repeated"),
        ("id,to,amount,s / 7,A,5,go / 7,A,5,no", "line 3: the id '7' is repeated"),
        ("to,amount,s,Approved / A,5,go, / B,5,no,yes", "`Approved`"),
    ],
)
def test_leaving_rows_out_hides_no_doubt_about_the_others(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(written(text), only=["s=go"])


def test_paid_rows_may_be_marked_but_conditions_that_never_held_are_refused(cli, lull):
    save("to,amount,status / A,70,open")
    assert "1 row where `status` is 'open'" in cli(PENDING, code=2).err
    save("to,amount,status / A,70,pending")
    cli(PENDING)
    save("to,amount,status / A,70,paid")
    assert cli(f"{PENDING} --json").json.items() >= {"paid": 1, "paid_now": 0}.items()
    save("to,amount,status / B,30,pending / A,71,paid")
    assert f"70 to {A}" in cli(PENDING, code=2).err
    save("to,amount,status / B,30,pending / A,70,paid")
    Payout(lull.alice, "rows.csv", "wages", only=["status=pending"]).pay()
    assert balances(lull) == (70, 30)


def test_the_check_for_a_duplicate_run_looks_only_at_the_due_rows(cli, lull):
    save("to,amount,status / A,70,pending")
    cli(PENDING)
    save("to,amount,status / A,70,paid / B,30,pending")
    cli(PENDING.replace("wages", "second"))
    assert "Run second paid 1 row" in cli(PENDING.replace("wages", "third"), code=2).err
    assert balances(lull) == (70, 30)


@pytest.mark.parametrize("first", ["--only status=pending", "--ignore-column status"])
def test_a_left_out_row_stays_in_the_queue_and_is_not_replayed(cli, lull, first):
    save("to,amount,status / A,1,pending / B,2000000,pending")
    cli(f"{PAY} {first}", code=1)
    lull.faucet("alice", 2_000_000)
    save("to,amount,status / A,1,pending / B,2000000,rejected")
    assert "Line 3 is left out, and stays in the review queue" in cli(PENDING, code=1).out
    (item,) = cli("review list --json").json
    for which in (item["id"], "--run wages"):
        assert f"line 3: {item['id']}" in cli(f"review replay {which} --yes", code=2).err
    assert balances(lull) == (1, 0)
    cli("review cancel", item["id"])
    cli(PENDING)


def test_a_row_that_is_left_out_while_in_doubt_can_no_longer_pay(commands, lull):
    def die_at_the_row(send, body):
        if b"/row/" in body and not late:
            late.append(send)
            raise KeyboardInterrupt
        return send()

    late = []
    save("to,amount,status / A,1,pending")
    alice, _ = hurried_wallet(lull, die_at_the_row)
    with pytest.raises(KeyboardInterrupt):
        Payout(alice, "rows.csv", "wages", only=["status=pending"]).pay()
    assert unsettled(alice)
    save("to,amount,status / A,1,rejected / B,2,pending")
    Payout(alice, "rows.csv", "wages", only=["status=pending"]).pay()
    late[0]()
    assert balances(lull) == (0, 2) and not unsettled(alice)


@pytest.mark.parametrize("rows", ["A,70,pending / A,70,rejected", "A,70,paid / A,70,pending"])
def test_an_equal_row_that_is_left_out_does_not_make_a_paid_row_pay_again(cli, lull, rows):
    save(f"to,amount,status / {rows}")
    assert cli(f"{PENDING} --json", code=2).json["code"] == "equal_rows"
    save("to,amount,status / A,70,pending")
    cli(PENDING)
    save(f"to,amount,status / {rows}")
    for home in ("home", "elsewhere"):
        assert "cannot tell which" in cli(f"{PENDING} --home {home}", code=2).err
    assert balances(lull) == (70, 0)

    save("to,amount,status / A,70,pending / A,70,pending")
    cli(PENDING)
    save(f"to,amount,status / {rows} / B,1,pending")
    cli(PENDING)
    assert balances(lull) == (140, 1)
    save(f"to,amount,status / {rows} / A,70,paid")
    assert cli(f"{PENDING} --json", code=2).json["code"] == "equal_rows"


def test_an_equal_row_that_is_left_out_does_not_make_a_cancelled_row_pay(cli, lull):
    save("to,amount,memo,status / A,2000000,May,pending")
    cli(PENDING, code=1)
    (item,) = cli("review list --json").json
    cli("review cancel", item["id"])
    lull.faucet("alice", 2_000_000)
    save("to,amount,memo,status / A,2000000,May,pending / A,2000000,June,rejected")
    assert "cannot tell which" in cli(PENDING, code=2).err
    assert balances(lull) == (0, 0)


def test_a_left_out_row_with_another_memo_does_not_free_the_key_of_a_paid_one(cli, lull):
    save("to,amount,memo,status / A,70,May,pending")
    cli(PENDING)
    save("to,amount,memo,status / A,70,June,rejected / A,70,May,pending")
    assert cli(f"{PENDING} --json", code=2).json["code"] == "equal_rows"
    save("to,amount,memo,status / A,70,June,pending / A,70,May,paid")
    cli(PENDING)
    assert [each.memo for each in lull.client.deposits(A)] == ["May", "June"]
