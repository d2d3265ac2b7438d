"""A payout accounts for every column: it is used, a plain label, or settled by the user."""

import csv
import io
import os
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import finish
from tests.wallet.payout.reader.test_columns import PAY, save
from tests.wallet.payout.reader.test_rows import A, B, paid, read, written
from wallet import BadInput, Payout
from wallet.payout.reader.labels import PAYEE_LABEL, is_payment_label
from wallet.tables.table import title_key

__all__ = ["read"]

ASK = PAY.removesuffix(" --yes")


@pytest.fixture
def at_a_terminal(cli, commands):
    def run(line, typed, code=0):
        keyboard, terminal = os.openpty()
        with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
            keys.write(typed.encode())
            ran = finish(commands.spawn(f"lull-wallet {line}", stdin=stdin))
        assert ran.code == code, ran
        return ran

    return run


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("from,to,amount / Ana,A,2", "`from`: 'Ana' (1 row)"),
        ("to;amount;S/H / A;1;H / B;2;S", "`S/H`: 'H' (1 row), 'S' (1 row)"),
        ("A,100.50,USD / B,5000,PHP", "column 3: 'USD' (1 row), 'PHP' (1 row)"),
        ("to,amount,moneda / A,1,USD / B,2,COP", "`moneda`: 'USD'"),
        ("to,amount,Approved / A,1,yes / B,2,pending / B,3,", "'pending' (1 row), empty (1 row)"),
        ("to,amount,Genehmigt / A,1,nein", "`Genehmigt`: 'nein'"),
        ("to,Amount,Salary / A,100,9000", "`Salary`: '9000'"),
        ("to;Amount;Net pay / A;1500;1200", "`Net pay`: '1200'"),
        ("to,amount,Notes / A,1,rent", "`Notes`: 'rent'"),
        ("to,amount, / " + "A,1, / " * 99 + "B,1,paid", "column 3: empty (99 rows), 'paid'"),
        ("to,amount,Name of payer / A,1,Ana", "`Name of payer`"),
        ("to,amount,Member / A,1,B", "`Member`"),
        ("to,amount,Invoice / A,1,INV-7 / B,1,void", "`Invoice`"),
        ("to,amount,Date / A,1,2027-01-05 / B,1,", "`Date`"),
        ("to,amount,Date / A,1,2027-01-05 / B,1,later", "`Date`"),
        ("to,amount,Date paid / A,1,2027-01-05", "`Date paid`"),
        ("to,amount,Month / A,1,May / B,1,June", "`Month`"),
        ("to,amount,Month / A,1,May / B,1,", "`Month`"),
    ],
    ids=lambda text: text[:30],
)
def test_a_column_that_could_change_the_payments_is_refused_with_its_values(read, text, shown):
    with pytest.raises(BadInput) as error:
        read(written(text))
    assert error.value.code == "unread_columns" and shown in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "Name,Wallet Address,Amount,Invoice / Ann,A,5,INV-1 / Ben,B,7,",
        "First name;Last Name;E-mail;Phone no.;Department;to;amount / a;b;c;1;d;A;5 / ;;;;;B;7",
        "Employee,to,amount,Ref #,Date,Pay period / Ann,A,5,r1,1 May,Q2 / Ben,B,7,r2,2 May,Q2",
        "to,amount,Notes,, / A,5,,, / B,7",
    ],
)
def test_labels_and_empty_columns_need_no_option(read, text):
    assert paid(read(written(text))) == "A=5 B=7"


def test_the_rarest_values_are_shown_among_many(read):
    notes = [f"n{at}" for at in range(20)] * 2 + ["n7", "do not pay"]
    with pytest.raises(BadInput) as error:
        read("to,amount,note\n" + "".join(f"{A},1,{note}\n" for note in notes))
    shown = error.value.lines[1]
    assert shown.startswith("  `note`: 'n7' (3 rows)") and shown.endswith("'do not pay' (1 row)")
    assert "15 other values" in shown and "--only note=VALUE" in str(error.value)


def test_a_code_page_is_named_beside_the_values_that_it_may_garble(cli):
    Path("rows.csv").write_text(f"to,amount,状态\n{A},12,已支付\n", "gbk")
    assert "read as Windows-1252" in cli(PAY, code=2).err
    assert "`状态`: '已支付'" in cli(f"{PAY} --encoding gbk", code=2).err


