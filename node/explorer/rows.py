"""Builds the rows of the explorer's lists of transactions."""

from msgspec import Struct

from chain.api import described, wire
from chain.execution import Result, fee_charged
from chain.outcome import FREE_FAILURES, Outcome
from chain.text import sentences
from chain.text.phrases import Phrase
from node.store.queries import Placed
from node.tracking.context import context_of
from node.tracking.submission import Submission
from node.wiring import Parts


class Row(Struct):
    """One row of a list: a transaction at a place in a block or in the mempool.

    If it failed without using its nonce and was submitted again, `resubmission` is the new receipt.
    """

    place: int
    tx: wire.Fields
    receipt: wire.Receipt
    words: Phrase
    resubmission: wire.Receipt | None = None

    @property
    def verdict(self) -> sentences.Verdict:
        return sentences.verdict_of(self.receipt)

    @property
    def memo(self) -> str:
        """Returns the transaction's memo. A settle has none, so it shows that of its hold."""
        hold = self.receipt.context and self.receipt.context.hold
        return self.tx.memo or (hold.memo if hold else "")


def block_row(node: Parts, placed: Placed, reader: str | None = None) -> Row:
    """Returns the row of an entry in a block, as the account at `reader` should read it."""
    signed, outcome = placed.entry.transaction, placed.entry.outcome
    result = Result(outcome, fee_charged(signed, outcome, node.ledger.genesis))
    is_final = placed.header.height <= node.ledger.final.header.height
    submission = Submission(signed, "final" if is_final else "included", placed.header, result)
    receipt, resubmission = _receipt(node, submission), None
    latest = node.tracker.find(signed.hash) if outcome in FREE_FAILURES else None
    if latest and latest.prevents_resubmission and receipt.context:
        resubmission, receipt.context.outlook = latest.receipt(), None
        if latest.is_settled:
            receipt.permanent = True
            if resubmission.outcome == Outcome.OK:
                receipt.context.succeeded_as = resubmission.hash
    tx = described.decoded(signed)
    return Row(placed.position, tx, receipt, sentences.in_short(tx, receipt, reader), resubmission)


def pool_row(node: Parts, place_in_line: int, submission: Submission) -> Row:
    tx, receipt = described.decoded(submission.transaction), _receipt(node, submission)
    return Row(place_in_line, tx, receipt, sentences.in_short(tx, receipt))


def _receipt(node: Parts, submission: Submission) -> wire.Receipt:
    receipt = submission.receipt()
    receipt.context = context_of(node.ledger, submission, node.clock.now_ms())
    return receipt
