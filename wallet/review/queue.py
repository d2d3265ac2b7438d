"""Lists the review queue, checks it against the ledger, and takes items off it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from chain.address import parse_address
from chain.api import wire
from chain.text.display import format_time
from chain.transaction import Body, Cancel, Settle, Signers
from wallet.errors import BadInput, unless_forbidden
from wallet.journal import records as kinds
from wallet.journal.lines import line_of
from wallet.journal.protocol import Journal
from wallet.journal.records import Decision, Loss, payment_id
from wallet.review.commands import command_for
from wallet.send import recorded
from wallet.send.authority import signers_in
from wallet.send.endings import closed_lines, decision_lines, parked_line
from wallet.send.look_up import by_sender, look_up
from wallet.send.recorded import Parked, Unsettled
from wallet.send.ruling_out import is_dead
from wallet.send.verdict import Failed, Made, Taken
from wallet.send.vetoes import close_changes_in_force
from wallet.trust.bound_chain import BoundChain


class Refreshed(Struct):
    """What the ledger has said about the journal's unsettled instructions."""

    settled: dict[str, Made | Taken | Failed] = field(default_factory=dict)  # By their ids.
    briefings: dict[str, wire.Briefing] = field(default_factory=dict)  # By their senders.


def queued(journal: Journal) -> list[Unsettled]:
    """Returns the items of the queue: whatever is parked, and the single payments in doubt."""
    entries = recorded.unsettled(journal)
    return recorded.in_order([each for each in entries if each.parked or _is_single_payment(each)])


def _is_single_payment(entry: Unsettled) -> bool:
    return entry.instruction.moves_coins and not (entry.instruction.origin or entry.is_dropped)


def find(journal: Journal, identity: str) -> Unsettled:
    """Returns the one item whose id begins with this text, or raises `BadInput`."""
    start = identity.strip().lower()
    found = [each for each in queued(journal) if start and each.instruction.id.startswith(start)]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(f"{len(found)} ids begin with {start}. Give more of it.")
    last = {each.id: each for each in decisions(journal) if each.id == start}.get(start)
    fate = f": it was {last.decision.replace('_', ' ')}" if last else ""
    raise BadInput(f"{identity:.40} is not in the queue{fate}.")


def decisions(journal: Journal) -> Iterator[Decision]:
    """Yields what was decided about the instructions that were not made, oldest first."""
    for line in journal.scan(kinds.DECIDED, kinds.FAILED):
        if line.data:
            yield msgspec.json.decode(line.data, type=Decision)


async def refresh(chain: BoundChain, entries: Sequence[Unsettled] | None = None) -> Refreshed:
    """Asks the ledger about these entries, by default all, and closes those that it settles."""
    journal, refreshed = chain.journal, Refreshed()
    if entries is None:
        unsettled = recorded.unsettled(journal)
        entries = [each for each in unsettled if each.parked or not each.instruction.origin]
    for sender, own in by_sender([each for each in entries if each.loss is not Loss.OWED]).items():
        with unless_forbidden():
            verdicts, now = await look_up(chain, own)
            refreshed.briefings[sender] = now
            for entry, verdict in zip(own, verdicts, strict=True):
                if isinstance(verdict, Taken):
                    end_settle(journal, entry, verdict.effect)
                if isinstance(verdict, Made | Taken | Failed):
                    refreshed.settled[entry.instruction.id] = verdict
            close_changes_in_force(chain, recorded.queued_safeguards(journal, sender), now)
    return refreshed


def end_settle(journal: Journal, entry: Unsettled, effect: wire.Effect) -> None:
    """Closes a parked settle whose hold was settled otherwise, unless its payer now owes it."""
    if entry.parked and entry.instruction.hold_name:
        is_debt = entry.loss in (Loss.LOST, Loss.OWED) and is_owed(entry.instruction.body, effect)
        with suppress(BadInput):  # The next look finds the same.
            journal.append([owed_line(entry)] if is_debt else closed_lines([entry]))


