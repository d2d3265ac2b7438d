"""Makes again the instructions that the ledger lacks, in their original order.

Each sender stops at its first payment that must wait, such as a settle whose hold is not there yet,
since a later payment could take the coins that it needs. The senders take turns for as long as any
makes progress. Only then do cancels and changes of signers pass the payments that still wait.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import accumulate, takewhile

from msgspec.structs import replace

from chain.address import parse_address
from chain.api import wire
from chain.api.described import format_place
from chain.outcome import Outcome, in_plain_words
from chain.state import HoldName
from chain.text.display import counted
from chain.transaction import Cancel, Debit, Hold, Settle, Signers, Split, Transfer
from wallet.errors import LullError, NotAuthorized, NotKnownYet, NotPaid, OperationFailed
from wallet.home.keystore import WrongPassword
from wallet.home.signer import Signer
from wallet.journal.records import Loss
from wallet.orders.refunds import refunds_not_due
from wallet.review.obstacles import obstacle_to
from wallet.review.queue import end_settle, is_owed, owed_line, queued, refresh
from wallet.send import recorded
from wallet.send.endings import decision_lines
from wallet.send.instruction import Instruction, instruction_for, is_safeguard
from wallet.send.look_up import by_sender
from wallet.send.recorded import Unsettled, place_of
from wallet.send.report import error_for
from wallet.send.sending import delivery_of, run_to_verdicts
from wallet.send.verdict import Accepted, Failed, InDoubt, Made, Taken, Unsent, Verdict
from wallet.send.vetoes import CANCEL_UNDONE, queue_veto
from wallet.signers.approvals import Keys
from wallet.signers.changes import signer_for
from wallet.trust.bound_chain import BoundChain

_SHORTEST_TTL_MS = 1


async def make_again(
    chain: BoundChain, keys: Mapping[str, Keys], entries: Sequence[Unsettled], timeout: float
) -> list[LullError]:
    """Returns an error for each entry that was not made. `keys` has each sender's, by address."""
    chain.journal.append(decision_lines(chain.journal, entries, "replayed"))
    replay = _Replay(chain, keys, entries, timeout)
    await replay.leave_out_the_settled()
    while await replay.make_in_order() or await replay.make_safeguards():
        pass
    return await replay.errors()


