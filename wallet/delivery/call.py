"""One caller's errands, from when it joins a sender's line until it has its answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from chain import wire
from wallet.delivery.payment import Errand
from wallet.delivery.states import News, State, news_of
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

TENDING_SECONDS = 60  # A call that dies is taken to be at work for no longer than this.

Guard = Callable[[wire.Briefing], None]


@dataclass(eq=False, slots=True)
class Call:
    """Without `wait`, an errand is through once the node has accepted it.

    `guard` sees each briefing before anything is signed on it. If it raises, the call ends.
    """

    chain: BoundChain
    errands: Sequence[Errand]
    deadline: Deadline
    wait: bool = True
    guard: Guard | None = None
    trouble: Exception | None = None  # What ended it, or what last kept the node out of reach.
    has_ended: bool = False  # Nothing more may be signed for it.
    is_closing: bool = False  # Its time is up, and it has one last look.
    not_before: float = 0
    until_ms: int = 0  # Its records say that it may sign again until then.
    open: list[Errand] = field(init=False)

    def __post_init__(self) -> None:
        self.open = list(self.errands)
        self.tend()

    def tend(self) -> list[Errand]:
        """Moves `until_ms` on if that is due, and returns the payments to be recorded anew."""
        runtime = self.chain.runtime
        now_ms, left = runtime.wall_ms(), self.deadline.cutoff - runtime.now()
        until_ms = now_ms + math.ceil(1000 * min(left, TENDING_SECONDS))
        is_half_gone = self.until_ms < now_ms + 1000 * TENDING_SECONDS / 2
        if not is_half_gone or until_ms < self.until_ms + 1000:
            return []
        self.until_ms = until_ms
        for errand in self.open:
            errand.own_until_ms = until_ms
        return [each for each in self.open if each.own and each.is_payment and not each.origin]

    def prune(self) -> None:
        self.open = [each for each in self.open if not self._is_through(each)]
        self.has_ended |= not self.open

    def take_stock(self, in_trip: Sequence[Errand], now: float) -> None:
        """After a trip: it has ended, or else knows when to go on."""
        before = len(self.open)
        self.prune()
        if 0 < len(self.open) < before:  # A long batch is getting on.
            self.deadline.renew()
        self.has_ended |= self.is_closing or bool(self.trouble and self.deadline.is_over)
        if self.has_ended:
            return
        self.is_closing = self.deadline.is_over
        unfinished = [each for each in in_trip if not self._is_through(each)]
        self.not_before = now + self._pause(unfinished)

    def _is_through(self, errand: Errand) -> bool:
        is_accepted = errand.state is State.ACCEPTED and not self.wait
        has_stopped = errand.state is State.PARKED or errand.clash is not None
        return errand.is_settled or has_stopped or is_accepted

    def _pause(self, errands: Sequence[Errand]) -> float:
        news = {news_of(each.reason) for each in errands if each.reason}
        if self.trouble or News.NO_ROOM in news or any(each.setbacks for each in errands):
            return self.deadline.backoff()
        return self.deadline.jittered() if news - {News.DEAD_END} else 0


def note_duplicates(line: Sequence[Call]) -> None:
    """Tells calls whose time is up of those that go on with their keys, signed yet or not."""
    if not (closing := [each for call in line if call.is_closing for each in call.open]):
        return
    going_on = [call for call in line if not (call.is_closing or call.has_ended)]
    going_on.sort(key=lambda call: call.until_ms)
    until_ms = {each.id: call.until_ms for call in going_on for each in call.open if each.id}
    for errand in closing:
        errand.tended_until_ms = max(errand.tended_until_ms, until_ms.get(errand.id, 0))