def is_owed(body: Body, effect: wire.Effect) -> bool:
    """Returns whether it is a settle that took coins, and its hold has been returned instead."""
    return isinstance(body, Settle) and body.amount > 0 and effect.amount == "0"


def owed_line(entry: Unsettled) -> bytes:
    return parked_line(entry.instruction, Parked(Loss.OWED, *recorded.place_of(entry)))


def command_if_unsignable(
    chain: BoundChain, entry: Unsettled, now: wire.Briefing | None
) -> str | None:
    """Returns the command for the account's present signers, if this home is not among them."""
    if not now or entry.loss is Loss.OWED:
        return None
    signers = signers_in(now, parse_address(entry.instruction.sender))
    if chain.names.held().keys().isdisjoint(signers.keys):
        return command_for(chain, entry.instruction, signers)
    return None


async def drop(chain: BoundChain, entry: Unsettled) -> str:
    """Takes an item off the queue, and returns words on what remains possible. It sends nothing.

    Raises `BadInput` for a payment that this home could cancel, since only that rules it out.
    """
    instruction, journal = entry.instruction, chain.journal
    now = (await refresh(chain, [entry])).briefings.get(instruction.sender)
    if instruction.id not in {each.instruction.id for each in queued(journal)}:
        raise BadInput(
            f"{instruction.id} has just left the queue, since the ledger has settled it."
        )
    entries = [entry, *_copies_of(journal, entry)]
    attempts = (attempt for each in entries for attempt in each.attempts.values())
    if now:
        live = [each for each in attempts if not is_dead(each, instruction, now)]
    else:  # Its hold has ended, or else the access token cannot read its sender.
        live = [] if entry.loss is Loss.OWED else list(attempts)
    can_sign = now and not command_if_unsignable(chain, entry, now)
    if can_sign and instruction.hold_name and live:
        raise BadInput(
            "A settle has no key of its own to cancel. It leaves the queue once its hold is "
            "settled, or else when its attempts have expired."
        )
    if can_sign and instruction.moves_coins and not instruction.hold_name:
        raise BadInput(
            "Nothing was dropped. This wallet can sign for that payment, so it can make sure that "
            f"it never pays. Run `lull-wallet review cancel {instruction.id}`."
        )
    lines = decision_lines(journal, entries, "dropped")
    if instruction.hold_name and not live:
        lines += closed_lines(entries)
    else:
        lines += [line_of(kinds.DROPPED, each.instruction.id) for each in entries]
    if entry.loss and instruction.key and not instruction.hold_name:
        # A restore revives the attempts that a payment or a cancel under this key had killed.
        identity = payment_id(chain.id, parse_address(instruction.sender), instruction.key)
        lines.append(line_of(kinds.UNLISTED, identity))
    await journal.append_synced(lines)

    words, verb = _what_remains(chain, entry), "pay" if instruction.moves_coins else "make it"
    if live:
        until = format_time(max(each.expires_ms for each in live))
        return f"{words} A signed file or a late request may still {verb}, until {until}."
    if entry.loss is Loss.LOST:
        return f"{words} If it was signed into a file, that may still {verb} until it expires."
    return words


def _copies_of(journal: Journal, entry: Unsettled) -> list[Unsettled]:
    """Returns the other unsettled records of a change of signers, such as a file for approval."""
    change = entry.instruction
    if not isinstance(change.body, Signers):
        return []
    others = (each for each in recorded.unsettled(journal) if each.instruction.id != change.id)
    wanted = change.sender, change.body
    return [each for each in others if (each.instruction.sender, each.instruction.body) == wanted]


def _what_remains(chain: BoundChain, entry: Unsettled) -> str:
    body, name = entry.instruction.body, chain.names.name(entry.instruction.sender)
    if isinstance(body, Cancel):
        return f"The key {body.key} is free, so a payment under it can be made."
    if isinstance(body, Signers):
        return f"{name}'s signers stay as they are."
    if isinstance(body, Settle):
        return "The hold is as it was."
    return f"It is not cancelled, so {name}'s signers can still pay its key."
