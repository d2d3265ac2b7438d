"""Reads back what the journal knows of each instruction that has no verdict yet."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct, field

from chain.address import format_address
from chain.api import wire
from chain.outcome import FREE_FAILURES, Outcome
from chain.transaction import Transaction, parse_transaction
from wallet.journal import format_3
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, Line, line_of
from wallet.journal.protocol import Journal, Lines
from wallet.journal.records import Attempt, Loss, Record, record_in
from wallet.send.instruction import Instruction, instruction_of
from wallet.send.reasons import REFUSED_FOR_GOOD, Reason, Stage, reason_named

_PARKING = (kinds.PARKED, kinds.UNDONE, kinds.UNCANCELLED)
_LOSSES = {each.value: each for each in Loss}
# After `nonce_too_low`, another attempt may have made the same payment.
CAME_TO_NOTHING = REFUSED_FOR_GOOD | (FREE_FAILURES - {Outcome.NONCE_TOO_LOW}) | {Stage.UNREACHABLE}
_decode_attempt = msgspec.json.Decoder(Attempt).decode


class Parked(Struct, frozen=True):
    """Why an instruction waits for a person. After a loss, also when it had been made."""

    why: Loss | Reason
    time_ms: int = 0
    height: int = 0


class Unsettled(Struct, eq=False):
    """One id's lines, put together."""

    instruction: Instruction
    reason: Reason = Stage.UNSENT  # The last that was heard of an attempt.
    parked: Parked | None = None
    attempts: dict[str, Transaction] = field(default_factory=dict)
    earliest_ms: int = 0  # No block before this time holds one of the attempts.
    times_sent: int = 0
    is_in_a_file: bool = False
    is_left: bool = False  # Its caller has stopped waiting.
    was_awaited: bool = True  # That caller had wanted a verdict, and not only acceptance.
    is_dropped: bool = False
    is_damaged: bool = False
    has_unlisted_attempts: bool = False

    @property
    def loss(self) -> Loss | None:
        why = self.parked and self.parked.why
        return why if isinstance(why, Loss) else None

    @property
    def has_lost_attempts(self) -> bool:
        """Whether an attempt that is not listed may be live. A restore revives the dead ones."""
        return self.is_damaged or self.has_unlisted_attempts or bool(self.loss)

    @property
    def was_refused(self) -> bool:
        """Whether this home knows that its only attempt came to nothing, though it is not dead."""
        if self.is_in_a_file or self.times_sent > 1:
            return False
        return self.reason in CAME_TO_NOTHING

    @property
    def last_hash(self) -> str | None:
        return next(reversed(self.attempts), None)


def signed_line(
    instruction: Instruction, signed: Transaction, time_ms: int, in_file: bool = False
) -> bytes:
    attempt = Attempt(signed.raw, instruction.origin, instruction.is_all, in_file, time_ms)
    return line_of(kinds.SIGNED, instruction.id, attempt)


def earliest_ms(briefing: wire.Briefing) -> int:
    """Returns the earliest time of a block that holds something signed after this briefing."""
    return max(briefing.time_ms, briefing.final_time_ms + 1)


def unsettled(journal: Journal) -> list[Unsettled]:
    """Returns every instruction that has no verdict yet, oldest first."""
    entries = (_entry_in(journal.chain_id, lines) for lines in journal.unsettled().values())
    return [entry for entry in entries if entry]


def find(journal: Journal, identity: str) -> Unsettled | None:
    return _entry_in(journal.chain_id, journal.unsettled().get(identity, ()))


def attempts_at(
    chain_id: bytes, held: Lines, instruction: Instruction
) -> tuple[dict[str, Transaction], bool]:
    """Returns the recorded attempts under an instruction's id, and whether those are all."""
    lines = held.get(instruction.id, ())
    entry = _entry_in(chain_id, lines)
    may_be_hidden = UNREADABLE in held and not instruction.is_key_new
    has_lost_attempts = (
        entry.has_lost_attempts if entry else _is_damaged(lines) or _has_unlisted(lines)
    )
    return entry.attempts if entry else {}, not (may_be_hidden or has_lost_attempts)


