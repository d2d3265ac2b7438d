"""Each file of an older home becomes the right lines, whatever has happened to it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.vectors import SAMPLES
from wallet.journal import records as kinds
from wallet.journal import upgrade
from wallet.journal.lines import joined, parse_lines, pattern_of
from wallet.journal.on_disk import FileJournal, _has_older_files
from wallet.remote.blocking import BLOCKING
from wallet.send import recorded
from wallet.send.reasons import Stage

SAMPLE = SAMPLES / "2-in-doubt"
NAME = (SAMPLE / "chain-id").read_text().strip()
CHAIN = bytes.fromhex(NAME)


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(SAMPLE / "home", tmp_path / "home", copy_function=shutil.copy)


def lines_in(home, *wanted):
    return list(parse_lines(joined(upgrade.older_lines(home, CHAIN)), pattern_of(*wanted)))


@pytest.mark.parametrize("kept", ["outbox", "pins", "paid"])
def test_any_one_folder_makes_a_home_an_older_one(home, kept):
    for folder in {"outbox", "pins", "paid"} - {kept}:
        shutil.rmtree(home / folder)
    assert _has_older_files(home, CHAIN)
    assert not _has_older_files(home, bytes(32))


def test_an_upgraded_home_shows_older_versions_a_format_that_they_refuse(home):
    before = set(home.glob("outbox/*/*"))
    upgrade.shut_out_older_versions(home, CHAIN)
    (notice,) = set(home.glob("outbox/*/*")) - before
    assert json.loads(notice.read_text()) == {"version": kinds.FORMAT_VERSION}
    assert not _has_older_files(home, CHAIN)


def test_a_doubt_that_another_process_moves_first_is_moved_once(home, monkeypatch):
    (doubt,), read = home.glob("outbox/*/doubts/*"), Path.read_bytes
    moved = home / "commands" / f"{doubt.name}-{doubt.read_text()}"

    def read_as_the_other_moves_it(path):
        key = read(path)
        monkeypatch.setattr(Path, "read_bytes", read)
        upgrade.move_doubts(home, CHAIN, moved.parent)
        return key

    monkeypatch.setattr(Path, "read_bytes", read_as_the_other_moves_it)
    upgrade.move_doubts(home, CHAIN, moved.parent)
    assert [*moved.parent.iterdir()] == [moved]


def test_decisions_and_pins_are_carried_over(home):
    assert [kinds.decision_in(line) for line in lines_in(home, kinds.DECIDED)] == ["cancelled"]
    notes = [json.loads(line.data)["note"] for line in lines_in(home, kinds.PIN)]
    assert notes == [path.read_text() for path in home.glob("pins/*/*.note")] != []


def test_what_was_once_in_doubt_is_carried_over_as_found(home):
    paid = [line.id for line in lines_in(home, kinds.PAID)]
    (folder := home / "paid/once-in-doubt").mkdir()
    (home / f"paid/{NAME}.jsonl").rename(folder / f"{NAME}.jsonl")
    assert [line.id for line in lines_in(home, kinds.FOUND)] == paid != []


def test_each_doubt_keeps_its_reason_and_whether_anyone_may_send_it(home):
    entries = recorded.unsettled(FileJournal(home, CHAIN, BLOCKING))
    known = {at.instruction.key: (at.is_left, at.reason, at.is_in_a_file) for at in entries}
    assert known["in-a-file"] == (True, Stage.SIGNED, True)
    assert known["never-arrived"] == (True, Stage.REPLY_LOST, False)


@pytest.mark.parametrize(
    ("harm", "left"),
    [
        pytest.param(lambda line: line.replace(b'"length":1', b'"length":9'), "cancel", id="sound"),
        pytest.param(lambda line: line[:-5], None, id="torn"),
        pytest.param(lambda line: line[:-1], None, id="torn at its last byte"),
        pytest.param(lambda line: line.replace(b"never", b"nevor"), "damage", id="damaged"),
    ],
)
def test_a_torn_line_is_skipped_and_a_damaged_one_leaves_a_trace(home, harm, left):
    path = home / f"paid/{NAME}.jsonl"
    (cancel,) = (line for line in path.read_bytes().splitlines() if b'"never"' in line)
    path.write_bytes(harm(cancel) + b"\n")
    found = [(line.kind, line.id == "-") for line in lines_in(home, *kinds.MADE)]
    traces = {"cancel": [(kinds.CANCELLED, False)], "damage": [(kinds.PAID, True)], None: []}
    assert found == traces[left]
