"""Gathers the values for a transaction's page."""

import shlex
from collections.abc import Iterator
from itertools import islice

from chain import described, sentences, wire
from chain.address import parse_address
from chain.block import Header
from chain.dev_accounts import dev_name
from chain.moves import payments_of
from chain.outcome import Outcome
from node.explorer.paging import PAGE_ROWS
from node.http import views
from node.http.routes.transactions import find_or_refuse
from node.store import queries
from node.store.ledger import Ledger
from node.wiring import Parts


def transaction_values(node: Parts, transaction_hash: str, url: str) -> dict[str, object]:
    """Returns the values for the template. `url` is the node's, for a command that is shown."""
    submission = find_or_refuse(node, transaction_hash)
    signed, receipt = submission.transaction, views.receipt_in_context(node, submission)
    tx, context = described.decoded(signed), receipt.context or wire.Context()
    places = list(islice(_places(node.ledger, signed.hash), PAGE_ROWS + 1))
    hold = context.hold
    return {
        "tx": tx,
        "receipt": receipt,
        "context": context,
        "verdict": sentences.verdict_of(receipt),
        "headline": sentences.headline(tx, receipt),
        "notes": sentences.notes(tx, receipt),
        "is_payment": bool(payments_of(signed)),
        "command": _return_command(node, hold, url) if hold and hold.state == "expired" else None,
        "ahead": next((place for place, each in enumerate(node.pool) if each is submission), 0),
        "places": places[:PAGE_ROWS],
        "has_more_places": len(places) > PAGE_ROWS,
    }


def _return_command(node: Parts, hold: wire.HoldStatus, url: str) -> str:
    # A published name means nothing to the reader's wallet, so only a dev account's is used.
    name = dev_name(parse_address(hold.payer)) if node.dev else None
    option = f" --node {shlex.quote(url)}"
    return sentences.return_command(hold, name or hold.payer, name or "KEY", option)


def _places(ledger: Ledger, transaction_hash: bytes) -> Iterator[tuple[Header, Outcome]]:
    """Yields each block that included the transaction, newest first, with its outcome there."""
    for made in reversed(ledger.unfinal):
        for entry in reversed(made.block.entries):
            if entry.transaction.hash == transaction_hash:
                yield made.block.header, entry.outcome
    for placed in queries.places_of(ledger.store, transaction_hash):
        yield placed.header, placed.entry.outcome
