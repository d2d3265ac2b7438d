"""Which columns a payout uses, its totals, and the options that name columns."""

import json
from pathlib import Path

import pytest

from tests.wallet.payout.reader.test_rows import B, paid, payments, read, written
from wallet import BadInput
from wallet.home.contacts import Contact
from wallet.home.keystore import Keystore

__all__ = ["read"]

PAY = "payout rows.csv --from alice --run wages --yes"


def save(text):
    Path("rows.csv").write_text(written(text))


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
        ("to;Gross;Tax;amount / A;15;3;12", "A=12"),
        ("TokenHolderAddress,Balance / A,40", "A=40"),
        ("to,amount,Due / A,15,NET 30 / B,7,31 JAN", "A=15 B=7"),
        ("to,amount,days / A,12,5 / B,7,25", "A=12 B=7"),
        ("to,amount,days / A,12,5 / B,7,25 / Total,19", "A=12 B=7"),
        ("to,amount,memo / A,12,5 / B,7,2041", "A=12 B=7"),
        ("HolderAddress,Balance / A,40", "A=40"),
        ("Holders / Rank;Konto;Name;Quantity / 1;A;Ann Lee;40", "A=40"),
        ("Sent from,Contractor wallet,amount / B,A,40", "A=40"),
    ],
)
def test_a_file_with_one_reading_needs_no_column_to_be_chosen(read, text, payments):
    assert paid(read(written(text), defer_unread=True)) == payments


def test_a_recipient_s_title_over_other_text_is_named_as_that(read):
    text = written("Lull ID,Amount,Wallet / A,5,Mobile")
    with pytest.raises(BadInput, match=r"`Wallet` .* holds no address .*'Mobile'.* in `Lull ID`"):
        read(text)
    assert paid(read(text, to_column="Lull ID", ignore_columns=["Wallet"])) == "A=5"


@pytest.mark.parametrize("unit", ["€", " EUR", " kr", "zł", " pesos", "₱"])
def test_cents_with_any_currency_after_them_are_not_taken_for_a_memo(read, unit):
    with pytest.raises(BadInput, match=r"line 2: .* it pays 12, or 12\.5 if"):
        read(written(f"to,amount,memo / A,12,50{unit} / B,7,5 days"))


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
        "to,amount / A,1000 / B,250 / Total (2 rows),1250",
        ",to,amount / ,A,1000 / ,B,250 / Total,,1250",
        "Date,to,amount / 1 May,A,1000 / 2 May,B,250 / Total,,1250",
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


def test_the_memo_comes_from_the_named_column_and_the_options_read_the_file_again(read):
    text = written("to,amount,memo,Description,Net / A,5,x,rent,4")
    file = read(text, memo_column="description", ignore_columns=("5", "memo"))
    assert file.rows[0].memo == "rent"
    assert file.options == {"memo_column": "description", "ignore_columns": ["5", "memo"]}
    assert payments(read(text, **json.loads(json.dumps(file.options)))) == payments(file)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memo_column": "Zweck"}, "no column 'Zweck'. Its header, on line 1, has `to`"),
        ({"ignore_columns": ["stauts"]}, "no column 'stauts'"),
        ({"only": ["stauts=due"]}, "no column 'stauts'"),
        ({"only": ["note=x"]}, "several columns `note`"),
        ({"only": ["pending"]}, "'pending' is not written as COLUMN=VALUE"),
        ({"memo_column": "note"}, "several columns `note`"),
        ({"ignore_columns": ["2"], "amount_column": "amount"}, "both to be used and"),
    ],
)
def test_a_column_that_is_named_wrongly_is_refused(read, options, words):
    with pytest.raises(BadInput, match=words):
        read(written("to,amount,note,note / A,5,x,y"), **options)
