"""Files as people really save them."""

import re
import tracemalloc
from hashlib import sha256
from itertools import count

import cbor2
import pytest

from chain.address import format_address, parse_address
from chain.amounts import format_coins
from tests.support.signing import stranger
from wallet import BadInput
from wallet.home.keystore import Keystore
from wallet.home.names import Names
from wallet.payout.reader.rows import read_payout, run_name
from wallet.tables import table

A, B = stranger(1), stranger(2)
CLEAN = f"to,amount,memo\n{A},1234.5,Café für März\n{B},2,rent\n{B},2,\n"


@pytest.fixture
def read(tmp_path):
    def read(content, decimals=3, **options):
        path = tmp_path / "rows.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        names = Names(Keystore(tmp_path), lambda: True)
        return read_payout(path, "run", names, decimals, **options)

    return read


def payments(file):
    return [(row.to, row.amount, row.memo, row.key) for row in file.rows]


@pytest.mark.parametrize(
    "saved",
    [
        *(
            CLEAN.encode(encoding)
            for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
        ),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip("\n"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,50"),
        CLEAN.replace(",", "\t").replace("1234.5", "1\u00a0234,5"),
        CLEAN.replace("1234.5", '"1,234.50"'),
        CLEAN.replace("1234.5", "1'234.5"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("rent", ' "rent" '),
        CLEAN.replace("to,amount,memo", "RECIPIENT,Amount,Memo,Note"),
        CLEAN.replace(A, A.upper()),
        'Wages, "March"\n\n,,\n'
        + CLEAN.replace("rent\n", "rent\n\n,,\n")
        + "\n,,\nMade on 1 March 2027\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        f"ref,memo,amount,address\n1,Café für März,1234.5,{A}\n2,rent,2,{B}\n3,,2,{B}\n",
        CLEAN.replace(f"{B},2,\n", f"{B},2\n"),
    ],
    ids=count(),
)
def test_it_gives_the_same_payments_as_a_clean_file(read, saved):
    assert payments(read(saved)) == payments(read(CLEAN))


def test_row_keys_are_the_stored_format(read):
    def key(repeat):
        return (
            "pay/run/row/" + sha256(cbor2.dumps([parse_address(B), 2000, repeat])).hexdigest()[:32]
        )

    assert [row.key for row in read(CLEAN).rows[1:]] == [key(0), key(1)]
    assert [row.key for row in read(f"id,to,amount\n007,{A},1\n").rows] == ["pay/run/id/007"]
    assert run_name("Wages-2027.01") == "wages-2027.01"


@pytest.mark.parametrize(
    ("delimiter", "amounts", "mark", "units"),
    [
        (",", ["1.500"], ".", 1500),
        (",", ["1.125", "2.125", "0.5"], None, 1125),
        (";", ["1.500", "2.250", "1.234,50"], None, 1_500_000),
        (";", ["1.500", "2.250", "7.000", "3,5", "4,25"], None, 1_500_000),
        (",", ['"1,500"', "2.25"], None, 1_500_000),
        (";", ["1.500", "2,25"], None, 1_500_000),
        (";", ["1.500", "0.250"], None, 1500),
        (";", ["1,500", "1.000.000"], None, 1500),
        (";", ["1,500"], ",", 1500),
        (";", ["1,500"], ".", 1_500_000),
        (";", ["12,34,567.5"], None, 1_234_567_500),
    ],
)
def test_the_file_or_the_option_settles_an_amount(read, delimiter, amounts, mark, units):
    text = f"to{delimiter}amount\n" + "".join(f"{A}{delimiter}{amount}\n" for amount in amounts)
    assert read(text, decimal_mark=mark).rows[0].amount == units


@pytest.mark.parametrize(
    "text",
    [
        f'to,amount\n{A},"1,500"\n{B},2\n',
        f"to;amount\n{A};1,500\n",
        f"to;amount\n{A};1.500\n",
        f"to\tamount\n{A}\t1.500\n",
        f"to;amount\n{A};1.500\n{A};2,5\n{A};2.5\n",
        f"to,amount\n{A},3.000\n{B},250\n{A},12.500\n",
        f'to,amount\n{A},1.500\n{B},2.250\n{A},"3,5"\n',
        f'to,amount\n{A},1.500\n{A},"3,5"\n',
        f"to;amount\n{A};1.500\n{B};2.250\n{A};3,5\n",
        f"to;amount\n{A};1,500\n{A};3.5\n",
    ],
    ids=count(),
)
def test_an_amount_with_two_readings_is_refused_with_its_line_and_both(read, text):
    with pytest.raises(BadInput, match=r"line 2: .*could mean [\d.]+ or [\d.]+,") as error:
        read(text)
    assert error.value.code == "unsettled_decimal_mark"


def test_a_chain_with_no_decimals_does_not_take_thousands_for_a_fraction(read):
    with pytest.raises(BadInput, match="could mean 15 or 15000"):
        read(f"to,amount\n{A},15.000\n", decimals=0)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (f"to,memo\n{A},x\n", "no column `amount`"),
        ("amount;memo\n1;x\n", "no column `to`"),
        (f"{A},x\n", "no header, and no column of amounts"),
        (f"{A},1.2E+11\n", "no currency sign or exponent"),
        (
            f"name,to,amount\nAnn,{A},1\nBen,,1\n",
            "line 3: no recipient; if it is a row of totals",
        ),
        ("", "no table"),
        (f"to,amount\n{A},0\n", "only amounts of zero"),
        (f"wer,wieviel\n{A},1\n", "Its header, on line 1, has `wer`, `wieviel`"),
        (f"to,Amount (USD)\n{A},1\n", "no column `amount`"),
        (f"to,amount %\n{A},1\n", "no column `amount`"),
        (f"to,amount,balance\n{A},,500\n", "line 2: no amount"),
        ("to,amount,account\ncarl,5,alice\n", "line 2: recipient 'carl'"),
        (f"carl,5\n{A},1\n", "line 1: recipient 'carl'"),
        (f"{B},x\n{A},1\n", "line 1: amount 'x'"),
        (f"{B} 5\n{A},1\n", "line 1: it holds an address"),
        (f"to,amount,memo,Memo\n{A},1\n", "2 columns `memo`"),
        ("to,amount\n", "no rows"),
        (f"id,to,amount\n7,{A},1\n7,{B},1\n", "line 3: the id '7' is repeated from line 2"),
        (f"id,to,amount\n,{A},1\n7,{B},1\n", "line 2: it has no id"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "workbook"),
        (
            f"to,amount\n{A},1,500\n",
            "line 2: it has more cells than the header: it pays 1, or 1500",
        ),
        (f"{A},10\nto,amount\n{B},1\n", "line 1: it is above the header"),
        (f"to;amount;memo\n{A};1;Jan pay\n\n{B},2,Jan pay\n", "line 4"),
        (f"to,amount\n{A},1\nCarol Smith,\n", "line 3"),
        (f'to,amount,memo\n{A},1,"\ndave,30,"\n{B},4,x\n', "line 2: a quoted cell runs on"),
        (f'to,amount,note\n{A},1,"5 inch\n{B},2,x\n', "line 2 opens a quote"),
        (f'to,amount,note\n{A},1,"5 inch\n{B},2,x\n{B},3,6"\n', "line 2: a quoted cell runs on"),
        (f"to,amount\n{A},1\nTotal,1\n{B},1\n", "only the last row may be a total"),
        (f"to,amount\n{A},1\n{B} 2\n", "line 3"),
        (f"to,amount\n{A},1\n{B};2\n", "line 3"),
    ],
    ids=count(),
)
def test_what_cannot_be_paid_is_refused_by_name(read, content, named):
    with pytest.raises(BadInput) as error:
        read(content)
    assert named in str(error.value)


