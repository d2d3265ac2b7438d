"""The route that streams final blocks as server-sent events."""

import re
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from chain.block import SignedHeader
from node.errors import Refusal
from node.http import views
from node.http.access import Limited
from node.http.messages import NOT_BUFFERED, Response, problem
from node.http.routing import Call, Routes
from node.store.damage import STORE_FAILURES, store_failed
from node.wiring import Parts

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE_SECONDS = 15

_EVENT_ID = re.compile(r"([0-9]{1,18})(?::([0-9a-fA-F]{64}))?")

After = Annotated[str | None, Meta(description="HEIGHT or HEIGHT:HASH. By default, now.")]

routes = Routes()


@routes.get("/v1/events", answer_type=EVENT_STREAM, limited=Limited.CLOSED)
async def get_events(call: Call, after: After = None) -> Response:
    """Streams every final block, once and in order, with HEIGHT:HASH as the event's id."""
    event_id = call.headers.get("last-event-id") or after
    stream = _BlockStream(call, _resume_height(call.node, event_id))
    call.take(call.quotas.streams)
    first = _position_event(call.node.ledger.final) if event_id is None else b"\n"
    return Response(b": open\n" + first, EVENT_STREAM, 200, NOT_BUFFERED, stream.more)


def _position_event(block: SignedHeader) -> bytes:
    """Returns an event that gives a client a place to resume from, before any block has come.

    It has data because some clients ignore a bare id, and a name so that `onmessage` never sees it.
    """
    data = msgspec.json.encode({"after": _event_id(block).decode()})
    return b"event: position\nid: %b\ndata: %b\n\n" % (_event_id(block), data)


def _resume_height(node: Parts, event_id: str | None) -> int:
    final_height, header = node.ledger.final.header.height, node.ledger.store.header
    if event_id is None:
        return final_height
    if not (match := _EVENT_ID.fullmatch(event_id)):
        raise Refusal("malformed", "Events resume after HEIGHT or HEIGHT:HASH.")
    height, block_hash = int(match[1]), bytes.fromhex(match[2] or "")
    if height > final_height or not header(height).hash.startswith(block_hash):
        detail = f"This chain has no final block {event_id}. Its final height is {final_height}."
        raise Refusal("unknown_block", detail)
    return height


def _event_id(block: SignedHeader) -> bytes:
    return f"{block.header.height}:{block.hash.hex()}".encode()


class _BlockStream:
    """One client's stream. It reads blocks from the store, so a slow client needs no buffer."""

    # The last event made. Readers that keep up all want the same one.
    _shared: ClassVar[dict[bytes, bytes]] = {}

    def __init__(self, call: Call, after: int) -> None:
        self._node = call.node
        self._quotas = call.quotas
        self._sent = after
        self._reverts = call.node.waiters.reverts
        self._has_ended = False

    async def more(self) -> bytes:
        try:
            if not (self._has_ended or self._node.waiters.is_closing):
                return await self._next_event()
        except Refusal as refusal:
            self._has_ended = True
            return b"event: reverted\ndata: %b\n\n" % msgspec.json.encode(problem(refusal))
        except STORE_FAILURES as error:
            store_failed(error)
        return b""

    async def _next_event(self) -> bytes:
        waiters, store = self._node.waiters, self._node.ledger.store
        waiters.check_not_reverted(self._reverts)
        await waiters.until(self._is_behind, KEEP_ALIVE_SECONDS)
        if not self._is_behind():
            return b": nothing new\n\n"
        async with self._quotas.bulk_turn("events"):
            waiters.check_not_reverted(self._reverts)
            self._sent += 1
            if (event_id := _event_id(store.header(self._sent))) not in self._shared:
                data = msgspec.json.encode(views.block(self._node, store.block(self._sent)))
                self._shared.clear()
                self._shared[event_id] = b"id: %b\ndata: %b\n\n" % (event_id, data)
            return self._shared[event_id]

    def _is_behind(self) -> bool:
        return self._sent < self._node.ledger.final.header.height
