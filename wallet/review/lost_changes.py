"""This home's changes of signers, and which of them the ledger lacks.

A change has no effect key. The ledger has it if the account was given those very signers at the
change's time or later, whoever sent that.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from chain.api import wire
from chain.api.described import body_fields
from chain.transaction import Body, Signers
from wallet.journal import format_3
from wallet.journal import records as kinds
from wallet.journal.lines import Line
from wallet.journal.protocol import Journal
from wallet.journal.records import Loss, decision_in, record_in
from wallet.send import recorded
from wallet.send.instruction import Instruction, instruction_of
from wallet.send.recorded import Unsettled
from wallet.trust.bound_chain import BoundChain

LINES_ON_CHANGES = (kinds.CHANGED, kinds.DECIDED, kinds.SIGNERS)


class Change(Struct):
    """A change that this home saw succeed, or that may have been made. It has not failed."""

    instruction: Instruction
    place: tuple[int, int]  # The time and height of its block, or the earliest that are possible.
    is_made: bool = False
    is_ruled_out: bool = False  # A person has dropped it, or the node has refused it.
    expires_ms: float = math.inf  # Of its last attempt, if it is in doubt and that is known.


def changes_by_account(journal: Journal, lines: Sequence[Line]) -> dict[str, list[Change]]:
    """Returns each account's changes, oldest first. `lines` are those of `LINES_ON_CHANGES`."""
    changes = {
        identity: Change(instruction_of(identity, record), (record.time_ms, 0))
        for identity, record in format_3.changes_in_doubt(lines).items()
    }
    dropped = set[str]()
    for line in (each for each in lines if each.data):
        if line.kind == kinds.CHANGED:
            record = record_in(line)
            place = record.time_ms, record.height
            changes[line.id] = Change(instruction_of(line.id, record), place, is_made=True)
        elif decision_in(line) == "dropped":
            dropped.add(line.id)
            if line.id in changes:
                changes[line.id].is_ruled_out = True
    for entry in recorded.unsettled(journal):
        identity = entry.instruction.id
        if isinstance(entry.instruction.body, Signers) and (
            entry.parked or identity not in changes
        ):
            changes[identity] = _change_in(entry, identity in dropped)
    accounts = defaultdict(list)
    for change in sorted(changes.values(), key=lambda each: each.place):
        accounts[change.instruction.sender].append(change)
    return accounts


def _change_in(entry: Unsettled, was_dropped: bool) -> Change:
    if entry.parked:
        return Change(entry.instruction, recorded.place_of(entry), entry.loss is Loss.LOST)
    return Change(
        entry.instruction,
        (entry.earliest_ms, 0),
        is_ruled_out=entry.was_refused or (entry.is_dropped and was_dropped),
        expires_ms=max(each.expires_ms for each in entry.attempts.values()),
    )


def lacking(
    changes: Sequence[Change], on_the_ledger: Sequence[wire.Entry], present: Signers
) -> Iterator[Change]:
    """Yields an account's last change that was made, and each later one, if the ledger lacks it."""
    latest: list[Change] = []
    for change in changes:
        wanted = body_fields(change.instruction.body)["signers"]
        if any(each.signers == wanted for each in since(on_the_ledger, change.place)):
            latest = []  # The ledger has it, and so whatever came before it no longer matters.
        elif change.is_made:
            latest = [change]
        else:
            latest.append(change)
    signers: Body = present
    for change in latest:
        if not change.is_ruled_out and change.instruction.body != signers:
            signers = change.instruction.body
            yield change


def since(on_the_ledger: Sequence[wire.Entry], place: tuple[int, int]) -> list[wire.Entry]:
    return [each for each in on_the_ledger if (each.time_ms, each.height) >= place]


async def changes_on_the_ledger(chain: BoundChain, account: str) -> list[wire.Entry]:
    return [each async for each in chain.api.signer_changes(account)]
