"""What one round did with the submissions that it drained."""

from collections.abc import Sequence

from msgspec import Struct

from chain.execution import Result
from chain.tip import Round
from chain.transaction import Transaction
from node.tracking.submission import Submission


class Drop(Struct, frozen=True):
    submission: Submission
    result: Result | None  # None for poison, which has no outcome.
    reason: str


class Proposal(Struct, frozen=True):
    round: Round | None
    included: Sequence[Submission]
    dropped: Sequence[Drop]

    def poison(self) -> list[tuple[Transaction, str]]:
        return [
            (drop.submission.transaction, drop.reason) for drop in self.dropped if not drop.result
        ]
