"""Holds back the instructions that are sure to fail.

Sending one would waste a fee, or leave an attempt that stays live until it expires.
"""

from collections.abc import Sequence

from chain.address import parse_address
from chain.api import wire
from chain.api.described import body_fields, hold_of
from chain.execution import judge_settle
from chain.outcome import Outcome
from chain.transaction import KINDS, Debit, Settle
from wallet.send.instruction import Instruction
from wallet.send.policy import Covers
from wallet.send.progress import Progress
from wallet.send.reasons import reason_of
from wallet.send.ruling_out import conclude, live_attempts
from wallet.send.states import Event, State
from wallet.trust.bound_chain import BoundChain

_MAY_DIFFER = ("memo", "ttl_ms")  # Two calls that differ only in these make the same order.


def preflight(
    chain: BoundChain, batch: Sequence[Progress], briefing: wire.Briefing
) -> list[Progress]:
    """Returns the instructions to send now.

    One that is unaffordable only because of the others in its batch waits for the next trip.
    """
    most = left = int(briefing.balance) + int(briefing.incoming)
    worthwhile = []
    for progress in batch:
        instruction, policy = progress.instruction, progress.policy
        if not policy.waits_for_finality and (receipt := _equal_attempt(instruction, briefing)):
            progress.receipt = receipt
            progress.on(Event.ACCEPTED, reason_of(receipt))
            continue
        outcome, cost = _predict(chain, instruction, briefing, most)
        if progress.attempt or (outcome is Outcome.OK and cost <= left):
            worthwhile.append(progress)
            left -= cost
        elif outcome is Outcome.OK:
            progress.on(Event.RETRY)
        elif _is_failure_needed(progress, briefing):
            worthwhile.append(progress)
        else:
            has_seen_the_journal = progress.state is State.DOOMED
            progress.receipt, progress.balance = None, most
            progress.on(Event.FAILURE_PREDICTED, outcome)
            if has_seen_the_journal or policy.covers is Covers.NOTHING:
                conclude(progress, briefing)
    return worthwhile


def _equal_attempt(instruction: Instruction, briefing: wire.Briefing) -> wire.Receipt | None:
    """Returns the receipt of an equal attempt that the node has already accepted, if any."""
    receipt = briefing.attempts.get(instruction.hold_name or instruction.key)
    if not (receipt and (theirs := receipt.transaction)) or receipt.is_settled:
        return None
    ours = body_fields(instruction.body) | {"kind": KINDS[instruction.body.kind]}
    is_same = all(getattr(theirs, name) == ours[name] for name in ours if name not in _MAY_DIFFER)
    return receipt if is_same else None


def _is_failure_needed(progress: Progress, briefing: wire.Briefing) -> bool:
    """Returns whether a failure on the chain would use the nonce that all live attempts share.

    That is worth a fee, since it turns "not known yet" into "not paid".
    """
    if not briefing.has_account:
        return False  # Its failures use no nonce.
    if progress.policy.covers is Covers.NONCE:
        return True
    if progress.state is not State.DOOMED or progress.has_lost_attempts:
        return False
    live, nonce = live_attempts(progress, briefing), progress.instruction.nonce_in(briefing)
    return bool(live) and all(each.nonce_key and each.nonce == nonce for each in live)


def _predict(
    chain: BoundChain, instruction: Instruction, briefing: wire.Briefing, balance: int
) -> tuple[Outcome, int]:
    """Returns the instruction's outcome if it were sent alone, and its cost to the balance."""
    body, outcome = instruction.body, Outcome.OK
    fee = cost = chain.genesis.fee(body.kind)
    if isinstance(body, Debit):
        cost += body.amount
    elif isinstance(body, Settle):
        outcome, brought = _predict_settle(instruction, body, briefing)
        cost = max(0, fee - brought)
    if outcome is Outcome.OK and cost > balance:
        outcome = Outcome.FEE_UNAFFORDABLE if fee > balance else Outcome.INSUFFICIENT_FUNDS
    return outcome, cost


def _predict_settle(
    instruction: Instruction, settle: Settle, now: wire.Briefing
) -> tuple[Outcome, int]:
    """Returns a settle's outcome if it ran now, and the amount that its sender would receive."""
    if instruction.hold_name in now.pending_holds:
        return Outcome.OK, settle.amount
    effect, sender = now.holds.get(instruction.hold_name or ""), parse_address(instruction.sender)
    hold = hold_of(settle.payer, effect) if effect else None
    returned = hold.amount - settle.amount if hold and sender == hold.payer else 0
    return judge_settle(settle, hold, sender, now.time_ms)[0], settle.amount + returned
