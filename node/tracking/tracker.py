"""Where each transaction is: queued, being executed, in a block, or nowhere."""

from collections import deque
from collections.abc import Sequence

from chain.tip import Round
from node.admission.mempool import Mempool
from node.consensus.proposer import Proposal
from node.store.ledger import Ledger
from node.store.queries import find_submission, maybe_stored
from node.tracking.submission import Submission


class Tracker:
    def __init__(self, pool: Mempool, ledger: Ledger) -> None:
        self._pool = pool
        self._ledger = ledger
        self._in_flight: dict[bytes, Submission] = {}  # Drained, and not yet final.
        self._unfinal: deque[tuple[int, Sequence[Submission]]] = deque()
        self.reload()

    def reload(self) -> None:
        self._in_flight.clear()
        self._unfinal.clear()
        for stored in self._ledger.unfinal:
            submissions = [Submission(entry.transaction) for entry in stored.block.entries]
            self.executing(submissions)
            self._include(stored, submissions)

    def find(self, transaction_hash: bytes) -> Submission | None:
        """The newest attempt. If one is permanent, that is it: the door admits none after it."""
        return (
            self._pool.get(transaction_hash)
            or self._in_flight.get(transaction_hash)
            or find_submission(self._ledger.store, transaction_hash)
        )

    def maybe_known(self, hashes: Sequence[bytes]) -> set[bytes]:
        """Rules out most hashes at once, far faster than `find` would."""
        known = maybe_stored(self._ledger.store, hashes)
        known.update(each for each in hashes if each in self._in_flight or self._pool.get(each))
        return known

    def next_nonce(self, sender: bytes) -> int:
        """A hint, worked out beside the pool and never used by it."""
        account = self._ledger.tip.state.account(sender)
        nonce = account.nonce if account else 0
        for submission in self._pool:
            if submission.transaction.sender == sender and submission.transaction.nonce == nonce:
                nonce += 1
        return nonce

    def executing(self, submissions: Sequence[Submission]) -> None:
        self._in_flight.update(
            {submission.transaction.hash: submission for submission in submissions}
        )

    def committed(self, proposals: Sequence[Proposal]) -> list[Submission]:
        """Make known what is now on disk. Returns the attempts that this settles."""
        settled = []
        for proposal in proposals:
            if proposal.round:
                self._include(proposal.round, proposal.included)
            for drop in proposal.dropped:
                drop.submission.state = "dropped"
                drop.submission.result, drop.submission.reason = drop.result, drop.reason
                settled.append(drop.submission)
        while self._unfinal and self._unfinal[0][0] <= self._ledger.final.header.height:
            for submission in self._unfinal.popleft()[1]:
                submission.state = "final"
                settled.append(submission)
        for submission in settled:
            if self._in_flight.get(submission.transaction.hash) is submission:
                del self._in_flight[submission.transaction.hash]
        return settled

    def _include(self, made: Round, submissions: Sequence[Submission]) -> None:
        for submission, result in zip(submissions, made.results, strict=True):
            submission.state, submission.header, submission.result = (
                "included",
                made.block.header,
                result,
            )
        self._unfinal.append((made.block.header.height, submissions))
