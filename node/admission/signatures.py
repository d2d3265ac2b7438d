"""Checks signatures: a few inline, many in worker processes.

Threads will not do. Beside a busy event loop, each check would wait its turn for the GIL.
"""

import logging
import math
import os
import socket
import sys
from collections import deque
from collections.abc import Sequence

import trio

from chain.encoding import encode
from chain.transaction import SIGNING_PREFIX, Transaction, has_good_signature

INLINE_LIMIT = 16
CHUNK_LIMIT = 128
IDLE_SECONDS = 5
STALL_SECONDS = 10

log = logging.getLogger(__name__)


class Check:
    def __init__(self, transactions: Sequence[Transaction]) -> None:
        self.transactions = transactions
        self.is_wanted = True  # Until its request is cancelled.
        self._verdicts = b""
        self._done = trio.Event()

    async def verdicts(self) -> bytes:
        """One byte for each transaction: 1 if its signature is good."""
        if not self._done.is_set():
            await self._done.wait()
        return self._verdicts

    def finish(self, verdicts: bytes) -> None:
        self._verdicts = verdicts
        self._done.set()

    def finish_inline(self) -> None:
        self.finish(bytes(map(has_good_signature, self.transactions)))


class SignatureChecker:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._workers: list[_Worker] = []
        self._cores = usable_cores()

    def start(self, transactions: Sequence[Transaction]) -> list[Check]:
        """Never waits, so callers keep their order."""
        if len(transactions) <= INLINE_LIMIT:
            check = Check(transactions)
            check.finish_inline()
            return [check]
        size = math.ceil(len(transactions) / math.ceil(len(transactions) / CHUNK_LIMIT))
        checks = [Check(transactions[at : at + size]) for at in range(0, len(transactions), size)]
        for check in checks:
            self._least_busy().give(check)
        return checks

    def _least_busy(self) -> "_Worker":
        self._workers = [worker for worker in self._workers if not worker.has_stopped]
        if len(self._workers) < self._cores and all(worker.load for worker in self._workers):
            self._workers.append(_Worker())
            self._nursery.start_soon(self._workers[-1].run)
        return min(self._workers, key=lambda worker: worker.load)


class _Worker:
    """Checks are written ahead of their turn, so the process works on while the node commits."""

    def __init__(self) -> None:
        self.has_stopped = False
        self._unwritten: deque[Check] = deque()
        self._written: deque[Check] = deque()
        self._has_more = trio.Semaphore(0)
        self._timer = trio.CancelScope(relative_deadline=STALL_SECONDS)

    @property
    def load(self) -> int:
        return len(self._unwritten) + len(self._written)

    def give(self, check: Check) -> None:
        if not self.load:
            self._timer.relative_deadline = STALL_SECONDS
        self._unwritten.append(check)
        self._has_more.release()

    async def run(self) -> None:
        """Until the process is idle, stalls or dies. Whatever it still owes is checked inline."""
        try:
            with self._timer:
                await self._run_process()
        except* (OSError, trio.BrokenResourceError):
            log.warning("A signature worker was lost. The next large batch starts another.")
        self.has_stopped = True
        for check in (*self._written, *self._unwritten):
            if check.is_wanted:
                check.finish_inline()
            await trio.lowlevel.checkpoint()

    async def _run_process(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
            # In a process group of its own, where the terminal's Ctrl-C does not reach.
            command = [sys.executable, "-P", "-m", "node.admission.signature_worker"]
            process = await trio.lowlevel.open_process(
                command, stdin=theirs, stdout=theirs, process_group=0
            )
            theirs.close()
            try:
                stream = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
                async with stream, trio.open_nursery() as nursery:
                    nursery.start_soon(self._write, stream)
                    await self._read(stream)
            finally:
                process.kill()
                with trio.CancelScope(shield=True):
                    await process.wait()

    async def _write(self, stream: trio.SocketStream) -> None:
        while True:
            await self._has_more.acquire()
            if (check := self._unwritten.popleft()).is_wanted:
                self._written.append(check)
                signed = check.transactions
                frame = encode(
                    [(t.sender, t.signature, SIGNING_PREFIX + t.payload) for t in signed]
                )
                await stream.send_all(len(frame).to_bytes(4) + frame)

    async def _read(self, stream: trio.SocketStream) -> None:
        verdicts = b""
        while data := await stream.receive_some():
            verdicts += data
            while self._written and len(verdicts) >= (count := len(self._written[0].transactions)):
                self._written.popleft().finish(verdicts[:count])
                verdicts = verdicts[count:]
            self._timer.relative_deadline = STALL_SECONDS if self.load else IDLE_SECONDS
        raise trio.BrokenResourceError


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
