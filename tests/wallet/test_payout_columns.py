"""Payroll files: net pay, statuses, totals, and the options that name columns."""

import json
from pathlib import Path

import pytest

from tests.wallet.test_payout_files import A, B, paid, payments, read, written
from wallet import BadInput
from wallet.keys.contacts import Contact
from wallet.keys.keystore import Keystore

__all__ = ["read"]

PAY = "payout rows.csv --from alice --run wages --yes"


def save(text):
    Path("rows.csv").write_text(written(text))


@pytest.mark.parametrize("gross", ["Amount", "Salary", "Gross"])
@pytest.mark.parametrize(
    "net",
    [
        *("Net pay", "NET", "netSalary", "NETPAY", "Net pay (USD)", "Net pay for May", "Netto"),
        *("Take-home pay", "After tax", "To pay", "Balance due", "Total payable"),
        *("NETINCOME", "Net pay for 30 days", "Outstanding amount", "Due to employee"),
        *("Net (after 20% tax)", "Auszahlungsbetrag", "Valor líquido", "к выплате", "实发工资"),
    ],
)
def test_a_gross_amount_is_not_paid_beside_a_net_one(read, gross, net):
    text = written(f"to,{gross},Deductions,{net} / A,1500.00,300.00,1200.00")
    with pytest.raises(BadInput, match=r"'1500\.00', from .* '1200\.00', from") as error:
        read(text)
    assert error.value.code == "unsettled_amount_column"
    assert paid(read(text, amount_column=net)) == "A=1200"
    assert paid(read(text, ignore_columns=[net])) == "A=1500"


@pytest.mark.parametrize("pay", ["Pay", "PAY (USD)", "Pay for May"])
def test_an_amount_is_not_paid_beside_a_pay_that_differs(read, pay):
    text = written(f"to;Amount;{pay} / A;1500;1200")
    with pytest.raises(BadInput) as error:
        read(text)
    assert f"'1500', from `Amount`, or '1200', from `{pay}`" in str(error.value)
    assert error.value.code == "unsettled_amount_column"
    assert paid(read(text, amount_column=pay)) == "A=1200"


@pytest.mark.parametrize(
    "text",
    [
        "to;Amount;Tax;Pension;Cheque / A;1500;200;100;1200 / B;70;;;70",
        "to;Bank;Amount;Abzüge / A;1.200,00;1.500,00;-300,00",
        "to;Amount;Net / A;1500;1200 kr",
        "to;Amount;Net / A;1500;EUR 1200",
    ],
)
def test_net_pay_is_known_by_its_sum_under_any_title_and_with_any_currency(read, text):
    with pytest.raises(BadInput, match="the amount on line 2 could be"):
        read(written(text))


@pytest.mark.parametrize(
    "other",
    [
        *("Network fee", "Net pay YTD", "Net terms", "Net pay rate", "Gross pay", "Net %"),
        *("Tax due", "Days due", "Due on", "Leave outstanding", "Accounts payable"),
    ],
)
def test_a_number_that_is_not_what_is_left_to_pay_raises_no_doubt(read, other):
    assert paid(read(written(f"to;amount;{other} / A;15;30"))) == "A=15"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("to,amount,memo / A,12,5 / B,7,25", {}),
        ("to,amount,Notes / A,12,5 / B,7,rent", {}),
        ("to,amount,name / A,12,5", {}),
        ("to,amount,Zweck / A,12,5", {"memo_column": "Zweck"}),
        ("to,amount,memo / A,12,5", {"ignore_columns": ["memo"]}),
        ("to,amount,memo / A,0,0025 / B,7,rent", {}),
        ("to,amount,memo / A,12,5 / Total,12,2041", {}),
    ],
)
def test_digits_where_words_belong_may_be_the_amount_s_decimals(read, text, options):
    with pytest.raises(BadInput, match="line 2: a comma may have split"):
        read(written(text), **options)


