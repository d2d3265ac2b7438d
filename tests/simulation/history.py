"""The record of each call: its start, end, order and verdict, and the bytes that it signed."""

import itertools
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from tests.simulation import asks
from tests.simulation.books import slot_of


@dataclass(frozen=True)
class Stamp:
    """One instant. `tick` puts all of them in order, and `height` is the final block's."""

    tick: int
    seconds: float
    height: int


@dataclass(eq=False)
class Call:
    """One call of the wallet. Its `verdict` is what it returned or raised, if anyone heard that.

    `kind` is "pay", "look_up", "cancel", "change", "sign", "submit", "lease", "return", "payout",
    "replay" or "accept", or "program" for whatever else a process does. `order` is a transaction's
    body. `is_about` says whether a transaction is one that the caller has asked for.
    """

    number: int
    kind: str
    process: object
    sender: bytes
    order: object
    timeout: float
    is_calm: bool
    began: Stamp
    ended: Stamp | None = None
    verdict: object = None
    is_about: object = asks.nothing
    refund: object = None
    signed: dict = field(default_factory=dict)  # Transactions, by hash.
    sent: dict = field(default_factory=dict)  # Those that the wallet gave to the network.
    left: dict = field(default_factory=dict)  # Those that someone else now has.

    @property
    def memo(self):
        return str(self.number)

    @property
    def slot(self):
        return slot_of(self.sender, self.order)

    def __str__(self):
        what = f"{self.kind} {getattr(self.order, 'key', '')}".strip()
        return f"call {self.number} ({what}, from {self.process.home})"


class History:
    """The calls since the chain began, or was last restored."""

    def __init__(self, world, books, is_restored=False):
        self.books = books
        self.is_restored = is_restored
        self.calls = []
        self.answered = set()  # The hashes for which a wallet has been given some outcome.
        self.row_results = []
        self._world = world
        self._ticks = itertools.count()

    @contextmanager
    def call(self, process, kind, order=None, timeout=0, sender=None):
        """Records the call that is made within this. A dead process hears no verdict."""
        number, is_calm = next(self._world.serials), self._world.is_calm
        sender = sender or process.key.public
        call = Call(number, kind, process, sender, order, timeout, is_calm, self._stamp())
        self.calls.append(call)
        process.calls.append(call)
        self._world.note(str(call), "begins", _in_words(order))
        try:
            yield call
        finally:
            call.ended = self._stamp()
            call.verdict = None if process.is_dead else call.verdict
            self._world.note(str(call), "ends", name_of(call.verdict))

    def earlier_calls(self, call):
        """Returns the calls of its home that ended before it began."""
        ours = (each for each in self.calls if each.process.home == call.process.home)
        return [each for each in ours if each.ended and each.ended.tick < call.began.tick]

    def _stamp(self):
        return Stamp(next(self._ticks), trio.current_time(), self.books.height)


def name_of(verdict):
    if isinstance(verdict, Exception):
        return f"{type(verdict).__name__} ({verdict.code})"
    if verdict is None:
        return "with no verdict"
    state = getattr(verdict, "state", None) or getattr(verdict, "verdict", None)
    return type(verdict).__name__ + (f" ({state})" if state else "")


def _in_words(order):
    return f"{type(order).__name__} {getattr(order, 'amount', '')}".strip() if order else ""
