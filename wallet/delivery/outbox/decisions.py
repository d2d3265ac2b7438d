"""The log of what was decided about payments that left the outbox unpaid."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from wallet.delivery.outbox.lines import Bad, line_of, read_lines
from wallet.delivery.payment import Errand
from wallet.files import append
from wallet.remote.runtime import Runtime


class Decision(Struct, frozen=True):
    """What became of the payment `id`, and the `reason` for which it had not paid."""

    id: str
    key: str
    decision: str
    reason: str
    time_ms: int


class _Line(Struct):
    decisions: Sequence[Decision] = ()


class Decisions:
    """The log of one chain, oldest first. Any process may add to it."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._path = path
        self._runtime = runtime

    def __iter__(self) -> Iterator[Decision]:
        """A line that cannot be read is passed over, which only leaves a payment not known yet."""
        with suppress(FileNotFoundError):
            for line in read_lines(self._path, _Line, _Line):
                yield from () if isinstance(line, Bad) else line.decisions

    def last(self, identity: str) -> Decision | None:
        return {each.id: each for each in self if each.id == identity}.get(identity)

    async def add(
        self,
        errands: Sequence[Errand],
        decision: Literal["cancelled", "replayed", "corrected", "not_paid"],
    ) -> None:
        time_ms = self._runtime.wall_ms()
        if made := [
            Decision(each.id, each.key, decision, each.reason, time_ms) for each in errands
        ]:
            await self._runtime.offload(lambda: append(self._path, line_of(_Line(made))))
