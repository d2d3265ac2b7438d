"""The journal in a *home*, which is the wallet's directory. A home has one for each chain.

The journal takes no lock, because a process that froze while holding one would block the process
that takes over.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wallet.errors import BadInput
from wallet.files import newer_format, write_whole
from wallet.journal import rules
from wallet.journal.index import SAVE_BYTES, Index
from wallet.journal.lines import UNREADABLE, Line, joined, line_of, parse_lines, pattern_of
from wallet.journal.log import Log, Position
from wallet.journal.protocol import Lines
from wallet.journal.records import DAMAGED, FORMAT, FORMAT_VERSION, LEFT, NOTICE_FILE
from wallet.remote.runtime import Runtime

_BATCH_LINES = 16  # Signing this many has already blocked the event loop for a millisecond.
_CHAIN_ID = "[0-9a-f]" * 64


class FileJournal:
    """A `Journal` that every process of a home shares."""

    def __init__(self, home: Path, chain_id: bytes, runtime: Runtime) -> None:
        self.home, self.chain_id, self.runtime = home, chain_id, runtime
        self.directory = directory = home / "journal" / chain_id.hex()
        self.log = log = Log(directory)
        self.name = log.path
        self.identity: object = log.path
        self.has_grown = False
        self._head = Index(log, directory / "head.index", rules.HEAD_LINES, rules.keep_head)
        self._unsettled = Index(
            log, directory / "unsettled.index", rules.UNSETTLED_LINES, rules.keep_unsettled
        )
        self._verdicts = Index(
            log, directory / "verdicts.index", rules.VERDICT_LINES, rules.keep_verdicts
        )
        self._is_imported = self._is_checked = False

    def head(self) -> Lines:
        head = self._read(self._head)
        if (version := _version_in(head)) > FORMAT_VERSION:
            raise newer_format(Path(self.log.path), version, FORMAT_VERSION)
        return head

    @property
    def has_left_payments(self) -> bool:
        return LEFT in self._head.last_read

    def unsettled(self) -> Lines:
        self.head()
        lines = self._read(self._unsettled)
        if self.log.is_cut_short():
            return {UNREADABLE: (Line(DAMAGED, UNREADABLE, None, b""),), **lines}
        return lines

    def verdicts(self) -> Lines:
        return self._read(self._verdicts)

    def scan(self, *kinds: str) -> Iterator[Line]:
        self.head()
        with using_home(self.home):
            for piece, _ in self.log.read(Position(), self.log.size()):
                yield from parse_lines(piece, pattern_of(*kinds))

    def append(self, lines: Sequence[bytes]) -> None:
        self._append(lines, is_synced=False)

    async def append_synced(self, lines: Sequence[bytes]) -> None:
        if lines:
            is_batch = len(lines) >= _BATCH_LINES
            offload = self.runtime.offload_urgent if is_batch else self.runtime.offload
            await offload(lambda: self._append(lines, is_synced=True))

    def flush(self) -> None:
        self.log.flush()

    def save_indexes(self) -> None:
        self.has_grown = False
        with suppress(OSError):
            for index in (self._head, self._unsettled, self._verdicts):
                index.save_if_due()

    def close(self) -> None:
        with suppress(OSError):  # A line that is lost leaves a payment in doubt, and no worse.
            self.log.flush()
        if self.has_grown:
            self.save_indexes()
        for index in (self._head, self._unsettled, self._verdicts):
            index.forget()

    def _read(self, index: Index) -> Lines:
        try:
            if not self._is_imported:
                self._create(even_if_empty=False)
            return index.read()
        except OSError as error:
            raise home_error(self.home, error) from None

    def _append(self, lines: Sequence[bytes], is_synced: bool) -> None:
        if not lines:
            return
        try:
            if not self._is_checked:
                self._check()
            try:
                end = self.log.append(data := joined(lines), is_synced)
            except FileNotFoundError:  # It was deleted meanwhile.
                self._check()
                end = self.log.append(data, is_synced)
        except OSError as error:
            raise home_error(self.home, error) from None
        # Of all the processes that append, just one crosses each of these boundaries.
        self.has_grown |= end // SAVE_BYTES > (end - len(data)) // SAVE_BYTES

    def _check(self) -> None:
        """Makes sure that the log exists, and is ready for this version's lines."""
        self._create(even_if_empty=True)
        head, lines = self.head(), []
        if self.log.is_cut_short():  # Later appends would hide that.
            lines.append(line_of(DAMAGED, UNREADABLE))
        if _version_in(head) < FORMAT_VERSION:  # An older Lull would misread what follows.
            lines.append(line_of(FORMAT, "-", FORMAT_VERSION))
        if lines:
            self.log.append(joined(lines), is_synced=True)
        self._is_checked = True

    def _create(self, even_if_empty: bool) -> None:
        """Creates the log, with an older Lull's records. If processes race, only one succeeds."""
        if not Path(self.log.path).exists():
            if _has_older_files(self.home, self.chain_id):
                self._import_older_files()
            elif even_if_empty:
                self._write_new_log(())
        self._is_imported = True

    def _import_older_files(self) -> None:
        from wallet.journal import upgrade  # Most homes never need it.

        self._write_new_log(upgrade.older_lines(self.home, self.chain_id))
        upgrade.move_doubts(self.home, self.chain_id, commands_in(self.home, self.chain_id))
        upgrade.shut_out_older_versions(self.home, self.chain_id)

    def _write_new_log(self, lines: Iterable[bytes]) -> None:
        first = joined([line_of(FORMAT, "-", FORMAT_VERSION)])
        with suppress(FileExistsError):
            pieces = (b"%b\n" % line for line in lines)
            write_whole(Path(self.log.path), itertools.chain([first], pieces))


def _has_older_files(home: Path, chain_id: bytes) -> bool:
    name = chain_id.hex()
    paths = home / "outbox" / name, home / "pins" / name, home / "paid" / f"{name}.jsonl"
    return any(path.exists() for path in paths) and not (paths[0] / NOTICE_FILE).exists()


def _version_in(head: Lines) -> int:
    lines = head.get(FORMAT)
    return int(lines[0].data or 0) if lines else 0


def commands_in(home: Path, chain_id: bytes) -> Path:
    """Returns the directory in which `RepeatGuard` keeps its files."""
    return home / "journal" / chain_id.hex() / "commands"


def all_journals(home: Path, runtime: Runtime) -> list[FileJournal]:
    """Returns the journal of each chain that this home has used, even with an older Lull."""
    folders = (home / name for name in ("journal", "outbox", "pins"))
    chains = {path.name for folder in folders for path in folder.glob(_CHAIN_ID)}
    return [FileJournal(home, bytes.fromhex(name), runtime) for name in sorted(chains)]


@contextmanager
def using_home(home: Path) -> Iterator[None]:
    """Turns a file error into `BadInput` with the code `file_error`."""
    try:
        yield
    except OSError as error:
        raise home_error(home, error) from None


def home_error(home: Path, error: OSError) -> BadInput:
    words = f"The wallet cannot use its home, {home}: {error.strerror}."
    return BadInput(words, code="file_error")
