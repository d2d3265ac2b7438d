"""Checks signatures: a few in this process, and many in a worker process.

Threads of this process would be far slower. Beside a busy event loop, each check would wait for
the GIL.
"""

import logging
import marshal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, count

import trio

from chain.keys import Claim, is_signed_by
from node.admission import signature_worker
from node.admission.cores import usable_cores
from node.admission.signature_worker import NUMBER_BYTES, READY

INLINE_LIMIT = 32  # A larger group starts the worker at once.
CHECK_LIMIT = 25
FRAME_LIMIT = 1000  # About the most signatures that a thread of the worker takes at a time.
START_UP_CLAIMS = 256  # Checking this many inline is faster than starting a worker.
LEAST_CLAIMS_AHEAD = 128  # These keep the worker busy while the node reads many requests.
IDLE_SECONDS = 5
STALL_SECONDS = 2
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
    """Gives checks to a worker process, which ends when it is idle or with `nursery`.

    It calls `on_progress` whenever the worker has finished some.
    """

    def __init__(self, nursery: trio.Nursery, on_progress: Callable[[], object]) -> None:
        self._nursery = nursery
        self._on_progress = on_progress
        self._worker: _Worker | None = None
        self._grouped = 0  # Signatures that came in groups, and would have gone to a worker.

    @property
    def has_worker(self) -> bool:
        return bool(self._worker and not self._worker.has_stopped)

    def start(self, checks: Sequence[Check], expects_more: bool = False) -> None:
        """Starts these checks without waiting. Those done inline have finished when it returns.

        With `expects_more`, even a lone signature goes to a running worker. Inline, it would be
        committed alone, and the requests that are about to arrive would wait for that sync.
        """
        if not (size := _size(checks)):
            return
        self._grouped += size if size > 1 else 0
        if size > INLINE_LIMIT or self._grouped > START_UP_CLAIMS:
            self._start_worker()
        if self._worker and self._worker.is_faster_for(size, expects_more):
            self._worker.give(checks)
        else:
            for check in checks:
                check.finish_inline()

    def _start_worker(self) -> None:
        self._grouped = 0
        if self.has_worker:
            return
        try:
            self._worker = _Worker(self._on_progress)
        except OSError as error:
            log.warning("Cannot start the signature worker: %s.", error.strerror)
        else:
            self._nursery.start_soon(self._worker.run)


class _Worker:
    """The worker process. It is sent checks in advance, so it stays busy during a commit."""

    def __init__(self, on_progress: Callable[[], object]) -> None:
        self._is_ready = self.has_stopped = False
        self._threads = usable_cores()
        self._on_progress = on_progress
        self._outgoing = b""
        self._unwritten: deque[Check] = deque()
        self._written: dict[int, Sequence[Check]] = {}  # By the number of their frame.
        self._unanswered = 0  # The signatures in those frames.
        self._numbers = count()
        self._writer = trio.lowlevel.ParkingLot()
        self._timer = trio.CancelScope()
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, WRITE_AHEAD_BYTES)
        with theirs:
            # In a process group of its own, where the terminal's Ctrl-C does not reach.
            command = [sys.executable, "-P", "-m", signature_worker.__name__, str(self._threads)]
            end = theirs.fileno()
            self._process = subprocess.Popen(command, stdin=end, stdout=end, process_group=0)

    def is_faster_for(self, size: int, expects_more: bool) -> bool:
        """Returns whether to give it this many signatures, and not check them inline."""
        if self.has_stopped:
            return False
        if not self._is_ready:
            return size > START_UP_CLAIMS
        # Requests are admitted in order. While earlier ones wait for the worker, checking a
        # lone signature inline would not admit it any sooner.
        return size > 1 or expects_more or bool(self._written)

    def give(self, checks: Sequence[Check]) -> None:
        self._unwritten += checks
        self._feed()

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
                log.warning("The signature worker died or stalled. Another starts when needed.")
            finally:
                self.has_stopped = True
                self._process.kill()
        for check in chain(*self._written.values(), self._unwritten):
            if check.is_wanted:
                check.finish_inline()
                self._on_progress()
                await trio.lowlevel.checkpoint()

    def _feed(self) -> None:
        """Sends frames until the worker has enough to do, or no checks are left.

        Under load, checks queue here and then share a frame, so their requests share a commit.
        """
        if self._unwritten and self._wants_more():
            self._unwritten = deque(check for check in self._unwritten if check.is_wanted)
            share = min(FRAME_LIMIT, max(CHECK_LIMIT, _size(self._unwritten) // self._threads))
            while self._unwritten and self._wants_more():
                self._outgoing += self._frame(share)
        with suppress(OSError):  # `_write` will get the same error, and handle it.
            self._write_some()
        if self._outgoing:
            self._writer.unpark()

    def _wants_more(self) -> bool:
        """Returns whether the worker could run out of frames before the node reads its answers."""
        return len(self._written) <= self._threads or self._unanswered < LEAST_CLAIMS_AHEAD

    async def _write(self) -> None:
        while True:
            while self._outgoing:
                await trio.lowlevel.wait_writable(self._socket)
                self._write_some()
            await self._writer.park()

    def _write_some(self) -> None:
        """Sends as much as the socket accepts without blocking."""
        with suppress(BlockingIOError):
            while self._outgoing:
                self._outgoing = self._outgoing[self._socket.send(self._outgoing) :]

    def _frame(self, size: int) -> bytes:
        """Takes the oldest checks, of about `size` signatures, and returns them as a message."""
        checks: list[Check] = []
        while self._unwritten and size > 0:
            checks.append(self._unwritten.popleft())
            size -= len(checks[-1].claims)
        if not self._written:
            self._timer.relative_deadline = STALL_SECONDS
        self._written[number := next(self._numbers)] = checks
        claims = [claim for check in checks for claim in check.claims]
        self._unanswered += len(claims)
        frame = marshal.dumps((number, claims))
        return len(frame).to_bytes(4) + frame

    async def _read(self) -> None:
        answers = bytearray()
        while data := await self._receive_in_time():
            answers += data if self._is_ready else data[len(READY) :]
            self._is_ready = True
            self._take_verdicts(answers)
            self._feed()
            self._on_progress()
        if data is not None or self._written:
            raise ConnectionError

    def _take_verdicts(self, answers: bytearray) -> None:
        """Finishes the checks of each whole answer, and removes it from `answers`."""
        while len(answers) > NUMBER_BYTES:
            number = int.from_bytes(answers[:NUMBER_BYTES])
            if len(answers) < NUMBER_BYTES + (size := _size(self._written[number])):
                return
            self._unanswered -= size
            del answers[:NUMBER_BYTES]
            for check in self._written.pop(number):
                check.verdicts = bytes(answers[: len(check.claims)])
                del answers[: len(check.claims)]

    async def _receive_in_time(self) -> bytes | None:
        # Each read has its own timer, so that a long commit is not mistaken for a stalled worker.
        with trio.move_on_after(STALL_SECONDS if self._written else IDLE_SECONDS) as self._timer:
            await trio.lowlevel.wait_readable(self._socket)
            return self._socket.recv(2**16)
        return None


def _size(checks: Sequence[Check]) -> int:
    return sum(len(check.claims) for check in checks)
