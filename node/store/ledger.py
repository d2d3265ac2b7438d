"""The stored chain and its tip, kept in step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import trio

from chain.block import Block, SignedHeader, claims_of
from chain.finality import final_height
from chain.keys import is_signed_by
from chain.state import HoldName, HoldRecord, State
from chain.tip import BadBlock, Round, Tip
from chain.transaction import Transaction
from node.store.chain_store import Store
from node.store.damage import Damaged

WAL_CHECKPOINT_SECONDS = 3  # At the latest.


class Ledger:
    """`tip` runs ahead during a pass. `final`, `unfinal` and `newest` show only what is synced."""

    final: SignedHeader
    unfinal: Sequence[Round]

    def __init__(self, store: Store) -> None:
        self.store = store
        self.genesis = store.genesis
        self.chain_id = store.genesis.chain_id
        self._wal_has_commits = trio.Event()
        self.reload()

    async def run(self) -> None:
        """Folds the write-ahead log, which has no page checksums, once the chain comes to rest."""
        while True:
            await self._wal_has_commits.wait()
            self._wal_has_commits = trio.Event()
            await trio.sleep(
                WAL_CHECKPOINT_SECONDS / 2
            )  # Cheaper than a timer that each commit moves.
            if not self._wal_has_commits.is_set() and not self.store.checkpoint_wal():
                self._wal_has_commits.set()  # Until the reader has gone.

    def reload(self) -> None:
        """Reads final state, and runs the two blocks above it again. Raises `Damaged`."""
        tip_height = self.store.tip_height()
        final = final_height(tip_height)
        self.final = self.store.header(final)
        self.store.check_log(self.final)
        try:
            self.tip = self.tip_at_final()
            for height in range(final + 1, tip_height + 1):
                block = self.store.block(height)
                claims = claims_of(block, self.genesis)
                self.tip.replay(block, [is_signed_by(*claim) for claim in claims])
        except BadBlock as error:
            raise Damaged(f"at {error}") from None
        self.unfinal = tuple(self.tip.rounds)
        self._note_synced()

    def tip_at_final(self) -> Tip:
        """A new tip, with nothing above the final block."""
        final = self.final.header
        parent = [self.store.header(final.height - 1)] if final.height else []
        tree = self.store.state_tree(final.state_size)
        return Tip(self.genesis, [*parent, self.final], self.store, tree)

    def replace_unfinal(self, blocks: Sequence[Block]) -> None:
        """Swaps the unfinal blocks for as many others, in one sync. If it raises, stop the node."""
        with self.store.writing():
            self.store.remove_blocks_above(self.final.header.height)
            self.store.add_blocks(blocks)
        self.reload()

    @property
    def newest(self) -> SignedHeader:
        return self.unfinal[-1].block if self.unfinal else self.final

    @property
    def newest_state(self) -> State:
        """The state after the newest synced block, which may not be final."""
        return self.unfinal[-1].changes if self.unfinal else self.store

    def block(self, height: int) -> Block | None:
        """A synced block, final or not, or None above the newest."""
        return self.store.block(height) if height <= self.newest.header.height else None

    def hold(self, name: HoldName) -> HoldRecord | None:
        """A hold as it stands after the newest synced block, which may not be final."""
        return self.newest_state.hold(name)

    @contextmanager
    def committing(self) -> Iterator[list[tuple[Transaction, str]]]:
        """Syncs the rounds that are made inside it, and the poison put in the list that it gives.

        If it raises, the node must stop: the tip is ahead of the disk.
        """
        poison: list[tuple[Transaction, str]] = []
        with self.store.writing():
            yield poison
            newly_final = self.tip.newly_final
            self.store.add_blocks([made.block for made in self.tip.rounds[len(self.unfinal) :]])
            self.store.finalize(newly_final)
            self.store.quarantine(poison, self.tip.newest.header.height)
        self.tip.forget_final()
        self.unfinal = tuple(self.tip.rounds)
        if newly_final:
            self.final = newly_final[-1].block
        self._note_synced()

    def _note_synced(self) -> None:
        self.store.on_synced(self.newest)
        self._wal_has_commits.set()
