"""A saved index spares a reader the log, and is saved seldom enough to cost little."""

from pathlib import Path

import pytest

from wallet.journal import index
from wallet.journal.index import Index
from wallet.journal.lines import joined, line_of, pattern_of
from wallet.journal.log import Log

SAVE_BYTES = 4000


class Home:
    """A log, with an index of each id's last line. `applied` has the lines that its rule saw."""

    def __init__(self, directory):
        self.log, self.saved, self.applied = Log(directory), directory / "index", []
        Path(self.log.path).touch()

    def open(self):
        return Index(self.log, self.saved, pattern_of(), self._keep_the_last)

    def grow(self, size, identity="a"):
        self.log.append(joined([line_of("note", identity, "x" * size)]), is_synced=False)

    def is_saved_by(self, action):
        before = self.saved.exists() and self.saved.read_bytes()
        action()
        return before != (self.saved.exists() and self.saved.read_bytes())

    def _keep_the_last(self, lines, line):
        self.applied.append(line)
        lines[line.id] = (line,)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SAVE_BYTES", SAVE_BYTES)
    return Home(tmp_path)


def test_a_new_reader_loads_the_saved_lines_and_reads_only_what_came_after(home):
    for _ in range(50):
        home.grow(100)
    home.open().save_if_due()
    home.grow(1, "b")
    home.applied.clear()
    assert [*home.open().read()] == [line.id for line in home.applied] == ["a", "b"]


@pytest.mark.parametrize(
    ("kept", "growth", "is_due"), [(0, 0.4, False), (0, 0.6, True), (3, 2.9, False), (3, 3.1, True)]
)
def test_a_save_is_due_once_the_log_has_grown_by_more_than_it_would_write(
    home, kept, growth, is_due
):
    home.grow(kept * SAVE_BYTES)
    assert home.is_saved_by(home.open().save_if_due)
    home.grow(int(growth * SAVE_BYTES))
    assert home.is_saved_by(home.open().save_if_due) == is_due


@pytest.mark.parametrize(("growth", "saves"), [(1.9, False), (2.1, True)])
def test_a_reader_saves_only_when_the_writer_has_clearly_failed_to(home, growth, saves):
    home.grow(int(growth * SAVE_BYTES))
    assert home.is_saved_by(home.open().read) == saves
