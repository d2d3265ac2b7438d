"""Looks for blocks that were deleted from the middle of a mirror, and puts them back if asked.

The lease's row names only the newest block. Without this check, nothing would notice such a gap
until a node's disk was lost and the blocks were needed.
"""

import logging

from trio.to_thread import run_sync

from chain.text.display import counted
from node.mirror.history import missing_block, page_of
from node.mirror.row import LeaseRow
from node.mirror.tables import Tables
from node.store.chain_store import Store

HEIGHTS_PER_COUNT = 100_000  # So that one statement stays far below its deadline.

log = logging.getLogger(__name__)


class GapCheck:
    """One check of a whole mirror, in steps, so that the node can watch the lease in between."""

    def __init__(self, tables: Tables, store: Store) -> None:
        self.is_done = False
        self._tables = tables
        self._store = store
        self._checked_height = 0

    async def step(self, row: LeaseRow, may_put_back: bool) -> None:
        """Checks the next heights. Raises `NodeError` at a gap that it may not or cannot fill."""
        end = min(self._checked_height + HEIGHTS_PER_COUNT, row.height)
        gaps = await run_sync(self._tables.gaps_in, range(self._checked_height + 1, end + 1))
        if gaps and not (may_put_back and gaps[-1] <= self._store.tip_height()):
            raise await run_sync(missing_block, self._tables, row, gaps[0])
        while gaps:
            page = page_of(self._store, gaps)
            await run_sync(self._tables.put_back, row, page)
            log.info("Put back %s from height %d.", counted(len(page), "missing block"), gaps[0])
            del gaps[: len(page)]
        self._checked_height, self.is_done = end, end == row.height
