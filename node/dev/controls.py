"""The controls of a dev chain: pause, step, reorg, time, faucet, snapshots and reset."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import trio

from chain.api.wire import MAX_WAIT_SECONDS
from chain.dev_accounts import FAUCET, dev_key
from chain.encoding import MAX_UINT
from chain.outcome import Outcome, in_plain_words
from chain.text.display import LAST_DATE_MS, counted
from chain.transaction import Transfer, parse_transaction, sign_transaction
from node.admission.admitter import Admitter
from node.consensus.clock import Clock
from node.consensus.loop import Consensus
from node.dev.faults import Faults, FaultyAdmitter
from node.dev.snapshots import MemoryState, Snapshots
from node.errors import HangUp, Refusal
from node.tracking.submission import Submission

log = logging.getLogger(__name__)


class DevChain:
    """Lets a test control the real consensus loop and admitter.

    A control that cannot act raises `Refusal`. One that fails halfway raises `HangUp`, and stops
    the node.
    """

    def __init__(
        self, consensus: Consensus, admitter: Admitter, clock: Clock, snapshots: Snapshots
    ) -> None:
        self.faults = Faults()
        self.admitter = FaultyAdmitter(admitter, self.faults)
        self.is_paused = False
        self._consensus = consensus
        self._ledger = consensus.ledger
        self._real_admitter = admitter
        self._clock = clock
        self._snapshots = snapshots
        self._loop = trio.CancelScope()
        self._loop_switched = trio.Event()
        self._faucet_turn = trio.Lock()
        self._failure: Exception | None = None

    async def run(self) -> None:
        """Runs the consensus loop, except while paused."""
        while not self._failure:
            with trio.CancelScope() as self._loop:
                self._loop_switched.set()
                if self.is_paused:
                    await trio.sleep_forever()
                await self._consensus.run()
        raise self._failure

    async def pause(self) -> None:
        """Returns once no further round will run. Cancelling it does not undo the pause."""
        self._set_paused(True)
        await self._loop_switched.wait()  # A loop that was already awake may run one more pass.
        self._consensus.waiters.notify()

    def resume(self) -> None:
        self._set_paused(False)

    def step(self, rounds: int = 1) -> None:
        """Runs this many rounds of a paused chain, each with a commit of its own."""
        if not self.is_paused:
            raise Refusal("not_paused", "Only a paused chain can be stepped. Pause it first.")
        with self._fatal_if_it_fails():
            for _ in range(rounds):
                self._consensus.run_pass(max_rounds=1)

    def reorg(self) -> list[Submission]:
        """Replaces the blocks that are not final with empty ones, and returns their submissions.

        The height stays the same, so every final block stays final.
        """
        consensus, ledger = self._consensus, self._ledger
        with self._fatal_if_it_fails():
            tip, proposer = ledger.tip_at_final(), consensus.proposer
            empty = [proposer.propose(tip, [], even_if_empty=True) for _ in ledger.unfinal]
            ledger.replace_unfinal(tip.unfinal)
        forgotten = consensus.tracker.forget_included()
        what = counted(len(empty), "block"), counted(len(forgotten), "transaction")
        log.info("A reorg replaced %s, and forgot %s.", *what)
        consensus.report(empty, [])
        consensus.heartbeat.rearm()
        consensus.waiters.notify_reorg()
        return forgotten

    def advance_time(self, milliseconds: int) -> None:
        """Moves the clock forward permanently. Unless paused, makes any heartbeat that is due."""
        time_ms = self._clock.now_ms() + milliseconds
        if time_ms > LAST_DATE_MS:
            raise Refusal("malformed", "That would move the clock past the year 9999.")
        offset_ms = time_ms - self._clock.wall_ms()
        self._ledger.store.set_clock_offset(offset_ms)
        self._clock.offset_ms = offset_ms
        if self._consensus.heartbeat.is_due() and not self.is_paused:
            with self._fatal_if_it_fails():
                self._consensus.run_pass()
        self._consensus.heartbeat.rearm()

    async def faucet(self, to: bytes, amount: int) -> Submission:
        """Pays from the faucet, and waits until that is final or the chain is paused."""
        key, body = dev_key(FAUCET), Transfer(to, amount, "faucet", "", None)
        async with self._faucet_turn:
            nonce = self._consensus.tracker.next_nonce(key.public)
            signed = sign_transaction(key, self._ledger.chain_id, nonce, MAX_UINT, body)
            (submission,) = await self._real_admitter.submit([signed.raw])
        if isinstance(submission, Refusal):
            raise submission
        waiters = self._consensus.waiters
        await waiters.until(lambda: submission.is_settled or self.is_paused, MAX_WAIT_SECONDS)
        if submission.is_forgotten:
            raise Refusal("reverted", "The faucet's transfer was undone before it was final.")
        if submission.result and submission.result.outcome is not Outcome.OK:
            detail = f"The faucet's transfer failed. {in_plain_words(submission.result.outcome)}"
            raise Refusal("faucet_failed", detail, submission.receipt())
        return submission

    def snapshot(self) -> int:
        """Saves the store, the mempool and the time, and returns the number for `revert`."""
        pool = [submission.transaction.raw for submission in self._consensus.pool]
        return self._snapshots.take(self._ledger.store, MemoryState(self._clock.now_ms(), pool))

    def revert(self, number: int) -> None:
        memory = self._snapshots.restore(number, self._ledger.store)
        self._start_over(memory.time_ms - self._clock.wall_ms(), memory.pool)

    def reset(self) -> None:
        """Goes back to genesis, and clears the pause, the faults and the snapshots."""
        self._snapshots.clear()
        self._ledger.store.start_over()
        self._start_over(offset_ms=0, pool=[])
        self.faults.left.clear()
        self.resume()

    def _start_over(self, offset_ms: int, pool: Sequence[bytes]) -> None:
        consensus = self._consensus
        with self._fatal_if_it_fails():
            self._ledger.store.set_clock_offset(offset_ms)
            self._ledger.reload()
        self._clock.restart(self._ledger.newest.header.time_ms, offset_ms)
        consensus.tracker.reload()
        consensus.proposer.budget.refill()
        consensus.pool.drain(len(consensus.pool))
        for raw in pool:
            self._real_admitter.enter(Submission(parse_transaction(raw)))
        consensus.heartbeat.rearm()
        consensus.waiters.notify_reverted()
        consensus.wakeup.signal("dev")

    def _set_paused(self, is_paused: bool) -> None:
        if is_paused != self.is_paused:
            self.is_paused = is_paused
            if self._loop_switched.is_set():
                self._loop_switched = trio.Event()
            self._loop.cancel()

    @contextmanager
    def _fatal_if_it_fails(self) -> Iterator[None]:
        """Stops the node if the body raises, since memory and disk may then disagree."""
        try:
            yield
        except Exception as error:
            self._failure = error
            self._loop.cancel()
            raise HangUp from None
