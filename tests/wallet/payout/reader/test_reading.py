"""What `payout` says of how it read a file, and what it keeps of that."""

import csv
from pathlib import Path

import pytest

from tests.support.signing import stranger

A, B = stranger(1), stranger(2)
PAY = "payout rows.csv --from alice --run wages --yes"
SHEET = f"""March wages
Name,Wallet,Amount,Team,memo
Ann Lee,{A},12.5,red,March
Ben Roy,{B},0,red,
Cy Dunn,{A},900,blue,\x1b[2J
ann  lee,{A},3,,
Di Föx,{B},40,,

Made by the office
"""


def save(text):
    Path("rows.csv").write_text(text, "utf-8")


def test_the_plan_says_how_the_file_was_read(cli):
    save(SHEET)
    lines = [" ".join(line.split()) for line in cli(f"{PAY} --dry-run").out.splitlines()]
    assert lines[: lines.index("Run wages, from alice")] == [
        "Read rows.csv, with commas and its header on line 2",
        "used to from `Wallet`, amount from `Amount`, memo from `memo`",
        "ignored `Name`, `Team`",
        "smallest 3, on line 6",
        "largest 900, on line 5",
        "Its first rows",
        f'line 3 12.5 to {A} "March"',
        f'line 5 900 to {A} "\\x1b[2J"',
        f"line 6 3 to {A}",
        "Line 1 was passed over as a title: 'March wages'",
        f"Line 4 was passed over since its amount is zero: '{B}'",
        "Line 9 was passed over as a note: 'Made by the office'",
        f"{A} stands under 2 names: 'Ann Lee' on line 3, 'Cy Dunn' on line 5",
    ]


@pytest.mark.parametrize("option", ["--dry-run", ""])
def test_json_says_how_the_file_was_read(cli, option):
    save(SHEET)
    reading = cli(f"{PAY} --json {option}").json["reading"]
    assert reading["used"]["to"] == {"number": 2, "title": "Wallet"}
    assert [each["title"] for each in reading["ignored"]] == ["Name", "Team"]
    first = {"line": 3, "to": A, "amount": "1250000000", "memo": "March", "id": None}
    assert reading["first_rows"][0] == first
    assert (reading["smallest"]["line"], reading["largest"]["line"]) == (6, 5)
    assert [(each["line"], each["reason"]) for each in reading["passed_over"]] == [
        (1, "title"),
        (4, "zero_amount"),
        (9, "footnote"),
    ]
    assert reading["shared_addresses"] == [
        {"address": A, "names": ["Ann Lee", "Cy Dunn"], "lines": [3, 5]}
    ]


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (f"to,amount,note\n{A},1,200.50\n", "--amount-column"),
        (f"to,amount\n{A},3.000\n", "--decimal-mark"),
        (f"Recipient,Wallet,Amount\nBob,{A},5\n", "--to-column"),
        (f"to,Betrag\n{A},5\n", "--amount-column"),
    ],
    ids=range(4),
)
def test_a_file_in_doubt_pays_nothing_even_with_yes_and_the_option_is_named(
    cli, lull, text, option
):
    save(text)
    assert option in cli(PAY, code=2).err.splitlines()[-1]
    assert lull.client.status().tip_height == 0


def test_what_is_paid_on_the_user_s_word_is_pointed_out(cli):
    save(f"to,amount,memo\n{A},1,200\n")
    assert "'1,200' is taken as two cells" in cli(f"{PAY} --dry-run --amount-column 2").out


@pytest.mark.parametrize("memo", ["René Lefèvre", "Größe", "Jäääär", "Þjóðólfur", "doações"])
def test_western_text_in_windows_1252_needs_no_option(cli, memo):
    Path("rows.csv").write_text(f"to,amount,memo\n{A},1,{memo}\n", "cp1252")
    assert f'"{memo}"' in cli(f"{PAY} --dry-run").out


def test_another_code_page_is_pointed_out_and_can_be_named(cli):
    Path("rows.csv").write_text(f"to,amount,memo\n{A},1,Зарплата\n", "cp1251")
    assert "--encoding" in cli(f"{PAY} --dry-run --json").json["notes"][0]
    assert "--encoding" in cli(f"{PAY} --encoding utf-8", code=2).err
    plan = cli(f"{PAY} --dry-run --encoding cp1251").out
    assert '"Зарплата"' in plan and "Read rows.csv as cp1251," in plan


def test_a_replay_reads_the_columns_that_the_run_was_given(cli, lull):
    save(f"to,Konto,amount,Netto\n{A},{B},1,2000000\n")
    cli(
        f"{PAY} --to-column Konto --amount-column Netto --ignore-column to --ignore-column 3",
        code=1,
    )
    lull.faucet("alice", 2_000_000)
    cli("review replay --run wages")
    assert (lull.client.balance(A), lull.client.balance(B)) == (0, 2_000_000)


def test_a_file_that_has_come_into_doubt_is_replayed_once_a_rerun_has_settled_it(cli, lull):
    save(f"to,amount\n{A},2000000\n")
    cli(PAY, code=1)
    save(f"to,amount,invoice\n{A},2000000,40\n")
    lull.faucet("alice", 2_000_000)
    assert "Rerun `lull-wallet payout`" in cli("review replay --run wages", code=2).err
    cli(f"{PAY} --amount-column amount", code=1)
    cli("review replay --run wages")
    assert lull.client.balance(A) == 2_000_000


def test_results_keep_the_other_columns_as_text(cli):
    save(f'Name,to,amount,Result,,,=sum,,\n"Lee, Ann",{A},1,won,,x,@y,,\n=1+1,{B},2\n')
    for _ in range(2):
        cli(f"{PAY} --results results.csv", *(f"--ignore-column={at}" for at in (4, 6, 7)))
    rows = list(csv.reader(Path("results.csv").read_text("utf-8-sig").splitlines()))
    assert [[row[5], *row[12:]] for row in rows] == [
        ["result", "Name", "Result (2)", "column 6", "'=sum"],
        ["paid", "Lee, Ann", "won", "x", "'@y"],
        ["paid", "'=1+1", "", "", ""],
    ]
