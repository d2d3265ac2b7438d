"""Tracks whether each transaction is pending, included, final or dropped."""

from collections import deque
from collections.abc import Mapping, Sequence

from chain.execution import expected_nonce
from chain.moves import moves_of, received
from chain.outcome import FREE_FAILURES
from chain.state import HoldName
from chain.tip import Round
from chain.transaction import Hold, NonceKey, Settle, Transaction
from node.store import queries
from node.store.ledger import Ledger
from node.tracking.proposal import Proposal
from node.tracking.submission import Submission

MAX_REMOVED_HASHES = 10_000


class Tracker:
    """Keeps the submissions that are not settled yet, and looks the others up in the store."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._open: dict[bytes, Submission] = {}  # Admitted and not yet settled, oldest first.
        self._unfinal: deque[tuple[int, Sequence[Submission]]] = deque()
        self.removed_count = 0  # Of the transactions that reorgs have taken out of their blocks.
        self._removed: deque[bytes] = deque(maxlen=MAX_REMOVED_HASHES)
        self.reload()

    def reload(self) -> None:
        """Forgets unsettled submissions, and starts again from the blocks that are not final."""
        for submission in self._open.values():
            submission.forget()
        self._open.clear()
        self._unfinal.clear()
        self._removed.clear()
        for stored in self.ledger.unfinal:
            submissions = [Submission(entry.transaction) for entry in stored.block.entries]
            for submission in submissions:
                self.admitted(submission)
            self._include(stored, submissions)

    def find(self, transaction_hash: bytes) -> Submission | None:
        """Returns a hash's newest submission, or None if the node has no record of it."""
        return self._open.get(transaction_hash) or self._find_stored(transaction_hash)

    def was_removed_by_reorg(self, transaction_hash: bytes) -> bool:
        """Returns whether a recent reorg took this transaction out of its block."""
        return transaction_hash in self._removed

    def unsettled(self, hashes: Sequence[bytes]) -> list[Submission]:
        """Returns the submissions with these hashes that are pending or included."""
        return [self._open[each] for each in hashes if each in self._open]

    def find_duplicate(self, transaction: Transaction) -> Submission | None:
        """Returns an earlier submission of this transaction that is queued or used its nonce."""
        if not (first := self._open.get(transaction.hash)):
            # With an unused nonce it can have no permanent outcome, so most need no search.
            is_used = transaction.nonce < expected_nonce(transaction, self.ledger.store)
            first = self._find_stored(transaction.hash) if is_used else None
        return first if first and first.prevents_resubmission else None

    def next_nonce(self, sender: bytes) -> int:
        """Returns the account's next nonce, counting its queued transactions. It is only a hint."""
        account = self.ledger.tip.state.account(sender)
        nonce = account.nonce if account else 0
        for each in self._open.values():
            signed = each.transaction
            if not signed.nonce_key and signed.sender == sender and each.state == "pending":
                nonce += signed.nonce == nonce
        return nonce

    def count_sent_by(self, sender: bytes) -> int:
        """Returns how many of an account's transactions are pending or included."""
        return sum(each.transaction.sender == sender for each in self._open.values())

    def attempts_at(self, nonces: Mapping[NonceKey, int]) -> dict[NonceKey, Submission]:
        """Returns, for each key, the first unsettled submission that may use the given nonce."""
        found: dict[NonceKey, Submission] = {}
        for each in self._open.values():
            name = each.transaction.nonce_key
            if name and nonces.get(name) == each.transaction.nonce and each.prevents_resubmission:
                found.setdefault(name, each)
        return found

    def incoming(self, public: bytes) -> int:
        """Returns the most that unsettled transactions may pay an account, fees included."""
        genesis, total = self.ledger.genesis, 0
        for each in self._open.values():
            sender, body = each.transaction.sender, each.transaction.body
            if isinstance(body, Settle):
                hold = self.ledger.hold(HoldName(body.payer, body.key))
                total += body.amount * (public == sender)
                total += hold.amount if hold and public == hold.payer else 0
            elif public != sender:
                total += received(moves_of(each.transaction, None), public)
            if public == genesis.fee_account:
                total += genesis.fee(body.kind)
        return total

    def pending_holds(self) -> list[tuple[HoldName, bytes]]:
        """Returns each hold that a pending or included transaction asks for, with its payee."""
        signed = (each.transaction for each in self._open.values())
        return [
            (HoldName(each.sender, each.body.key), each.body.to)
            for each in signed
            if isinstance(each.body, Hold)
        ]

    def admitted(self, submission: Submission) -> None:
        self._open.pop(submission.transaction.hash, None)  # An earlier free failure.
        self._open[submission.transaction.hash] = submission

    def committed(self, proposals: Sequence[Proposal]) -> list[Submission]:
        """Updates the submissions after a commit.

        Returns those that became final or were dropped.
        """
        settled = []
        for proposal in proposals:
            if proposal.round:
                self._include(proposal.round, proposal.included)
            for drop in proposal.dropped:
                drop.submission.state = "dropped"
                drop.submission.result, drop.submission.reason = drop.result, drop.reason
                settled.append(drop.submission)
        while self._unfinal and self._unfinal[0][0] <= self.ledger.final.header.height:
            for submission in self._unfinal.popleft()[1]:
                submission.state = "final"
                settled.append(submission)
        for submission in settled:
            if self._open.get(submission.transaction.hash) is submission:
                del self._open[submission.transaction.hash]
        return settled

    def forget_included(self) -> list[Submission]:
        """Forgets and returns the submissions that a reorg removed. Queued ones stay."""
        forgotten = [each for _, submissions in self._unfinal for each in submissions]
        self._unfinal.clear()
        self.removed_count += len(forgotten)
        self._removed.extend(each.transaction.hash for each in forgotten)
        for each in forgotten:
            each.forget()
            if self._open.get(each.transaction.hash) is each:
                del self._open[each.transaction.hash]
        return forgotten

    def _include(self, made: Round, submissions: Sequence[Submission]) -> None:
        header = made.block.header
        for submission, result in zip(submissions, made.results, strict=True):
            submission.state, submission.header, submission.result = "included", header, result
        self._unfinal.append((header.height, submissions))

    def _find_stored(self, transaction_hash: bytes) -> Submission | None:
        store = self.ledger.store
        placed = queries.find_entry(store, transaction_hash)
        may_come_again = not placed or placed.entry.outcome in FREE_FAILURES
        poison = queries.find_poison(store, transaction_hash) if may_come_again else None
        if poison and (not placed or placed.header.height <= poison.height):
            return Submission(poison.transaction, "dropped", reason=poison.reason)
        if not placed:
            return None
        result = queries.result_of(store, placed.entry)
        return Submission(placed.entry.transaction, "final", placed.header, result)
