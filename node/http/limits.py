"""The limits on the time, memory and connections that clients may use."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from chain.api.wire import MAX_BATCH_TRANSACTIONS
from chain.transaction import MAX_TRANSACTION_BYTES
from node.errors import Refusal

_APPROVAL_BYTES = 36  # What a list of one approval takes, beyond a bare signature.
MAX_BATCH_BYTES = 3 + MAX_BATCH_TRANSACTIONS * (3 + MAX_TRANSACTION_BYTES + _APPROVAL_BYTES)
MAX_JSON_BYTES = 1024
MAX_CONNECTIONS = 1000
MAX_WAITERS = 500
MAX_STREAMS = 100
MAX_HEADER_BYTES = 65_536
# Each of these is for all requests together.
MAX_BATCH_ITEMS = 30_000
MAX_REQUEST_BYTES = 32 * 2**20
MAX_ANSWER_BYTES = 32 * 2**20
SMALL_BYTES = 8192  # Smaller bodies count against no quota, so one payment always fits.

IDLE_SECONDS = 75  # Longer than the minute for which proxies and pools keep a connection.
HEADERS_SECONDS = 5  # From a request's first byte.
BODY_SECONDS = 10
SEND_SECONDS = 10  # For each 64 KB of an answer.
SHUTDOWN_SECONDS = 2


class Quota:
    """A limit that all requests share. `what` names its unit in a refusal."""

    def __init__(self, limit: int, what: str) -> None:
        self.limit = limit
        self.what = what
        self.used = 0


class Quotas:
    """One server's quotas, and its queue for long reads."""

    def __init__(self) -> None:
        self.waiters = Quota(MAX_WAITERS, "waiting requests")
        self.streams = Quota(MAX_STREAMS, "event streams")
        self.batch_items = Quota(MAX_BATCH_ITEMS, "items in open batches")
        self.request_bytes = Quota(MAX_REQUEST_BYTES, "bytes in large requests")
        self.answer_bytes = Quota(MAX_ANSWER_BYTES, "bytes in large answers")
        self._bulk_lock = trio.StrictFIFOLock()
        self._kinds: defaultdict[str, trio.StrictFIFOLock] = defaultdict(trio.StrictFIFOLock)
        self._next_turn_at = trio.current_time()

    @asynccontextmanager
    async def bulk_turn(self, kind: str) -> AsyncIterator[None]:
        """Waits for a turn to do a long read.

        Long reads run one at a time, with a pause after each, so that they cannot starve payments.
        Only one of each `kind` queues at once, so that one kind cannot starve the others either.
        """
        async with self._kinds[kind], self._bulk_lock:
            await trio.sleep_until(self._next_turn_at)
            began = trio.current_time()
            yield
            now = trio.current_time()
            self._next_turn_at = now + (now - began) / 2


class Holdings:
    """A connection's share of the quotas, given back after each request, however it ends."""

    def __init__(self) -> None:
        self._held: dict[Quota, int] = {}

    def take(self, quota: Quota, amount: int = 1) -> None:
        """Reserves part of a quota, without waiting. Raises `Refusal` if the quota has no room."""
        if quota.used + amount > quota.limit:
            detail = f"The node is at its limit of {quota.limit:,} {quota.what}. Try again shortly."
            raise Refusal("busy", detail)
        quota.used += amount
        self._held[quota] = self._held.get(quota, 0) + amount

    def give_back(self) -> None:
        for quota, amount in self._held.items():
            quota.used -= amount
        self._held.clear()
