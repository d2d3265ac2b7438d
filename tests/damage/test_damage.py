import pytest

from node.store import database, directory
from tests.damage.oracle import Wrong
from tests.damage.scene import build
from tests.damage.trials import try_damage
from wallet.journal import lines
from wallet.journal.log import Log


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return build(tmp_path_factory.mktemp("scene"))


def test_a_quick_set_of_trials(scene, tmp_path):
    endings = {try_damage(scene, tmp_path / "trial", seed)[1] for seed in range(40)}
    assert len(endings) >= 5 and "right answers" in endings


def skip_page_checksums(monkeypatch):
    def connect(*arguments):
        db = real(*arguments)
        db.pragma("checksum_verification", "OFF")
        return db

    real = database._connect
    monkeypatch.setattr(database, "_connect", connect)


def ignore_the_mark(monkeypatch):
    monkeypatch.setattr(directory, "check_not_behind", lambda *arguments: None)


def skip_damaged_lines(monkeypatch):
    def parse(raw):
        return line if (line := real(raw)) and line.data else None

    real = lines._parse
    monkeypatch.setattr(lines, "_parse", parse)


def ignore_the_journal_s_mark(monkeypatch):
    monkeypatch.setattr(Log, "is_cut_short", lambda log: False)


@pytest.mark.parametrize(
    "plant", [skip_page_checksums, ignore_the_mark, skip_damaged_lines, ignore_the_journal_s_mark]
)
@pytest.mark.slow
def test_a_planted_bug_is_caught_and_its_seed_is_printed(scene, tmp_path, monkeypatch, plant):
    plant(monkeypatch)
    with pytest.raises((Wrong, ExceptionGroup), match=r"make damage ARGS='--seed \d+'") as caught:
        for seed in range(500):
            try_damage(scene, tmp_path / "trial", seed)
    assert caught.type is Wrong or caught.value.subgroup(Wrong)
