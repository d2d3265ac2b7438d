"""A door that fails on request, in the ways that payment code gets wrong."""

from collections.abc import Sequence

from chain.wire import FaultKind
from node.admission.door import Door
from node.errors import HangUp, Refusal
from node.tracking.submission import Submission


class FaultyDoor:
    def __init__(self, door: Door) -> None:
        self._door = door
        self.left: dict[FaultKind, int] = {}

    async def submit(self, raws: Sequence[bytes]) -> list[Submission | Refusal]:
        match self._take_fault():
            case "pool_full":
                return await self._door.submit(raws, offer=lambda submission: False)
            case "forget":
                return await self._door.submit(raws, offer=_forget)
            case "lose_reply":
                await self._door.submit(raws)
                raise HangUp
            case None:
                return await self._door.submit(raws)

    def _take_fault(self) -> FaultKind | None:
        kind = next((kind for kind, count in self.left.items() if count), None)
        if kind:
            self.left[kind] -= 1
        return kind


def _forget(submission: Submission) -> bool:
    submission.is_forgotten = True
    return True
