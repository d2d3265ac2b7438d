"""Finds the payment that a refund pays back.

A refund's effect key is a hash of its payment's, so it cannot be reversed. Instead, candidate
payments are tried until one gives that key. The memo is only a hint, since anyone can write any
memo.
"""

import re
from collections.abc import Iterator

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.api.wire import MIN_PREFIX_DIGITS
from chain.moves import payments_of
from chain.outcome import Outcome
from chain.refunds import is_refund_key, refund_key, split_part
from chain.transaction import Settle, Split, Transaction, Transfer
from node.store import listings, queries
from node.store.chain_store import Store
from node.store.schema import BLOCK_INDEX
from node.tracking.submission import Submission

MAX_SEARCHED = 1000  # Of the payer's rows before the refund, and of the refunder's deposits.

_HASH_START = re.compile(f"[0-9a-f]{{{MIN_PREFIX_DIGITS}}}")


def refunded_payment(store: Store, submission: Submission) -> str | None:
    """Returns the hash of the final payment that this transaction refunds, if one is found."""
    refund = submission.transaction
    if not (isinstance(body := refund.body, Transfer) and is_refund_key(body.key)):
        return None
    height = submission.header.height if submission.header else store.tip_height()
    for paid in _candidates(store, refund.sender, body, height):
        if _is_refunded_by(paid, refund.sender, body):
            return paid.hash.hex()
    return None


def _candidates(
    store: Store, refunder: bytes, body: Transfer, height: int
) -> Iterator[Transaction]:
    if hint := _HASH_START.search(body.memo):
        for named in queries.hashes_with_prefix(store, hint[0]):
            placed = queries.find_entry(store, named)
            if placed and placed.entry.outcome is Outcome.OK:
                yield placed.entry.transaction
    payer, payee = store.account(body.to), store.account(refunder)
    if payer and payee:
        span = queries.Span(None, height * POSITIONS_PER_BLOCK + BLOCK_INDEX, MAX_SEARCHED)
        for position in listings.payments_between(store, payer.slot, payee.slot, span):
            yield store.entries([position])[0].transaction


def _is_refunded_by(paid: Transaction, refunder: bytes, refund: Transfer) -> bool:
    if not isinstance(paid.body, Transfer | Split | Settle):
        return False
    return split_part(refund.key)[0] == refund_key(refund.to, paid.body.key, paid.hash) and any(
        (move.source, move.target) == (refund.to, refunder) for move in payments_of(paid)
    )
