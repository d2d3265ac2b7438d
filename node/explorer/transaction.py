"""What a transaction's page shows."""

from collections.abc import Iterator
from itertools import islice

from chain import described
from chain.block import Header
from chain.execution import expected_nonce
from chain.outcome import Outcome
from chain.state import HoldName
from chain.transaction import Hold, Settle
from node.explorer.paging import PAGE_ROWS
from node.explorer.rows import prospect_of
from node.http.routes.transactions import find_or_refuse
from node.store import queries
from node.store.ledger import Ledger
from node.wiring import Parts


def transaction_values(node: Parts, transaction_hash: str) -> dict[str, object]:
    submission = find_or_refuse(node, transaction_hash)
    signed, receipt = submission.transaction, submission.receipt()
    body, hold = signed.body, None
    if isinstance(body, Hold | Settle) and receipt.outcome == Outcome.OK:
        payer = body.payer if isinstance(body, Settle) else signed.sender
        hold = node.ledger.hold(HoldName(payer, body.key))
    places = list(islice(_places(node.ledger, signed.hash), PAGE_ROWS + 1))
    return {
        "tx": described.decoded(signed),
        "receipt": receipt,
        "hold": hold,
        "prospect": None if submission.bars_another else prospect_of(node, signed),
        "next_nonce": expected_nonce(signed, node.ledger.store),
        "ahead": next((place for place, each in enumerate(node.pool) if each is submission), 0),
        "places": places[:PAGE_ROWS],
        "has_more_places": len(places) > PAGE_ROWS,
    }


def _places(ledger: Ledger, transaction_hash: bytes) -> Iterator[tuple[Header, Outcome]]:
    """Each block in which it stood, newest first, with its outcome there."""
    for made in reversed(ledger.unfinal):
        for entry in reversed(made.block.entries):
            if entry.transaction.hash == transaction_hash:
                yield made.block.header, entry.outcome
    for placed in queries.places_of(ledger.store, transaction_hash):
        yield placed.header, placed.entry.outcome
