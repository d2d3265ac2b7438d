"""Final blocks as server-sent events."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from node.errors import Refusal
from node.http import views
from node.http.routing import Call, Routes
from node.parts import Parts

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE_SECONDS = 15

_EVENT_ID = re.compile(r"([0-9]{1,18})(?::([0-9a-fA-F]{64}))?")

routes = Routes()


class EventsQuery(Struct):
    after: Annotated[str | None, Meta(description="HEIGHT or HEIGHT:HASH. By default, now.")] = None


@routes.get("/v1/events", answer_type=EVENT_STREAM)
async def get_events(call: Call, query: EventsQuery) -> Response:
    """Every final block, once and in order, with HEIGHT:HASH as its id."""
    after = _resume_height(call.node, call.headers.get("last-event-id") or query.after)
    call.holdings.take(call.quotas.streams)
    return _BlockStream(call.node, after)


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


class _BlockStream(Response):
    """It holds only a height and reads the store, so a slow reader costs the chain nothing."""

    def __init__(self, node: Parts, after: int) -> None:
        self.body = b""
        self._node = node
        self._sent = after
        self._reverts = node.waiters.reverts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {**views.COMMON_HEADERS, "content-type": EVENT_STREAM}
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw_headers})
        await send({"type": "http.response.body", "body": b": open\n\n", "more_body": True})
        last_word = b""
        try:
            while not self._node.waiters.is_closing and scope["method"] != "HEAD":
                event = await self._next_event()
                await send({"type": "http.response.body", "body": event, "more_body": True})
        except Refusal as refusal:
            problem = msgspec.json.encode(views.problem(refusal))
            last_word = b"event: reverted\ndata: %b\n\n" % problem
        await send({"type": "http.response.body", "body": last_word})

    async def _next_event(self) -> bytes:
        self._node.waiters.check_not_reverted(self._reverts)
        await self._node.waiters.until(self._is_behind, KEEP_ALIVE_SECONDS)
        self._node.waiters.check_not_reverted(self._reverts)
        if not self._is_behind():
            return b": nothing new\n\n"
        self._sent += 1
        block = views.block(self._node, self._node.ledger.store.block(self._sent))
        event_id = f"{block.height}:{block.hash}".encode()
        return b"id: %b\ndata: %b\n\n" % (event_id, msgspec.json.encode(block))

    def _is_behind(self) -> bool:
        return self._sent < self._node.ledger.final.header.height
