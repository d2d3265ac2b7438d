"""Builds the rows of the explorer's lists of transactions."""

from msgspec import Struct

from chain.api import described, wire
from chain.execution import Result, fee_charged
from chain.outcome import FREE_FAILURES, Outcome
from chain.text import sentences
from chain.text.phrases import Phrase
from node.http.parties import sees_transaction, without_others
from node.http.routing import Call
from node.store.queries import Placed
from node.tracking.context import context_of
from node.tracking.submission import Submission


class Row(Struct):
    """One row of a list: a transaction at a place in a block or in the mempool.

    If it failed without using its nonce and was submitted again, `resubmission` is the new receipt.
    """

    place: int
    tx: wire.Fields
    receipt: wire.Receipt
    words: Phrase
    resubmission: wire.Receipt | None = None
    can_open: bool = True  # A fee account's limited token has rows for transactions of others.

    @property
    def verdict(self) -> sentences.Verdict:
        return sentences.verdict_of(self.receipt)

    @property
    def memo(self) -> str:
        """Returns the transaction's memo. A settle has none, so it shows that of its hold."""
        hold = self.receipt.context and self.receipt.context.hold
        return self.tx.memo or (hold.memo if hold else "")


def block_row(call: Call, placed: Placed, reader: str | None = None) -> Row:
    """Returns the row of an entry in a block, as the account at `reader` should read it."""
    node = call.node
    signed, outcome = placed.entry.transaction, placed.entry.outcome
    result = Result(outcome, fee_charged(signed, outcome, node.ledger.genesis))
    is_final = placed.header.height <= node.ledger.final.header.height
    submission = Submission(signed, "final" if is_final else "included", placed.header, result)
    receipt, resubmission = _receipt(call, submission), None
    latest = node.tracker.find(signed.hash) if outcome in FREE_FAILURES else None
    if latest and latest.prevents_resubmission and receipt.context:
        resubmission, receipt.context.outlook = latest.receipt(), None
        if latest.is_settled:
            receipt.permanent = True
            if resubmission.outcome == Outcome.OK:
                receipt.context.succeeded_as = resubmission.hash
    tx = described.decoded(signed)
    words = sentences.in_short(tx, receipt, reader)
    return Row(
        placed.position, tx, receipt, words, resubmission, sees_transaction(call, submission)
    )


def pool_row(call: Call, place_in_line: int, submission: Submission) -> Row:
    tx, receipt = described.decoded(submission.transaction), _receipt(call, submission)
    return Row(place_in_line, tx, receipt, sentences.in_short(tx, receipt))


def _receipt(call: Call, submission: Submission) -> wire.Receipt:
    receipt = submission.receipt()
    receipt.context = context_of(call.node.ledger, submission, call.node.clock.now_ms())
    return without_others(call, receipt)
