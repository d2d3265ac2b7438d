"""Sends instructions through the delivery loop, and turns its verdicts into results and errors."""

import logging
from collections.abc import Sequence

from chain.api import wire
from chain.outcome import Outcome, in_plain_words
from wallet.errors import LullError, OperationFailed
from wallet.home.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.send.endings import record_undecided
from wallet.send.instruction import Instruction
from wallet.send.look_up import sweep
from wallet.send.loop import Delivery, name_in_log
from wallet.send.past import recall
from wallet.send.policy import Covers, Guard, Policy, Veto
from wallet.send.report import error_for
from wallet.send.verdict import Made, Success, Unsent, Verdict
from wallet.send.vetoes import CANCEL_UNDONE, queue_veto
from wallet.trust.bound_chain import BoundChain

log = logging.getLogger("lull")


def delivery_of(
    chain: BoundChain,
    instructions: Sequence[Instruction],
    *,
    wait: bool = True,
    guard: Guard | None = None,
    veto: Veto | None = queue_veto,
) -> Delivery:
    """Returns the delivery of a call that wants a verdict on each of its instructions."""
    # Other replicas of a stateless client may have signed a payment, and no journal lists those.
    has_replicas = chain.is_stateless and all(each.moves_coins for each in instructions)
    covers = Covers.NONCE if has_replicas else Covers.JOURNAL
    return Delivery(chain, instructions, Policy(covers, veto, guard, waits_for_finality=wait))


async def deliver(delivery: Delivery, signer: Signer, deadline: Deadline) -> Success:
    """Delivers one instruction. Raises unless it is made or accepted."""
    (result,) = await deliver_all(delivery, signer, deadline)
    if isinstance(result, LullError):
        raise result
    return result


async def perform(
    chain: BoundChain, signer: Signer, operation: Instruction, deadline: Deadline
) -> wire.Receipt:
    """Delivers a lease operation or a change of signers. Raises `OperationFailed` unless `ok`."""
    receipt = (await deliver(delivery_of(chain, [operation]), signer, deadline)).receipt
    if receipt.outcome != Outcome.OK:
        words = f"It failed ({receipt.outcome}). {in_plain_words(receipt.outcome or '')}"
        raise OperationFailed(words, code=receipt.outcome, receipt=receipt)
    return receipt


async def deliver_all(
    delivery: Delivery, signer: Signer, deadline: Deadline
) -> list[Success | LullError]:
    """Returns the verdict on each instruction that is made or accepted, or else its error."""
    results = results_of(delivery.chain, await run_to_verdicts(delivery, signer, deadline))
    if log.isEnabledFor(logging.INFO):
        for instruction, result in zip(delivery.instructions, results, strict=True):
            log.info("%s: %s", name_in_log(instruction), _in_one_line(result))
    return results


async def run_to_verdicts(delivery: Delivery, signer: Signer, deadline: Deadline) -> list[Verdict]:
    """Runs a delivery, and records its verdicts even if this call is cancelled."""
    journal = delivery.chain.journal
    try:
        trouble = await delivery.run(signer, deadline)
    finally:
        verdicts = delivery.verdicts()
        record_undecided(journal, verdicts)
    # A payment that is made shows that the chain has moved on since other callers stopped waiting.
    has_moved_on = journal.has_left_payments and any(isinstance(each, Made) for each in verdicts)
    if not trouble and (has_moved_on or journal.has_grown):
        await sweep(delivery.chain, deadline)
    return verdicts


def results_of(chain: BoundChain, verdicts: Sequence[Verdict]) -> list[Success | LullError]:
    """Returns one sender's verdicts, with an error in the place of each that is no success."""
    doubts = {}
    if unsent := [each for each in verdicts if isinstance(each, Unsent) and _may_have_a_past(each)]:
        sender, keys = unsent[0].instruction.sender, {each.instruction.key for each in unsent}
        doubts = recall([chain.journal], sender, keys, unsent[0].trouble)
    return [
        verdict
        if isinstance(verdict, Success)
        else doubts.get(verdict.instruction.key) or error_for(chain, verdict)
        for verdict in verdicts
    ]


def _may_have_a_past(unsent: Unsent) -> bool:
    """Returns whether "nothing was sent" could hide an earlier call's doubt about this key."""
    is_cancelled = unsent.trouble and unsent.trouble.code == CANCEL_UNDONE
    return unsent.instruction.moves_coins and not (unsent.instruction.is_key_new or is_cancelled)


def _in_one_line(result: Success | LullError) -> str:
    if isinstance(result, Made):
        return f"Final in block {result.receipt.height}, as {result.receipt.outcome}."
    return result.lines[0] if isinstance(result, LullError) else "Accepted, and not final yet."
