"""A transaction as one row of a list, and what may still come of one that failed for free."""

from typing import Literal

from msgspec import Struct

from chain import wire
from chain.execution import expected_nonce
from chain.outcome import FREE_FAILURES
from chain.transaction import Transaction
from node.http import views
from node.store.queries import Placed
from node.wiring import Parts

Prospect = Literal["open", "expired", "nonce_used"]


class Row(Struct):
    """A free failure has `sequel` if the same bytes came again, and else a `prospect`."""

    entry: wire.Entry
    sequel: wire.Receipt | None = None
    prospect: Prospect | None = None


def row_of(node: Parts, placed: Placed) -> Row:
    row = Row(views.entry(placed, node.ledger))
    if placed.entry.outcome in FREE_FAILURES:
        latest = node.tracker.find(placed.entry.transaction.hash)
        if latest and latest.bars_another:
            row.sequel = latest.receipt()
        else:
            row.prospect = prospect_of(node, placed.entry.transaction)
    return row


def prospect_of(node: Parts, transaction: Transaction) -> Prospect:
    """Of bytes that have not used their nonce. Only a final use of it by others shuts them out."""
    if node.clock.now_ms() > transaction.expires_ms:
        return "expired"
    is_used = transaction.nonce < expected_nonce(transaction, node.ledger.store)
    return "nonce_used" if is_used else "open"
