"""Checks submitted transactions, and puts those that pass in the mempool.

It checks size, format, chain id, signatures, duplicates and approvals. Nonces and balances are
checked later, when a block executes the transaction.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate

import trio

from chain.api.wire import MAX_BATCH_TRANSACTIONS
from chain.authority import is_authorized_in
from chain.encoding import Malformed, array_length, decode
from chain.transaction import (
    MAX_TRANSACTION_BYTES,
    Transaction,
    parse_transaction,
    signature_claims,
    size_limit,
    verdict_of_each,
)
from node.admission.signatures import INLINE_LIMIT, Check, SignatureChecker, checks_of, verdicts_of
from node.errors import Refusal
from node.mempool import CAPACITY, Mempool
from node.store.damage import STORE_FAILURES, store_failed
from node.tracking.submission import Submission
from node.tracking.tracker import Tracker

READS_BEFORE_A_GROUP = 3
MOST_WAITING_CHECKS = 7  # A running worker gets any more at once.
SHORT_QUEUE = 128  # Transactions. The worker checks this many in a few milliseconds.

Offer = Callable[[Submission], bool]
Screen = Callable[[Transaction], Refusal | None]

_NOT_AUTHORIZED = (
    "This transaction needs the approvals of enough of its account's signers, and of nobody else. "
    "A change of signers also needs those of all the keys that it names."
)


class _Request:
    """One request's transactions, from when its body is received until it is answered."""

    def __init__(self, transactions: Sequence[Transaction], offer: Offer) -> None:
        self.transactions = transactions
        self.offer = offer
        if len(claims := signature_claims(transactions)) > MAX_BATCH_TRANSACTIONS:
            sizes = f"{len(claims):,} signatures, and the limit is {MAX_BATCH_TRANSACTIONS:,}"
            raise Refusal("too_large", f"This batch has {sizes}.")
        self.checks = checks_of(claims)
        self.answers: list[Submission | Refusal] | Refusal = []
        self.answered = trio.Event()


