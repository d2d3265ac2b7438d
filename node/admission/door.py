"""The door: everything that is checked before the mempool. It never judges nonces or balances."""

from collections.abc import Callable, Sequence

import trio

from chain.encoding import Malformed, array_length, decode
from chain.transaction import MAX_TRANSACTION_BYTES, Transaction, parse_transaction
from chain.wire import MAX_BATCH_TRANSACTIONS
from node.admission.mempool import CAPACITY, Mempool
from node.admission.signatures import SignatureChecker
from node.consensus.wakeup import Wakeup
from node.errors import Refusal
from node.tracking.submission import Submission
from node.tracking.tracker import Tracker

Offer = Callable[[Submission], bool]


class Door:
    def __init__(
        self,
        chain_id: bytes,
        signatures: SignatureChecker,
        pool: Mempool,
        tracker: Tracker,
        wakeup: Wakeup,
    ) -> None:
        self._chain_id = chain_id
        self._signatures = signatures
        self._pool = pool
        self._tracker = tracker
        self._wakeup = wakeup
        self._line = trio.StrictFIFOLock()

    async def submit(
        self, raws: Sequence[bytes], offer: Offer | None = None
    ) -> list[Submission | Refusal]:
        """Callers enter the pool in the order of their calls, whoever's checks finish first.

        If this is cancelled, nothing was admitted. `offer` stands in for the pool's own.
        """
        items = [self._parse(raw) for raw in raws]
        transactions = [item for item in items if isinstance(item, Transaction)]
        checks = self._signatures.start(transactions)
        try:
            async with self._line:
                verdicts = [verdict for check in checks for verdict in await check.verdicts()]
                admitted = iter(self._admit(transactions, verdicts, offer or self._pool.offer))
        finally:
            for check in checks:
                check.is_wanted = False
        return [item if isinstance(item, Refusal) else next(admitted) for item in items]

    def _parse(self, raw: bytes) -> Transaction | Refusal:
        if len(raw) > MAX_TRANSACTION_BYTES:
            limit = f"{MAX_TRANSACTION_BYTES:,}"
            return Refusal("too_large", f"This has {len(raw):,} bytes, and the limit is {limit}.")
        try:
            transaction = parse_transaction(raw)
        except Malformed as error:
            return Refusal("malformed", f"This is not a transaction: {error}.")
        if transaction.chain_id != self._chain_id:
            ours, theirs = self._chain_id.hex(), transaction.chain_id.hex()
            return Refusal("wrong_chain", f"This is for chain {theirs}, and the node's is {ours}.")
        return transaction

    def _admit(
        self, transactions: Sequence[Transaction], verdicts: Sequence[int], offer: Offer
    ) -> list[Submission | Refusal]:
        """Not async, so nothing enters inside a batch and a full pool stays full to its end."""
        now, size_before = trio.current_time(), len(self._pool)
        maybe_known = self._tracker.maybe_known([each.hash for each in transactions])
        answers: list[Submission | Refusal] = []
        for transaction, is_signed in zip(transactions, verdicts, strict=True):
            if not is_signed:
                answers.append(Refusal("bad_signature", "The sender's key did not sign this."))
            elif transaction.hash in maybe_known and (refusal := self._duplicate(transaction)):
                answers.append(refusal)
            elif offer(submission := Submission(transaction, admitted_at=now)):
                if len(self._pool) == size_before + 1:  # Once, at the first to enter.
                    self._wakeup.signal("submit")
                maybe_known.add(transaction.hash)
                answers.append(submission)
            else:
                detail = f"The pool holds its limit of {CAPACITY:,}. Send this again shortly."
                answers.append(Refusal("pool_full", detail))
        return answers

    def _duplicate(self, transaction: Transaction) -> Refusal | None:
        first = self._tracker.find(transaction.hash)
        if first and first.bars_another:
            detail = f"This transaction is already {first.state}, and its first receipt stands."
            return Refusal("duplicate", detail, first.receipt())
        return None


def parse_batch(body: bytes) -> list[bytes]:
    try:
        if (count := array_length(body)) > MAX_BATCH_TRANSACTIONS:
            limit = f"{MAX_BATCH_TRANSACTIONS:,}"
            raise Refusal("too_large", f"This batch has {count:,} items, and the limit is {limit}.")
        return decode(body, list[bytes], max_depth=1)
    except Malformed as error:
        raise Refusal("malformed", f"A batch is an array of byte strings: {error}.") from None
