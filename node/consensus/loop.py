"""The consensus loop: run rounds while there is work, then sleep until signalled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import trio

from chain.block import MAX_BLOCK_TRANSACTIONS, Block
from chain.finality import ROUNDS_TO_FINALITY
from node.consensus.heartbeat import Heartbeat
from node.consensus.proposer import Proposer
from node.consensus.wakeup import Wakeup
from node.mempool import Mempool
from node.store.ledger import Ledger
from node.tracking.proposal import Proposal
from node.tracking.submission import Submission
from node.tracking.tracker import Tracker
from node.tracking.waiters import Waiters

# Three rounds make a new transaction final, and one commit syncs the disk once for all three.
ROUNDS_PER_COMMIT = 1 + ROUNDS_TO_FINALITY


def has_work(pool: Mempool, unfinal: Sequence[Block]) -> bool:
    """Returns whether any transaction is waiting for a block, or for its block to become final.

    Empty blocks need no finality. If they did, the chain would never be idle.
    """
    return bool(pool) or any(block.entries for block in unfinal)


@dataclass
class Consensus:
    """The chain's only writer. It turns the mempool into blocks, and commits them to disk."""

    pool: Mempool
    ledger: Ledger
    proposer: Proposer
    tracker: Tracker
    heartbeat: Heartbeat
    wakeup: Wakeup
    waiters: Waiters
    report: Callable[[Sequence[Proposal], Sequence[Submission]], None]

    async def run(self) -> None:
        """Runs until it is cancelled. Cancellation takes effect only between passes."""
        while True:
            while self.is_round_due():
                self.run_pass()
                await trio.lowlevel.checkpoint()
            # No other task can run between the check above and this sleep, so no signal is lost.
            await self.wakeup.sleep()

    def is_round_due(self) -> bool:
        return has_work(self.pool, self.ledger.tip.unfinal) or self.heartbeat.is_due()

    def run_pass(self, max_rounds: int = ROUNDS_PER_COMMIT) -> None:
        """Runs one pass: one or more rounds, and one commit. If it raises, the node must stop.

        It is not async, so no other task can see a block that is signed but not yet on disk.
        """
        with self.ledger.committing() as poison:
            proposals = [self._round()]
            while len(proposals) < max_rounds and has_work(self.pool, self.ledger.tip.unfinal):
                proposals.append(self._round())
            poison += [each for proposal in proposals for each in proposal.poison()]
        self.report(proposals, self.tracker.committed(proposals))
        self.heartbeat.postpone()
        self.waiters.notify()

    def _round(self) -> Proposal:
        tip = self.ledger.tip
        submissions = self.pool.drain(MAX_BLOCK_TRANSACTIONS)
        # If all of a round's transactions are dropped, it makes no block, so a flood of them cannot
        # fill the disk with empty blocks. It still makes one for finality or a heartbeat.
        needs_block = (
            not submissions
            or any(block.entries for block in tip.unfinal)
            or self.heartbeat.is_due()
        )
        return self.proposer.propose(tip, submissions, even_if_empty=needs_block)
