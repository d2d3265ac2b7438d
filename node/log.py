"""The node's log. It never waits for its reader, since payments would wait with it."""

import logging
import os
import select
from contextlib import suppress

from chain.display import counted

_STANDARD_ERROR = 2


class DroppingHandler(logging.Handler):
    """Writes to a descriptor what it can take at once, and counts the lines that it cannot."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.dropped_lines = self._unreported = 0
        self._descriptor = descriptor
        # A terminal may promise room that it lacks, and its flags are shared with the shell.
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY
            self._descriptor = os.open(os.ttyname(descriptor), flags)

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if self._unreported:
            notice = f"The log was full, and lost {counted(self._unreported, 'line')}."
            self._unreported = 0 if self._write(notice) else self._unreported
        if not self._write(text):
            self.dropped_lines += (lines := text.count("\n") + 1)
            self._unreported += lines

    def _write(self, text: str) -> bool:
        # A pipe that is ready has room for this much, so the write cannot block.
        data = text.encode(errors="backslashreplace")[: select.PIPE_BUF - 1] + b"\n"
        try:
            is_ready = select.select([], [self._descriptor], [], 0)[1]
            return bool(is_ready) and os.write(self._descriptor, data) == len(data)
        except OSError:
            return False


def start_logging() -> None:
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # Never shown.
    logging.basicConfig(level="INFO", handlers=[DroppingHandler(_STANDARD_ERROR)])


def dropped_lines() -> int:
    handlers = logging.root.handlers
    return sum(each.dropped_lines for each in handlers if isinstance(each, DroppingHandler))
