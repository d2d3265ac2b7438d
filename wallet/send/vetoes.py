"""Refuses what a cancel or a change of signers in the review queue forbids.

`audit --accept` queues those that the ledger lacks. Until a person has replayed or dropped it, a
cancel stops payments under its key, and a change of signers stops payments from its account.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress

from chain.address import parse_address
from chain.api import wire
from chain.transaction import Cancel, Debit, Signers
from wallet.errors import BadInput, LullError, NotAuthorized
from wallet.journal.lines import line_of
from wallet.journal.protocol import Journal
from wallet.journal.records import DROPPED, Loss
from wallet.send import recorded
from wallet.send.authority import signers_in
from wallet.send.endings import made_line
from wallet.send.instruction import Instruction, is_safeguard
from wallet.send.recorded import Unsettled
from wallet.trust.bound_chain import BoundChain

CANCEL_UNDONE = "cancel_undone"


def queue_veto(
    chain: BoundChain,
    instructions: Sequence[Instruction],
    now: wire.Briefing,
    ignoring: Collection[str] = (),
) -> dict[Instruction, LullError]:
    """Returns an error for each of one sender's instructions that the queue forbids.

    `ignoring` has the ids of the changes of signers that came after these instructions.
    """
    sender = instructions[0].sender
    if not (queued := recorded.queued_safeguards(chain.journal, sender)):
        return {}
    changes = close_changes_in_force(chain, queued, now)
    if earlier := [each for each in changes if each.instruction.id not in ignoring]:
        refusal = _change_refusal(earlier[0], chain.names.name(sender))
        return {each: refusal for each in instructions if not is_safeguard(each.body)}
    return _cancel_refusals(queued, instructions)


def check_is_allowed(chain: BoundChain, instruction: Instruction, now: wire.Briefing) -> None:
    """Raises if the queue forbids an instruction."""
    for refusal in queue_veto(chain, [instruction], now).values():
        raise refusal


def check_is_allowed_offline(journal: Journal, payment: Instruction, name: str) -> None:
    """Raises if the queue forbids a payment from the account called `name`. It needs no node."""
    queued = recorded.queued_safeguards(journal, payment.sender)
    if changes := _changes_among(queued):
        raise _change_refusal(changes[0], name)
    for refusal in _cancel_refusals(queued, [payment]).values():
        raise refusal


def check_account_may_pay(chain: BoundChain, sender: str, now: wire.Briefing) -> None:
    """Raises if a change of the account's signers is in the queue."""
    queued = recorded.queued_safeguards(chain.journal, sender)
    if changes := close_changes_in_force(chain, queued, now):
        raise _change_refusal(changes[0], chain.names.name(sender))


def close_changes_in_force(
    chain: BoundChain, queued: Sequence[Unsettled], now: wire.Briefing
) -> list[Unsettled]:
    """Takes an account's oldest change off the queue if its signers sign now. Returns the rest."""
    changes = _changes_among(queued)
    while changes and _is_in_force(changes[0].instruction, now):
        entry = changes.pop(0)
        change = entry.instruction
        line = line_of(DROPPED, change.id)  # Equal signers do not show that it was ever made.
        if entry.parked and entry.loss is Loss.LOST:
            line = made_line(change, change.body, entry.parked)
        with suppress(BadInput):  # The next call finds it in force again.
            chain.journal.append([line])
    return changes


def _changes_among(queued: Sequence[Unsettled]) -> list[Unsettled]:
    return [each for each in queued if isinstance(each.instruction.body, Signers)]


def _is_in_force(change: Instruction, now: wire.Briefing) -> bool:
    return change.body == signers_in(now, parse_address(change.sender))


def _cancel_refusals(
    queued: Sequence[Unsettled], instructions: Sequence[Instruction]
) -> dict[Instruction, LullError]:
    cancels = {
        each.instruction.key: each for each in queued if type(each.instruction.body) is Cancel
    }
    payments = (each for each in instructions if isinstance(each.body, Debit))
    return {each: _cancel_refusal(cancels[each.key]) for each in payments if each.key in cancels}


def _cancel_refusal(cancel: Unsettled) -> BadInput:
    identity, key = cancel.instruction.id, cancel.instruction.key
    if cancel.loss is Loss.LOST:
        why = f"This wallet had cancelled the key {key}, and a restore has undone that."
    else:
        why = f"This wallet may have cancelled the key {key}, though the ledger lacks that cancel."
    return BadInput(
        f"Nothing was sent. {why} Cancel it with `lull-wallet review replay {identity}`, or free "
        f"the key with `lull-wallet review drop {identity}`.",
        code=CANCEL_UNDONE,
        key=key,
    )


def _change_refusal(change: Unsettled, name: str) -> NotAuthorized:
    identity = change.instruction.id
    if change.loss is Loss.LOST:
        why = (
            f"A restore has undone a change of {name}'s signers, so the keys that it replaced can "
            "sign again, even if they have leaked."
        )
    else:
        why = (
            f"This wallet signed, approved or submitted a change of {name}'s signers, and never "
            "learnt whether it was made. The ledger lacks it, so the keys that it would replace "
            "can sign."
        )
    return NotAuthorized(
        f"Nothing was sent. {why} Make that change with `lull-wallet review replay {identity}`, or "
        f"keep the present signers with `lull-wallet review drop {identity}`.",
        code="signers_undone",
    )
