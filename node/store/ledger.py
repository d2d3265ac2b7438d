"""Keeps the stored chain and its tip in memory in step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import trio

from chain.block import Block, Entry, SignedHeader, claims_of
from chain.finality import final_height
from chain.keys import is_signed_by
from chain.merkle import Tree
from chain.state import HoldName, HoldRecord, State
from chain.tip import BadBlock, Round, Tip, state_after
from chain.transaction import Transaction
from node.store.chain_store import Store
from node.store.damage import ASK_VERIFY, RESET, Damaged

WAL_CHECKPOINT_SECONDS = 3  # The longest delay after the last commit.


class Ledger:
    """The chain as the running node sees it: the store, and the tip in memory.

    During a pass, `tip` is ahead of the disk. `final`, `unfinal` and `newest` show only what has
    been synced.
    """

    final: SignedHeader
    unfinal: Sequence[Round]

    def __init__(self, store: Store) -> None:
        self.store = store
        self.genesis = store.genesis
        self.chain_id = store.genesis.chain_id
        # The entries that a commit last made final, and their tree, so that proofs need no read.
        self.last_finalized: tuple[Sequence[Entry], Tree] = (), Tree()
        self._wal_has_commits = trio.Event()
        self.reload()

    async def run(self) -> None:
        """Checkpoints the write-ahead log when the chain is idle, so its pages get checksums."""
        while True:
            await self._wal_has_commits.wait()
            self._wal_has_commits = trio.Event()
            # A plain sleep is cheaper than a timer that each commit would have to move.
            await trio.sleep(WAL_CHECKPOINT_SECONDS / 2)
            if not self._wal_has_commits.is_set() and not self.store.checkpoint_wal():
                self._wal_has_commits.set()  # A reader prevented it, so try again.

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
                claims = claims_of(block, self.store.validator)
                self.tip.replay(block, [is_signed_by(*claim) for claim in claims])
        except BadBlock as error:
            raise Damaged(f"at {error}", RESET if self.genesis.dev else ASK_VERIFY) from None
        self.unfinal = tuple(self.tip.rounds)
        self._note_synced()

    def tip_at_final(self) -> Tip:
        """Returns a new tip, with nothing above the final block."""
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
        """Returns the state after the newest synced block, which may not be final."""
        return state_after(self.unfinal, self.store)

    def block(self, height: int) -> Block | None:
        """Returns a synced block, final or not, or None above the newest."""
        return self.store.block(height) if height <= self.newest.header.height else None

    def hold(self, name: HoldName) -> HoldRecord | None:
        """Returns a hold as it stands after the newest synced block, which may not be final."""
        return self.newest_state.hold(name)

    @contextmanager
    def committing(self) -> Iterator[list[tuple[Transaction, str]]]:
        """Commits the rounds that are made inside it to disk, with one sync.

        It yields a list, to which the caller adds transactions to quarantine. If it raises, the
        node must stop, because the tip is ahead of the disk.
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
            self.last_finalized = newly_final[-1].block.entries, newly_final[-1].transactions_tree
        self._note_synced()

    def note_replayed(self) -> None:
        """Shows the blocks that a replay has added to `tip`, once the store has synced them."""
        self.final = self.store.header(final_height(self.tip.newest.header.height))
        self.unfinal = tuple(self.tip.rounds)
        self._note_synced()

    def _note_synced(self) -> None:
        self.store.on_synced(self.newest)
        self._wal_has_commits.set()
