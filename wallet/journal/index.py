"""An index holds the few lines of the journal that still matter for one question.

It is a pure function of the log, so any process may save it, and a saved copy that is missing or
damaged is simply made again. A reader loads that copy, and then reads only what came after it.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from re import Pattern
from zlib import crc32

import msgspec
from msgspec import Struct

from wallet.files import write_whole
from wallet.journal.lines import Line, joined, line_of, parse_lines, pattern_of
from wallet.journal.log import Log, Position, Replaced

SAVE_BYTES = 2**19  # How far the log grows between two saves of a small index.

LinesById = dict[str, tuple[Line, ...]]
Rule = Callable[[LinesById, Line], None]

_EVERY_LINE = pattern_of()


class _Header(Struct):
    position: Position
    length: int
    crc: int


class Index:
    """The lines that `rule` keeps. A rule adds one line, and removes those that it supersedes.

    The lines in memory are replaced and never changed, so threads share them without a lock.
    """

    def __init__(self, log: Log, path: Path, pattern: Pattern[bytes], rule: Rule) -> None:
        self._log = log
        self._path = path
        self._pattern = pattern
        self._rule = rule
        self.forget()

    def forget(self) -> None:
        self._known: tuple[Position, LinesById] = Position(), {}

    @property
    def last_read(self) -> Mapping[str, tuple[Line, ...]]:
        return self._known[1]

    def read(self) -> Mapping[str, tuple[Line, ...]]:
        """Returns the index's current lines by id, oldest first."""
        (position, lines), end = self._known, self._log.size()
        if end == position.offset:
            return lines
        if end - position.offset > SAVE_BYTES:
            position, lines = self._load(after=position.offset) or self._known
        try:
            self._known = self._catch_up(position, lines, end)
        except Replaced:
            self._known = self._catch_up(position := Position(), {}, end)
            self._save()
        if end - position.offset > 2 * SAVE_BYTES and self._is_due():
            self._save()  # The process that should have saved it did not.
        return self._known[1]

    def save_if_due(self) -> None:
        """Saves it once the log has grown by more than its size, so saving costs O(1) a line."""
        if self._is_due():
            self.read()
            self._save()

    def _is_due(self) -> bool:
        if not (saved := self._saved(with_lines=False)):
            return True
        return self._log.size() - saved[0].position.offset > max(SAVE_BYTES / 2, saved[0].length)

    def _catch_up(
        self, position: Position, lines: LinesById, end: int
    ) -> tuple[Position, LinesById]:
        lines = dict(lines)
        for piece, position in self._log.read(position, end):  # noqa: B007, B020
            for line in parse_lines(piece, self._pattern):
                self._rule(lines, line)
        return position, lines

    def _load(self, after: int) -> tuple[Position, LinesById] | None:
        if not ((saved := self._saved(with_lines=False)) and saved[0].position.offset > after):
            return None
        if not ((saved := self._saved(with_lines=True)) and crc32(saved[1]) == saved[0].crc):
            with suppress(OSError):
                self._path.unlink()
            return None
        lines: LinesById = {}
        for line in parse_lines(saved[1], _EVERY_LINE):
            self._rule(lines, line)
        return saved[0].position, lines

    def _saved(self, with_lines: bool) -> tuple[_Header, bytes] | None:
        with suppress(OSError), self._path.open("rb") as file:
            first = next(parse_lines(b"\n" + file.readline(1000), _EVERY_LINE), None)
            if first and first.data:
                header = msgspec.json.decode(first.data, type=_Header)
                return header, file.read() if with_lines else b""
        return None

    def _save(self) -> None:
        position, lines = self._known
        data = joined(line.raw for held in lines.values() for line in held)
        header = line_of("index", "-", _Header(position, len(data), crc32(data)))
        with suppress(OSError):
            if position.offset:
                write_whole(self._path, [header, b"\n", data], overwrite=True, is_synced=False)
