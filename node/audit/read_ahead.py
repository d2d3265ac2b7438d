"""Has worker processes check the signatures of the blocks that a replay is about to reach."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import trio

from chain.block import Block, claims_of
from chain.genesis import Genesis
from node.admission.signatures import Check, SignatureChecker, checks_of, verdicts_of

CLAIMS_AHEAD = 6000

Visit = Callable[[Block, bytes], None]


async def for_each_checked(blocks: Iterable[Block], genesis: Genesis, visit: Visit) -> None:
    """Calls `visit` with each block and the verdicts on its claims, in order.

    An error in reading a block is raised only after all before it were visited, so the first
    fault is the one that is heard of.
    """
    line = _Line(iter(blocks), genesis)
    try:
        async with trio.open_nursery() as workers:
            progress = trio.lowlevel.ParkingLot()
            signatures = SignatureChecker(workers, on_progress=progress.unpark)
            while line.fill(signatures):
                await trio.lowlevel.checkpoint()  # The workers are fed.
                while not line.visit_checked(visit):
                    await progress.park()
            workers.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None
    if line.fault:
        raise line.fault


class _Line:
    def __init__(self, blocks: Iterator[Block], genesis: Genesis) -> None:
        self.fault: Exception | None = None
        self._blocks = blocks
        self._genesis = genesis
        self._waiting: deque[tuple[Block, list[Check]]] = deque()
        self._claims = 0

    def fill(self, signatures: SignatureChecker) -> bool:
        """False once there is nothing left to visit."""
        started: list[Check] = []
        while self._claims < CLAIMS_AHEAD and (block := self._read()):
            claims = claims_of(block, self._genesis)
            self._waiting.append((block, checks := checks_of(claims)))
            self._claims += len(claims)
            started += checks
        signatures.start(started)
        return bool(self._waiting)

    def visit_checked(self, visit: Visit) -> bool:
        """Goes a part of the way only, so that the workers never run dry. False if it cannot."""
        before = self._claims
        while self._waiting and before - self._claims < CLAIMS_AHEAD // 8:
            if (verdicts := verdicts_of(self._waiting[0][1])) is None:
                break
            self._claims -= len(verdicts)
            visit(self._waiting.popleft()[0], verdicts)
        return self._claims < before

    def _read(self) -> Block | None:
        try:
            return None if self.fault else next(self._blocks, None)
        except Exception as error:
            self.fault = error
            return None
