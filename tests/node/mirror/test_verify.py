"""`lull-node verify --mirror`."""

import pytest
import trio

from tests.node.mirror.nodes import A, B, lose_blocks_above, pay_with_mirror, pay_without_mirror
from tests.support.ledgers import create_ledger
from tests.support.postgres import PASSWORD


@pytest.fixture
def verify(a_chain_and_its_backup, commands):
    """The mirror and A have six blocks, and B has none."""
    trio.run(pay_with_mirror, A, range(2))
    return lambda path, code=1: commands.node(f"verify {path} --mirror", code=code).text


def test_a_sound_mirror_passes_also_against_an_older_backup_and_is_not_changed(verify, postgres):
    before = postgres.run("SELECT xmin::text, * FROM lull_lease")
    for path in (A, B):
        assert "postgres to height 6, with the same blocks" in verify(path, code=0)
    assert postgres.run("SELECT xmin::text, * FROM lull_lease") == before


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ("TRUNCATE lull_blocks", "at height 1: the block is missing"),
        ("DELETE FROM lull_blocks WHERE height = 4", "at height 4: the block is missing"),
        ("DELETE FROM lull_blocks WHERE height = 6", "at height 6: the block is missing"),
        ("UPDATE lull_blocks SET hash = 'x' WHERE height = 2", "at height 2: the block does not"),
        (
            "UPDATE lull_blocks SET block = set_byte(block, 300, get_byte(block, 300) # 1) "
            "WHERE height = 4",
            "is damaged at height 4",
        ),
        ("UPDATE lull_lease SET upload_height = 9", "upload of 9 is not complete"),
        ("UPDATE lull_lease SET home = 'elsewhere'", "because it is a copy"),
        ("DROP TABLE lull_blocks, lull_lease", "is empty"),
    ],
)
def test_harm_is_named(verify, postgres, harm, words):
    postgres.run(harm)
    assert words in verify(A)


def test_a_mirror_that_is_behind_or_of_another_history_fails_and_is_not_halted(verify, postgres):
    postgres.run("UPDATE lull_lease SET hash = 'x'")
    assert "at height 6: the block does not have the hash" in verify(B)
    lose_blocks_above(postgres, 3)
    assert "has lost the later ones: this directory has 6" in verify(A)
    assert "holds another chain" in verify(create_ledger(A.with_name("other")))
    (B / "BACKUP").unlink()
    trio.run(pay_without_mirror, B, [0])
    assert "differs from this directory at height 1." in verify(B)
    assert postgres.run("SELECT missing FROM lull_lease") == [([],)]


def test_it_says_what_it_needs(verify, postgres, commands, monkeypatch):
    commands.node("export --data a --out file")
    assert "not with an export" in verify("file", code=2)
    monkeypatch.setenv("LULL_MIRROR", postgres.url.replace(PASSWORD, "wrong"))
    assert "password authentication failed" in verify(A)
    monkeypatch.delenv("LULL_MIRROR")
    assert "No mirror is set" in verify(A, code=2)
