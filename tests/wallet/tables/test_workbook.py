"""Payouts and contacts from .xlsx workbooks."""

import io
import re
import subprocess
import sys
import zipfile
from datetime import date, time
from pathlib import Path

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from tests.wallet.payout.reader.test_rows import A, B, paid, payments, read
from wallet import BadInput, Client, Contact
from wallet.tables import table, workbook, workbook_parts

__all__ = ["read"]

HEADER = ["to", "amount"]
SHEET = "xl/worksheets/sheet1.xml"
PAY = "payout rows.xlsx --from alice --run wages --yes"


def book(*rows, **other_sheets):
    """A cell is a value, or a value and its format."""
    made = openpyxl.Workbook()
    made.active.title, made.calculation.fullCalcOnLoad = "Wages", None
    for name, content in {"Wages": rows, **other_sheets}.items():
        sheet = made[name] if name in made else made.create_sheet(name)
        for line, row in enumerate(content, 1):
            for column, cell in enumerate(row, 1):
                if isinstance(cell, tuple):
                    sheet.cell(line, column, cell[0]).number_format = cell[1]
                else:
                    sheet.cell(line, column, cell)
    return made


def saved(made, *edits, part=SHEET):
    """Each edit is an old and a new piece of XML, for what openpyxl cannot write."""
    made.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as old:
        parts = {name: old.read(name).decode() for name in old.namelist()}
    for before, after in edits:
        assert before in parts[part]
        parts[part] = parts[part].replace(before, after)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, text in parts.items():
            new.writestr(name, text)
    return file.getvalue()


def stored(formula, value):
    return f"<f>{formula}</f><v />", f"<f>{formula}</f><v>{value}</v>"


@pytest.mark.parametrize("ids", [(None, None), ((7, "000"), 8)])
def test_a_workbook_pays_what_its_csv_pays_under_the_same_keys(read, ids):
    made = book(
        ["Wages for March"],
        [],
        [None, "to", "amount", "memo", "id"],
        [None, f" {A} ", (1234.5, "#,##0.00"), date(2027, 3, 1), ids[0]],
        [None, B, "2,5", 2041, ids[1], None, "a note at the side"],
        [None, "Total", "=SUM(C4:C5)"],
        Empty=[],
    )
    first, second = ("007", "8") if ids[0] else ("", "")
    text = f"to,amount,memo,id\n{A},1234.5,2027-03-01,{first}\n{B},2.5,2041,{second}\n"
    file = read(saved(made, stored("SUM(C4:C5)", 1237)), ignore_columns=["7"])
    assert payments(file) == payments(read(text))
    assert ([row.line for row in file.rows], file.reading.sheet) == ([4, 5], "Wages")


@pytest.mark.parametrize(
    ("value", "code", "units"),
    [
        ("0.30000000000000004", "0.00", 30_000_000),
        ("1199.9999999999998", "#,##0", 120_000_000_000),
        ("1.125", "General", 112_500_000),
        ("1234567.12345678", "General", 123_456_712_345_678),
        ("1E-8", "General", 1),
        ("1.5", '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', 150_000_000),
        ("1.25", "[Red]#,##0.0#\\ [$€-407]", 125_000_000),
        ("50.3499999999999", "0.00", 5_035_000_000),
        ("50.349999999999909", "General", 5_035_000_000),
        ("1234567", r"##\,##\,##0", 123_456_700_000_000),
    ],
)
@pytest.mark.parametrize("mark", [None, ","])
def test_a_number_is_read_to_15_digits_whatever_the_decimal_mark(read, value, code, units, mark):
    data = saved(book(HEADER, [A, (777, code)]), ("<v>777</v>", f"<v>{value}</v>"))
    assert read(data, decimals=8, decimal_mark=mark).rows[0].amount == units


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ((1200.456, "0.00"), "cell B3, '1200.456', has more decimals than it shows"),
        ((0.4, "#,##0"), "cell B3, '0.4', has more decimals"),
        ((0.5, "0%"), "cell B3, '0.5', has the format `0%`"),
        ((1250, r"0\.00"), r"cell B3, '1250', has the format `0\.00`"),
        (("125", ";;;"), "cell B3, '125', has the format `;;;`"),
        ((50.349999, "0.00"), "has more decimals than it shows"),
        ((1500.5, "[<1000]0.00;0"), "cell B3, '1500.5', has more decimals"),
        ("=B2*2", "cell B3, '=B2*2', holds a formula with no stored value"),
        ("#REF!", "cell B3, '#REF!', holds an error"),
        (date(2027, 5, 12), "cell B3, '2027-05-12', holds a date"),
        (time(12, 50), "cell B3, '12:50:00', holds a date"),
        ((10**9, "d-mmm"), "cell B3, '####', holds a date"),
        (1 / 3, "this chain has 3 decimal places, and this needs 15"),
        (-5, "positive"),
        (True, "amount 'TRUE'"),
        ("1,500", "could mean 1500 or 1.5"),
    ],
)
def test_a_cell_that_is_no_sure_amount_is_refused(read, cell, words):
    with pytest.raises(BadInput) as error:
        read(saved(book(HEADER, [A, 2.5], [B, cell])))
    assert words in str(error.value)


