"""This route streams the whole chain as an export, for an auditor who has only an access token."""

from node.audit.export import export_pieces
from node.errors import HangUp
from node.http.access import Limited
from node.http.messages import NOT_BUFFERED, Response
from node.http.routing import Call, Routes
from node.store.damage import STORE_FAILURES, store_failed

CBOR_SEQUENCE = "application/cbor-seq"

routes = Routes()


@routes.get("/v1/export", answer_type=CBOR_SEQUENCE, is_bulky=True, limited=Limited.CLOSED)
async def get_export(call: Call) -> Response:
    """Streams every block up to the newest, in the format that `lull-node verify` reads."""
    call.take(call.quotas.streams)
    ledger, last = call.node.ledger, call.node.ledger.newest
    pieces = export_pieces(ledger.store, height := last.header.height)

    async def more() -> bytes:
        async with call.quotas.bulk_turn("export"):
            try:
                # A dev chain can go back, and the file would then mix two histories.
                has_shrunk = ledger.newest.header.height < height
                if has_shrunk or ledger.store.header(height).hash != last.hash:
                    raise HangUp
                return next(pieces, b"")
            except STORE_FAILURES as error:
                store_failed(error)
                raise HangUp from None

    return Response(next(pieces), CBOR_SEQUENCE, 200, NOT_BUFFERED, more)
