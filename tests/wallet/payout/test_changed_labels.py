"""Next month's file under an old run's name, which only its labels give away."""

from pathlib import Path

import pytest

from tests.wallet.payout.test_run import PAY, TOO_MUCH, A, B, save
from wallet.send import trip


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize(
    ("title", "old", "new"),
    [
        ("Month", "January", "February"),
        ("Pay period", "2027-01", "2027-02"),
        ("Invoice no.", "INV-1", "INV-2"),
        ("Invoice", "2027-01-002", "2027-02-001"),
        ("Invoice", "2027-0042", "40043"),
        ("Date", "2027-01-31", "2027-02-28"),
        ("Date", "2027-01-02", "2027-02-01"),
        ("Date", "2027-01-31", "28/02/2027"),
    ],
)
def test_a_paid_row_with_another_label_stops_the_run(cli, lull, title, old, new, has_ids):
    header = f"to,amount,{title},id"
    save((A, 100, old, "a" * has_ids), header=header)
    cli(PAY)
    save((A, 100, new, "a" * has_ids), (B, 5, new, "b" * has_ids), header=header)
    error = cli(f"{PAY} --again --results results.csv", code=2).err
    assert f"line 2 says {new!r}, and was paid as {old!r}" in error
    assert lull.client.balance(B) == 0 and not Path("results.csv").exists()
    cli(PAY.replace("wages", "february") + " --again")
    assert (lull.client.balance(A), lull.client.balance(B)) == (200, 5)


def test_a_corrected_label_can_be_ignored(cli, lull):
    save((A, 100, "INV-1"), header="to,amount,Invoice")
    cli(PAY)
    save((A, 100, "INV-11"), (B, 5, "INV-12"), header="to,amount,Invoice no.")
    error = cli(f"{PAY} --json", code=2).json
    assert error["code"] == "file_changed" and "--ignore-column 'Invoice no.'" in error["detail"]
    cli(f"{PAY} --ignore-column 'Invoice no.'")
    assert (lull.client.balance(A), lull.client.balance(B)) == (100, 5)


@pytest.mark.parametrize(
    ("title", "old", "new"),
    [
        ("Date", "2027-01-31", "31/01/2027"),
        ("Date", "2027-01-31 14:05:33", "31/01/2027 14:05"),
        ("Period", "2027-01", "Jan-27"),
        ("Month", "january", "January"),
        ("Invoice", "04712", "4712"),
        ("Reference", "", "TX-1"),
    ],
)
def test_a_label_may_be_reformatted_or_filled_in(cli, lull, title, old, new):
    save((A, 100, old), header=f"to,amount,{title}")
    cli(PAY)
    save((A, 100, new), (B, 5, new), header=f"to,amount,{title}")
    cli(PAY)
    assert (lull.client.balance(A), lull.client.balance(B)) == (100, 5)


def test_equal_rows_may_be_sorted_and_added_to(cli, lull):
    save((A, 1, "INV-2"), (A, 1, "INV-3"), header="to,amount,Invoice")
    cli(PAY)
    save((A, 1, "INV-1"), (A, 1, "INV-3"), (A, 1, "INV-2"), header="to,amount,Invoice")
    cli(PAY)
    cli(PAY)
    assert lull.client.balance(A) == 3


def test_equal_rows_may_be_sorted_and_reformatted_at_once(cli, lull):
    save((A, 1, "2027-01-15"), (A, 1, "2027-01-31"), header="to,amount,Date")
    cli(PAY)
    save((A, 1, "31/01/2027"), (A, 1, "15/01/2027"), header="to,amount,Date")
    cli(PAY)
    assert lull.client.balance(A) == 2


def test_a_row_is_compared_although_its_run_never_learnt_that_it_paid(cli, lull, monkeypatch):
    save((A, 1, "INV-1"), header="to,amount,Invoice")
    with monkeypatch.context() as killed:
        killed.setattr(trip, "record_decided", lambda journal, verdicts: None)
        cli(PAY)
    save((A, 1, "INV-2"), header="to,amount,Invoice")
    assert "was paid as 'INV-1'" in cli(PAY, code=2).err


def test_the_message_shows_each_label_of_the_kind_that_changed(cli):
    save((A, 1, "January", 2027), header="to,amount,Month,Year")
    cli(PAY)
    save((A, 1, "February", 2027), header="to,amount,Month,Year")
    assert "says 'February' and '2027', and was paid as 'January'" in cli(PAY, code=2).err


def test_a_parked_row_may_get_another_label(cli):
    save((A, TOO_MUCH, "INV-1"), header="to,amount,Invoice")
    cli(PAY, code=1)
    save((A, TOO_MUCH, "INV-2"), header="to,amount,Invoice")
    assert "1 parked" in cli(PAY, code=1).out