def test_a_date_in_a_built_in_japanese_format_is_no_amount(read):
    edit = 'numFmtId="1"', 'numFmtId="31"'
    with pytest.raises(BadInput, match="cell B2, '2027-01-05', holds a date"):
        read(saved(book(HEADER, [A, (46392, "0")]), edit, part="xl/styles.xml"))


@pytest.mark.parametrize("cell", ["=X1", "#N/A"])
def test_a_cell_with_no_value_is_refused_only_where_it_could_change_the_payment(read, cell):
    for title, only in [("memo", []), ("id", []), ("address", []), ("status", ["status=due"])]:
        with pytest.raises(BadInput, match="cell C2"):
            read(saved(book([*HEADER, title], [A, 5, cell])), only=only)
    data = saved(book([*HEADER, "team", "notes"], [A, 5, cell, cell]))
    assert paid(read(data, ignore_columns=["notes"])) == "A=5"


@pytest.mark.parametrize(("value", "payments"), [(0, "A=5"), (7, "A=5 B=7")])
def test_a_formula_s_stored_value_counts_only_if_it_was_calculated(read, value, payments):
    made, edit = book(HEADER, [A, 5], [B, "=B2*X1"]), stored("B2*X1", value)
    assert paid(read(saved(made, edit))) == payments
    with pytest.raises(BadInput, match="may show stale values"):
        read(saved(made, edit, ("</sheetData>", '</sheetData><sheetCalcPr fullCalcOnLoad="1"/>')))
    made.calculation.fullCalcOnLoad = True
    with pytest.raises(BadInput, match=r"cell B3, .* asks to be recalculated"):
        read(saved(made, edit))


def test_a_formula_that_gives_empty_text_is_an_empty_cell(read):
    assert paid(read(saved(book(HEADER, [A, 5], ['=""']), ('r="A3"', 'r="A3" t="str"')))) == "A=5"


def test_currencies_in_the_amounts_formats_must_agree(read):
    dollars, euros = (5, '"$"0.00'), (5, "0.00 [$€-407]")
    assert "show '$'" in read(saved(book(HEADER, [A, dollars], [B, dollars]))).notes[0]
    with pytest.raises(BadInput, match=r"'\$' on line 2 and '€' on line 3"):
        read(saved(book(HEADER, [A, dollars], [B, euros])))
    with pytest.raises(BadInput, match=r"'\$' on line 2 and no currency on line 3"):
        read(saved(book(HEADER, [A, dollars], [B, 5])))
    mixed = saved(book([*HEADER, "in"], [A, dollars, "USD"], [B, euros, "EUR"], [B, 0, "USD"]))
    assert paid(read(mixed, only=["in=usd"])) == "A=5"


@pytest.mark.parametrize("how", ["a cell", "some letters", "a filter"])
def test_a_row_that_is_struck_out_or_hidden_is_refused_unless_it_is_left_out(read, how):
    made = book([*HEADER, "name", "status"], [A, 1, "Ann", "due"], [B, 2, "Ben Roy", "paid"])
    if how == "a cell":
        made.active["A2"].font, made.active["A3"].font = Font(strike=False), Font(strike=True)
    elif how == "some letters":
        made.active["C3"] = CellRichText(TextBlock(InlineFont(strike=True), "Ben"), " Roy")
    else:
        made.active.row_dimensions[3].hidden = True
    with pytest.raises(BadInput, match=r"line 3: it is (struck out|hidden)"):
        read(saved(made), only=["status=due", "status=paid"])
    assert paid(read(saved(made), only=["status=due"])) == "A=1"


