"""The journal of a stateless client, which keeps in memory only its pins and unsettled payments."""

import threading
from collections.abc import Iterator, Sequence

from wallet.journal import rules
from wallet.journal.index import SAVE_BYTES, LinesById
from wallet.journal.lines import Line, joined, parse_lines
from wallet.journal.protocol import Lines
from wallet.journal.records import LEFT
from wallet.remote.runtime import Runtime


class MemoryJournal:
    """A `Journal` with no file. It applies the indexes' rules to each line, and then drops it."""

    def __init__(self, chain_id: bytes, runtime: Runtime) -> None:
        self.chain_id, self.runtime, self.identity = chain_id, runtime, object()
        self.name = "this client's memory"
        self.has_grown = False
        self._head_lines: LinesById = {}
        self._unsettled_lines: LinesById = {}
        self._size = 0

    @property
    def has_left_payments(self) -> bool:
        return LEFT in self._head_lines

    def head(self) -> Lines:
        return self._head_lines

    def unsettled(self) -> Lines:
        return self._unsettled_lines.copy()

    def verdicts(self) -> Lines:
        return {}

    def scan(self, *kinds: str) -> Iterator[Line]:
        return iter(())

    def append(self, lines: Sequence[bytes]) -> None:
        if not lines:
            return
        # Each process makes its own lock, since one inherited through a fork could stay held.
        with self.runtime.shared().setdefault(MemoryJournal, threading.Lock()):
            head = self._head_lines.copy()  # Readers take no lock, and must never see no pin.
            for line in parse_lines(data := joined(lines), rules.UNSETTLED_LINES):
                rules.keep_head(head, line)
                rules.keep_unsettled(self._unsettled_lines, line)
            self._head_lines = head
            sweeps_due, self._size = divmod(self._size + len(data), SAVE_BYTES)
            self.has_grown |= bool(sweeps_due)

    async def append_synced(self, lines: Sequence[bytes]) -> None:
        self.append(lines)

    def flush(self) -> None:
        pass

    def save_indexes(self) -> None:
        self.has_grown = False

    def close(self) -> None:
        pass