@pytest.mark.parametrize(
    ("text", "payments"),
    [
        ("to,amount,Net pay / A,15,15.00", "A=15"),
        ("to;Amount;Pay / A;15;15", "A=15"),
        ("to;Amount;Pay / A;15;yes", "A=15"),
        ("to;Amount;Pay? / A;15;1", "A=15"),
        ("to;amount;base;bonus / A;15;12;3", "A=15"),
        ("to;amount;Subtotal;Tax / A;15;12;3", "A=15"),
        ("to;Gross;Tax;amount / A;15;3;12", "A=12"),
        ("TokenHolderAddress,Balance / A,40", "A=40"),
        ("to,amount,Due / A,15,NET 30 / B,7,31 JAN", "A=15 B=7"),
        ("to,amount,Due / A,15,2027-01-31", "A=15"),
        ("to,amount,days / A,12,5 / B,7,25", "A=12 B=7"),
        ("to,amount,days / A,12,5 / B,7,25 / Total,19", "A=12 B=7"),
        ("to,amount,memo / A,12,5 / B,7,2041", "A=12 B=7"),
        ("HolderAddress,Balance / A,40", "A=40"),
        ("Holders / Rank;Konto;Name;Quantity / 1;A;Ann Lee;40", "A=40"),
        ("Sent from,Contractor wallet,amount / B,A,40", "A=40"),
    ],
)
def test_a_file_with_one_reading_pays(read, text, payments):
    assert paid(read(written(text))) == payments


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{title},Balance / A,40"
            for title in ("From", "SenderAddress", "Token address", "Contract", "Paid by", "Von")
        ),
        *(f"{title},amount / A,40" for title in ("Sending address", "Currency", "Contrato")),
        "Old,New,amount / A,B,40",
        "Name,Approver,amount / bob,A,40",
        "to,Manager,amount / bbo,A,40",
    ],
)
def test_addresses_that_may_be_somebody_else_s_are_not_paid(read, text):
    with pytest.raises(BadInput) as error:
        read(written(text))
    assert error.value.code == "unsettled_recipient_column"


@pytest.mark.parametrize(
    "text",
    [
        "to,amount / A,1000 / B,250 / Total,1250",
        'to,amount / A,1000 / B,250 /  / GRAND TOTAL:,"1,250" /  / Made by the office',
        "to;amount / A;1000 / B;250 / Total général;1250",
        "to;amount / A;1000 / B;250 / Итого;1250",
        "A;1000 / B;250 / Summe;1.250,00",
        "name,to,amount / Ann,A,1000 / Ben,B,250 / Total for May,,1250",
        "to,amount / A,1000 / B,250 / Total Jan 2027,1250",
        "name,to,amount / Ann,A,1000 / Ben,B,250 / Totals,2,1250",
        "to,address,amount / A,A,1000 / B,B,250 / Total (2 rows),,1250",
        "id,to,amount / a,A,1000 / b,B,250 / ,Total,1250",
    ],
)
def test_a_last_row_of_totals_must_agree_and_pays_nothing(read, text):
    file = read(written(text))
    assert paid(file) == "A=1000 B=250"
    assert "total" in [each.reason for each in file.reading.passed_over]
    with pytest.raises(BadInput, match=r"total '.*': the rows above it add up to 1249;"):
        read(written(text.replace("1000", "999")))


@pytest.mark.parametrize("last", ["Total Energies,5,", "Mraia,5,total", ",5,", "Total,,"])
def test_a_last_row_that_may_be_a_payment_is_not_taken_for_the_total(read, last):
    with pytest.raises(BadInput, match="line 3"):
        read(written(f"to,amount,memo / A,5, / {last}"))


def test_a_contact_named_total_is_paid(read, tmp_path):
    Keystore(tmp_path).contacts.save([("total", Contact("Total", B))])
    assert paid(read(written("to,amount / A,5 / Total,5"))) == "A=5 B=5"


def test_the_plan_says_that_the_total_agrees(cli):
    save("to,amount / A,100 / B,250 / Total,350")
    assert "Line 4 was passed over as the total, which agrees" in cli(PAY).out