@pytest.mark.parametrize("title", ["id", "memo"])
def test_a_number_that_a_spreadsheet_rounds_is_no_id_or_memo(read, title):
    def with_number(number):
        return saved(book([*HEADER, title], [A, 1, 777]), ("<v>777</v>", f"<v>{number}</v>"))

    assert getattr(read(with_number(123456789012345)).rows[0], title) == "123456789012345"
    with pytest.raises(BadInput, match=r"cell C2, .* over 15 digits"):
        read(with_number(1234567890123456))


@pytest.mark.parametrize(
    ("stored_as", "memo"),
    [
        ("a_x000A_b", "a\nb"),
        ("a_x000D_\nb", "a\nb"),
        ("a_x005F_x000A_b", "a_x000A_b"),
        ("_xD83D__xDE00_", "\U0001f600"),
    ],
)
def test_escapes_in_text_are_decoded_as_a_spreadsheet_does(read, stored_as, memo):
    assert read(saved(book([*HEADER, "memo"], [A, 1, stored_as]))).rows[0].memo == memo


def test_a_strict_workbook_is_read(read):
    strict = {
        "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
        "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
    }
    data = saved(book(HEADER, [A, 1], [B, (2.5, "0.00")]))
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            xml = old.read(name).decode()
            new.writestr(name, re.sub("|".join(strict), lambda found: strict[found[0]], xml))
    assert paid(read(file.getvalue())) == "A=1 B=2.5"


PRINT_TITLES = '<definedName name="_xlnm.Print_Titles" localSheetId="0">#N/A</definedName>'


@pytest.mark.parametrize(
    ("part", "edit"),
    [
        ("xl/styles.xml", ("</fills>", "<fill/></fills>")),
        ("xl/workbook.xml", ("<definedNames />", f"<definedNames>{PRINT_TITLES}</definedNames>")),
    ],
)
def test_an_oddity_that_changes_no_cell_is_passed_over(read, part, edit):
    assert paid(read(saved(book(HEADER, [A, 1]), edit, part=part))) == "A=1"


@pytest.mark.parametrize(
    ("part", "edit"),
    [
        ("xl/styles.xml", ("</cellXfs>", "<xf/>" * 500_000 + "</cellXfs>")),
        (SHEET, ("</sheetData>", "<row>" + "<c>" * 550_000)),
    ],
    ids=["styles", "row"],
)
def test_a_small_file_that_would_fill_the_memory_is_refused(read, part, edit):
    with pytest.raises(BadInput, match="over 500,000 XML tags"):
        read(saved(book(HEADER, [A, 1]), edit, part=part))


@pytest.mark.parametrize("hidden", ['hidden="1"', 'hidden="true"', 'ht="0"', 'ht="0.1"'])
def test_a_hidden_row_is_refused_unless_it_is_empty(read, hidden):
    made = book(HEADER, [A, 1], [(None, "0.00")], [B, 2])
    assert paid(read(saved(made, ('<row r="3"', f'<row r="3" {hidden}')))) == "A=1 B=2"
    with pytest.raises(BadInput, match="row 4 of the sheet 'Wages' is hidden"):
        read(saved(made, ('<row r="4"', f'<row r="4" {hidden}')))


@pytest.mark.parametrize("covering", ["A2:A3", "A3:B3"])
def test_merged_cells_are_refused_only_if_they_hide_a_value(read, covering):
    made = book([*HEADER, "team"], [A, 1, "Sales"], [B, 2])
    made.active.merge_cells("C2:D3")
    assert paid(read(saved(made))) == "A=1 B=2"
    with pytest.raises(BadInput, match=f"merged cells {covering} hide a value"):
        read(saved(made, ('ref="C2:D3"', f'ref="{covering}"')))


