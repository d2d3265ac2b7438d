"""A sender that has lost a race for a nonce has rivals, and from then on takes turns with them.

Turns only save wasted attempts. Nothing depends on one, so trouble with one is passed over.
"""

from collections.abc import Iterable
from contextlib import suppress

from chain.outcome import Outcome
from wallet.delivery.call import Call
from wallet.delivery.payment import Errand
from wallet.delivery.states import State
from wallet.errors import LullError

_LONGEST_WAIT_SECONDS = 2  # Whoever comes meanwhile waits too.


class Rivalry:
    """One sender's place among the other processes and event loops that pay from its account."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._has_rivals = False
        self._turn: int | None = None

    def learn_from(self, errands: Iterable[Errand]) -> None:
        self._has_rivals |= any(each.reason == Outcome.NONCE_TOO_LOW for each in errands)

    async def take_turn(self, leader: Call, line: Iterable[Call]) -> None:
        """Waits for at most half of any caller's time, which leaves it the rest to race in."""
        self._turn = None
        if not (self._has_rivals and any(each.state is State.READY for each in leader.open)):
            return
        if wait := min(_LONGEST_WAIT_SECONDS, *(call.deadline.left / 2 for call in line)):
            with suppress(LullError), leader.chain.deadline(wait).in_force():
                self._turn = await leader.chain.api.take_turn(self._address, wait)

    async def pass_turn(self, leader: Call) -> None:
        if self._turn is not None:
            with suppress(LullError):
                await leader.chain.api.pass_turn(self._address, self._turn)
