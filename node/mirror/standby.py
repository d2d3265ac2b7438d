"""This module is what a node does while it is not active: it follows the mirror, and waits.

Calls to the database run in a thread, so that the node keeps answering 503 while one hangs.
"""

import time
from contextlib import suppress

import trio
from trio.to_thread import run_sync

from chain.display import printable
from chain.tip import BadBlock
from node.audit.export import decode_blocks, encode_stored_block
from node.audit.replay import Replayer, replaying
from node.consensus.clock import check_not_long_after
from node.mirror.database import MirrorError
from node.mirror.history import bad_block, check_same_history
from node.mirror.lease import Lease
from node.mirror.ledger import MirroredLedger
from node.mirror.role import Role
from node.mirror.tables import PAGE_BLOCKS, PAGE_BYTES, BlockRow, LeaseRow, Tables
from node.mirror.takeover import Consent, missing_blocks, wrong_clock
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.mark import Mark

POLL_SECONDS = 0.1  # LISTEN would spare the polling, but does not work behind a pooler.


class Standby:
    """This keeps a store in step with the mirror, and takes the lease when the rules allow."""

    def __init__(
        self,
        tables: Tables,
        directory: DataDirectory,
        store: Store,
        consent: Consent,
        mark: Mark | None,
    ) -> None:
        """`mark` is the directory's mark from before the store was opened, which rewrites it."""
        self.lease = Lease(tables)
        self.ledger = MirroredLedger(store, self.lease)
        self.role = Role(self.ledger)
        self._tables = tables
        self._directory = directory
        self._store = store
        self._consent = consent
        self._mark = mark
        self._seen_height = mark.height if mark else 0
        self._wal_has_commits = False

    async def wait_for_lease(self) -> None:
        """Returns once this node holds the lease, and it and the mirror have the same blocks.

        Raises `NodeError` if this directory can never use this mirror.
        """
        async with replaying(self.ledger.tip, self._store) as replayer:
            while not self.role.is_active:
                try:
                    await self._step(replayer)
                except MirrorError as error:
                    self._note_trouble(error)
                    await trio.sleep(POLL_SECONDS)

    async def step_down(self, error: Exception) -> None:
        """Makes an active node a standby again, and forgets the blocks that it did not commit."""
        self._note_trouble(error)
        with suppress(MirrorError):
            await run_sync(self.lease.release)
        self.ledger.reload()

    async def _step(self, replayer: Replayer) -> None:
        row = await run_sync(self._look)
        is_free = self.lease.observe(row)
        self.role.is_connected, self.role.mirror_height = True, row.height
        self._seen_height = max(self._seen_height, self._height, row.height)
        if row.is_complete and row.height == self._seen_height:
            self._consent.promote = False  # It was not needed, and must not excuse a later loss.
        if row.chain_id is not None:
            self._directory.note_mirror()
        if row.height > self._height:
            await self._catch_up(replayer, row)
            if row.height > self._height or is_free:
                return
        elif self._wal_has_commits:
            self._wal_has_commits = not self._store.checkpoint_wal()
        if not is_free:
            self.role.stand_by(f"It follows the active node, on {_host_of(row)}.")
        elif objection := self._objection(row):
            self.role.stand_by(f"It will not take the lease. {objection}")
        elif await self._take_over(row):
            return
        await trio.sleep(POLL_SECONDS)

    def _look(self) -> LeaseRow:
        self.lease.release()  # In case an earlier try did not get through.
        row = self._tables.read_row()
        check_same_history(self._tables, row, self._store, self._mark)
        return row

    async def _catch_up(self, replayer: Replayer, row: LeaseRow) -> None:
        """Verifies and stores one page of the mirror's blocks."""
        page = await run_sync(self._tables.read_page, self._height)
        try:
            if not page:
                raise BadBlock(self._height + 1, "the block is missing")
            with self._store.writing():
                await replayer.replay(decode_blocks(page, self._height + 1))
        except BadBlock as error:
            raise bad_block(self._tables, error) from None
        self.ledger.note_replayed()
        self._wal_has_commits = True
        if row.height > self._height:
            self.role.show_progress("catching up", self._height, row.height)

    def _objection(self, row: LeaseRow) -> str | None:
        seen_height, promote = self._seen_height, self._consent.promote
        loss = missing_blocks(row, self._store, self._directory, seen_height, promote)
        return loss or wrong_clock(row)

    async def _take_over(self, row: LeaseRow) -> bool:
        """Takes the lease, and uploads what the mirror lacks. Returns False if another was first.

        The take succeeds only if `row` is still current. So nothing is left to read after it, and
        the rules were checked against the very state that this node takes over.
        """
        newest = self.ledger.newest
        if not self._consent.accept_clock:
            check_not_long_after(newest.header.time_ms, time.time_ns() // 1_000_000)
        if not await run_sync(self.lease.take, row, newest):
            return False
        self._directory.note_mirror()
        self._directory.promote()
        uploaded = row.height
        while uploaded < self._height:
            self.role.show_progress("uploading its blocks", uploaded, self._height)
            await run_sync(self.lease.write, page := _page_above(self._store, uploaded))
            uploaded += len(page)
        self._consent, self._mark, self._seen_height = Consent(), None, 0
        self.role.activate(row.epoch + 1)
        return True

    def _note_trouble(self, error: Exception) -> None:
        self.role.is_connected = False
        self.role.stand_by(f"It cannot use the mirror at {self._tables.database.name}: {error}.")

    @property
    def _height(self) -> int:
        return self.ledger.newest.header.height


def _page_above(store: Store, height: int) -> list[BlockRow]:
    page, size = list[BlockRow](), 0
    for at in range(height + 1, min(height + PAGE_BLOCKS, store.tip_height()) + 1):
        page.append(BlockRow(store.header(at).hash, encode_stored_block(store, at)))
        if (size := size + len(page[-1].block)) >= PAGE_BYTES:
            break
    return page


def _host_of(row: LeaseRow) -> str:
    return printable((row.holder or "").rpartition(" ")[0])
