"""What one round did with the submissions that it drained."""

from collections.abc import Sequence

from msgspec import Struct

from chain.execution import Result
from chain.tip import Round
from chain.transaction import Transaction
from node.tracking.submission import Submission


class Drop(Struct, frozen=True):
    """A submission that was left out of its block: poison, or a free failure past the budget."""

    submission: Submission
    result: Result | None  # None for poison, which has no outcome.
    reason: str


class Proposal(Struct, frozen=True):
    """`included` matches the block's entries, in order. `round` is None if no block was made."""

    round: Round | None
    included: Sequence[Submission]
    dropped: Sequence[Drop]

    def poison(self) -> list[tuple[Transaction, str]]:
        """The transactions for the quarantine, each with its reason."""
        return [
            (drop.submission.transaction, drop.reason) for drop in self.dropped if not drop.result
        ]
