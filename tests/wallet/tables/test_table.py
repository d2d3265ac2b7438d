"""Reading tables whose columns are not a payout's, and writing them for a spreadsheet."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chain.text.cells import original_text, text_cell
from tests.support.signing import stranger
from wallet import BadInput
from wallet.tables import records
from wallet.tables.spreadsheet import write_rows
from wallet.tables.table import has_address, open_table

A, B = stranger(1), stranger(2)


@pytest.fixture
def table_of(tmp_path):
    def table_of(text):
        (path := tmp_path / "people.csv").write_text(text)
        return open_table(path, lambda cells: "Full Name" in cells, lambda cells: A in cells)

    return table_of


def test_rows_come_with_their_lines_and_without_what_surrounds_them(table_of):
    header = "Full Name;address\n"
    table = table_of(f'People\n\n{header}"Ann\nLee"; {A} ;;\n{header}Ben;{B}\n\nAs of May\n')
    asides = []
    rows = [(each.line, each.cells) for each in table.rows(asides.append)]
    assert rows == [(4, ["Ann\nLee", A]), (7, ["Ben", B])]
    assert [each.line for each in table.above + asides] == [1, 6, 9]
    assert [table.places_named(name) for name in ("full_name", "2", "3")] == [[0], [1], []]


def test_a_first_row_is_never_taken_for_a_header(table_of):
    table = table_of(f"Ben\t{B}\nAnn\t{A}\n")
    assert table.header is None
    assert [has_address(each.cell(1)) for each in table.rows()] == [True, True]


def test_a_row_of_countless_cells_is_refused_before_it_is_split(table_of, monkeypatch):
    monkeypatch.setattr(records, "MAX_COLUMNS", 5)
    with pytest.raises(BadInput, match="line 3 has over 5 columns"):
        list(table_of(f"Full Name,address\nAnn,{A},,,,,,,,\nBen,,,,,,,,{B}\n").rows())


@pytest.mark.parametrize("opened_with", ",;\t| :")
@pytest.mark.parametrize(
    "formula", ["=1+1", "+1+1", "-2+3", "@SUM(A1)", '"=1+1"', " =A1", "\uff1d1"]
)
def test_a_memo_is_no_formula_under_any_separator(opened_with, formula):
    memos = [formula, *(f"rent{each}{formula}{each}" for each in ",;\t| :\n\r")]
    write_rows(file := io.StringIO(), [(text_cell(memo), 5, text_cell(memo)) for memo in memos])
    rows = csv.reader(file.getvalue().splitlines(), delimiter=opened_with)
    cells = [cell.lstrip(' "') for row in rows for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@\uff1d"))] == []


@pytest.mark.parametrize(
    "memo", ["Rent - May", "a + b = c", "thanks @maria", "50,- less -5%", "a@b.example; it's paid"]
)
def test_ordinary_text_is_written_as_it_is(memo):
    assert text_cell(memo) == memo


@given(st.text("a1 ,;|:'\"=+-@(", max_size=12))
def test_the_marks_against_formulas_can_be_taken_off_again(text):
    assert original_text(text_cell(text)) == text