@pytest.mark.parametrize("age", [40, "40"])
def test_a_hidden_column_is_refused_if_it_holds_the_amounts(read, age):
    made = book([*HEADER, "age"], [A, 1, age])
    made.active.column_dimensions["C"].hidden = True
    assert paid(read(saved(made), ignore_columns=["age"])) == "A=1"
    with pytest.raises(BadInput, match="cell C2, '40', is in a hidden column"):
        read(saved(made), amount_column="age")


def test_rows_beyond_the_size_that_a_sheet_declares_are_read(read):
    assert paid(read(saved(book(HEADER, [A, 1], [B, 2]), ("A1:B3", "A1:B2")))) == "A=1 B=2"


def test_one_of_several_sheets_must_be_named(cli, lull):
    made = book(HEADER, [A, 1], Bonus=[HEADER, [B, 2]], Empty=[])
    made["Bonus"].sheet_state = "hidden"
    made.save("rows.xlsx")
    error = cli(PAY, code=2).err
    assert "rows in 'Wages', 'Bonus' (hidden)." in error and "--sheet" in error
    assert "no sheet 'May'" in cli(f"{PAY} --sheet May", code=2).err
    assert "holds no table" in cli(f"{PAY} --sheet Empty", code=2).err
    assert "with the sheet 'Wages'" in cli(f"{PAY} --sheet 1 --dry-run").out
    cli(f"{PAY} --sheet bonus --results results.csv")
    assert (lull.client.balance(A), lull.client.balance(B)) == (0, 2)
    Path("rows.xlsx").write_text(f"to,amount\n{B},2\n")
    assert "has no sheets" in cli(f"{PAY} --sheet bonus", code=2).err


@pytest.mark.parametrize(
    ("module", "limit", "most", "words"),
    [
        (table, "MAX_FILE_BYTES", 2**20, "unpacks to over 1 MB"),
        (table, "MAX_ROWS", 10, "over 10 rows"),
        (workbook, "MAX_CELLS", 100, "over 100 cells"),
        (workbook_parts, "MAX_HELD_BYTES", 2**19, "one of its rows take over"),
    ],
)
def test_a_workbook_past_a_limit_is_refused(read, monkeypatch, module, limit, most, words):
    data = saved(book(HEADER, *[[A, 1]] * 99), ("<sheetData>", "<sheetData>" + " " * 2**20))
    assert len(data) < 2**14
    monkeypatch.setattr(module, limit, most)
    with pytest.raises(BadInput, match=words):
        read(data)


@pytest.mark.parametrize(
    "edit",
    [
        ("</sheetData>", ""),
        ("<v>2</v>", "<v>two</v>"),
        ('<row r="3"', '<row r="2"'),
        ('<c r="B3"', '<c r="A3"'),
        (
            "<sheetData>",
            "<cols>" + '<col min="3" max="16384" hidden="1"/>' * 2 + "</cols><sheetData>",
        ),
        ("<worksheet", '<!DOCTYPE worksheet [<!ENTITY a "b">]><worksheet'),
    ],
)
def test_a_damaged_workbook_is_refused(read, edit):
    with pytest.raises(BadInput, match="or it is damaged"):
        read(saved(book(HEADER, [A, 1], [B, 2]), edit))


def test_contacts_are_imported_from_a_workbook(commands):
    book(["name", "address"], ["#N/A", A], People=[["Ann", A], ["Ben", B]]).save("people.xlsx")
    assert "--sheet" in commands.wallet("contact import people.xlsx", code=2).err
    assert "cell A2" in commands.wallet("contact import people.xlsx --sheet Wages", code=2).err
    commands.wallet("contact import people.xlsx --sheet People")
    assert Client("http://127.0.0.1:1").contacts() == [Contact("Ann", A), Contact("Ben", B)]


def test_only_a_workbook_loads_openpyxl():
    code = "import sys, wallet.cli.payout, wallet.cli.contacts; sys.exit('openpyxl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_replay_reads_the_workbook_with_the_run_s_options(cli, lull):
    rows = [[*HEADER, "Description", "status"], [B, 2_000_000, "bonus", "Paid"]]
    book(HEADER, [A, 1], Bonus=rows).save("rows.xlsx")
    cli(f"{PAY} --sheet Bonus --memo-column Description --ignore-column status", code=1)
    lull.faucet("alice", 2_000_000)
    cli("review replay --run wages")
    assert [each.memo for each in lull.client.deposits(B)] == ["bonus"]
