"""The record of what one round did with the submissions that it took from the mempool."""

from collections.abc import Sequence

from msgspec import Struct

from chain.execution import Result
from chain.tip import Round
from chain.transaction import Transaction
from node.tracking.submission import Submission


class Drop(Struct, frozen=True):
    """A submission that was left out of its block.

    Either executing it raised an error (it is poison), or it failed without a fee when the node's
    budget for such failures was spent.
    """

    submission: Submission
    result: Result | None  # None for poison, which has no outcome.
    reason: str


class Proposal(Struct, frozen=True):
    """One round's result. `included` matches the entries, and `round` is None without a block."""

    round: Round | None
    included: Sequence[Submission]
    dropped: Sequence[Drop]

    def poison(self) -> list[tuple[Transaction, str]]:
        """Returns the transactions for the quarantine, each with its reason."""
        return [
            (drop.submission.transaction, drop.reason) for drop in self.dropped if not drop.result
        ]