CELLS = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
TITLES = CELLS | st.sampled_from(
    ["", "from", "Status", "Total", "Net pay", "Wallet", "account", "balance", "Note", "ID_", "2"]
)
PAYING = [
    [["to", "amount"], [A, "5"], [B, "7.25"]],
    [[A, "5"], [B, "7"]],
    [["Name", "Wallet", "Amount", "Invoice", "memo"], ["Ann", A, "5", "r1", "May"]],
    [["id", "recipient", "value"], ["a", A, "1"], ["b", B, "2"], ["", "Total", "3"]],
]


@given(st.sampled_from(PAYING), st.sampled_from(",;\t|"), TITLES, st.data())
def test_no_file_pays_once_it_has_gained_a_column_that_is_no_label(read, rows, mark, title, data):
    def saved(rows):
        csv.writer(text := io.StringIO(), delimiter=mark).writerows(rows)
        return text.getvalue()

    assert read(saved(rows)).rows
    is_label = PAYEE_LABEL.fullmatch(title_key(title)) or is_payment_label(title, ["1"])
    title = f"{title}?" if is_label or title.strip().lower() in ("id", "memo") else title
    value = CELLS | st.sampled_from([A, "5", "0"])
    added = [data.draw(value.filter(str.strip)), *(data.draw(value) for _ in rows[1:])]
    added = added if rows[0][0] == A else [title, *added[:-1]]
    at = data.draw(st.integers(0, len(rows[0])))
    wider = [[*row[:at], cell, *row[at:]] for row, cell in zip(rows, added, strict=True)]
    with pytest.raises(BadInput):
        read(saved(wider))


def test_a_script_and_the_library_are_refused_and_a_dry_run_shows_the_plan_too(cli, lull):
    save("to,amount,Status / A,70,Paid / B,30,Pending")
    for line, stdin in [(PAY, ""), (f"{PAY} --again", ""), (ASK, "y\ny\n")]:
        assert cli(f"{line} --json", stdin=stdin, code=2).json["code"] == "unread_columns"
    ran = cli(f"{ASK} --dry-run", code=2)
    assert "to pay now" in ran.out and 0 < ran.err.index("--only") < ran.err.index("--ignore-col")
    figures = cli(f"{ASK} --dry-run --json", code=2).json
    assert (figures["code"], figures["due"]) == ("unread_columns", 2)
    with pytest.raises(BadInput, match="`Status`"):
        Payout(lull.alice, "rows.csv", "wages")
    with pytest.raises(BadInput, match="`Status`"):
        Payout(lull.alice, "rows.csv", "wages", defer_unread=True).pay()
    assert lull.client.status().tip_height == 0


def test_the_options_in_the_refusal_can_be_pasted(cli):
    save("to,amount,Ann's $note,x,x,a=b, / A,70,it's,p,q,r,s / B,30,,p,q,r,s")
    lines = cli(PAY, code=2).err.splitlines()
    ignoring = next(line for line in lines if line.startswith("  --ignore-column"))
    assert cli(f"{PAY} --dry-run --json {ignoring}").json["due"] == 2
    firsts = [shlex.split(line)[:2] for line in lines if line.startswith("  --only")]
    assert cli(f"{PAY} --dry-run --json", *(w for pair in firsts for w in pair)).json["due"] == 1


@pytest.mark.slow
def test_a_person_is_asked_on_every_run_and_a_replay_keeps_the_answer(cli, lull, at_a_terminal):
    save("to,amount,Status / A,70,due / B,2000000,due")
    assert "--ignore-column Status" in at_a_terminal(ASK, "n\n", code=1).err
    assert lull.client.status().tip_height == 0
    asked = at_a_terminal(ASK, "y\ny\n", code=1).err
    assert asked.index("'due' (2 rows)") < asked.index("Ignore `Status`?") < asked.index("Pay 2")
    assert "Ignore `Status`?" in at_a_terminal(ASK, "y\n", code=1).err
    lull.faucet("alice", 2_000_000)
    cli("review replay --run wages")
    assert (lull.client.balance(A), lull.client.balance(B)) == (70, 2_000_000)


def test_a_kept_answer_outlasts_marking_rows_but_holds_only_for_the_values_that_were_seen(read):
    text = written("to,amount,Status,Note / A,1,due,May / B,2,due,June")
    kept = read(text, only=["Status=due"], defer_unread=True).with_unread_columns_seen().options
    assert paid(read(text.replace("due,May", "paid,May"), **kept)) == "B=2"
    with pytest.raises(BadInput, match="'do not pay'"):
        read(text.replace("June", "do not pay"), **kept)
