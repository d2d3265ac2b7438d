"""The rules for halting a mirror and for ending a halt."""

import pytest
from msgspec.structs import replace

from node.mirror.halts import (
    Halt,
    blocks_given_up,
    can_mend,
    explain,
    halt_of,
    highest_seen,
    holds_given_up,
    with_halt_cleared,
    with_objection,
)
from tests.node.mirror.rows import EMPTY, chain_to, lost, mark, row_at

COPY = row_at(3, place="elsewhere", halt_id="ID")
RETIRED = row_at(3, retired_by="ticket", halt_id="ID")


@pytest.mark.parametrize(
    ("row", "halt"),
    [
        (EMPTY, None),
        (row_at(3), None),
        (row_at(3, home=None), None),
        (row_at(3, given_up=(mark(6),)), None),
        (lost(3, 6), Halt.LOST_BLOCKS),
        (COPY, Halt.COPY),
        (lost(3, 6, place="elsewhere"), Halt.COPY),
        (row_at(3, place="elsewhere", upload_height=6), Halt.COPY),
        (RETIRED, Halt.RETIRED),
        (lost(3, 6, place="elsewhere", retired_by="ticket"), Halt.RETIRED),
    ],
)
def test_the_gravest_halt_comes_first(row, halt):
    assert halt_of(row) is halt


@pytest.mark.parametrize(
    ("mirror", "seen", "own", "highest"), [(3, 6, 2, 6), (6, 3, 2, 6), (3, 2, 6, 6), (3, 3, 3, 3)]
)
def test_the_highest_block_that_was_seen_is_never_forgotten(mirror, seen, own, highest):
    assert highest_seen(row_at(mirror), mark(seen), mark(own)) == mark(highest)


def test_an_empty_mirror_makes_a_node_forget_nothing_but_a_cleared_halt_does():
    assert highest_seen(EMPTY, mark(6), mark(2)) == mark(6)
    assert highest_seen(EMPTY, mark(0), mark(0)) == mark(0)
    assert highest_seen(row_at(3, given_up=(mark(6),)), mark(6), mark(2)) == mark(3)


def test_only_blocks_above_the_mirror_s_newest_are_missing():
    assert with_objection(row_at(3), [mark(2), mark(3)]) == row_at(3)
    assert with_objection(row_at(3), [mark(3), mark(4)]).missing == (mark(4),)


def test_each_node_s_objection_is_kept_once_and_the_highest_comes_first():
    assert with_objection(lost(3, 6), [mark(4), mark(9), mark(6)]) == lost(3, 9, 6, 4)
    assert with_objection(lost(3, 6), [mark(6), mark(6)]) == lost(3, 6)


def test_a_copy_records_what_it_lacks_too():
    assert with_objection(COPY, [mark(6)]).missing == (mark(6),)


@pytest.mark.parametrize(
    "row", [EMPTY, row_at(3, upload_height=4), RETIRED, row_at(3, given_up=(mark(6),))]
)
def test_nobody_objects_to_a_lack_that_is_expected(row):
    assert with_objection(row, [mark(6)]) == row


def test_a_loss_after_a_cleared_halt_is_a_new_halt():
    row = row_at(3, upload_height=3, given_up=(mark(6),))
    assert with_objection(row, [mark(6, b"new")]).missing == (mark(6, b"new"),)


@pytest.mark.parametrize(
    ("row", "halt_id"),
    [
        (lost(3, 6), "other"),
        (lost(3, 6), None),
        (COPY, "other"),
        (RETIRED, "ID"),
        (row_at(3), None),
    ],
)
def test_nothing_is_cleared_by_another_id_and_retirement_never_is(row, halt_id):
    assert with_halt_cleared(row, halt_id, chain_to(0)) == row


def test_clearing_a_copy_gives_up_no_block():
    cleared = with_halt_cleared(lost(3, 6, place="elsewhere"), "ID", chain_to(0))
    assert cleared == lost(3, 6, home="elsewhere", place="elsewhere")


@pytest.mark.parametrize(("kept", "missing", "given_up"), [(3, [], [9, 6]), (6, [6], [9])])
def test_clearing_a_loss_gives_up_what_this_node_does_not_keep(kept, missing, given_up):
    earlier = (mark(2, b"old"),)
    cleared = with_halt_cleared(lost(3, 9, 6, given_up=earlier), "ID", chain_to(kept))
    assert cleared == lost(3, *missing, given_up=(*earlier, *map(mark, given_up)))


def test_only_a_node_with_every_missing_block_can_mend_a_loss():
    assert can_mend(lost(3, 9, 6), chain_to(9))
    assert not can_mend(lost(3, 9, 6), chain_to(8))
    assert not can_mend(lost(3, 9, 6), chain_to(9, b"other"))
    assert not can_mend(replace(lost(3), missing=(mark(9), mark(6, b"other"))), chain_to(9))
    for row in (row_at(3), lost(3, 6, place="elsewhere"), RETIRED):
        assert not can_mend(row, chain_to(9))


def test_one_block_that_was_given_up_bars_a_node():
    row = row_at(3, given_up=(mark(9), mark(6)))
    assert holds_given_up(row, chain_to(6))
    assert not holds_given_up(row, chain_to(5)) and not holds_given_up(row, chain_to(9, b"new"))


@pytest.mark.parametrize(("kept", "words"), [(3, "6 blocks"), (8, "1 block"), (10, "0 blocks")])
def test_the_count_of_blocks_to_give_up(kept, words):
    assert blocks_given_up(lost(3, 9, 6), kept) == words


@pytest.mark.parametrize(
    ("row", "own_height", "said", "unsaid"),
    [
        (lost(3, 9, 6), 9, "ends at height 3, but a node has seen 9. This node has them.", "clear"),
        (lost(3, 9, 6), 6, "--clear-halt ID --promote to give up 3 blocks", "This node has"),
        (lost(3, 9), 4, "--clear-halt ID --promote to give up 5 blocks", "This node has"),
        (lost(3, 9), 3, "--clear-halt ID to give up 6 blocks", "This node has"),
        (lost(3, 9), 1, "--clear-halt ID to give up 6 blocks", "This node has"),
        (COPY, 3, "--clear-halt ID and give", "lacks"),
        (lost(3, 9, place="elsewhere"), 9, "--clear-halt ID --promote and give", "give up"),
        (lost(3, 9, place="elsewhere"), 9, "lacks blocks: it ends at height 3", "give up"),
        (RETIRED, 3, "it is retired", "--clear-halt"),
    ],
)
def test_the_advice_gives_up_no_block_that_this_node_has(row, own_height, said, unsaid):
    words = explain(halt_of(row), row, own_height, chain_to(own_height))
    assert words.startswith("The mirror is halted (halt ID), because it ")
    assert said in words and unsaid not in words
