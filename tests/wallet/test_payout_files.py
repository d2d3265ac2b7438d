"""Files as people really save them."""

from hashlib import sha256
from itertools import count

import cbor2
import pytest

from chain.address import parse_address
from tests.support.signing import stranger
from wallet import BadInput
from wallet.keystore import Keystore
from wallet.names import Names
from wallet.payout.rows import read_payout, run_name
from wallet.tables import table

A, B = stranger(1), stranger(2)
CLEAN = f"to,amount,memo\n{A},1234.5,Café für März\n{B},2,rent\n{B},2,\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "rows.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_payout(path, "run", Names(Keystore(tmp_path), lambda: False), 3, **options)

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
        f"x,memo,amount,address\n1,Café für März,1234.5,{A}\n2,rent,2,{B}\n3,,2,{B}\n",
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
        (",", ["1.500"], None, 1500),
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
    ],
    ids=range(5),
)
def test_an_amount_with_two_readings_is_refused_with_its_line_and_the_option(read, text):
    with pytest.raises(BadInput, match=r"line 2: .*could mean .* --decimal-mark"):
        read(text)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (f"to,memo\n{A},x\n", "no column `amount`"),
        ("amount;memo\n1;x\n", "no column `to`"),
        (f"{A},1\n", "needs a header"),
        ("", "needs a header"),
        ("to,amount\n", "no rows"),
        (f"to,address,amount\n{A},{B},1\n", "`to` and `address`"),
        (f"id,to,amount\n7,{A},1\n7,{B},1\n", "line 3: the id '7' is repeated from line 2"),
        (f"id,to,amount\n,{A},1\n", "line 2: the id has 0 bytes"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "workbook"),
        (f"to,amount\n{A},1,500\n", "line 2: it has more cells"),
        (f"to,amount,memo\n{A},1,500,\n", "line 2: a comma may have split"),
        (f"to,amount,memo\n{A},1,200.50\n", "line 2: a comma may have split"),
        (f"to,amount,memo\n{A},12,50\n{B},3\n", "line 2: a comma may have split"),
        (f"{A},10\nto,amount\n{B},1\n", "line 1: it is above the header"),
        (f"to;amount;memo\n{A};1;Jan pay\n\n{B},2,Jan pay\n", "line 4"),
        (f"to,amount\n{A},1\nCarol Smith,\n", "line 3"),
        (f'to,amount,memo\n{A},1,"\ndave,30,"\n{B},4,x\n', "line 2: a quoted cell runs on"),
        (f'to,amount,note\n{A},1,"5 inch\n{B},2,x\n', "line 2 opens a quote"),
        (f'to,amount,note\n{A},1,"5 inch\n{B},2,x\n{B},3,6"\n', "line 2: a quoted cell runs on"),
        (f"to,amount\n{A},1\nTotal,1\n", "line 3: recipient 'Total'"),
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
        f"{A},0,",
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
        f"line {at}" for at in range(6, 15)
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


def test_a_number_for_a_memo_is_paid_as_it_stands_and_pointed_out(read):
    file = read(f"to,amount,memo\n{A},12,50\n{B},3,51\n")
    assert [(row.amount, row.memo) for row in file.rows] == [(12_000, "50"), (3000, "51")]
    assert file.notes == ["Line 2 pays 12, and has the memo 50."]


def test_another_code_page_is_pointed_out_and_can_be_named(read):
    saved = f"to,amount,memo\n{A},1,Зарплата\n".encode("cp1251")
    assert "--encoding" in read(saved).notes[0]
    assert read(saved, encoding="cp1251").rows[0].memo == "Зарплата"


def test_a_file_past_a_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(BadInput, match="over 2 rows"):
        read(CLEAN)
