"""Repeats the payments that a restore has undone, in their original order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from msgspec.structs import replace

from chain.address import parse_address
from chain.described import format_place
from chain.outcome import Outcome, in_plain_words
from chain.state import HoldName
from chain.transaction import Cancel, Debit, Hold, Settle, Split, Transfer
from wallet.delivery.endings import decision_lines, is_owed, parked_line
from wallet.delivery.loop import deliver_all
from wallet.delivery.payment import Payment, State, payment_for
from wallet.delivery.report import failure_of
from wallet.delivery.review import by_sender, settle
from wallet.errors import LullError, NeedsApprovals, NotKnownYet, NotPaid, OperationFailed
from wallet.journal.records import OWED
from wallet.keys.signer import Signer
from wallet.orders.approvals import Keys
from wallet.orders.refunds import refunds_not_due
from wallet.orders.signers import write_for_approval
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

_SHORTEST_TTL_MS = 1


async def make_again(
    chain: BoundChain, signers: Mapping[str, Signer], lost: Sequence[Payment], timeout: float
) -> list[LullError]:
    """Repeats the lost payments, and returns an error for each that was not made.

    `signers` holds the signers by address. Each sender stops at its first payment that must wait,
    such as a settle whose hold is not there yet, since a later payment could take the coins that it
    needs. The senders take turns for as long as any makes progress.
    """
    chain.journal.append(decision_lines(chain.journal, lost, "replayed"))
    settles = (each for each in lost if isinstance(each.body, Settle) and not each.body.amount)
    replay = _Replay(chain, timeout, returned={each.hold_name for each in settles})
    queues = by_sender(_in_order(lost))
    while True:
        before = sum(map(len, queues.values()))
        queues = {at: await replay.advance(signers[at], own) for at, own in queues.items()}
        if sum(map(len, queues.values())) in (0, before):
            break
    behind = "An earlier payment of its sender must be made first."
    waiting = (each for own in queues.values() for each in own)
    return [*replay.ended, *(replay.waits.get(each) or _waiting(each, behind) for each in waiting)]


async def leave_queued(
    chain: BoundChain, lost: Sequence[Payment], cause: LullError, keys: Keys, deadline: Deadline
) -> list[LullError]:
    """Returns an error for each of one sender's items that this home cannot make by itself.

    If they only lack the approvals of other signers, it signs each into a file for them.
    """
    now = await deadline.retry(lambda: chain.briefing(lost[0].sender))
    # Another home may have submitted the file that an earlier call wrote.
    await deadline.retry(lambda: settle(chain, [p for p in lost if p.key and not p.is_settled]))
    errors: list[LullError] = []
    for each in _in_order(lost):
        why = str(cause)
        if each.is_settled:
            errors += filter(None, [failure_of(chain, each, None)])
            continue
        if not (each.key or each.id in chain.journal.head()):
            continue  # This is a change of signers, and it has been made.
        if cause.code == NeedsApprovals.code:
            path = await write_for_approval(chain, _repeat_of(each, now.time_ms), keys, deadline)
            why = f"Have the account's other signers approve {path}, and then submit it."
        errors.append(_waiting(each, why))
    return errors


def _in_order(lost: Sequence[Payment]) -> list[Payment]:
    return sorted(lost, key=lambda each: (not isinstance(each.body, Cancel), each.was_made[0]))


def _repeat_of(lost: Payment, now_ms: int, returned: Collection[str | None] = ()) -> Payment:
    """Returns the same order without a fence, since its key and amount are on record."""
    body, (_, placed_ms) = lost.body, lost.was_made
    if isinstance(body, Debit):
        body = replace(body, fence=None)
    if isinstance(body, Hold):
        # A hold keeps its original end. If that has passed, it is placed only to take its key, and
        # returned at once. A hold that was in doubt has no known end, so it gets its whole duration
        # again, unless this home had returned it.
        left_ms = min(body.ttl_ms, placed_ms + body.ttl_ms - now_ms) if placed_ms else body.ttl_ms
        name = format_place(HoldName(parse_address(lost.sender), body.key))
        body = replace(body, ttl_ms=max(_SHORTEST_TTL_MS, 0 if name in returned else left_ms))
    return Payment(lost.id, lost.sender, body, is_all=lost.is_all)


@dataclass
class _Replay:
    """One run of `make_again`."""

    chain: BoundChain
    timeout: float
    returned: Collection[str | None]  # The holds that this home had given back.
    ended: list[LullError] = field(default_factory=list)  # Of payments that can never be made.
    waits: dict[Payment, LullError] = field(default_factory=dict)

    async def advance(self, signer: Signer, queue: list[Payment]) -> list[Payment]:
        """Makes one sender's payments up to the first that must wait, and returns the rest."""
        while queue:
            made = await self._make_next(signer, queue)
            waiting, queue = [each for each in made if each in self.waits], queue[len(made) :]
            if waiting:
                return waiting + queue
        return queue

    async def _make_next(self, signer: Signer, queue: Sequence[Payment]) -> Sequence[Payment]:
        chain, deadline = self.chain, self.chain.deadline(self.timeout)
        briefing = await deadline.retry(lambda: chain.briefing(queue[0].sender))
        lost = queue[: max(1, _count_covered(chain, queue, int(briefing.balance)))]
        early = await deadline.retry(lambda: refunds_not_due(chain, lost))
        if not (lost := list(takewhile(lambda each: each not in early, lost))):
            self.waits[queue[0]] = _waiting(queue[0], early[queue[0]])
            return queue[:1]
        payments = [_repeat_of(each, briefing.time_ms, self.returned) for each in lost]
        failures = await deliver_all(chain, signer, payments, deadline)
        for original, payment, failure in zip(lost, payments, failures, strict=True):
            self.waits.pop(original, None)
            if failure:
                self._note_failure(original, payment, failure)
            elif isinstance(hold := payment.body, Hold) and hold.ttl_ms == _SHORTEST_TTL_MS:
                await chain.runtime.sleep(0.005)  # Until it has run out.
                returning = Settle(signer.account, hold.key, 0)
                settles = [payment_for(chain.id, signer.account, returning)]
                await deliver_all(chain, signer, settles, deadline)
        return lost

    def _note_failure(self, lost: Payment, payment: Payment, failure: LullError) -> None:
        chain, body, effect = self.chain, payment.body, payment.effect
        failure.key = failure.key or payment.key
        has_ended = payment.reason == Outcome.HOLD_EXPIRED or (effect and is_owed(body, effect))
        if isinstance(body, Settle) and has_ended:
            chain.journal.append([parked_line(lost, OWED)])
            words = (
                f"It had paid {chain.coins(body.amount):f}, but the hold has since ended, so "
                f"{chain.names.name(payment.payer)} owes that. Ask them to send it, and then "
                "cancel this item."
            )
            self.ended.append(NotPaid(words, code=Outcome.HOLD_EXPIRED, key=payment.key))
        elif isinstance(body, Cancel) and effect and payment.state is State.CONFLICT:
            words = f"It had been cancelled, and has since been paid, by {effect.hash}."
            self.ended.append(OperationFailed(words, code=Outcome.ALREADY_APPLIED, key=payment.key))
        elif effect and payment.is_settled:
            self.ended.append(failure)
        elif payment.state is State.IN_DOUBT and payment.reason in list(Outcome):
            self.waits[lost] = _waiting(payment, in_plain_words(payment.reason))
        else:
            self.waits[lost] = failure


def _count_covered(chain: BoundChain, queue: Sequence[Payment], balance: int) -> int:
    """Returns how many payments at the front of the queue the balance covers in one batch."""
    plain = takewhile(lambda each: isinstance(each.body, Transfer | Split | Cancel), queue)
    costs = (getattr(each.body, "amount", 0) + chain.genesis.fee(each.body.kind) for each in plain)
    return sum(1 for _ in takewhile(balance.__ge__, accumulate(costs)))


def _waiting(payment: Payment, why: str) -> NotKnownYet:
    """Returns `NotKnownYet`, and never `NotPaid`, since the old attempts may still be live."""
    words = f"It cannot be made yet, and stays in the queue. {why}"
    return NotKnownYet(words, key=payment.key, sender=payment.payer)