class Admitter:
    """Checks transactions and adds them to the mempool, in the order of their requests.

    Requests that arrive while the node is busy are handled as a group, so they share one commit.
    The node sets no timer to collect a group: it only reads what has already arrived.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        chain_id: bytes,
        pool: Mempool,
        tracker: Tracker,
        on_entry: Callable[[], None],
    ) -> None:
        self._chain_id = chain_id
        self._pool = pool
        self._tracker = tracker
        self._on_entry = on_entry
        # Used as a queue from which a cancelled request can be removed quickly.
        self._queue: OrderedDict[_Request, None] = OrderedDict()
        self._unstarted: list[Check] = []
        self._expects_more = False  # The last group had several requests, so clients are at work.
        self._signatures = SignatureChecker(nursery, on_progress=self._wake)
        self._idle_task = trio.lowlevel.ParkingLot()

    async def run(self) -> None:
        """Checks and admits whatever has arrived. Without this task, `submit` may wait for ever."""
        while True:
            self._start_checks()
            group = self._admit_checked()
            if len(group) > 1:
                # The loop commits in this turn. Most requests then wake once, already final.
                await trio.lowlevel.checkpoint()
            for request in group:
                request.answered.set()
            if not (self._unstarted or self._checked_group()):
                await self._idle_task.park()
            # Under load, more requests are already in their sockets. Reading those first lets
            # them share this sync. A lone request never waits.
            for _ in range(READS_BEFORE_A_GROUP if len(self._queue) > 1 else 0):
                await trio.lowlevel.checkpoint()

    async def submit(
        self, raws: Sequence[bytes], screen: Screen | None = None, offer: Offer | None = None
    ) -> list[Submission | Refusal]:
        """Returns a submission or a refusal for each transaction.

        Calls enter the mempool in the order in which they were made, whichever's signatures are
        checked first. A cancelled call adds nothing, unless its transactions have entered already.
        `screen` may refuse a transaction as soon as it is parsed. `offer` replaces `enter`, for
        injected faults. Raises `Refusal` if the store fails, or if there are too many signatures.
        """
        transactions, refusals = [], {}
        for index, raw in enumerate(raws):
            if isinstance(parsed := self._parse(raw, screen), Refusal):
                refusals[index] = parsed
            else:
                transactions.append(parsed)
        request = _Request(transactions, offer or self.enter)
        self._queue[request] = None
        self._unstarted += request.checks
        most_waiting = MOST_WAITING_CHECKS if self._signatures.has_worker else INLINE_LIMIT
        if len(self._unstarted) > most_waiting or len(transactions) > INLINE_LIMIT:
            self._start_checks()  # Let the worker begin while more requests are being read.
        self._wake()
        try:
            await request.answered.wait()
        except trio.Cancelled:
            for check in request.checks:
                check.is_wanted = False
            self._queue.pop(request, None)
            self._wake()
            raise
        if isinstance(request.answers, Refusal):
            raise request.answers
        for index, refusal in refusals.items():
            request.answers.insert(index, refusal)
        return request.answers

    def enter(self, submission: Submission) -> bool:
        """Adds a checked transaction to the mempool. Returns False if the mempool is full."""
        if has_entered := self._pool.offer(submission):
            self._tracker.admitted(submission)
        return has_entered

    def _parse(self, raw: bytes, screen: Screen | None) -> Transaction | Refusal:
        if len(raw) > MAX_TRANSACTION_BYTES and len(raw) > (limit := size_limit(raw)):
            sizes = f"{len(raw):,} bytes, and the limit is {limit:,}"
            return Refusal("too_large", f"This transaction has {sizes}.")
        try:
            transaction = parse_transaction(raw)
        except Malformed as error:
            return Refusal("malformed", f"This is not a transaction: {error}.")
        if transaction.chain_id != self._chain_id:
            ours, theirs = self._chain_id.hex(), transaction.chain_id.hex()
            detail = f"This transaction is for chain {theirs}, but the node runs chain {ours}."
            return Refusal("wrong_chain", detail)
        return (screen and screen(transaction)) or transaction

    def _start_checks(self) -> None:
        checks, self._unstarted = self._unstarted, []
        self._signatures.start(checks, self._expects_more)

    def _wake(self) -> None:
        if self._idle_task:
            self._idle_task.unpark()

    def _checked_group(self) -> dict[_Request, bytes]:
        """Returns the oldest requests, as far as their signatures are checked, with the verdicts.

        A short queue is taken whole, since its last checks cost less than a second commit would.
        """
        group: dict[_Request, bytes] = {}
        for request in self._queue:
            if (verdicts := verdicts_of(request.checks)) is None:
                sizes = accumulate(len(each.transactions) for each in self._queue)
                return group if any(size > SHORT_QUEUE for size in sizes) else {}
            group[request] = verdicts
        return group

    def _admit_checked(self) -> list[_Request]:
        """Admits the requests that are ready, and returns them."""
        if not (group := self._checked_group()):
            return []
        self._expects_more = len(group) > 1
        with suppress(*STORE_FAILURES):  # The request that needs what failed will report it.
            names = [each.nonce_key for request in group for each in request.transactions]
            self._tracker.ledger.store.prefetch_keys(names)
        for request, verdicts in group.items():
            del self._queue[request]
            try:
                request.answers = self._admit(request, verdicts)
            except STORE_FAILURES as error:
                request.answers = store_failed(error)
        return [*group]

    def _admit(self, request: _Request, verdicts: bytes) -> list[Submission | Refusal]:
        """Adds a request's valid transactions to the mempool, and returns an answer for each.

        It is not async, so no other transaction can enter, or leave, in the middle of a batch.
        """
        now, size_before = trio.current_time(), len(self._pool)
        answers: list[Submission | Refusal] = []
        transactions, state = request.transactions, self._tracker.ledger.newest_state
        each_verdict = verdict_of_each(transactions, verdicts)
        for transaction, is_signed in zip(transactions, each_verdict, strict=True):
            if not is_signed:
                detail = "The signature is not valid for this transaction and its sender."
                answers.append(Refusal("bad_signature", detail))
            elif first := self._tracker.find_duplicate(transaction):
                detail = (
                    f"This transaction is already {first.state}. It is not queued a second time."
                )
                answers.append(Refusal("duplicate", detail, first.receipt()))
            elif not is_authorized_in(state, transaction):
                # Otherwise a stranger could queue a payload under the hash that its owner needs.
                answers.append(Refusal("not_authorized", _NOT_AUTHORIZED))
            elif request.offer(submission := Submission(transaction, admitted_at=now)):
                if len(self._pool) == size_before + 1:  # Signal only for the first to enter.
                    self._on_entry()
                answers.append(submission)
            else:
                detail = f"The mempool is full, with {CAPACITY:,} transactions. Try again shortly."
                answers.append(Refusal("pool_full", detail))
        return answers


def parse_batch(body: bytes) -> list[bytes]:
    """Returns a batch's transactions as bytes. Raises `Refusal` if it is too long or malformed."""
    try:
        if (count := array_length(body)) > MAX_BATCH_TRANSACTIONS:
            limit = f"{MAX_BATCH_TRANSACTIONS:,}"
            raise Refusal("too_large", f"This batch has {count:,} items, and the limit is {limit}.")
        return decode(body, list[bytes], max_depth=1)
    except Malformed as error:
        raise Refusal("malformed", f"A batch is an array of byte strings: {error}.") from None
