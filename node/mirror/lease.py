"""This module decides when a node may answer, and when it may take the lease from another.

The nodes share no clock. A standby waits until it has seen no write for `LEASE_SECONDS`. The holder
answers for a shorter time, counted from before it sent its last write. That write cannot be seen
before it was sent, so the holder always falls silent before a standby takes over.
"""

import math
import secrets
import socket
from collections.abc import Callable, Sequence

import trio

from chain.block import SignedHeader
from node.consensus.clock import seconds_since_boot
from node.mirror.database import MirrorError
from node.mirror.row import LeaseRow
from node.mirror.tables import BlockRow, Grant, Tables

LEASE_SECONDS = 3.0
HOLDER_SECONDS = 2.5
RENEW_SECONDS = 0.5


class Lease:
    """This is one node's view of the lease. A method that writes blocks its thread."""

    def __init__(self, tables: Tables, now: Callable[[], float] = seconds_since_boot) -> None:
        """`now` must keep counting while the machine sleeps, as the other nodes do not sleep."""
        self._tables = tables
        self._now = now
        self._name = f"{socket.gethostname()} {secrets.token_hex(8)}"
        self._takes = 0
        self._grant: Grant | None = None
        self._head: bytes | None = None  # The mirror's newest hash, while this node may write.
        self._sent_at = -math.inf
        self._last_seen: object = None
        self._unchanged_since = math.inf

    def is_held(self) -> bool:
        """Returns whether no other node can have taken over yet."""
        return self._head is not None and self._now() - self._sent_at < HOLDER_SECONDS

    def observe(self, row: LeaseRow) -> bool:
        """Notes a row that was just read, and returns whether the lease is free to take."""
        if self._last_seen != (seen := (row.epoch, row.holder, row.writes)):
            self._last_seen, self._unchanged_since = seen, self._now()
        has_run_out = self._now() - self._unchanged_since >= LEASE_SECONDS
        return row.holder is None or self._is_own(row) or has_run_out

    def was_never_lost(self, row: LeaseRow) -> bool:
        """Returns whether no other node can have been active since this one was.

        The row alone does not show that: a replica may have missed another node's whole term.
        """
        is_recent = self._now() - self._sent_at < LEASE_SECONDS
        return self._is_own(row) and (row.leased_on == row.server or is_recent)

    def take(self, row: LeaseRow, own: SignedHeader, validator: bytes | None = None) -> bool:
        """Takes a free lease, unless its row has changed. See `Tables.take` for the arguments."""
        self._takes += 1
        sent_at, name = self._now(), f"{self._name}-{self._takes}"
        if not (grant := self._tables.take(row, name, own, validator)):
            return False
        self._grant, self._sent_at = grant, sent_at
        self._head = row.hash or own.header.chain_id
        return True

    def write(self, blocks: Sequence[BlockRow]) -> None:
        """Commits blocks to the mirror, and renews the lease. After any error, it is not held."""
        parent, self._head, sent_at = self._head, None, self._now()
        if not (self._grant and parent):
            raise MirrorError("this node does not hold the lease")
        self._tables.append(self._grant, parent, blocks)
        self._head, self._sent_at = blocks[-1].hash if blocks else parent, sent_at

    async def keep(self) -> None:
        """Renews the lease whenever no block has, until that fails or this is cancelled."""
        while True:
            await trio.sleep(max(0, self._sent_at + RENEW_SECONDS - self._now()))
            if self._now() - self._sent_at >= RENEW_SECONDS:
                self.write([])

    def release(self) -> None:
        """Stops holding the lease, and then tells the mirror."""
        if grant := self._give_up():
            self._tables.release(grant)

    def retire(self, ticket: str) -> None:
        """Stops holding the lease, and halts the mirror so that nobody takes it again."""
        if not (grant := self._give_up()):
            raise MirrorError("this node does not hold the lease")
        self._tables.retire(grant, ticket)

    def _give_up(self) -> Grant | None:
        grant, self._grant, self._head, self._sent_at = self._grant, None, None, -math.inf
        return grant

    def _is_own(self, row: LeaseRow) -> bool:
        return (row.holder or "").startswith(self._name)