class _Replay:
    """One run of `make_again`."""

    def __init__(
        self,
        chain: BoundChain,
        keys: Mapping[str, Keys],
        entries: Sequence[Unsettled],
        timeout: float,
    ) -> None:
        self._chain = chain
        self._keys = keys
        self._timeout = timeout
        self._queues = by_sender(recorded.in_order(entries))
        instructions = (each.instruction for each in queued(chain.journal))
        self._returned = {at.hold_name for at in instructions if _is_a_return(at)}
        self._ended: list[LullError] = []  # The errors of those that can never be made.
        self._waits: dict[Unsettled, LullError] = {}
        self._locked: dict[str, str] = {}  # The senders whose password was wrong, with the error.

    async def leave_out_the_settled(self) -> None:
        """Some other home may have made an entry, or submitted the file that this one wrote."""
        chain, entries = self._chain, [each for own in self._queues.values() for each in own]
        refreshed = await chain.deadline(self._timeout).retry(lambda: refresh(chain, entries))
        still_queued = {each.instruction.id for each in queued(chain.journal)}
        left = []
        for entry in entries:
            if verdict := refreshed.settled.get(entry.instruction.id):
                self._note(entry, verdict)
            elif entry.instruction.id in still_queued:
                left.append(entry)
        self._queues = by_sender(left)

    async def make_in_order(self) -> bool:
        """Makes each sender's entries up to its first that must wait. Returns whether any ended."""
        before = self._count()
        for queue in self._queues.values():
            while queue:
                tried = await self._make_next(queue)
                waiting = [each for each in tried if each in self._waits]
                queue[: len(tried)] = waiting
                if waiting:
                    break
        return self._count() < before

    async def make_safeguards(self) -> bool:
        """Makes the cancels and changes of signers that stand behind something that must wait."""
        before = self._count()
        for queue in self._queues.values():
            for entry in [each for each in queue[1:] if is_safeguard(each.instruction.body)]:
                await self._make_next([entry])
                if entry not in self._waits:
                    queue.remove(entry)
        return self._count() < before

    async def errors(self) -> list[LullError]:
        errors = [*self._ended]
        behind = "Something earlier of its sender's must be made first."
        for sender, queue in self._queues.items():
            now = await self._briefing(sender) if queue else None
            for entry in queue:
                # The signers may have changed since it was tried.
                if now and (obstacle := await self._obstacle(entry, now)):
                    errors.append(_waiting(entry, obstacle))
                else:
                    errors.append(self._waits.get(entry) or _waiting(entry, behind))
        return errors

    def _count(self) -> int:
        return sum(map(len, self._queues.values()))

    async def _briefing(self, sender: str) -> wire.Briefing:
        return await self._chain.deadline(self._timeout).retry(
            partial(self._chain.briefing, sender)
        )

    async def _make_next(self, queue: Sequence[Unsettled]) -> Sequence[Unsettled]:
        """Tries the first of a sender's entries, with any that can share its batch."""
        chain, first = self._chain, queue[0]
        now = await self._briefing(first.instruction.sender)
        if obstacle := await self._obstacle(first, now):
            self._waits[first] = _waiting(first, obstacle)
            return [first]
        later_changes = self._changes_after(first)
        batch = self._batch_from(queue, later_changes, int(now.balance))
        early = await chain.deadline(self._timeout).retry(
            lambda: refunds_not_due(chain, [each.instruction for each in batch])
        )
        batch = list(takewhile(lambda each: each.instruction not in early, batch))
        if not batch:
            self._waits[first] = _waiting(first, early[first.instruction])
            return [first]
        if not (signer := self._signer(first, now, count=len(queue))):
            self._waits[first] = _waiting(first, self._locked[first.instruction.sender])
            return [first]

        repeats = [_repeat_of(each, now.time_ms, self._returned) for each in batch]
        veto = partial(queue_veto, ignoring={each.instruction.id for each in later_changes})
        delivery = delivery_of(chain, repeats, veto=veto)
        verdicts = await run_to_verdicts(delivery, signer, chain.deadline(self._timeout))
        for entry, verdict in zip(batch, verdicts, strict=True):
            self._note(entry, verdict)
            hold = verdict.instruction.body
            if isinstance(verdict, Made) and isinstance(hold, Hold):
                await self._return_if_ended(hold, signer)
        return batch

    def _changes_after(self, entry: Unsettled) -> list[Unsettled]:
        safeguards = recorded.queued_safeguards(self._chain.journal, entry.instruction.sender)
        changes = (each for each in safeguards if isinstance(each.instruction.body, Signers))
        return [each for each in changes if place_of(each) > place_of(entry)]

    def _batch_from(
        self, queue: Sequence[Unsettled], later_changes: Sequence[Unsettled], balance: int
    ) -> Sequence[Unsettled]:
        """Returns the first entry, and the plain ones after it that the balance surely covers."""

        def is_plain(entry: Unsettled) -> bool:
            is_early = not later_changes or place_of(entry) < place_of(later_changes[0])
            return is_early and isinstance(entry.instruction.body, Transfer | Split | Cancel)

        bodies = (each.instruction.body for each in takewhile(is_plain, queue))
        costs = (getattr(each, "amount", 0) + self._chain.genesis.fee(each.kind) for each in bodies)
        covered = sum(1 for _ in takewhile(lambda total: total <= balance, accumulate(costs)))
        return queue[: max(1, covered)]

    async def _obstacle(self, entry: Unsettled, now: wire.Briefing) -> str | None:
        chain, sender = self._chain, entry.instruction.sender
        if sender not in self._locked:
            repeat, keys = _repeat_of(entry, now.time_ms, self._returned), self._keys[sender]
            try:
                deadline = chain.deadline(self._timeout)
                return await obstacle_to(chain, entry, repeat, keys, now, deadline)
            except WrongPassword as error:
                self._locked[sender] = str(error)
        return self._locked[sender]

    def _signer(self, entry: Unsettled, now: wire.Briefing, count: int) -> Signer | None:
        instruction, purpose = entry.instruction, f"do {counted(count, 'thing')} again"
        try:
            return signer_for(
                self._chain, instruction, self._keys[instruction.sender], now, purpose
            )
        except WrongPassword as error:
            self._locked[instruction.sender] = str(error)
            return None

    async def _return_if_ended(self, hold: Hold, signer: Signer) -> None:
        """A hold whose end has passed was placed only to take its key."""
        if hold.ttl_ms == _SHORTEST_TTL_MS:
            chain = self._chain
            await chain.runtime.sleep(0.005)  # Until it has run out.
            settle = instruction_for(chain.id, signer.account, Settle(signer.account, hold.key, 0))
            delivery = delivery_of(chain, [settle], veto=None)
            await run_to_verdicts(delivery, signer, chain.deadline(self._timeout))

    def _note(self, entry: Unsettled, verdict: Verdict) -> None:
        """Records that an entry was made, that it can never be made, or why it waits."""
        self._waits.pop(entry, None)
        if isinstance(verdict, Made | Accepted):
            return
        if _has_become_a_debt(entry, verdict):
            self._chain.journal.append([owed_line(entry)])
            self._ended.append(_debt(self._chain, entry.instruction))
        elif isinstance(verdict, Taken):
            end_settle(self._chain.journal, entry, verdict.effect)
            self._ended.append(_overtaken(self._chain, verdict))
        else:
            self._waits[entry] = _wait_after(self._chain, entry, verdict)


