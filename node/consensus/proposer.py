"""Executes transactions from the mempool, and signs the block that holds them."""

from collections.abc import Sequence

import trio

from chain.block import Entry
from chain.execution import Draft, execute_into
from chain.keys import PrivateKey
from chain.outcome import UNCHARGED
from chain.tip import Tip
from node.consensus.clock import Clock
from node.store.damage import STORE_FAILURES
from node.tracking.proposal import Drop, Proposal
from node.tracking.submission import Submission

FREE_FAILURE_BUDGET = 20_000
FREE_FAILURES_PER_SECOND = 1

# A transaction is poison if executing it raises. These errors are not the transaction's fault, so
# they stop the node instead.
_NOT_POISON = (*STORE_FAILURES, MemoryError)


class FreeFailureBudget:
    """A rate limit on stored failures that pay no fee, which could otherwise fill the disk."""

    def __init__(self) -> None:
        self.refill()

    def refill(self) -> None:
        self._left = float(FREE_FAILURE_BUDGET)
        self._counted_at = trio.current_time()

    def spend(self) -> bool:
        """Takes one from the budget. Returns False if none is left."""
        now = trio.current_time()
        earned = (now - self._counted_at) * FREE_FAILURES_PER_SECOND
        self._left, self._counted_at = min(FREE_FAILURE_BUDGET, self._left + earned), now
        if self._left < 1:
            return False
        self._left -= 1
        return True


class Proposer:
    """Makes each block, dated by the chain's clock and signed with the validator's key."""

    def __init__(self, key: PrivateKey, clock: Clock) -> None:
        self._key = key
        self._clock = clock
        self.budget = FreeFailureBudget()

    def propose(self, tip: Tip, submissions: Sequence[Submission], even_if_empty: bool) -> Proposal:
        """Executes the submissions in order, and signs a block on `tip`. Nothing is stored yet.

        A transaction is dropped, and changes nothing, if executing it raises or if it fails without
        a fee when the budget is spent. If none is left, a block is made only if `even_if_empty` is
        set.
        """
        time_ms = self._clock.now_ms()
        changes = tip.open_round()
        included, entries, results, dropped = [], [], [], []
        for submission in submissions:
            draft = Draft(changes)
            try:
                result = execute_into(draft, submission.transaction, tip.genesis, time_ms)
            except _NOT_POISON:
                raise
            except Exception as error:
                dropped.append(Drop(submission, None, f"poison: {error!r:.200}"))
                continue
            if result.outcome in UNCHARGED and not self.budget.spend():
                dropped.append(Drop(submission, result, "over the node's budget of free failures"))
                continue
            draft.apply()
            included.append(submission)
            entries.append(Entry(submission.transaction, result.outcome))
            results.append(result)
        if not entries and not even_if_empty:
            return Proposal(None, included, dropped)
        return Proposal(tip.seal(self._key, time_ms, changes, entries, results), included, dropped)
