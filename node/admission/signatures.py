"""Checks signatures: a few in this process, and many in worker processes.

Threads would be far slower. Beside a busy event loop, each check would wait for the GIL.
"""

import logging
import marshal
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import trio

from chain.keys import Claim, is_signed_by
from node.admission import signature_worker

INLINE_LIMIT = 32
CHECK_LIMIT = 25
CHUNK_LIMIT = 250  # The most signatures that a worker is given at a time.
START_UP_CLAIMS = 256  # Checking this many inline is faster than starting a worker.
IDLE_SECONDS = 5
STALL_SECONDS = 0.4
WRITE_AHEAD_BYTES = 2**20

log = logging.getLogger(__name__)


class Check:
    """A group of at most `CHECK_LIMIT` signatures. `verdicts` gets a byte for each: 1 if valid."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.claims = claims
        self.verdicts: bytes | None = None
        self.is_wanted = True  # Until its request is cancelled.

    def finish_inline(self) -> None:
        self.verdicts = bytes([is_signed_by(*claim) for claim in self.claims])


def checks_of(claims: Sequence[Claim]) -> list[Check]:
    """Returns the signatures divided into groups."""
    return [Check(claims[at : at + CHECK_LIMIT]) for at in range(0, len(claims), CHECK_LIMIT)]


def verdicts_of(checks: Sequence[Check]) -> bytes | None:
    """Returns the verdicts of these checks, end to end, or None until all of them have finished."""
    found = [check.verdicts for check in checks if check.verdicts is not None]
    return b"".join(found) if len(found) == len(checks) else None


class SignatureChecker:
    """Shares checks among worker processes, which end when they are idle or with `nursery`.

    It calls `on_progress` whenever a worker has finished some.
    """

    def __init__(self, nursery: trio.Nursery, on_progress: Callable[[], object]) -> None:
        self._nursery = nursery
        self._on_progress = on_progress
        self._workers: list[_Worker] = []
        self._cores = usable_cores()

    def start(self, checks: Sequence[Check]) -> None:
        """Starts these checks without waiting. Those done inline have finished when it returns."""
        count = sum(len(check.claims) for check in checks)
        shares = list(_shares(checks, min(CHUNK_LIMIT, max(CHECK_LIMIT, count // self._cores))))
        # Requests are admitted in order. While earlier ones wait for a worker, checking a small one
        # inline would not admit it any sooner.
        needs_workers = count > INLINE_LIMIT or (count and any(each.load for each in self._workers))
        workers = self._start_workers(len(shares)) if needs_workers else []
        if count <= START_UP_CLAIMS:
            workers = [worker for worker in workers if worker.is_ready]
        for share in shares:
            if workers:
                min(workers, key=lambda worker: worker.load).give(share)
            else:
                for check in share:
                    check.finish_inline()

    def _start_workers(self, shares: int) -> list["_Worker"]:
        """Returns the workers, after starting one for each share, up to one for each core."""
        self._workers = [worker for worker in self._workers if not worker.has_stopped]
        busy = sum(bool(worker.load) for worker in self._workers)
        try:
            while len(self._workers) < min(self._cores, busy + shares):
                self._workers.append(_Worker(self._on_progress))
                self._nursery.start_soon(self._workers[-1].run)
        except OSError as error:
            log.warning("Cannot start a signature worker: %s.", error.strerror)
        return self._workers


class _Worker:
    """One worker process. It is sent checks in advance, so it stays busy during a commit."""

    def __init__(self, on_progress: Callable[[], object]) -> None:
        self.is_ready = self.has_stopped = False
        self.load = 0  # How many signatures it has yet to check.
        self._on_progress = on_progress
        self._outgoing = b""
        self._unwritten: deque[Sequence[Check]] = deque()
        self._written: deque[Check] = deque()
        self._writer = trio.lowlevel.ParkingLot()
        self._timer = trio.CancelScope()
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, WRITE_AHEAD_BYTES)
        with theirs:
            # In a process group of its own, where the terminal's Ctrl-C does not reach.
            command, end = [sys.executable, "-P", "-m", signature_worker.__name__], theirs.fileno()
            self._process = subprocess.Popen(command, stdin=end, stdout=end, process_group=0)

    def give(self, checks: Sequence[Check]) -> None:
        self.load += sum(len(check.claims) for check in checks)
        self._unwritten.append(checks)
        if not self._outgoing:
            with suppress(OSError):  # `_write` will get the same error, and handle it.
                self._write_some()
        if self._outgoing or self._unwritten:
            self._writer.unpark()

    async def run(self) -> None:
        """Runs until the process is idle, stalls or dies.

        Then does its unfinished checks inline.
        """
        with self._socket, self._process:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    await self._read()
                    nursery.cancel_scope.cancel()
            except* OSError:
                log.warning("A signature worker died or stalled. Another starts when needed.")
            finally:
                self.has_stopped = True
                self._process.kill()
        for check in chain(self._written, *self._unwritten):
            if check.is_wanted:
                check.finish_inline()
                self._on_progress()
                await trio.lowlevel.checkpoint()

    async def _write(self) -> None:
        while True:
            while self._outgoing or self._unwritten:
                await trio.lowlevel.wait_writable(self._socket)
                self._write_some()
            await self._writer.park()

    def _write_some(self) -> None:
        """Sends as much as the socket accepts without blocking."""
        with suppress(BlockingIOError):
            while self._outgoing or self._unwritten:
                self._outgoing = self._outgoing or self._frame(self._unwritten.popleft())
                self._outgoing = self._outgoing[self._socket.send(self._outgoing) :]

    def _frame(self, checks: Sequence[Check]) -> bytes:
        self.load -= sum(len(check.claims) for check in checks if not check.is_wanted)
        if not (wanted := [check for check in checks if check.is_wanted]):
            return b""
        if not self._written:
            self._timer.relative_deadline = STALL_SECONDS
        self._written += wanted
        claims = marshal.dumps([claim for check in wanted for claim in check.claims])
        return len(claims).to_bytes(4) + claims

    async def _read(self) -> None:
        verdicts = b""
        while data := await self._receive_in_time():
            verdicts += data if self.is_ready else data[len(signature_worker.READY) :]
            self.is_ready = True
            while self._written and len(verdicts) >= (count := len(self._written[0].claims)):
                self._written.popleft().verdicts, verdicts = verdicts[:count], verdicts[count:]
                self.load -= count
            self._on_progress()
        if data is not None or self._written:
            raise ConnectionError

    async def _receive_in_time(self) -> bytes | None:
        # Each read has its own timer, so that a long commit is not mistaken for a stalled worker.
        with trio.move_on_after(STALL_SECONDS if self._written else IDLE_SECONDS) as self._timer:
            await trio.lowlevel.wait_readable(self._socket)
            return self._socket.recv(2**16)
        return None


def _shares(checks: Sequence[Check], size: int) -> Iterator[list[Check]]:
    """Yields the checks in groups of about `size` signatures."""
    share: list[Check] = []
    count = 0
    for check in checks:
        if share and count + len(check.claims) // 2 > size:
            yield share
            share, count = [], 0
        share.append(check)
        count += len(check.claims)
    yield share


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