def test_every_bad_line_is_listed_by_its_number(read):
    bad_rows = [
        f"{A[:-1]}q,1,",
        f"{A},-1,",
        f"{A},1E-05,",
        f"{A},$5,",
        f"{A},0.0001,",
        f"{A},,",
        ",1,",
        f"{A},1,{'m' * 257}",
    ]
    with pytest.raises(BadInput) as error:
        read(f'Title\n\nto,amount,memo\n{A},1,"two\nlines"\n' + "\n".join(bad_rows))
    assert [line.split(":")[0].strip() for line in error.value.lines[1:]] == [
        f"line {at}" for at in range(6, 14)
    ]


@pytest.mark.parametrize(
    ("memo", "encoding"),
    [
        ("€5 bonus", "utf-8"),
        ("שלום", "utf-8"),
        ("§12 ±3°", "cp1252"),
        ("Señor", "cp1252"),
        ("Łódź", "utf-16-le"),
    ],
)
@pytest.mark.parametrize("rows", [1, 8])
def test_a_memo_is_read_as_it_was_written(read, memo, encoding, rows):
    saved = ("to,amount,memo\n" + f"{A},5,{memo}\n" * rows).encode(encoding)
    for named in (None, encoding):
        assert {row.memo for row in read(saved, encoding=named).rows} == {memo}


