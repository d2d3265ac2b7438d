"""What a node does while it is not active: it follows the mirror, and waits.

Calls to the database run in a thread, so that the node keeps answering 503 while one hangs.
"""

import logging
import time
from functools import partial

import trio
from trio.to_thread import run_sync

from chain.text.display import printable
from chain.tip import BadBlock
from node.audit.export import decode_blocks
from node.audit.replay import Replayer, replaying
from node.consensus.clock import check_not_long_after
from node.mirror import halts, takeover, waits
from node.mirror.database import MirrorError
from node.mirror.gaps import GapCheck
from node.mirror.halts import Halt
from node.mirror.history import bad_block, missing_block, page_of, read_and_object
from node.mirror.lease import Lease
from node.mirror.ledger import MirroredLedger
from node.mirror.role import Role
from node.mirror.row import LeaseRow
from node.mirror.tables import Tables
from node.mirror.takeover import Candidate, Consent
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.mark import Mark, has_block

POLL_SECONDS = 0.1  # LISTEN would spare the polling, but does not work behind a pooler.

log = logging.getLogger(__name__)


class Standby:
    """Keeps a store in step with the mirror, and takes the lease when the rules allow."""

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
        self.has_left = False
        self._tables = tables
        self._directory = directory
        self._store = store
        self._has = partial(has_block, store)
        self._consent = consent
        self._mark = mark
        # The highest block that this node knows of. `--promote` accepts the loss of the marked one.
        self._seen = mark if mark and not consent.promote else self._newest
        self._objections = waits.ObjectionWait(tables.database.reconnect_seconds)
        self._backoff = waits.Backoff()
        self._gaps = GapCheck(tables, store)
        self._wal_has_commits = False

    async def wait_for_lease(self) -> None:
        """Returns once this node holds the lease, and it and the mirror have the same blocks.

        With consent to leave the mirror, it returns once it `has_left`. Raises `NodeError` if this
        directory can never use this mirror.
        """
        async with replaying(self.ledger.tip, self._store) as replayer:
            while not (self.role.is_active or self.has_left):
                try:
                    if await self._step(replayer):
                        continue
                except MirrorError as error:
                    self._note_trouble(error)
                await trio.sleep(POLL_SECONDS)

    def step_down(self, error: Exception) -> None:
        """Makes an active node a standby again, and forgets the blocks that it did not commit.

        It does not release the lease. If the mirror has lost blocks, that would invite another node
        to take over before this one has objected.
        """
        self._note_trouble(error)
        self.ledger.reload()
        self._backoff.note_failure(self._height)

    async def _step(self, replayer: Replayer) -> bool:
        """Reads the mirror, and does the next thing. Returns whether to go on without a pause."""
        row = await run_sync(read_and_object, self._tables, self._store, self._mark, self._seen)
        is_free = self.lease.observe(row)
        self._note(row)
        if self._consent.leave_mirror and self._was_retired_here(row):
            # A row can be read before a replica has it. Only a write of our own shows that it does.
            if await run_sync(self._tables.set_halts, row):
                self._finish_leaving()
            return True
        if await self._clear_halt(row):
            return True
        is_unused = self._consent.leave_mirror or halts.halt_of(row) in (Halt.COPY, Halt.RETIRED)
        if not (self._gaps.is_done or is_unused):
            await self._gaps.step(row, may_put_back=self._consent.promote)
            return True
        if row.height > self._height:
            await self._catch_up(replayer, row)
            if row.height > self._height or is_free:
                return True
        elif self._wal_has_commits:
            self._wal_has_commits = not self._store.checkpoint_wal()
        if not self._backoff.is_over(self._height) and is_free and not self.role.is_halted:
            return False  # The log's last line still gives the cause.
        if reason := self._reason_to_wait(row, is_free):
            self.role.stand_by(reason)
            return False
        try:
            return await self._take_over(row)
        except MirrorError:
            self._backoff.note_failure(self._height)
            raise

    def _note(self, row: LeaseRow) -> None:
        self._objections.observe(row)
        self.role.is_connected, self.role.mirror_height = True, row.height
        self.role.is_halted = halts.halt_of(row) is not None
        self._seen = halts.highest_seen(row, self._seen, self._newest)
        if takeover.lacks_nothing(row) and self._gaps.is_done:
            self._consent.promote = False
        if row.chain_id is not None and row.retired_by is None:
            self._note_mirror()

    def _note_mirror(self) -> None:
        self._directory.note_mirror()
        if not self._consent.leave_mirror:
            self._directory.void_ticket()  # Or an old mirror's URL would let it leave this one.

    async def _clear_halt(self, row: LeaseRow) -> bool:
        """Ends the halt that the operator has named. Returns False if there is none to end."""
        if (halt_id := self._consent.clear_halt) is None:
            return False
        promote = self._consent.promote
        cleared = halts.with_halt_cleared(row, halt_id, lambda mark: promote and self._has(mark))
        if cleared == row:
            log.warning("--clear-halt %s has nothing to clear.", printable(halt_id))
        elif not await run_sync(self._tables.set_halts, cleared):
            return True
        elif halts.halt_of(row) is Halt.COPY:
            log.warning("Cleared halt %s: this copy is now the mirror.", halt_id)
        else:
            lost = halts.blocks_given_up(row, self._height if promote else row.height)
            log.warning("Cleared halt %s, and gave up %s.", halt_id, lost)
        self._consent.clear_halt = None
        return True

    async def _catch_up(self, replayer: Replayer, row: LeaseRow) -> None:
        """Verifies and stores one page of the mirror's blocks."""
        first = self._height + 1
        if not (page := await run_sync(self._tables.read_page, self._height)):
            raise await run_sync(missing_block, self._tables, row, first)
        try:
            with self._store.writing():
                await replayer.replay(decode_blocks([each.block for each in page], first))
        except BadBlock as error:
            raise bad_block(self._tables, error) from None
        self.ledger.note_replayed()
        self._wal_has_commits = True
        if row.height > self._height:
            self.role.show_progress("catching up", self._height, row.height)

    def _reason_to_wait(self, row: LeaseRow, is_free: bool) -> str | None:
        node = Candidate(
            height=self._height,
            has=self._has,
            seen_height=self._seen.height,
            is_backup=self._directory.backup_label.exists(),
            has_had_mirror=self._directory.has_had_mirror,
            promote=self._consent.promote,
        )
        if halt := takeover.halted(row, node):
            return halt
        if not is_free:
            follows = f"It follows the active node, on {_host_of(row)}."
            if self._consent.leave_mirror:
                return f"{follows} It will leave the mirror once that stops."
            return follows
        if why := takeover.missing_blocks(row, node) or takeover.wrong_clock(row, time.time()):
            return f"It will not take the lease. {why}"
        if not (self._objections.is_over() or self.lease.was_never_lost(row)):
            seconds = self._objections.seconds
            return f"It waits {seconds:g} seconds, in case another node has blocks that it lacks."
        return None

    async def _take_over(self, row: LeaseRow) -> bool:
        """Takes the lease, and uploads what the mirror lacks. Returns False if another was first.

        The take succeeds only if `row` is still current. So nothing is left to read after it, and
        the rules were checked against the very state that this node takes over.
        """
        self._check_date()
        if row.place is None:
            await run_sync(self._tables.install)
        may_be_behind = self._directory.has_had_mirror or self._directory.backup_label.exists()
        validator = self._store.identity.validator
        if not await run_sync(self.lease.take, row, self.ledger.newest, validator):
            return False
        self._note_mirror()
        self._directory.promote()
        await self._upload(row.height)
        if may_be_behind and not takeover.lacks_nothing(row):
            # No node could halt the mirror during the upload. If one does now, the renewal fails.
            await trio.sleep(waits.OBJECT_SECONDS)
            await run_sync(self.lease.write, [])
        if self._consent.leave_mirror:
            await run_sync(self.lease.retire, self._directory.new_ticket())
            self._finish_leaving()
        else:
            self._consent, self._mark, self._seen = Consent(), None, self._newest
            self.role.activate(row.epoch + 1)
        return True

    async def _upload(self, height: int) -> None:
        while height < self._height:
            self.role.show_progress("uploading its blocks", height, self._height)
            page = page_of(self._store, range(height + 1, self._height + 1))
            await run_sync(self.lease.write, list(page.values()))
            height += len(page)

    def _was_retired_here(self, row: LeaseRow) -> bool:
        return row.retired_by is not None and row.retired_by == self._directory.ticket()

    def _finish_leaving(self) -> None:
        self._check_date()
        self._directory.leave_mirror()
        self.has_left = True
        log.info(
            "Left the mirror, which is now retired. This node serves alone, at height %d. Before "
            "its next start, remove the mirror's URL or set a new one.",
            self._height,
        )

    def _check_date(self) -> None:
        if not self._consent.accept_clock:
            check_not_long_after(self.ledger.newest.header.time_ms, time.time_ns() // 1_000_000)

    def _note_trouble(self, error: Exception) -> None:
        self._objections.note_failure()
        self.role.is_connected = False
        self.role.stand_by(f"It cannot use the mirror at {self._tables.database.name}: {error}.")

    @property
    def _newest(self) -> Mark:
        return Mark(self._height, self.ledger.newest.hash)

    @property
    def _height(self) -> int:
        return self.ledger.newest.header.height


def _host_of(row: LeaseRow) -> str:
    return printable((row.holder or "").rpartition(" ")[0])
