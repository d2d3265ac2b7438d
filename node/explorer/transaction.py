"""A transaction's page, and the download of its receipt."""

import re
import shlex
from collections.abc import Iterator
from itertools import islice

from chain.address import parse_address
from chain.api import described, wire
from chain.block import Header
from chain.dev_accounts import dev_name
from chain.moves import Move, owner_of, payments_of
from chain.outcome import Outcome
from chain.text import sentences
from chain.transaction import Debit, Hold, Settle, Transaction
from node.explorer.pages import Pages
from node.explorer.paging import PAGE_ROWS
from node.explorer.refunds import Refunds, refunds_of
from node.explorer.render import PAGE_HEADERS, render
from node.explorer.search import search_page
from node.http import views
from node.http.access import Limited
from node.http.messages import CBOR, Response
from node.http.routes.proofs import receipt_file
from node.http.routes.transactions import find_or_refuse
from node.http.routing import Call, Hash
from node.store import queries
from node.store.ledger import Ledger
from node.wiring import Parts

routes = Pages()


@routes.page("/tx/{hash}", limited=Limited.FILTERED)
def transaction_page(call: Call, hash_: str) -> Response:
    if not re.fullmatch("[0-9a-fA-F]{64}", hash_):  # Cut short, or with a full stop after it.
        return search_page(call, f"/tx/{hash_}")
    node, submission = call.node, find_or_refuse(call, hash_)
    signed, receipt = submission.transaction, views.receipt_in_context(call, submission)
    tx, context = described.decoded(signed), receipt.context or wire.Context()
    places = list(islice(_places(node.ledger, signed.hash), PAGE_ROWS + 1))
    expired = context.hold if context.hold and context.hold.state == "expired" else None
    return render(
        call,
        "transaction.html",
        tx=tx,
        receipt=receipt,
        context=context,
        verdict=sentences.verdict_of(receipt),
        headline=sentences.headline(tx, receipt),
        notes=sentences.notes(tx, receipt),
        is_payment=bool(payments_of(signed)),
        command=expired and _return_command(node, expired, call.url),
        ahead=next((place for place, each in enumerate(node.pool) if each is submission), 0),
        places=places[:PAGE_ROWS],
        refunds=_refunds(call, signed, receipt),
        most_shown=PAGE_ROWS,
        has_more_places=len(places) > PAGE_ROWS,
    )


@routes.get("/tx/{hash}/receipt", limited=Limited.FILTERED)
async def receipt_download(call: Call, hash_: Hash) -> Response:
    _, proof = await receipt_file(call, hash_)
    name = f'attachment; filename="{hash_[:16]}.receipt"'
    return Response(proof, CBOR, 200, {**PAGE_HEADERS, "content-disposition": name})


def _refunds(call: Call, signed: Transaction, receipt: wire.Receipt) -> Refunds:
    """Returns the refunds of what a transaction paid. A hold's are those of its settle."""
    body, hold = signed.body, receipt.context.hold if receipt.context else None
    if sentences.verdict_of(receipt) != "succeeded" or not isinstance(body, Debit | Settle):
        return Refunds([])
    payments = payments_of(signed)
    if isinstance(body, Hold) and hold and hold.state == "settled" and hold.taken != "0":
        payments = (Move(signed.sender, body.to, int(hold.taken or 0)),)
    # A split's payee sees its other legs, but not what their payees went on to do.
    sees = call.access.sees
    seen = [each for each in payments if sees(owner_of(each.source)) or sees(owner_of(each.target))]
    return refunds_of(call.node.ledger.store, seen, body.key, signed.hash)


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