def written(text):
    """`A` and `B` stand for addresses, and ` / ` for a line end."""
    return re.sub(r"\b[AB]\b", lambda at: {"A": A, "B": B}[at[0]], text).replace(" / ", "\n")


def paid(file):
    return " ".join(
        {A: "A", B: "B"}.get(format_address(row.to), "?") + "=" + format_coins(row.amount, 3)
        for row in file.rows
    )


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("to,amount,note / A,1,200.50 / B,980,January", "1, or 1200.5"),
        ("to,amount,note / A,25,000 / B,3,000", "25, or 25000"),
        ("to,amount, / A,1,200.50 / B,980,", "1, or 1200.5"),
        ("to,amount,memo / A,12,50 / B,7,25", "12, or 12.5"),
        ("to,amount,memo / A,12,50 € / B,7,rent", "12, or 12.5"),
        ("to,amount,memo / A,12,5 / B,3", "12, or 12.5"),
        ("to,amount, / A,12,5 / B,3,", "12, or 12.5"),
        ("to,amount,memo / A,1,500, / B,3,2041", "1, or 1500 or 1.5"),
        ("to,amount,memo / A,0,50 / B,3,", "0, or 0.5"),
        ("to,amount,x,y / A,1,234,567.5 / B,3,,", "1, or 1234567.5"),
        ("to,amount,x,y / A,1,23,456 / B,3,,", "1, or 123456"),
        ("to,amount,x / A,1.234,50 / B,3,", "1.234, or 1234.5"),
        ("to,amount,id / A,1,200,, / B,3,7", "1, or 1200 or 1.2"),
        ("amount,note,to / 1,200.50,A / 980,x,B", "1, or 1200.5"),
        ("to,memo,amount,note / A,Invoices 12,13,500", "13, or 13500 or 13.5"),
        ("to,memo,amount,note / A,Invoices 12,13,500", "13, or 500"),
        ("to,memo,amount,note / A,Invoices 12,13,5000 / B,Invoices 4,5,7000", "13, or 5000"),
        ("to,cost,amount,note / A,1,200,9500 / B,800,700,", "200, or 9500"),
        ("to,note,amount / A,1,200.50 / B,January,980", "200.50, or 1200.5"),
        ("to,note,amount / A,25,000 / B,3,000", "000, or 25000 or 25"),
    ],
)
def test_a_comma_that_may_have_split_a_cell_is_refused_with_both_readings(read, text, readings):
    with pytest.raises(BadInput, match=f"line 2: .* it pays {readings} if ") as error:
        read(written(text))
    assert error.value.code == "split_amount"