def _is_a_return(instruction: Instruction) -> bool:
    return isinstance(instruction.body, Settle) and not instruction.body.amount


def _repeat_of(entry: Unsettled, now_ms: int, returned: Collection[str | None]) -> Instruction:
    """Returns the same instruction without a fence, since its key and amount are on record."""
    instruction, body = entry.instruction, entry.instruction.body
    if isinstance(body, Debit):
        body = replace(body, fence=None)
    if isinstance(body, Hold):
        # A hold keeps its original end. One that was in doubt has no known end, so it gets its
        # whole duration again, unless this home had returned it.
        placed_ms = place_of(entry)[0] if entry.loss is Loss.LOST else 0
        left_ms = min(body.ttl_ms, placed_ms + body.ttl_ms - now_ms) if placed_ms else body.ttl_ms
        name = format_place(HoldName(parse_address(instruction.sender), body.key))
        body = replace(body, ttl_ms=max(_SHORTEST_TTL_MS, 0 if name in returned else left_ms))
    return replace(instruction, body=body, origin=None)


def _has_become_a_debt(entry: Unsettled, verdict: Taken | Failed | InDoubt | Unsent) -> bool:
    body = entry.instruction.body
    if isinstance(verdict, Taken):
        return is_owed(body, verdict.effect)
    return isinstance(body, Settle) and verdict.reason is Outcome.HOLD_EXPIRED


def _debt(chain: BoundChain, settle: Instruction) -> NotPaid:
    amount, payer = chain.coins(getattr(settle.body, "amount", 0)), chain.names.name(settle.payer)
    return NotPaid(
        f"It had paid {amount:f}, but the hold has since ended, so {payer} owes that. Ask them to "
        "send it, and then drop this item.",
        code=Outcome.HOLD_EXPIRED,
        key=settle.key,
    )


def _overtaken(chain: BoundChain, taken: Taken) -> LullError:
    if not isinstance(taken.instruction.body, Cancel):
        return error_for(chain, taken)
    words = f"It had been cancelled, and has since been paid, by {taken.effect.hash}."
    return OperationFailed(words, code=Outcome.ALREADY_APPLIED, key=taken.instruction.key)


def _wait_after(
    chain: BoundChain, entry: Unsettled, verdict: Failed | InDoubt | Unsent
) -> LullError:
    trouble = None if isinstance(verdict, Failed) else verdict.trouble
    if isinstance(trouble, NotAuthorized) or (trouble and trouble.code == CANCEL_UNDONE):
        return _waiting(entry, str(trouble))
    if not trouble and isinstance(verdict.reason, Outcome) and verdict.reason is not Outcome.OK:
        return _waiting(entry, in_plain_words(verdict.reason))
    if isinstance(verdict, InDoubt) and entry.instruction.moves_coins:
        return error_for(chain, verdict)
    return _waiting(entry, str(error_for(chain, verdict)))


def _waiting(entry: Unsettled, why: str) -> NotKnownYet:
    """Returns `NotKnownYet`, and never `NotPaid`, since the old attempts may still be live."""
    instruction = entry.instruction
    words = f"It cannot be made yet, and stays in the queue. {why}"
    return NotKnownYet(words, key=instruction.key, sender=instruction.payer)
