"""Writes to the journal how each instruction has ended.

These lines are not synced. If a power cut loses one, its instruction is simply in doubt again.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, assert_never

from msgspec.structs import replace

from chain.address import parse_address
from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Body, Cancel, Debit, Settle, Signers
from wallet.errors import BadInput
from wallet.journal import records as kinds
from wallet.journal.lines import line_of
from wallet.journal.protocol import Journal
from wallet.journal.records import Decision, Failure, Record, id_of, payment_id, record_line
from wallet.send import recorded
from wallet.send.instruction import Instruction, is_effect_of, is_safeguard
from wallet.send.reasons import Reason, Stage, reason_of
from wallet.send.recorded import Parked, Unsettled
from wallet.send.verdict import Accepted, Failed, InDoubt, Made, Taken, Unsent, Verdict

_Block = wire.Receipt | wire.Effect | wire.Settlement | Parked  # Each has a height and a time.


def record_decided(journal: Journal, verdicts: Iterable[Verdict]) -> None:
    """Records the instructions that the ledger has decided. A write error changes no verdict."""
    lines: list[bytes] = []
    with suppress(BadInput):
        for verdict in verdicts:
            if isinstance(verdict, (Made, Taken)) and verdict.instruction.id:
                lines += _decided_lines(journal, verdict)
        journal.append(lines)


def record_taken(journal: Journal, effects: Mapping[Instruction, wire.Effect]) -> None:
    """Closes the instructions whose keys hold these effects. A write error is ignored."""
    with suppress(BadInput):
        lines = (_lines_of_a_taken_key(journal, *each) for each in effects.items())
        journal.append([line for own in lines for line in own])


def record_undecided(journal: Journal, verdicts: Iterable[Verdict]) -> None:
    """Records each failure, and each caller that has stopped waiting."""
    if undecided := [each for each in verdicts if not isinstance(each, Made)]:
        lines = (_undecided_line(journal, each) for each in undecided if each.instruction.id)
        with suppress(BadInput):
            journal.append([line for line in lines if line])


def parked_line(instruction: Instruction, parked: Parked) -> bytes:
    """Returns the line that puts an instruction in the review queue."""
    kind = kinds.UNDONE if is_safeguard(instruction.body) else kinds.PARKED
    record = _record(instruction, instruction.body, parked)
    record.reason = str(parked.why)
    return record_line(kind, instruction.id, record)


def decision_lines(
    journal: Journal,
    entries: Sequence[Unsettled],
    decision: Literal["cancelled", "replayed", "corrected", "dropped"],
) -> list[bytes]:
    """Returns the lines that record a person's decision on these instructions."""
    now_ms, lines = journal.runtime.wall_ms(), []
    for entry in entries:
        identity, key = entry.instruction.id, entry.instruction.key
        why = str(entry.parked.why if entry.parked else entry.reason)
        lines.append(
            line_of(kinds.DECIDED, identity, Decision(identity, key, decision, why, now_ms))
        )
    return lines


def closed_lines(entries: Sequence[Unsettled]) -> list[bytes]:
    return [line_of(kinds.CLOSED, each.instruction.id) for each in entries]


def made_line(instruction: Instruction, body: Body, block: _Block, kind: str = kinds.PAID) -> bytes:
    """Returns the line from which an instruction can be made again, if the ledger loses it.

    It drops the fence, since the lease will have ended by then.
    """
    if isinstance(body, Debit) and body.fence:
        body = replace(body, fence=None)
    elif is_safeguard(body):
        kind = kinds.CANCELLED if isinstance(body, Cancel) else kinds.CHANGED
    return record_line(kind, instruction.id, _record(instruction, body, block))


def _record(instruction: Instruction, body: Body, block: _Block) -> Record:
    return Record(
        instruction.sender,
        body,
        instruction.origin,
        instruction.is_all,
        height=block.height or 0,
        time_ms=block.time_ms or 0,
    )