@pytest.mark.parametrize(
    ("text", "payments"),
    [
        ("to,amount,id / A,100,1 / B,250,2", "A=100 B=250"),
        ("to,amount,id / A,100,101 / B,250,102", "A=100 B=250"),
        ("to,amount,invoice / A,100,2041 / B,250,2042", "A=100 B=250"),
        ("to,amount,invoice / A,100,999 / B,250,1000", "A=100 B=250"),
        ("to,amount,invoice / A,100,2041, / B,250,2042,", "A=100 B=250"),
        ("to,amount,hours / A,312.50,25 / B,500,40", "A=312.5 B=500"),
        ("to,amount,hours / A,500,40 / B,100,8", "A=500 B=100"),
        ('to,amount,memo / A,"12",50 / B,"7",25', "A=12 B=7"),
        ("to, amount, memo / A, 12, 50 / B, 7, 25", "A=12 B=7"),
        ("to;amount;memo / A;12;50 / B;7;250", "A=12 B=7"),
        ("to,amount,memo / A,12,50 shares / B,7,25 May", "A=12 B=7"),
        ("to,hours,amount / A,40,500 / B,25,312.50", "A=500 B=312.5"),
        ("to,qty,amount,invoice / A,1,100,2041 / B,2,250,2042", "A=100 B=250"),
        ("to,memo,amount,hours / A,Week 1,100,8 / B,Week 2,250,7", "A=100 B=250"),
        ("to,date,amount,hours / A,2027-01-05,10,8", "A=10"),
        ("to,memo,amount / A,Invoice 12,13", "A=13"),
        ("to,invoice,amount,hours / A,2041,100,7.5", "A=100"),
        ("A,100 / B,200", "A=100 B=200"),
        ("100,A / 200,B", "A=100 B=200"),
        ("A,100, / B,200,", "A=100 B=200"),
        ("100,A, / 200,B,", "A=100 B=200"),
        ("A;1,5 / B;2", "A=1.5 B=2"),
        ("March wages / A,100,Wallet,Payment / B,200,,", "A=100 B=200"),
        ("receiver,amount / A,1", "A=1"),
        ("id,amount,walletAddress / 1,0.1,A", "A=0.1"),
        ("Wallet_Address|AMOUNT (LULL) / A|2", "A=2"),
        ("account,quantity / A,2", "A=2"),
        ("Recipients,Total / 2,3 /  / to,amount / A,1 / B,2", "A=1 B=2"),
        ("Recipient,Wallet,Amount / Bob Smith,A,5", "A=5"),
        ("Recipient,Account,Amount / Bob Smith,A,5", "A=5"),
        ("Name,Address,Wallet,Amount / Bob,1 High St,A,5", "A=5"),
        ("to,address,amount,total / A,A,5,5.0", "A=5"),
        ("to,account,balance,payment,amount / A,4010,7000,March,5", "A=5"),
        ("from,to,amount / B,A,5", "A=5"),
        ("to,amount / A,3 / B,0 / B,0.00", "A=3"),
    ],
)
def test_a_file_that_leaves_no_doubt_is_read_with_no_option(read, text, payments):
    assert paid(read(written(text), defer_unread=True)) == payments


@pytest.mark.parametrize(
    ("text", "role", "both"),
    [
        ("Recipient,Wallet,Amount / Bob,A,5", "recipient", "'Bob', from `Recipient`, or 'lull1"),
        ("to,Konto,amount / bob,A,5", "recipient", "from `Konto`"),
        ("to,address,amount / A,B,1", "recipient", "from `address`"),
        (f"to,wallet,amount / bob,{A[:-2]},1", "recipient", "from `wallet`"),
        ("A,B,1", "recipient", "from column 2"),
        ("to,amount,Net Amount / A,5,4", "amount", "'5', from `amount`, or '4', from `Net Amount`"),
        ("to,value,quantity / A,$5,4", "amount", "from `quantity`"),
        ("to,amount,amount / A,5,5 / B,5,4", "amount", "line 3 could be '5', from column 2"),
        ("1,A,100 / 2,B,200", "amount", "'1', from column 1, or '100', from column 3"),
        ("A,1,200.50 / B,980", "amount", "from column 3"),
    ],
)
def test_two_columns_that_could_be_meant_are_refused_with_both(read, text, role, both):
    with pytest.raises(BadInput) as error:
        read(written(text))
    assert (error.value.code, both in str(error.value)) == (f"unsettled_{role}_column", True)


