"""The one sender of a key. Callers queue, and take turns to make the trip for all who wait.

There is no thread or task in the background, so a lone payment waits for nobody, and a caller that
is cancelled in mid-trip only leaves the others an answer to look up.
"""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from chain import wire
from chain.keys import PrivateKey
from chain.outcome import Outcome
from wallet.delivery.call import Call, note_duplicates
from wallet.delivery.courier import Courier
from wallet.delivery.outbox import outbox_of
from wallet.delivery.payment import Errand
from wallet.delivery.review import put_away, settle
from wallet.delivery.states import State
from wallet.delivery.verdict import live_attempts
from wallet.errors import BadInput, LullError, Unreachable, is_passing
from wallet.remote.runtime import Signal
from wallet.trust.bound_chain import BoundChain

TRIP_ERRANDS = wire.MAX_BATCH_TRANSACTIONS


def sender_of(chain: BoundChain, key: PrivateKey) -> "Sender":
    senders, name = chain.runtime.shared(), (Sender, chain.home, chain.id, key.public)
    sender: Sender = senders.get(name) or senders.setdefault(name, Sender(chain, key))
    return sender


class Sender:
    """The line of callers for one key, chain and home. Its lock is never held across a wait."""

    def __init__(self, chain: BoundChain, key: PrivateKey) -> None:
        self._runtime = chain.runtime
        self._lock = threading.Lock()
        self._outbox = outbox_of(chain)
        self._courier = Courier(key, self._outbox, self._lock)
        self._line: dict[Call, Signal] = {}
        self._leader: Call | None = None
        self._was_crowded = False

    async def serve(self, call: Call) -> None:
        """Until each errand is through, time is up, or `call.trouble` says what ended it.

        If this is cancelled, whatever was signed stays on record, and nothing more is.
        """
        signal, call.not_before = self._runtime.signal(), self._runtime.now()
        try:
            with self._lock:
                self._line[call] = signal
            while call in self._line and (now := self._runtime.now()) < call.deadline.cutoff:
                if self._may_lead(call, now):
                    await self._lead(call)
                else:
                    wake = call.not_before if now < call.not_before else call.deadline.cutoff
                    await signal.wait(wake - now)
        finally:
            with self._lock:
                call.has_ended = True
                if self._leader is call:
                    self._leader = None
                self._line.pop(call, None)
                self._wake_next()

    def _may_lead(self, call: Call, now: float) -> bool:
        with self._lock:
            if not self._leader and call.not_before <= now and self._next() is call:
                self._leader = call
            return self._leader is call

    def _next(self) -> Call | None:
        return min(self._line, key=lambda call: call.not_before, default=None)

    def _wake_next(self) -> None:
        if not self._leader and (call := self._next()):
            self._line[call].set()

    async def _lead(self, leader: Call) -> None:
        if len(self._line) > 1 or self._was_crowded:
            # Those whom the last trip answered may be on their way back.
            await self._runtime.sleep(0)
        load = self._load(leader)
        self._was_crowded = len(load) > 1
        briefing = await self._travel(leader, load) if load else None
        now = self._runtime.now()
        for call, errands in load.items():
            call.take_stock(errands, now)
        with self._lock:  # Some may have ended under a leader that was cancelled.
            ended = [call for call in self._line if call.has_ended]
        await self._file_away(leader.chain, ended)
        with suppress(LullError, OSError):
            going_on = (call for call in load if not call.has_ended)
            await self._outbox.record([each for call in going_on for each in call.tend()])
        if briefing:
            with suppress(LullError, OSError), leader.deadline.in_force():
                await self._sweep(leader, briefing)
        with self._lock:
            for call in ended:
                if signal := self._line.pop(call, None):
                    signal.set()
            self._leader = None
            self._wake_next()

    async def _travel(
        self, leader: Call, load: Mapping[Call, Sequence[Errand]]
    ) -> wire.Briefing | None:
        """None if the trip failed, and then each call has its trouble."""
        try:
            with leader.deadline.in_force():
                await self._cancel_again(leader)
                return await self._courier.make_trip(leader, load)
        except BaseException as error:
            # A trip that its leader's deadline or cancellation cuts short is no setback of theirs.
            for follower in load.keys() - {leader}:
                for errand in load[follower]:
                    errand.setbacks = 0
            if not isinstance(error, LullError | OSError):
                raise
            is_fatal = not is_passing(error) and getattr(error, "code", "") != "reverted"
            for call in load:
                if not call.has_ended:
                    call.trouble, call.has_ended = error, is_fatal
            return None

    async def _cancel_again(self, leader: Call) -> None:
        """What a restore has uncancelled could pay, from here or from any other machine."""
        if not (cancels := self._outbox.lost_cancels(leader.errands[0].sender)):
            return
        call = Call(leader.chain, cancels, leader.deadline)
        while not call.has_ended:
            await self._runtime.sleep(max(0, call.not_before - self._runtime.now()))
            await self._courier.make_trip(call, {call: (errands := call.open[:TRIP_ERRANDS])})
            call.take_stock(errands, self._runtime.now())
        await self._outbox.file_away(cancels)
        if unmade := self._outbox.lost_cancels(cancels[0].sender):
            reason = next((each.reason for each in cancels if each.id == unmade[0].id), "")
            raise (BadInput if reason == Outcome.FEE_UNAFFORDABLE else Unreachable)(
                f"Nothing was sent. The cancellation of {unmade[0].key} was lost in a restore, and "
                f"must be made again before anything else. That failed ({reason or 'timeout'})."
            )

    def _load(self, leader: Call) -> dict[Call, Sequence[Errand]]:
        """Small calls first, so that a long batch holds up no single payment."""
        now, identity = self._runtime.now(), leader.chain.api.transport.identity
        with self._lock:
            line = list(self._line)
        note_duplicates(line)
        due = [call for call in line if call.not_before <= now]
        load, room = dict[Call, Sequence[Errand]](), TRIP_ERRANDS
        for call in sorted(due, key=lambda call: len(call.open)):
            call.prune()  # The last trip may have been cancelled before it took stock.
            if room and not call.has_ended and call.chain.api.transport.identity == identity:
                load[call], call.trouble = call.open[:room], None
                room -= len(load[call])
        return load

    async def _file_away(self, chain: BoundChain, calls: Sequence[Call]) -> None:
        errands = []
        for call in calls:
            for errand in call.errands:
                errand.own_until_ms = 0
                errand.is_unattended = errand.state is State.ACCEPTED and not call.wait
                if errand.own or errand.is_settled or errand.state is State.PARKED:
                    errands.append(errand)
        try:
            await put_away(chain, self._outbox, errands)
        except (LullError, OSError) as error:  # What was sent is on record all the same.
            for call in calls:
                call.trouble = call.trouble or error

    async def _sweep(self, leader: Call, briefing: wire.Briefing) -> None:
        """Settles payments that were left once accepted, and whose attempts have all ended."""
        entries = self._outbox.unattended(leader.errands[0].sender)
        ripe = {each.id: each for each in entries if not live_attempts(each.attempts, briefing)}
        if errands := [entry.kept() for entry in ripe.values()][:TRIP_ERRANDS]:
            await settle(leader.chain, self._outbox, errands)