def queued_safeguards(journal: Journal, sender: str) -> list[Unsettled]:
    """Returns a sender's queued cancels and changes of signers, in the order they were made.

    It reads only the journal's head, so it is cheap enough for every trip.
    """
    if not (held := [lines for lines in journal.head().values() if lines[0].kind in _PARKING]):
        return []
    entries = (_entry_in(journal.chain_id, lines) for lines in held)
    return in_order([each for each in entries if each and each.instruction.sender == sender])


def in_order(entries: Sequence[Unsettled]) -> list[Unsettled]:
    """Returns parked instructions in the order in which they had been made."""
    return sorted(entries, key=place_of)


def place_of(entry: Unsettled) -> tuple[int, int]:
    return (entry.parked.time_ms, entry.parked.height) if entry.parked else (0, 0)


def damaged_ids(journal: Journal) -> Collection[str]:
    """Returns the ids that have a damaged line. `UNREADABLE` stands for any id."""
    held = journal.unsettled()
    return {each for each, lines in held.items() if each == UNREADABLE or _is_damaged(lines)}


def _entry_in(chain_id: bytes, lines: Sequence[Line]) -> Unsettled | None:
    """Returns what one id's lines describe, or None if they are all damaged."""
    entry: Unsettled | None = None
    for line in (each for each in lines if each.data):
        if line.kind == kinds.SIGNED:
            entry = _with_attempt(entry, line.id, _decode_attempt(line.data or b""))
        elif line.kind == kinds.UNCANCELLED:
            entry = _parked(entry, line.id, format_3.queued_record(chain_id, line))
        elif line.kind in _PARKING:
            entry = _parked(entry, line.id, record_in(line))
        elif line.kind in (kinds.LEFT, kinds.PENDING) and entry:
            entry.is_left, entry.was_awaited = True, line.kind == kinds.LEFT
            entry.reason = reason_named(msgspec.json.decode(line.data or b"", type=str))
        elif line.kind == kinds.DROPPED and entry:
            entry.is_dropped = True
    if entry:
        entry.is_damaged, entry.has_unlisted_attempts = _is_damaged(lines), _has_unlisted(lines)
    return entry


def _with_attempt(entry: Unsettled | None, identity: str, attempt: Attempt) -> Unsettled:
    signed = parse_transaction(attempt.raw)
    sender = format_address(signed.sender)
    instruction = Instruction(identity, sender, signed.body, attempt.origin, attempt.is_all)
    entry = entry or Unsettled(instruction)
    entry.attempts[signed.hash.hex()] = signed
    entry.earliest_ms = entry.earliest_ms or attempt.time_ms
    entry.times_sent += not attempt.in_file
    entry.is_in_a_file |= attempt.in_file
    entry.is_dropped = False
    if not entry.parked or _releases(instruction, entry):
        entry.instruction, entry.parked = instruction, None
        entry.reason = Stage.SIGNED if attempt.in_file else Stage.REPLY_LOST
    return entry


def _releases(attempt: Instruction, parked: Unsettled) -> bool:
    """Only a runner with a newer lease releases a parked row, and not one that was fenced out."""
    fences = parked.instruction.fence, attempt.fence
    parked_token, attempt_token = (fence.token if fence else 0 for fence in fences)
    return bool(attempt.origin) and attempt_token > parked_token and not parked.loss


def _parked(entry: Unsettled | None, identity: str, record: Record) -> Unsettled:
    instruction = instruction_of(identity, record)
    entry = entry or Unsettled(instruction)
    why = _LOSSES.get(record.reason) or reason_named(record.reason)
    if isinstance(why, Loss) or not entry.loss:  # A failed replay does not hide the loss.
        entry.instruction, entry.is_dropped = instruction, False
        entry.parked = Parked(why, record.time_ms, record.height)
    return entry


def _has_unlisted(lines: Sequence[Line]) -> bool:
    return any(line.kind == kinds.UNLISTED for line in lines)


def _is_damaged(lines: Sequence[Line]) -> bool:
    """Returns whether a line is damaged, unless the instruction has been parked since then."""
    for line in reversed(lines):
        if not line.data or line.kind == kinds.DAMAGED:
            return True
        if line.kind in _PARKING:
            break
    return False
