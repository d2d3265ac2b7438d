"""Each index keeps a line for just as long as it matters."""

import pytest

from wallet.journal.lines import UNREADABLE, Line
from wallet.journal.rules import keep_head, keep_unsettled, keep_verdicts


def kept_by(rule, history):
    """Returns the kinds that are left of one id's lines."""
    lines = {}
    for kind in history.split():
        rule(lines, Line(kind, "ab", b"null", b""))
    return " ".join(line.kind for held in lines.values() for line in held)


@pytest.mark.parametrize(
    ("history", "kept"),
    [
        ("left", "left"),
        ("pending", "pending"),
        ("left swept", ""),
        ("swept left", "left"),
        ("parked", ""),
        ("undone", "undone"),
        ("uncancelled", "uncancelled"),
        *((f"undone {end}", "") for end in ("cancelled", "changed", "closed", "dropped")),
    ],
)
def test_the_head_says_what_is_queued_and_whether_a_sweep_has_work(history, kept):
    assert kept_by(keep_head, history) == kept


@pytest.mark.parametrize(
    ("history", "kept"),
    [
        *((f"signed {end}", "") for end in ("paid", "found", "closed", "cancelled", "changed")),
        ("signed pending left", "signed left"),
        ("paid left", ""),
        ("signed damaged unlisted parked", "signed damaged unlisted parked"),
        ("parked dropped", ""),
        ("signed parked dropped", "signed dropped"),
        ("parked unlisted dropped", "unlisted dropped"),
    ],
)
def test_an_attempt_stays_unsettled_until_the_ledger_has_decided(history, kept):
    assert kept_by(keep_unsettled, history) == kept


def test_a_line_that_cannot_be_read_is_kept_since_it_may_be_an_attempt():
    lines, damaged = {}, Line(UNREADABLE, UNREADABLE, None, b"?")
    keep_unsettled(lines, damaged)
    assert lines == {UNREADABLE: (damaged,)}


@pytest.mark.parametrize(
    ("history", "kept"),
    [("left failed", "failed"), ("failed left left", "failed left"), ("failed found", "found")],
)
def test_a_caller_that_stops_waiting_hides_no_failure(history, kept):
    assert kept_by(keep_verdicts, history) == kept
