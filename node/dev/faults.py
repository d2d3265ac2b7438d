"""The faults that are still to strike, and a door that fails as payment code does not expect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import trio

from chain.wire import FaultKind
from node.admission.admitter import Admitter, Offer
from node.errors import HangUp, Refusal
from node.tracking.submission import Submission

DEFAULT_DELAY_SECONDS = 1.0


class Faults:
    """`left` says how often each kind is still to strike. They do so in the order of asking."""

    def __init__(self) -> None:
        self.left: dict[FaultKind, int] = {}
        self.delay_seconds = DEFAULT_DELAY_SECONDS
        self._streams: list[trio.CancelScope] = []

    def expect(self, kind: FaultKind, count: int) -> None:
        """Makes `kind` strike `count` times, in place of what was left. Open streams go first."""
        self.left[kind] = count
        if not count:
            del self.left[kind]
        self._cut_streams()

    def take(self, *kinds: FaultKind) -> FaultKind | None:
        """Uses up one fault, if any of these kinds is left."""
        kind = next((kind for kind in self.left if kind in kinds), None)
        if kind:
            self.left[kind] -= 1
            if not self.left[kind]:
                del self.left[kind]
        return kind

    @contextmanager
    def as_stream(self) -> Iterator[None]:
        """Around a wait for news. Raises `HangUp` if `drop_stream` strikes before or during it."""
        if self.take("drop_stream"):
            raise HangUp
        with trio.CancelScope() as stream:
            self._streams.append(stream)
            try:
                yield
            finally:
                self._streams.remove(stream)
        if stream.cancel_called:
            raise HangUp

    def _cut_streams(self) -> None:
        for stream in self._streams:
            if not stream.cancel_called and self.take("drop_stream"):
                stream.cancel()


class FaultyAdmitter:
    """The door of a dev chain, at which each request may meet one fault."""

    def __init__(self, admitter: Admitter, faults: Faults) -> None:
        self._admitter = admitter
        self._faults = faults

    async def submit(self, raws: Sequence[bytes]) -> list[Submission | Refusal]:
        """As `Admitter.submit`, but raises `HangUp` in place of a reply that is to be lost."""
        fault = self._faults.take("pool_full", "forget", "lose_reply")
        answers = await self._admitter.submit(raws, offer=_OFFERS[fault] if fault else None)
        if fault == "lose_reply":
            raise HangUp
        return answers


def _forget(submission: Submission) -> bool:
    submission.forget()
    return True


# What stands in for the way into the pool, under each of the door's faults.
_OFFERS: dict[FaultKind, Offer | None] = {
    "pool_full": lambda submission: False,
    "forget": _forget,
    "lose_reply": None,
}
