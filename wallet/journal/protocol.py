"""What the wallet needs of a journal. `FileJournal` and `MemoryJournal` both provide it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from wallet.journal.lines import Line
from wallet.remote.runtime import Runtime

Lines = Mapping[str, tuple[Line, ...]]


class Journal(Protocol):
    """A log of lines, with three indexes. A file error raises `BadInput` (`file_error`)."""

    chain_id: bytes
    runtime: Runtime
    name: str  # What a message calls it.
    identity: object  # Equal for two objects that append to the same log.
    has_grown: bool  # It has grown a lot since its indexes were saved, so a sweep is due.

    @property
    def has_left_payments(self) -> bool:
        """Whether, as of the last `head`, a caller had stopped waiting before its verdict."""

    def head(self) -> Lines:
        """Returns the few lines that every payment reads, such as the pins."""

    def unsettled(self) -> Lines:
        """Returns the lines of each instruction with no verdict, by its id.

        Damage that could belong to any instruction is listed under `UNREADABLE`.
        """

    def verdicts(self) -> Lines:
        """Returns the latest lines of each payment that has failed, or was once in doubt."""

    def scan(self, *kinds: str) -> Iterator[Line]:
        """Yields the lines of these kinds, or all lines, oldest first. It reads the whole log."""

    def append(self, lines: Sequence[bytes]) -> None:
        """Appends with no sync. Other readers see the lines at once."""

    async def append_synced(self, lines: Sequence[bytes]) -> None:
        """Appends, and returns once the lines would outlast a power cut."""

    def flush(self) -> None:
        """Syncs what `append` has written."""

    def save_indexes(self) -> None:
        """Saves the indexes, so that the next reader need not go through the whole log."""

    def close(self) -> None:
        """Syncs what it can, and frees its caches. It may be used again."""
