"""Where each transaction is: queued, being executed, in a block, or nowhere."""

from collections import deque
from collections.abc import Sequence

from chain.tip import Round
from node.admission.mempool import Mempool
from node.consensus.proposer import Proposal
from node.store.ledger import Ledger
from node.store.queries import find_attempt, maybe_stored
from node.tracking.submission import Attempt


class Tracker:
    def __init__(self, pool: Mempool, ledger: Ledger) -> None:
        self._pool = pool
        self._ledger = ledger
        self._in_flight: dict[bytes, Attempt] = {}  # Drained, and not yet final.
        self._unfinal: deque[tuple[int, Sequence[Attempt]]] = deque()
        self.reload()

    def reload(self) -> None:
        self._in_flight.clear()
        self._unfinal.clear()
        for stored in self._ledger.unfinal:
            attempts = [Attempt(entry.transaction) for entry in stored.block.entries]
            self.executing(attempts)
            self._include(stored, attempts)

    def find(self, transaction_hash: bytes) -> Attempt | None:
        """The newest attempt. If one is permanent, that is it: the door admits none after it."""
        return (
            self._pool.get(transaction_hash)
            or self._in_flight.get(transaction_hash)
            or find_attempt(self._ledger.store, transaction_hash)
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
        for attempt in self._pool:
            if attempt.transaction.sender == sender and attempt.transaction.nonce == nonce:
                nonce += 1
        return nonce

    def executing(self, attempts: Sequence[Attempt]) -> None:
        self._in_flight.update({attempt.transaction.hash: attempt for attempt in attempts})

    def committed(self, proposals: Sequence[Proposal]) -> list[Attempt]:
        """Make known what is now on disk. Returns the attempts that this settles."""
        settled = []
        for proposal in proposals:
            if proposal.round:
                self._include(proposal.round, proposal.included)
            for drop in proposal.dropped:
                drop.attempt.state = "dropped"
                drop.attempt.result, drop.attempt.reason = drop.result, drop.reason
                settled.append(drop.attempt)
        while self._unfinal and self._unfinal[0][0] <= self._ledger.final.header.height:
            for attempt in self._unfinal.popleft()[1]:
                attempt.state = "final"
                settled.append(attempt)
        for attempt in settled:
            if self._in_flight.get(attempt.transaction.hash) is attempt:
                del self._in_flight[attempt.transaction.hash]
        return settled

    def _include(self, made: Round, attempts: Sequence[Attempt]) -> None:
        for attempt, result in zip(attempts, made.results, strict=True):
            attempt.state, attempt.header, attempt.result = "included", made.block.header, result
        self._unfinal.append((made.block.header.height, attempts))