def _decided_lines(journal: Journal, verdict: Made | Taken) -> Iterator[bytes]:
    instruction = verdict.instruction
    if isinstance(verdict, Taken):
        yield from _lines_of_a_taken_key(journal, instruction, verdict.effect)
    elif isinstance(instruction.body, Signers):
        yield from _lines_of_a_change(journal, verdict)
    elif isinstance(instruction.body, Cancel):  # Its caller relies on it, whoever has made it.
        yield made_line(instruction, instruction.body, verdict.receipt)
        rivals = _ids_under_the_key(journal.chain_id, instruction) - {instruction.id}
        held = journal.unsettled()
        yield from (line_of(kinds.CLOSED, each) for each in sorted(rivals) if each in held)
    elif verdict.attempt:
        yield made_line(instruction, instruction.body, verdict.receipt)
    elif verdict.effect:
        yield from _lines_of_a_taken_key(journal, instruction, verdict.effect)


def _lines_of_a_taken_key(
    journal: Journal, instruction: Instruction, effect: wire.Effect
) -> Iterator[bytes]:
    """Yields the lines that close all that is open under a key, and say which of it was made."""
    held = journal.unsettled()
    if not held:
        return
    for identity in sorted(_ids_under_the_key(journal.chain_id, instruction) & held.keys()):
        entry = recorded.find(journal, identity)
        if entry and (line := _found_line(entry, effect)):
            yield line
        elif not (entry and entry.parked and instruction.hold_name):
            yield line_of(kinds.CLOSED, identity)
        # A parked settle stays, since the payer may owe what it had taken. The review decides.


def _found_line(entry: Unsettled, effect: wire.Effect) -> bytes | None:
    instruction = entry.instruction
    orders = instruction.body, *(each.body for each in entry.attempts.values())
    if not (body := next((each for each in orders if is_effect_of(each, effect)), None)):
        return None
    settlement = effect.settlement if isinstance(body, Settle) else None
    was_in_doubt = entry.was_awaited and not instruction.origin
    kind = kinds.FOUND if was_in_doubt else kinds.PAID
    return made_line(instruction, body, settlement or effect, kind)


def _ids_under_the_key(chain_id: bytes, instruction: Instruction) -> set[str]:
    """Returns the ids of the payment and of the cancel that race for an instruction's key."""
    if instruction.hold_name:
        return {instruction.id}
    sender, key = parse_address(instruction.sender), instruction.key
    return {payment_id(chain_id, sender, key), id_of(chain_id, sender, Cancel(key))}


def _lines_of_a_change(journal: Journal, made: Made) -> Iterator[bytes]:
    """Yields a change's own line, and those that take the changes it replaces out of the queue.

    If it repeats a queued change, those that came after that one are still to be decided.
    """
    instruction, receipt = made.instruction, made.receipt
    if receipt.outcome != Outcome.OK:
        yield line_of(kinds.CLOSED, instruction.id)
        return
    yield made_line(instruction, instruction.body, receipt)
    time_ms = receipt.time_ms or 0
    queued = [
        each
        for each in recorded.queued_safeguards(journal, instruction.sender)
        if isinstance(each.instruction.body, Signers) and recorded.place_of(each)[0] <= time_ms
    ]
    bodies = [each.instruction.body for each in queued]
    replaced = bodies.index(instruction.body) + 1 if instruction.body in bodies else len(queued)
    yield from closed_lines(queued[:replaced])
    for later, entry in enumerate(queued[replaced:], start=1):
        if entry.parked:  # It must not take this change for a rival that someone made since.
            yield parked_line(entry.instruction, Parked(entry.parked.why, time_ms + later))


def _undecided_line(journal: Journal, verdict: Verdict) -> bytes | None:
    instruction = verdict.instruction
    match verdict:
        case Failed() | Unsent():
            return _failed_line(journal, instruction, verdict.reason, verdict.dead)
        case Accepted():
            return line_of(kinds.PENDING, instruction.id, str(reason_of(verdict.receipt)))
        case InDoubt():
            is_partial = verdict.was_repeated and verdict.reason in recorded.CAME_TO_NOTHING
            reason = Stage.REPLY_LOST if is_partial else verdict.reason
            left = line_of(kinds.LEFT, instruction.id, str(reason))
            return left if verdict.has_signed else None
        case Made() | Taken():
            return None
        case _:
            assert_never(verdict)


def _failed_line(
    journal: Journal, instruction: Instruction, reason: Reason, dead: Sequence[str]
) -> bytes | None:
    if not dead:
        return None  # Nothing was signed, so there is nothing to close.
    now_ms = journal.runtime.wall_ms()
    failure = Failure(instruction.id, instruction.key, "not_paid", str(reason), now_ms, dead)
    return line_of(kinds.FAILED, instruction.id, failure)
