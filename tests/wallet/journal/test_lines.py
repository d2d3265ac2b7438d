"""Damage to a line is never mistaken for a sound line, or for a torn one."""

import pytest

from wallet.journal.lines import UNREADABLE, Line, joined, line_of, parse_lines, pattern_of

RAW = line_of("left", "ab", "two  words")


def parsed(raw):
    return list(parse_lines(joined([raw]), pattern_of()))


def test_a_line_is_read_back_as_it_was_written():
    assert parsed(RAW) == [Line("left", "ab", b'"two  words"', RAW)]


def test_damage_to_the_json_concerns_only_its_own_id():
    raw = RAW.replace(b"two", b"Two")
    assert parsed(raw) == [Line("left", "ab", None, raw)]


@pytest.mark.parametrize(("old", "new"), [(b"ab", b"ac"), (b" ", b"\t"), (b'"two', b'"""two')])
def test_any_other_damage_could_concern_any_id(old, new):
    raw = RAW.replace(old, new, 1)
    assert parsed(raw) == [Line(UNREADABLE, UNREADABLE, None, raw)]
