"""The node's log. It drops lines rather than wait for a slow reader, which would delay payments."""

import logging
import os
import select
from contextlib import suppress

from chain.text.display import counted

_STANDARD_ERROR = 2


class DroppingHandler(logging.Handler):
    """A log handler that never blocks. It drops and counts the lines that it cannot write."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.dropped_lines = self._unreported = 0
        self._descriptor = descriptor
        # A terminal can block even when `select` says that it is ready. Open it again, since making
        # the inherited descriptor non-blocking would affect the shell too.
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
