"""Injected faults, which let a test see how payment code copes with a failing node."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import trio

from chain.api.wire import FaultKind
from node.admission.admitter import Admitter, Offer, Screen
from node.errors import HangUp, Refusal
from node.tracking.submission import Submission

DEFAULT_DELAY_SECONDS = 1.0


class Faults:
    """The faults that are planned. `left` counts each kind, in the order they were asked for."""

    def __init__(self) -> None:
        self.left: dict[FaultKind, int] = {}
        self.delay_seconds = DEFAULT_DELAY_SECONDS
        self._streams: list[trio.CancelScope] = []

    def expect(self, kind: FaultKind, count: int) -> None:
        """Plans `count` faults of a kind, replacing its old count. Open streams are hit first."""
        self.left[kind] = count
        if not count:
            del self.left[kind]
        for stream in self._streams:
            if not stream.cancel_called and self.take("drop_stream"):
                stream.cancel()

    def take(self, *kinds: FaultKind) -> FaultKind | None:
        """Uses up and returns one fault of these kinds, or returns None if none is planned."""
        kind = next((kind for kind in self.left if kind in kinds), None)
        if kind:
            self.left[kind] -= 1
            if not self.left[kind]:
                del self.left[kind]
        return kind

    @contextmanager
    def as_stream(self) -> Iterator[None]:
        """Wraps a long wait. Raises `HangUp` if a `drop_stream` fault comes before or during it."""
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


class FaultyAdmitter:
    """Wraps a dev chain's admitter, so that each request can meet one injected fault."""

    def __init__(self, admitter: Admitter, faults: Faults) -> None:
        self._admitter = admitter
        self._faults = faults

    async def submit(
        self, raws: Sequence[bytes], screen: Screen | None = None
    ) -> list[Submission | Refusal]:
        """Calls `Admitter.submit`. Raises `HangUp` afterwards if the reply is to be lost."""
        fault = self._faults.take("pool_full", "forget", "lose_reply")
        answers = await self._admitter.submit(raws, screen, offer=_OFFERS.get(fault))
        if fault == "lose_reply":
            raise HangUp
        return answers


def _forget(submission: Submission) -> bool:
    submission.forget()
    return True


# What replaces `Admitter.enter` under these faults.
_OFFERS: dict[FaultKind | None, Offer] = {"pool_full": lambda submission: False, "forget": _forget}
