"""The wallet's append-only record of one chain: its attempts, their results and its pins.

A *home* is the wallet's directory, and has one journal for each chain. The journal lets the wallet
ask about an attempt after a crash. Only the chain decides whether that attempt paid.

The journal takes no lock, because a process that froze while holding one would block the process
that takes over.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wallet.errors import BadInput
from wallet.files import newer_format, write_whole
from wallet.journal import rules
from wallet.journal.index import SAVE_BYTES, Index
from wallet.journal.lines import UNREADABLE, Line, joined, line_of, parse_lines, pattern_of
from wallet.journal.log import Log, Position
from wallet.journal.records import DAMAGED, FORMAT, FORMAT_VERSION, LEFT
from wallet.remote.runtime import Runtime

Lines = Mapping[str, tuple[Line, ...]]

_BATCH_LINES = 16  # Signing this many has already blocked the event loop for a millisecond.
_CHAIN_ID = "[0-9a-f]" * 64


class Journal:
    """The log and its three indexes. A file error raises `BadInput` with the code `file_error`."""

    is_stateless = False

    def __init__(self, home: Path, chain_id: bytes, runtime: Runtime) -> None:
        self._home, self.chain_id, self.runtime = home, chain_id, runtime
        self.identity: object = home, chain_id  # Equal for two that append to the same file.
        self.directory = directory = home / "journal" / chain_id.hex()
        self.commands = directory / "commands"  # The files of `RepeatGuard`.
        self.log = log = Log(directory)
        self.has_grown = False  # This object's last append made the indexes due to be saved.
        self._head = Index(log, directory / "head.index", rules.HEAD_LINES, rules.keep_head)
        self._unsettled = Index(
            log, directory / "unsettled.index", rules.UNSETTLED_LINES, rules.keep_unsettled
        )
        self._verdicts = Index(
            log, directory / "verdicts.index", rules.VERDICT_LINES, rules.keep_verdicts
        )
        self._is_imported = self._is_checked = False

    @property
    def home(self) -> Path:
        return self._home

    def head(self) -> Lines:
        """Returns the lines that every payment reads: pins, undone cancels and a `LEFT` flag."""
        head = self._read(self._head)
        for line in head.get(FORMAT, ()):
            if line.data and (version := int(line.data)) > FORMAT_VERSION:
                raise newer_format(Path(self.log.path), version, FORMAT_VERSION)
        return head

    @property
    def has_left_payments(self) -> bool:
        """Whether, as of the last `head`, a caller had stopped waiting before its verdict."""
        return LEFT in self._head.last_read

    def unsettled(self) -> Lines:
        """Returns the lines of each payment with no verdict, by id.

        Damage that could belong to any payment is listed under `UNREADABLE`.
        """
        self.head()
        lines = self._read(self._unsettled)
        if self.log.is_cut_short():
            return {UNREADABLE: (Line(DAMAGED, UNREADABLE, None, b""),), **lines}
        return lines

    def verdicts(self) -> Lines:
        """Returns the latest lines of each payment that has failed, or was once in doubt."""
        return self._read(self._verdicts)

    def scan(self, *kinds: str) -> Iterator[Line]:
        """Yields the lines of these kinds, or all lines, oldest first. It reads the whole log."""
        self.head()
        with using_home(self.home):
            for piece, _ in self.log.read(Position(), self.log.size()):
                yield from parse_lines(piece, pattern_of(*kinds))

    def append(self, lines: Sequence[bytes]) -> None:
        """Appends with no sync. Other processes see the lines at once."""
        self._append(lines, is_synced=False)

    async def append_synced(self, lines: Sequence[bytes]) -> None:
        """Appends, and returns once the lines are on the disk."""
        if lines:
            is_batch = len(lines) >= _BATCH_LINES
            offload = self.runtime.offload_urgent if is_batch else self.runtime.offload
            await offload(lambda: self._append(lines, is_synced=True))

    def save_indexes(self) -> None:
        self.has_grown = False
        with suppress(OSError):
            for index in (self._head, self._unsettled, self._verdicts):
                index.save_if_due()

    def close(self) -> None:
        """Syncs what is not synced yet, and frees the indexes. It may be used again."""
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
        """Makes sure that the log exists, and records any truncation before appends hide it."""
        self._create(even_if_empty=True)
        self.head()
        if self.log.is_cut_short():
            self.log.append(joined([line_of(DAMAGED, UNREADABLE)]), is_synced=True)
        self._is_checked = True

    def _create(self, even_if_empty: bool) -> None:
        """Creates the log, with an older Lull's records. If processes race, only one succeeds."""
        if not (path := Path(self.log.path)).exists():
            from wallet.journal import upgrade  # Needed once in a home's life.

            has_files = upgrade.has_older_files(self.home, self.chain_id)
            if has_files or even_if_empty:
                older = upgrade.older_lines(self.home, self.chain_id) if has_files else ()
                pieces = (b"%b\n" % line for line in older)
                first = joined([line_of(FORMAT, "-", FORMAT_VERSION)])
                with suppress(FileExistsError):
                    write_whole(path, itertools.chain([first], pieces))
            if has_files:
                upgrade.move_doubts(self.home, self.chain_id, self.commands)
                upgrade.shut_out_older_versions(self.home, self.chain_id)
        self._is_imported = True


def all_journals(home: Path, runtime: Runtime) -> list[Journal]:
    """Returns the journal of each chain that this home has used, even with an older Lull."""
    folders = (home / name for name in ("journal", "outbox", "pins"))
    chains = {path.name for folder in folders for path in folder.glob(_CHAIN_ID)}
    return [Journal(home, bytes.fromhex(name), runtime) for name in sorted(chains)]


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
