"""Final blocks as server-sent events."""

import re
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from chain.block import SignedHeader
from node.errors import STORE_FAILURES, Refusal, store_failed
from node.http import views
from node.http.routing import Call, Routes
from node.wiring import Parts

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE_SECONDS = 15

_PIECE_BYTES = 65_536
_EVENT_ID = re.compile(r"([0-9]{1,18})(?::([0-9a-fA-F]{64}))?")

routes = Routes()


class EventsQuery(Struct):
    after: Annotated[str | None, Meta(description="HEIGHT or HEIGHT:HASH. By default, now.")] = None


@routes.get("/v1/events", answer_type=EVENT_STREAM)
async def get_events(call: Call, query: EventsQuery) -> Response:
    """Every final block, once and in order, with HEIGHT:HASH as its id."""
    event_id = call.headers.get("last-event-id") or query.after
    after = _resume_height(call.node, event_id)
    call.holdings.take(call.quotas.streams)
    # An id with no data is no event, but gives a browser a place to resume from.
    here = b"id: %b\n" % _event_id(call.node.ledger.final) if event_id is None else b""
    return _BlockStream(call, after, opening=b": open\n%b\n" % here)


def _resume_height(node: Parts, event_id: str | None) -> int:
    final_height = node.ledger.final.header.height
    if event_id is None:
        return final_height
    if not (match := _EVENT_ID.fullmatch(event_id)):
        raise Refusal("malformed", "Events resume after HEIGHT or HEIGHT:HASH.")
    height, block_hash = int(match[1]), match[2]
    if height > final_height or (
        block_hash and node.ledger.store.header(height).hash != bytes.fromhex(block_hash)
    ):
        detail = f"This chain has no final block {event_id}. Its final height is {final_height}."
        raise Refusal("unknown_block", detail)
    return height


def _event_id(block: SignedHeader) -> bytes:
    return f"{block.header.height}:{block.hash.hex()}".encode()


class _BlockStream(Response):
    """It holds a height and one event, and reads the store, so a slow reader only falls behind."""

    # The last event made. Readers that keep up all want the same one.
    _shared: ClassVar[dict[bytes, bytes]] = {}

    def __init__(self, call: Call, after: int, opening: bytes) -> None:
        self.body = b""
        self._node = call.node
        self._quotas = call.quotas
        self._sent = after
        self._opening = opening
        self._reverts = call.node.waiters.reverts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(data: bytes) -> None:
            for at in range(0, len(data), _PIECE_BYTES):
                piece = data[at : at + _PIECE_BYTES]
                await send({"type": "http.response.body", "body": piece, "more_body": True})

        headers = {**views.COMMON_HEADERS, "content-type": EVENT_STREAM}
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw_headers})
        await write(self._opening)
        try:
            while not self._node.waiters.is_closing and scope["method"] != "HEAD":
                await write(await self._next_event())
        except Refusal as refusal:
            await write(
                b"event: reverted\ndata: %b\n\n" % msgspec.json.encode(views.problem(refusal))
            )
        except STORE_FAILURES as error:
            store_failed(error)
        await send({"type": "http.response.body", "body": b""})

    async def _next_event(self) -> bytes:
        waiters, store = self._node.waiters, self._node.ledger.store
        waiters.check_not_reverted(self._reverts)
        await waiters.until(self._is_behind, KEEP_ALIVE_SECONDS)
        if not self._is_behind():
            return b": nothing new\n\n"
        async with self._quotas.bulk_turn():
            waiters.check_not_reverted(self._reverts)
            self._sent += 1
            if (event_id := _event_id(store.header(self._sent))) not in self._shared:
                data = msgspec.json.encode(views.block(self._node, store.block(self._sent)))
                self._shared.clear()
                self._shared[event_id] = b"id: %b\ndata: %b\n\n" % (event_id, data)
            return self._shared[event_id]

    def _is_behind(self) -> bool:
        return self._sent < self._node.ledger.final.header.height
