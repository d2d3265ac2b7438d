"""Finds what the ledger lacks of this home's work, and queues that for review. It sends nothing.

One rule covers payments, cancels and changes of signers:

| this home                                            | the queue lists it as |
| saw it succeed                                       | lost                  |
| signed, approved or submitted it, and heard no end   | may have been made    |
| knows that it failed, or was refused                 | nothing               |
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from chain.address import parse_address
from chain.api import wire
from chain.merkle import is_consistent
from chain.proofs.checkpoint import check_checkpoint
from chain.proofs.receipts import BadProof
from chain.transaction import Signers
from wallet.errors import BadInput, unless_forbidden
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, Line
from wallet.journal.records import Loss, decision_in, record_in
from wallet.review import lost_changes
from wallet.review.items import ReviewItem, item_of
from wallet.review.queue import is_owed
from wallet.send import recorded
from wallet.send.authority import signers_in
from wallet.send.endings import parked_line
from wallet.send.instruction import instruction_of, is_effect_of
from wallet.send.look_up import by_sender
from wallet.send.reading import questions
from wallet.send.recorded import Parked, Unsettled
from wallet.trust.bound_chain import BoundChain

_KEYS_AT_A_TIME = 2000

_Key = tuple[str, str]  # A sender, and an effect key or the name of a hold.


class Losses(Struct):
    """The payments, cancels and changes of signers of this home that the ledger lacks."""

    queued: list[ReviewItem]  # This home saw them succeed. They are in the order they were made.
    overtaken: list[tuple[ReviewItem, wire.Effect]]  # Their keys were since used for other orders.
    damaged_lines: int = 0  # Damaged lines in the journal, which may hide further losses.
    may_have_paid: list[ReviewItem] = field(default_factory=list)  # It cannot tell how they ended.
    predates_journal: bool = False  # Blocks from before the journal began were lost too.
    was_restored: bool = False  # The ledger lacks something that this home had seen in it.
    unread_accounts: list[str] = field(default_factory=list)  # Its access token cannot read these.


class _Past(Struct):
    """What one pass over the whole journal has found."""

    lacking: dict[_Key, tuple[Unsettled, wire.Effect | None]] = field(default_factory=dict)
    lines_on_changes: list[Line] = field(default_factory=list)
    damaged_lines: int = 0
    predates_journal: bool = False
    unread: set[str] = field(default_factory=set)


async def accept_node(chain: BoundChain) -> Losses:
    """Trusts the node as it is now, and parks what it lacks.

    Both are one write to the journal, so that nothing is paid ahead of a lost cancel.
    """
    if chain.genesis.dev or chain.is_stateless:  # One is meant to lose blocks, one has no queue.
        await chain.pins.accept([])
        return Losses([], [])
    past, overtaken, found = await _read_past(chain), [], []
    for entry, effect in past.lacking.values():
        if not effect:
            found.append(entry)
        elif is_owed(entry.instruction.body, effect):
            found.append(_parked(entry, Loss.OWED, recorded.place_of(entry)))
        else:
            overtaken.append((item_of(entry), effect))
    found += await _lacking_changes(chain, past.lines_on_changes, past.unread)
    found += await _lacking_doubts(chain, {each.instruction.id for each in found}, past.unread)
    found = recorded.in_order(found)

    lost = [each for each in found if each.loss is not Loss.MAY_HAVE_BEEN_MADE]
    doubts = [each for each in found if each.loss is Loss.MAY_HAVE_BEEN_MADE]
    was_restored = bool(lost or overtaken or past.predates_journal) or await _has_lost_a_pin(chain)
    await chain.pins.accept([parked_line(at.instruction, at.parked) for at in found if at.parked])
    return Losses(
        [*map(item_of, lost)],
        overtaken,
        past.damaged_lines,
        [*map(item_of, doubts)],
        past.predates_journal,
        was_restored,
        sorted(past.unread),
    )


async def _read_past(chain: BoundChain) -> _Past:
    """Asks the ledger about every payment and cancel that this home saw succeed."""
    past, unasked = _Past(), defaultdict[str, list[Unsettled]](list)
    dropped = set[str]()

    async def ask(sender: str) -> None:
        entries = unasked.pop(sender)
        if not (now := await _briefing_on(chain, entries, past.unread)):
            return
        for entry in entries:
            instruction, effect = entry.instruction, entry.instruction.effect_in(now)
            key = sender, instruction.hold_name or instruction.key
            past.lacking.pop(key, None)  # Only the latest record of a key counts.
            if not (effect and is_effect_of(instruction.body, effect)):
                past.lacking[key] = entry, effect

    for line in chain.journal.scan():
        if line.kind == kinds.IMPORTED:
            notes = msgspec.json.decode(line.data or b'[""]', type=list[str])
            past.predates_journal = not await _still_holds(chain, notes)
        elif line.data in (None, b"null"):
            may_be_any = line.id == UNREADABLE and line.kind != kinds.CLOSED
            past.damaged_lines += may_be_any or line.kind in (*kinds.MADE, kinds.SIGNERS)
        elif line.kind in lost_changes.LINES_ON_CHANGES:
            past.lines_on_changes.append(line)
            if _is_dropped(line):
                dropped.add(line.id)
        elif line.kind in kinds.MADE:
            dropped.discard(line.id)
            record = record_in(line)
            lost = Parked(Loss.LOST, record.time_ms, record.height)
            unasked[record.sender].append(Unsettled(instruction_of(line.id, record), parked=lost))
            if len(unasked[record.sender]) >= _KEYS_AT_A_TIME:
                await ask(record.sender)
    for sender in list(unasked):
        await ask(sender)
    past.lacking = {
        key: found for key, found in past.lacking.items() if found[0].instruction.id not in dropped
    }
    past.damaged_lines += len({*recorded.damaged_ids(chain.journal)} - {UNREADABLE})
    # No line says that the log was cut short until the next append.
    if not past.damaged_lines and UNREADABLE in chain.journal.unsettled():
        past.damaged_lines = 1
    return past


def _is_dropped(line: Line) -> bool:
    """A settle has no key to cancel, so format 3 wrote "cancelled" for one that was dropped."""
    decision = decision_in(line)
    return decision == "dropped" or (decision == "cancelled" and len(line.id) > kinds.ID_DIGITS)


async def _lacking_changes(
    chain: BoundChain, lines: Sequence[Line], unread: set[str]
) -> list[Unsettled]:
    found = []
    for account, own in lost_changes.changes_by_account(chain.journal, lines).items():
        present = signers_in(await chain.api.signers(account), parse_address(account))
        with unless_forbidden(partial(unread.add, account)):
            on_the_ledger = await lost_changes.changes_on_the_ledger(chain, account)
            for change in lost_changes.lacking(own, on_the_ledger, present):
                loss = Loss.LOST if change.is_made else Loss.MAY_HAVE_BEEN_MADE
                found.append(_parked(Unsettled(change.instruction), loss, change.place))
    return found


async def _lacking_doubts(chain: BoundChain, listed: set[str], unread: set[str]) -> list[Unsettled]:
    """Returns the payments and cancels whose end this home never learnt, if their key is free."""
    in_doubt = [
        each
        for each in recorded.unsettled(chain.journal)
        if _may_have_been_made(each) and each.instruction.id not in listed
        if not isinstance(each.instruction.body, Signers)
    ]
    found = []
    for own in by_sender(in_doubt).values():
        now = await _briefing_on(chain, own, unread)
        for entry in (each for each in own if now and not each.instruction.effect_in(now)):
            found.append(_parked(entry, Loss.MAY_HAVE_BEEN_MADE, (entry.earliest_ms, 0)))
    return found


def _may_have_been_made(entry: Unsettled) -> bool:
    if entry.parked:  # A payout's parked row already waits for a person, for a reason of its own.
        return entry.loss is Loss.MAY_HAVE_BEEN_MADE
    return not (entry.is_dropped or entry.was_refused)


def _parked(entry: Unsettled, loss: Loss, place: tuple[int, int]) -> Unsettled:
    return replace(entry, parked=Parked(loss, *place))


async def _briefing_on(
    chain: BoundChain, entries: Sequence[Unsettled], unread: set[str]
) -> wire.Briefing | None:
    """Returns a briefing on one sender's keys. It skips the audit, which a restored node fails.

    If the access token cannot read that sender, it adds the sender to `unread` instead.
    """
    sender = entries[0].instruction.sender
    keys, holds = questions([each.instruction for each in entries])
    with unless_forbidden(partial(unread.add, sender)):
        briefing = await chain.api.briefing(sender, keys=keys, holds=holds)
        chain.check_id(briefing.chain_id)
        return briefing
    return None


async def _has_lost_a_pin(chain: BoundChain) -> bool:
    try:
        newest = chain.pins.newest
    except BadInput:  # A damaged pin is no evidence against the node.
        return False
    return newest is not None and not await _still_holds(chain, [newest.note])


async def _still_holds(chain: BoundChain, notes: Sequence[str]) -> bool:
    """Returns whether the node still has every block that these checkpoints cover."""
    with suppress(BadProof):
        now = check_checkpoint(await chain.api.checkpoint(), chain.genesis, chain.validator.key())
        for old in map(chain.pins.kept, notes):
            proof = await chain.api.consistency(old.size, now.size) if old.size < now.size else []
            if not is_consistent(old.size, old.root, now.size, now.root, proof):
                return False
        return True
    return False
