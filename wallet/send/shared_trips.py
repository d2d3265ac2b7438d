"""Batches the concurrent payments of one signing key into shared trips.

This is only an optimisation, and no verdict depends on it. There is no background thread or task. A
caller that finds room for a trip becomes its leader, and adds the waiting payments to its batch. If
the leader is cancelled, the others find their payments unfinished and try again.
"""

import math
import threading

from msgspec import Struct

from wallet.errors import Unreachable
from wallet.home.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.remote.runtime import Signal
from wallet.send.progress import Progress
from wallet.send.trip import TRIP_PAYMENTS, make_trip
from wallet.trust.bound_chain import BoundChain

_SLACK_SECONDS = 0.05  # How long a caller may overstay its cutoff in another's trip.
_SMALLEST_SHARE = 16  # Splitting a smaller batch costs more in requests than the overlap saves.


class Sender(Struct, eq=False):
    """The queue of one signing key's callers. Its lock is never held across a wait."""

    lock: threading.Lock
    most_trips: int
    leaders: dict[Progress, float] = {}  # Each with its cutoff.
    signing: Progress | None = None  # The leader of the trip that has not sent its bytes yet.
    callers: dict[Progress, Signal | None] = {}  # Each gets a signal when it first has to wait.
    waiting: dict[Progress, float] = {}  # Each with its cutoff.
    in_flight: set[Progress] = set()

    @property
    def has_room(self) -> bool:
        """Whether a trip may start. Only one signs at a time, while the node works on another."""
        return len(self.leaders) < self.most_trips and not self.signing

    async def carry(
        self, chain: BoundChain, signer: Signer, payment: Progress, deadline: Deadline
    ) -> None:
        """Leads a trip, or waits until another leader's trip has carried this payment."""
        while True:
            with self.lock:
                if payment in self.waiting and self.has_room:
                    self._lead(payment)
                    break
                if not (payment in self.waiting or payment in self.in_flight):
                    return
                # A trip ends by its leader's cutoff, so most callers can do without a timer.
                needs_timer = deadline.cutoff + _SLACK_SECONDS < max(self.leaders.values())
                signal = self.callers[payment] = self.callers[payment] or chain.runtime.signal()
            if (seconds := deadline.cutoff - chain.runtime.now()) <= 0:
                raise Unreachable("The node did not answer in time.")
            await signal.wait(seconds if needs_timer else math.inf)
        batch = [payment]
        try:
            if len(self.callers) > 1:
                for _ in range(2):  # Let the last trip's callers queue their next payments.
                    await chain.runtime.sleep(0)
                batch += self._join_batch(payment)
            await make_trip(chain, signer, batch, deadline, self._let_next_sign)
        finally:
            with self.lock:
                del self.leaders[payment]
                if self.signing is payment:  # Its trip had nothing to send.
                    self.signing = None
                self.in_flight.difference_update(batch)
                for each in batch[1:]:
                    self.wake(each)
                self.wake_next()

    def wake(self, payment: Progress) -> None:
        if signal := self.callers.get(payment):
            signal.set()

    def _lead(self, payment: Progress) -> None:
        """Starts a trip, and wakes the callers that it could outlast, so that they set a timer."""
        self.leaders[payment] = cutoff = self.waiting.pop(payment)
        self.signing = payment
        for other, theirs in self.waiting.items():
            if theirs + _SLACK_SECONDS < cutoff:
                self.wake(other)

    def _join_batch(self, leader: Progress) -> list[Progress]:
        """Returns the waiting payments that join this trip, leaving a share for the next."""
        with self.lock:
            share = max(_SMALLEST_SHARE, len(self.callers) // self.most_trips)
            # A second call with the same key waits for the next trip, which may find it paid.
            by_name: dict[object, Progress] = {_name_of(leader): leader}
            for payment in self.waiting:
                if len(by_name) <= min(share, TRIP_PAYMENTS - 1):
                    by_name.setdefault(_name_of(payment), payment)
            _, *others = by_name.values()
            for payment in others:
                del self.waiting[payment]
            self.in_flight.update(others)
            return others

    def _let_next_sign(self) -> None:
        with self.lock:
            self.signing = None
            self.wake_next()

    def wake_next(self) -> None:
        if self.waiting and self.has_room:
            self.wake(next(iter(self.waiting)))


async def share_trip(
    chain: BoundChain, signer: Signer, payment: Progress, deadline: Deadline
) -> None:
    """Makes one trip for a payment, with whichever others of its signing key are waiting."""
    shared = chain.runtime.shared()
    lock = shared.get(Sender) or shared.setdefault(Sender, threading.Lock())
    # Whatever has no effect key uses the account's nonce, so such trips cannot overlap.
    is_keyed = bool(payment.instruction.key)
    who = signer.account, signer.publics
    name = Sender, chain.journal.identity, who, chain.api.transport.identity, is_keyed
    with lock:
        sender = shared.get(name) or shared.setdefault(name, Sender(lock, 2 if is_keyed else 1))
        sender.callers[payment], sender.waiting[payment] = None, deadline.cutoff
    try:
        await sender.carry(chain, signer, payment, deadline)
    except Unreachable as error:  # Its time ran out while it waited for another's trip.
        payment.is_abandoned, payment.error = True, error
    finally:
        with lock:
            del sender.callers[payment]
            sender.waiting.pop(payment, None)
            if not sender.callers:
                del shared[name]
            sender.wake_next()


def _name_of(payment: Progress) -> object:
    return payment.instruction.hold_name or payment.instruction.key or payment
