"""One caller's errands, from when it joins a sender's line until it has its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from chain import wire
from wallet.delivery.errand import Errand
from wallet.delivery.states import News, State, news_of
from wallet.remote.patience import Patience
from wallet.trust.bound_chain import BoundChain

Guard = Callable[[wire.Briefing], None]


@dataclass(eq=False)
class Call:
    """Without `wait`, an errand is through once the node has accepted it.

    `guard` sees each briefing before anything is signed on it. If it raises, the call ends.
    """

    chain: BoundChain
    errands: Sequence[Errand]
    patience: Patience
    wait: bool = True
    guard: Guard | None = None
    trouble: Exception | None = None  # What ended it, or what last kept the node out of reach.
    has_ended: bool = False  # Nothing more may be signed for it.
    is_closing: bool = False  # Its time is up, and it has one last look.
    not_before: float = 0
    open: list[Errand] = field(init=False)

    def __post_init__(self) -> None:
        self.open = list(self.errands)

    def prune(self) -> None:
        self.open = [each for each in self.open if not self._is_through(each)]
        self.has_ended |= not self.open

    def take_stock(self, in_trip: Sequence[Errand], now: float) -> None:
        """After a trip: it has ended, or else knows when to go on."""
        before = len(self.open)
        self.prune()
        if 0 < len(self.open) < before:  # A long batch is getting on.
            self.patience.renew()
        self.has_ended |= self.is_closing or bool(self.trouble and self.patience.is_over)
        if self.has_ended:
            return
        self.is_closing = self.patience.is_over
        unfinished = [each for each in in_trip if not self._is_through(each)]
        self.not_before = now + self._pause(unfinished)

    def _is_through(self, errand: Errand) -> bool:
        is_accepted = errand.state is State.ACCEPTED and not self.wait
        has_stopped = errand.state is State.PARKED or errand.clash is not None
        return errand.is_settled or has_stopped or is_accepted

    def _pause(self, errands: Sequence[Errand]) -> float:
        news = {news_of(each.reason) for each in errands if each.reason}
        if self.trouble or News.NO_ROOM in news or any(each.setbacks for each in errands):
            return self.patience.backoff()
        return self.patience.jittered() if news - {News.DEAD_END} else 0
