"""This home's changes of signers, and which of them the ledger lacks.

A change has no effect key. The ledger has it if the account was given those very signers at the
change's time or later, whoever sent that.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from chain import wire
from chain.described import body_fields
from chain.transaction import Body, Signers
from wallet.delivery import recorded
from wallet.delivery.instruction import Instruction, instruction_of
from wallet.journal import format_3
from wallet.journal import records as kinds
from wallet.journal.lines import Line
from wallet.journal.protocol import Journal
from wallet.journal.records import Loss, decision_in, record_in
from wallet.trust.bound_chain import BoundChain

LINES_ON_CHANGES = (kinds.CHANGED, kinds.DECIDED, kinds.SIGNERS)


class Change(Struct):
    """A change that this home saw succeed, or that may have been made. It has not failed."""

    instruction: Instruction
    place: tuple[int, int]  # The time and height of its block, or the earliest that are possible.
    is_made: bool = False
    is_ruled_out: bool = False  # A person has dropped it, or the node has refused it.


def changes_by_account(journal: Journal, lines: Sequence[Line]) -> dict[str, list[Change]]:
    """Returns each account's changes, oldest first. `lines` are those of `LINES_ON_CHANGES`."""
    changes = {
        identity: Change(instruction_of(identity, record), (record.time_ms, 0))
        for identity, record in format_3.changes_in_doubt(lines).items()
    }
    for line in (each for each in lines if each.data):
        if line.kind == kinds.CHANGED:
            record = record_in(line)
            place = record.time_ms, record.height
            changes[line.id] = Change(instruction_of(line.id, record), place, is_made=True)
        elif line.id in changes and decision_in(line) == "dropped":
            changes[line.id].is_ruled_out = True
    for entry in recorded.unsettled(journal):
        instruction = entry.instruction
        if isinstance(instruction.body, Signers) and entry.parked:
            is_made = entry.loss is Loss.LOST
            changes[instruction.id] = Change(instruction, recorded.place_of(entry), is_made)
        elif isinstance(instruction.body, Signers) and instruction.id not in changes:
            is_out = entry.is_dropped or entry.was_refused
            changes[instruction.id] = Change(instruction, (entry.earliest_ms, 0), False, is_out)
    accounts = defaultdict(list)
    for change in sorted(changes.values(), key=lambda each: each.place):
        accounts[change.instruction.sender].append(change)
    return accounts


def lacking(
    changes: Sequence[Change], on_the_ledger: Sequence[wire.Entry], present: Signers
) -> Iterator[Change]:
    """Yields an account's last change that was made, and each later one, if the ledger lacks it."""
    first = 0
    for at, change in enumerate(changes):
        wanted = body_fields(change.instruction.body)["signers"]
        if any(each.signers == wanted for each in since(on_the_ledger, change.place)):
            first = at + 1
        elif change.is_made:
            first = at
    signers: Body = present
    for change in changes[first:]:
        if not change.is_ruled_out and change.instruction.body != signers:
            signers = change.instruction.body
            yield change


def since(on_the_ledger: Sequence[wire.Entry], place: tuple[int, int]) -> list[wire.Entry]:
    return [each for each in on_the_ledger if (each.time_ms, each.height) >= place]


async def changes_on_the_ledger(chain: BoundChain, account: str) -> list[wire.Entry]:
    return [each async for each in chain.api.signer_changes(account)]
