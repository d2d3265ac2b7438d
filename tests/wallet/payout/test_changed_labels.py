"""Next month's file under an old run's name, which only its labels give away."""

from pathlib import Path

import pytest

from tests.wallet.payout.test_run import PAY, A, B, save


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize(
    ("title", "old", "new"),
    [
        ("Month", "January", "February"),
        ("Pay period", "2027-01", "2027-02"),
        ("Invoice no.", "INV-1", "INV-2"),
        ("Date", "2027-01-31", "2027-02-28"),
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
    save((A, 100, "INV-11"), (B, 5, "INV-12"), header="to,amount,Invoice")
    assert cli(f"{PAY} --json", code=2).json["code"] == "file_changed"
    cli(f"{PAY} --ignore-column Invoice")
    assert (lull.client.balance(A), lull.client.balance(B)) == (100, 5)


@pytest.mark.parametrize(
    ("title", "old", "new"),
    [
        ("Date", "2027-01-31", "31/01/2027"),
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
