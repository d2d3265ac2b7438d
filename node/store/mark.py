"""The mark is a small file beside the database that names the newest block that was synced.

SQLite treats a damaged or missing write-ahead log as one that was never written, so it can lose
the newest blocks with no error. Comparing the store with the mark reveals that loss.
"""

import os
import re
from pathlib import Path
from zlib import crc32

from msgspec import Struct

from chain.block import SignedHeader
from chain.text.display import counted
from node.errors import NodeError
from node.store.chain_store import Store

_LINE = re.compile(rb"(lull mark 1 ([0-9]{20}) ([0-9a-f]{64})) ([0-9a-f]{8})\n")


class Mark(Struct, frozen=True, order=True):
    """The name of one block. Marks sort by height."""

    height: int
    hash: bytes


class MarkWriter:
    """This overwrites the mark after each commit. It never syncs, as an old mark is still true."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)

    def write(self, synced: SignedHeader) -> None:
        os.pwrite(self._descriptor, mark_line(synced), 0)

    def close(self) -> None:
        os.close(self._descriptor)


def mark_line(synced: SignedHeader) -> bytes:
    text = b"lull mark 1 %020d %b" % (synced.header.height, synced.hash.hex().encode())
    return b"%b %08x\n" % (text, crc32(text))


def read_mark(path: Path) -> Mark | None:
    """Returns the mark, or None if the file is missing or half written.

    Read the mark before opening the store. In the other order, a running node could commit in
    between, and a sound store would seem to be behind.
    """
    try:
        found = _LINE.match(path.read_bytes())
    except FileNotFoundError:
        return None
    if not found or crc32(found[1]) != int(found[4], 16):
        return None
    return Mark(int(found[2]), bytes.fromhex(found[3].decode()))


def has_block(store: Store, mark: Mark) -> bool:
    return shortfall(store, mark) is None


def check_not_behind(store: Store, mark: Mark) -> None:
    if fault := shortfall(store, mark):
        raise NodeError(
            f"The store is behind its mark: {fault}, and payments that were final may be gone. Its "
            "write-ahead log was damaged or deleted, or an old copy was put in its place. If no "
            "better copy exists, accept the loss with `lull-node start --promote`, as for a "
            "restore."
        )


def shortfall(store: Store, mark: Mark) -> str | None:
    """Returns words for what the store has lost, or None if it has the block in the mark."""
    if (tip_height := store.tip_height()) < mark.height:
        lost = f"{counted(mark.height - tip_height, 'block')} that it had synced"
        return f"it ends at height {tip_height:,} of {mark.height:,}, so it has lost {lost}"
    if store.header(mark.height).hash != mark.hash:
        return f"its block {mark.height:,} is not the one that it had synced"
    return None
