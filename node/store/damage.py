"""Errors that say where a store is damaged, and how to repair it."""

import logging
from collections import deque
from pathlib import Path

import apsw

from chain.text.display import printable
from node.errors import NodeError, Refusal

ASK_VERIFY = "`lull-node verify` tells whether `lull-node rebuild` will mend it, or only a backup."
REBUILD = "The blocks are sound, so stop the node and run `lull-node rebuild`."
RESTORE = "A block cannot be made again, so restore a backup."
RESET = (
    "This is a dev chain. If you have changed one of Lull's rules, its old blocks no longer fit. "
    "Begin a new one with `lull-node start --dev --reset`."
)
AFTER_A_BAD_WAL = "Stop the node. `lull-node verify` then tells whether any block is lost."

STORE_FAILURES = (apsw.Error, OSError, NodeError)

# SQLite tells which page failed its checksum only to its log, just before the error.
_last_bad_page: deque[str] = deque(maxlen=1)


class Damaged(NodeError):
    """Raised when the store is corrupt. `fault` says where, and `remedy` what to do."""

    def __init__(self, fault: str, remedy: str = ASK_VERIFY) -> None:
        super().__init__(f"The store is damaged {fault}. {remedy}")
        self.fault = fault
        self.remedy = remedy


def note_bad_page(path: Path, page: int) -> None:
    _last_bad_page.append(f"at page {page:,} of {path}, which fails its checksum")


def take_bad_page() -> str | None:
    """Returns, only once, a description of the page that last failed its checksum."""
    return _last_bad_page.pop() if _last_bad_page else None


def explained(error: Exception) -> Exception:
    """Returns `Damaged` for an SQLite error that means corruption, and any other unchanged."""
    if getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_DATA:
        return Damaged(take_bad_page() or "in a page, which fails its checksum")
    if isinstance(error, apsw.CorruptError | apsw.NotADBError | apsw.SQLError):
        return unreadable(error)
    return error


def unreadable(error: Exception) -> Damaged:
    return Damaged(f"in its file, which cannot be read ({error})")


def store_failed(error: Exception) -> Refusal:
    """Logs the cause for the operator, and returns a refusal that does not reveal it."""
    logging.getLogger(__name__).error("A request failed. %s", printable(str(explained(error))))
    detail = "The node's store failed. Its log says why, and how to repair it."
    return Refusal("storage_failed", detail)
