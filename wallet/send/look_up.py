"""Asks the ledger about instructions that earlier calls have left unsettled. It sends nothing."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from chain.api import wire
from wallet.errors import LullError, unless_forbidden
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, line_of
from wallet.remote.deadline import Deadline
from wallet.send import recorded
from wallet.send.endings import record_decided, record_undecided
from wallet.send.instruction import is_safeguard
from wallet.send.policy import Covers, Policy
from wallet.send.progress import Progress
from wallet.send.reading import read
from wallet.send.recorded import Unsettled
from wallet.send.ruling_out import conclude
from wallet.send.states import State
from wallet.send.verdict import Failed, Verdict
from wallet.trust.bound_chain import BoundChain

_TO_A_VERDICT = Policy(Covers.JOURNAL)
_ONLY_IF_TAKEN = Policy(Covers.NOTHING)


async def look_up(
    chain: BoundChain, entries: Sequence[Unsettled]
) -> tuple[list[Verdict], wire.Briefing]:
    """Returns a verdict on each of one sender's entries, and closes those that are settled.

    The entries must have just been read from the journal.
    """
    may_be_hidden = UNREADABLE in chain.journal.unsettled()
    batch = [_progress_of(entry, may_be_hidden) for entry in entries]
    briefing = await read(chain, batch)
    for progress in batch:
        if not progress.is_over:
            conclude(progress, briefing)
    verdicts = [each.verdict() for each in batch]
    record_decided(chain.journal, verdicts)
    record_undecided(chain.journal, [each for each in verdicts if isinstance(each, Failed)])
    return verdicts, briefing


async def sweep(chain: BoundChain, deadline: Deadline) -> None:
    """Settles what earlier callers stopped waiting for, to keep the journal's index small.

    It runs once after each such caller, when a later payment shows that the chain has moved on. It
    also runs whenever the journal has grown a lot, which finds the payments of a killed process.
    """
    journal, now_ms = chain.journal, chain.runtime.wall_ms()
    has_grown, journal.has_grown = journal.has_grown, False
    with suppress(LullError), deadline.in_force():
        journal.append([line_of(kinds.SWEPT, "-")])
        entries = [each for each in recorded.unsettled(journal) if _is_left(each, now_ms)]
        for own in by_sender(entries).values():
            with unless_forbidden():
                await look_up(chain, own)
        if has_grown:
            journal.save_indexes()


def by_sender(entries: Sequence[Unsettled]) -> dict[str, list[Unsettled]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.instruction.sender].append(entry)
    return groups


def _progress_of(entry: Unsettled, may_be_hidden: bool) -> Progress:
    return Progress(
        entry.instruction,
        _ONLY_IF_TAKEN if _stays_open(entry) else _TO_A_VERDICT,
        State.STOPPING,
        entry.reason,
        attempts=entry.attempts,
        has_lost_attempts=entry.has_lost_attempts or may_be_hidden,
    )


def _stays_open(entry: Unsettled) -> bool:
    """Returns whether only its effect on the ledger, and not its dead attempts, can close it.

    A parked instruction waits for a person, and a payout's row for the next run of its file. A
    cancel or a change of signers may have been made, and undone by a restore that this home has not
    noticed. `audit --accept` must still find it.
    """
    may_be_undone = is_safeguard(entry.instruction.body) and not entry.was_refused
    return bool(entry.parked or entry.instruction.origin or may_be_undone)


def _is_left(entry: Unsettled, now_ms: int) -> bool:
    if entry.parked or entry.instruction.origin:
        return False
    return entry.is_left or all(each.expires_ms < now_ms for each in entry.attempts.values())