@pytest.mark.parametrize(
    ("text", "options", "payments"),
    [
        ("to,amount,hours / A,500,40 / B,300,125", {"amount_column": "amount"}, "A=500 B=300"),
        ("to,amount,memo / A,12,50 / B,7,25", {"decimal_mark": "."}, "A=12 B=7"),
        ("Recipient,Wallet,Amount / Bob,A,5", {"to_column": "wallet"}, "A=5"),
        ("to,gross,Net Pay / A,100,80", {"amount_column": "net_pay"}, "A=80"),
        ("Wer;2027 / A;1,5", {"to_column": "Wer", "amount_column": "2027"}, "A=1.5"),
        ("Wer;Wieviel / A;1,5", {"to_column": "1", "amount_column": "2"}, "A=1.5"),
        ("1,A,100 / 3,B,200", {"to_column": "2", "amount_column": "3"}, "A=100 B=200"),
    ],
)
def test_an_option_settles_what_the_file_does_not(read, text, options, payments):
    with pytest.raises(BadInput):
        read(written(text), defer_unread=True)
    assert paid(read(written(text), defer_unread=True, **options)) == payments


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("to,amount,note / A,25,000", {"decimal_mark": "."}),
        ("to,amount,note / A,1,200.50", {"decimal_mark": ","}),
        ("to,amount / A,1,200.50", {"amount_column": "amount"}),
        ("to,amount,unit / A,1,USD / B,1,EUR", {"amount_column": "amount"}),
        ("to,amount / A,1", {"amount_column": "net"}),
        ("to,amount / A,1", {"to_column": "3"}),
    ],
)
def test_an_option_does_not_pass_what_it_does_not_settle(read, text, options):
    with pytest.raises(BadInput):
        read(written(text), **options)


def test_doubt_is_raised_and_settled_by_rows_far_down_the_file(read):
    top = "to,amount,memo / " + "A,5, / " * 500
    with pytest.raises(BadInput, match="line 502"):
        read(written(top + "B,1,200"))
    assert read(written(top + "B,1,200 / B,7,2041")).rows[500].amount == 1000


@pytest.mark.parametrize(
    "text", ["to,amount,id / A,1, / A,0, / A,1,", "to,amount,ref / A,1,7 / A,1,8", "A,1 / A,1"]
)
def test_a_file_without_ids_has_the_keys_of_its_recipients_and_amounts(read, text):
    assert payments(read(written(text))) == payments(read(written("to,amount / A,1 / A,1")))


@pytest.mark.parametrize("row", ["{A},1,x{pad}", '{A},1,"x"{pad}', "{A},1,{pad}x"])
@pytest.mark.slow
def test_empty_columns_take_no_memory_beyond_the_file_s_own_bytes(read, row, monkeypatch):
    pad = "," * 4000
    saved = (f"to,amount,note,{pad}\n" + (row.format(A=A, pad=pad) + "\n") * 500).encode()
    monkeypatch.setattr(table, "MAX_FILE_BYTES", len(saved))  # So much is set aside for reading.
    read(CLEAN)  # So that what is loaded once is not counted.
    tracemalloc.start()
    file = read(saved, encoding="utf-8", keep_other_columns=True, defer_unread=True)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "x" in file.other_columns.cells(501)
    assert held < len(saved) / 4 and peak < 3 * len(saved)


def test_a_file_past_a_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(BadInput, match="over 2 rows"):
        read(CLEAN)
