"""The delivery loop, which sends every kind of transaction and reports what is known of each.

The loop repeats a trip to the node until each instruction has a verdict or the time is up. Retrying
is safe because each payment has an effect key (idempotency key), and the chain pays each key once.

This package uses these words:

- An *instruction* is what a caller has ordered, such as a payment or a cancel (`instruction.py`).
- An *attempt* is one signed transaction. An instruction may need several, all with its effect key.
- A *briefing* is the node's answer to one read: the sender's balance, the time, and the state and
  nonce of each effect key that was asked about.
- A *trip* reads a briefing, signs attempts, submits them and acts on the answers (`trip.py`).
- An attempt is *dead* when it can never succeed: its nonce is used, it has expired, or its lease
  has ended. Until then it is *live*, even if the node says that it has never seen it.
- A *verdict* says that a payment is paid, not paid or not known yet (`verdict.py`). A payment whose
  verdict is not known yet is *in doubt*.
- An instruction is *through* when the loop has nothing more to do for it.
"""

import logging
from collections.abc import Iterator, Sequence

from chain.transaction import KINDS, Transaction
from wallet.errors import LullError, is_transient
from wallet.home.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.send.instruction import Instruction
from wallet.send.policy import Covers, Policy
from wallet.send.progress import Progress
from wallet.send.reasons import NO_ROOM, Stage
from wallet.send.shared_trips import share_trip
from wallet.send.states import Event, State
from wallet.send.trip import TRIP_PAYMENTS, make_trip
from wallet.send.verdict import Verdict
from wallet.trust.bound_chain import BoundChain

log = logging.getLogger("lull")


class Delivery:
    """One call's work on some instructions of one sender.

    The journal gets each attempt before it is sent, and each instruction that the ledger decides.
    Whatever else the verdicts say is for the caller to record.
    """

    def __init__(
        self, chain: BoundChain, instructions: Sequence[Instruction], policy: Policy
    ) -> None:
        self.chain = chain
        self.instructions = instructions
        self._policy = policy
        self._all = [Progress(each, policy) for each in instructions]
        self._trouble: LullError | None = None

    async def run(self, signer: Signer, deadline: Deadline) -> LullError | None:
        """Makes trips until each instruction is through. Returns the error that stopped it early.

        After an error, it may be run again. If it is cancelled, nothing more is sent.
        """
        remaining = []
        for progress in self._all:
            if not progress.is_through:
                progress.is_abandoned = False
                remaining.append(progress)
        try:
            self._trouble = await self._make_trips(signer, remaining, deadline)
        finally:
            for progress in remaining:
                progress.is_abandoned = True
        return self._trouble

    def verdicts(self) -> list[Verdict]:
        """Returns what is known now of each instruction, in their order."""
        return [each.verdict(self._trouble) for each in self._all]

    def final_verdicts(self) -> list[Verdict]:
        """Returns the verdicts of the instructions that another `run` would not try again."""
        return [each.verdict() for each in self._all if each.is_through]

    def signed(self) -> Iterator[Transaction]:
        """Yields every attempt that this call has signed."""
        for progress in self._all:
            yield from [*progress.own.values()]

    async def _make_trips(
        self, signer: Signer, remaining: list[Progress], deadline: Deadline
    ) -> LullError | None:
        """Removes each instruction from `remaining` once it is through."""
        chain = self.chain
        while batch := remaining[:TRIP_PAYMENTS]:
            if len(self._all) == 1:
                await share_trip(chain, signer, batch[0], deadline)
            else:
                await make_trip(chain, signer, batch, deadline)
            unfinished = [each for each in batch if not each.is_through]
            remaining[: len(batch)] = unfinished
            if not remaining:
                break

            trouble = _take_error(unfinished)
            if trouble and (deadline.is_over or not _is_worth_retrying(trouble)):
                return trouble
            _log_retries(unfinished, trouble)
            if len(unfinished) < len(batch):
                deadline.renew()  # The timeout restarts whenever a long batch makes progress.
            if not deadline.is_over:
                if seconds := _pause(unfinished, trouble, deadline):
                    await chain.runtime.sleep(seconds)
            elif self._policy.covers is Covers.NOTHING:
                break
            else:
                for progress in remaining:  # The next trip only reads, for a verdict.
                    progress.on(Event.GIVEN_UP)
        return None


def name_in_log(instruction: Instruction) -> str:
    return f"{KINDS[instruction.body.kind]} {instruction.key!r} from {instruction.sender}"


def _take_error(batch: Sequence[Progress]) -> LullError | None:
    """Returns the first error of the last trip, and clears them all for the next."""
    first = next((each.error for each in batch if each.error), None)
    for progress in batch:
        progress.error = None
    return first


def _is_worth_retrying(error: LullError) -> bool:
    return is_transient(error) or error.code == "reverted"


def _pause(batch: Sequence[Progress], trouble: LullError | None, deadline: Deadline) -> float:
    """Returns how many seconds to wait before the next trip."""
    reasons = {each.reason for each in batch if each.state in (State.OPEN, State.ACCEPTED)}
    if trouble or reasons & NO_ROOM or any(each.setbacks for each in batch):
        return deadline.backoff(trouble)
    return deadline.jittered() if reasons - {Stage.UNSENT} else 0


def _log_retries(batch: Sequence[Progress], trouble: LullError | None) -> None:
    if log.isEnabledFor(logging.INFO):
        for progress in batch:
            if progress.state is State.OPEN and (why := trouble or str(progress.reason)):
                log.info("%s: Trying again (%s).", name_in_log(progress.instruction), why)
