"""The rules for whether a node may take a free lease."""

import pytest

from node.mirror.takeover import (
    Candidate,
    Consent,
    halted,
    lacks_nothing,
    missing_blocks,
    wrong_clock,
)
from tests.node.mirror.rows import EMPTY, chain_to, lost, mark, row_at

UPLOADING = row_at(3, upload_height=6, upload_hash=mark(6).hash)


def node(height, branch=b"main", **changes):
    usual = {"seen_height": height, "is_backup": False, "has_had_mirror": True, "promote": False}
    return Candidate(height, chain_to(height, branch), **(usual | changes))


def test_nothing_is_allowed_unless_the_operator_says_so():
    assert Consent() == Consent(False, False, None, False)


def test_a_sound_mirror_bars_nobody():
    row = row_at(3, upload_height=3, upload_hash=b"of an earlier node")
    assert halted(row, node(3)) is None and missing_blocks(row, node(3, is_backup=True)) is None


def test_a_loss_needs_both_promote_and_the_blocks():
    assert halted(lost(3, 6), node(6, promote=True)) is None
    assert "This node has them" in halted(lost(3, 6), node(6))
    assert "give up 1 block," in halted(lost(3, 6), node(5, promote=True))


@pytest.mark.parametrize("change", [{"place": "elsewhere"}, {"retired_by": "ticket"}])
def test_promote_ends_no_other_halt(change):
    assert "halted" in halted(lost(3, 6, **change), node(6, promote=True))


@pytest.mark.parametrize(
    ("is_backup", "has_had_mirror", "why"),
    [(True, False, "is a backup"), (False, True, "has used a mirror"), (True, True, "has used")],
)
def test_only_the_original_fills_an_empty_mirror_unasked(is_backup, has_had_mirror, why):
    labels = {"is_backup": is_backup, "has_had_mirror": has_had_mirror}
    assert why in missing_blocks(EMPTY, node(6, **labels))
    assert missing_blocks(EMPTY, node(6, promote=True, **labels)) is None
    assert missing_blocks(EMPTY, node(6, has_had_mirror=False)) is None


@pytest.mark.parametrize("promote", [False, True])
def test_an_upload_is_finished_only_by_a_node_with_the_uploader_s_very_block(promote):
    for has_it in (node(6, promote=promote), node(9, promote=promote)):
        assert missing_blocks(UPLOADING, has_it) is None
    for lacks_it in (node(5, promote=promote), node(6, b"other", promote=promote)):
        assert "upload its 6 blocks, and must finish" in missing_blocks(UPLOADING, lacks_it)


@pytest.mark.parametrize("doubt", [{"is_backup": True}, {"seen_height": 7}])
def test_a_node_that_may_lack_later_blocks_finishes_an_upload_only_with_promote(doubt):
    assert "must finish first" in missing_blocks(UPLOADING, node(6, **doubt))
    assert missing_blocks(UPLOADING, node(6, promote=True, **doubt)) is None


def test_promote_lapses_only_at_a_complete_mirror_with_nothing_missing():
    assert lacks_nothing(row_at(3, upload_height=3))
    assert not any(map(lacks_nothing, [EMPTY, UPLOADING, row_at(3, upload_height=4), lost(3, 6)]))


@pytest.mark.parametrize(
    ("now", "words"),
    [(1061, "60 seconds ahead of"), (939, "60 seconds behind"), (1091, "2 minutes ahead of")],
)
def test_the_clocks_may_differ_by_a_minute(now, words):
    row = row_at(3, clock_seconds=1000)
    assert wrong_clock(row, 940) is None and wrong_clock(row, 1060) is None
    assert f"is about {words} the database's" in wrong_clock(row, now)