@pytest.mark.parametrize(
    ("title", "marks", "others"),
    [
        (
            "status",
            ["Paid", "rejected", "PAID 2027-01-05", "partly_paid", "On hold", "not approved"],
            ["Pending", "unpaid", "Not yet paid", "to be paid", "approved", "active", ""],
        ),
        ("PaymentStatus", ["Completed", "cancelled", "do not pay"], ["incomplete", "not sent"]),
        ("Status", ["Betalað", "Draft", "✓"], ["Open", "Ready", "Un-paid", "hasn't been paid"]),
        ("Status", ["Pago", "Оплачено"], ["Full time", "Pas encore payé", "Pendiente de pago"]),
        ("Employee payment status", ["Done"], ["Pending"]),
        ("Task status", ["Paid", "Rejected"], ["Done", "Completed", "Pending", "Doing"]),
        ("Durum", ["Paid"], ["Pending"]),
        ("Review", ["rejected"], ["approved", "OK"]),
        ("Estado", ["Pagado"], ["Pendiente", "Aprobado", "n/a"]),
        ("Status", ["Prepaid"], ["Active", "Paid leave"]),
        ("Leave type", [], ["Paid", "Unpaid"]),
        ("Pay?", ["no"], ["yes"]),
        ("State", ["void", "bezahlt", "\uff30aid"], ["PA", "nicht bezahlt"]),
        ("Paid?", ["yes", "TRUE", "x", "✓", "1"], ["no", "FALSE", "0", "-", "unpaid", ""]),
        ("Date paid", ["2027-01-05"], ["n/a", ""]),
        ("Approved", ["No", "rejected"], ["yes", "Ann"]),
        ("Notes", ["Already paid", "do not pay"], ["paid leave"]),
        ("", ["Paid"], ["Pending"]),
        ("Employment status", [], ["Full time", "Paid intern", "On hold", "Terminated"]),
        ("Paid leave", [], ["yes", "3"]),
        ("memo", [], ["paid"]),
    ],
)
def test_a_status_marks_the_rows_that_are_not_to_be_paid(read, title, marks, others):
    rows = "".join(f"{A};1;{each}\n" for each in marks + others)
    file = read(f"to;amount;{title}\n{rows}")
    assert [bool(row.mark) for row in file.rows] == [True] * len(marks) + [False] * len(others)


def test_a_marked_row_stops_the_run_until_its_column_is_ignored(cli, lull):
    save("to,amount,status / A,70,Paid / B,30,Pending")
    for options in ("", "--again", "--dry-run"):
        error = cli(f"{PAY} {options}", code=2).err
        assert "line 2: `status` says 'Paid'" in error and "--ignore-column" in error
    assert lull.client.status().tip_height == 0
    cli(f"{PAY} --ignore-column status")
    assert (lull.client.balance(A), lull.client.balance(B)) == (70, 30)


def test_a_rerun_is_stopped_only_by_marked_rows_that_it_has_not_paid(cli, lull):
    save("to,amount,status / A,70,Pending")
    cli(PAY)
    save("to,amount,status / A,70,Pending / A,70,Paid / B,30,rejected")
    error = cli(PAY, code=2).err
    assert "line 4" in error and "line 3" not in error
    save("to,amount,status / A,70,Pending / A,70,Paid")
    cli(f"{PAY} --home elsewhere")
    assert (lull.client.balance(A), lull.client.balance(B)) == (140, 0)


def test_a_parked_row_that_is_then_rejected_is_not_replayed(cli, lull):
    save("to,amount,status / A,2000000,Pending")
    cli(PAY, code=1)
    lull.faucet("alice", 2_000_000)
    save("to,amount,status / A,2000000,Rejected")
    assert "'Rejected'" in cli("review replay --run wages", code=2).err


def test_the_memo_comes_from_the_named_column_and_the_options_read_the_file_again(read):
    text = written("to,amount,memo,Description,Net / A,5,x,rent,4")
    file = read(text, memo_column="description", ignore_columns=("5",))
    assert file.rows[0].memo == "rent"
    assert file.options == {"memo_column": "description", "ignore_columns": ["5"]}
    assert payments(read(text, **json.loads(json.dumps(file.options)))) == payments(file)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memo_column": "Zweck"}, "no column 'Zweck'. Its header, on line 1, has `to`"),
        ({"ignore_columns": ["stauts"]}, "no column 'stauts'"),
        ({"memo_column": "note"}, "several columns `note`"),
        ({"ignore_columns": ["2"], "amount_column": "amount"}, "both to be used and"),
    ],
)
def test_a_column_that_is_named_wrongly_is_refused(read, options, words):
    with pytest.raises(BadInput, match=words):
        read(written("to,amount,note,note / A,5,x,y"), **options)
