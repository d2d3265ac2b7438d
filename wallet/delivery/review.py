"""The review queue, which holds parked payments and single payments that are not known yet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from chain import described, wire
from chain.outcome import Outcome
from chain.transaction import KINDS, Signers
from wallet.delivery import recorded
from wallet.delivery.authority import undone_changes
from wallet.delivery.endings import closed_lines, decision_lines, is_owed, record_endings
from wallet.delivery.payment import Payment, State
from wallet.delivery.report import NO_END_HEARD, WORTH_A_RETRY
from wallet.delivery.verdict import conclude, live_attempts, read
from wallet.errors import BadInput, LullError
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, line_of
from wallet.journal.on_disk import Journal
from wallet.journal.records import AFTER_A_RESTORE, LOST, MAY_HAVE_PAID, OWED, Decision
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

_TERMS = ("to", "amount", "legs", "payee", "held", "payer", "taken", "signers")
_TOP_UP = "Top up the sender, then replay it."
_NEW_LEASE = "Its lease has ended. Do not retry with that fencing token."
_UNDONE = "A restore undid it, so the keys that it replaced can sign again. Replay it at once."
_HELP: dict[str, str] = {
    Outcome.NOT_AUTHORIZED: "Have the account's present signers approve or send it, or cancel it.",
    Outcome.INSUFFICIENT_FUNDS: _TOP_UP,
    Outcome.FEE_UNAFFORDABLE: _TOP_UP,
    Outcome.FEE_UNPAID: _TOP_UP,
    Outcome.STALE_TOKEN: _NEW_LEASE,
    Outcome.LEASE_ENDED: _NEW_LEASE,
    "signed": "It was signed into a file. Submit that, or cancel it so that it never pays.",
    "poison": "The node could not execute it. See `lull-node quarantine`, then fix or cancel it.",
    LOST: "A restore of the ledger undid it. Replay it, to make it again under its old key.",
    MAY_HAVE_PAID: "It may have paid before the ledger was restored. Replay it, or cancel it.",
    OWED: "Its hold has ended, so the payer owes this. Ask them to send it, then cancel this item.",
    "damaged_record": "Its record is damaged, and it may have been parked. Replay or cancel it.",
}


class ReviewItem(Struct, frozen=True):
    """A payment in the queue, as `review list --json` shows it. Amounts are in base units."""

    id: str
    kind: str
    state: str
    key: str
    sender: str
    to: str | None
    amount: str | None
    memo: str
    attempts: int
    hash: str | None
    reason: str
    help: str
    run: str | None
    file: str | None
    line: int | None
    legs: list[wire.Leg] | None
    payee: str | None
    held: str | None
    payer: str | None
    taken: str | None
    is_all: bool  # It was meant to empty the account.
    signers: wire.Signers | None = None

    @property
    def is_from_a_restore(self) -> bool:
        """Whether a restore of the ledger put it in the queue."""
        return self.reason in AFTER_A_RESTORE

    @property
    def is_owed(self) -> bool:
        """Whether it is a settle whose hold has ended, so that the payer owes what it took."""
        return self.reason == OWED


def queued(journal: Journal) -> list[Payment]:
    """Returns the payments in the queue. A payout's row is there only if it is parked."""
    return [p for p in recorded.unsettled(journal) if p.state is State.PARKED or not p.origin]


async def settle(chain: BoundChain, payments: Sequence[Payment]) -> None:
    """Asks the chain about payments just read from the journal, and closes those it settles."""
    may_be_hidden = UNREADABLE in chain.journal.unsettled()
    for sender, own in by_sender([each for each in payments if each.reason != OWED]).items():
        lost = [each for each in own if each.reason == LOST]
        briefing = await read(chain, own)
        for payment in own:
            payment.has_lost_attempts |= may_be_hidden
            if payment.state is State.STOPPING and not payment.origin:
                conclude(payment, briefing)
        record_endings(chain.journal, [each for each in own if each.is_settled])
        undone = {each.id for each in undone_changes(chain, sender, briefing)}
        for payment in lost:
            if isinstance(payment.body, Signers) and payment.id not in undone:
                payment.transition(State.DONE, Outcome.OK)
            if payment.effect and is_owed(payment.body, payment.effect):
                payment.state, payment.reason = State.PARKED, OWED


async def sweep(chain: BoundChain, deadline: Deadline) -> None:
    """Settles the payments that earlier callers stopped waiting for, to keep the index small.

    It runs once after each such caller, when a later payment shows that the chain has moved on. It
    also runs whenever the journal has grown a lot, which finds the payments of a killed process.
    """
    journal = chain.journal
    has_grown, journal.has_grown, now_ms = journal.has_grown, False, chain.runtime.wall_ms()
    with suppress(LullError), deadline.in_force():
        journal.append([line_of(kinds.SWEPT, "-")])
        singles = (each for each in queued(journal) if each.state is not State.PARKED)
        await settle(chain, [each for each in singles if _is_left(each, now_ms)])
        if has_grown:
            journal.save_indexes()


def _is_left(payment: Payment, now_ms: int) -> bool:
    return payment.is_abandoned or all(a.expires_ms < now_ms for a in payment.attempts.values())


async def give_up(chain: BoundChain, entry: Payment) -> None:
    """Takes a settle or a change of signers out of the queue. Neither has a key to cancel.

    A settle's attempts must be dead.
    """
    is_owed, lines = entry.reason == OWED, decision_lines(chain.journal, [entry], "cancelled")
    briefing = await read(chain, [entry])
    if (entry.is_settled or live_attempts(entry, briefing)) and not is_owed:
        raise BadInput(
            "A settle has no key of its own to cancel. It leaves the queue once its hold is "
            "settled, or else when its attempts have expired."
        )
    chain.journal.append([*lines, *closed_lines([entry])])


def decisions(journal: Journal) -> Iterator[Decision]:
    """Yields what was decided about the payments that did not pay, oldest first."""
    for line in journal.scan(kinds.DECIDED, kinds.FAILED):
        if line.data:
            yield msgspec.json.decode(line.data, type=Decision)


def by_sender(payments: Sequence[Payment]) -> dict[str, list[Payment]]:
    groups = defaultdict(list)
    for payment in payments:
        groups[payment.sender].append(payment)
    return groups


def find(journal: Journal, identity: str) -> Payment:
    """Returns the one queued payment whose id begins with this text, or raises `BadInput`."""
    start = identity.strip().lower()
    found = [payment for payment in queued(journal) if start and payment.id.startswith(start)]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(f"{len(found)} ids begin with {start}. Give more of it.")
    last = {each.id: each for each in decisions(journal) if each.id == start}.get(start)
    fate = f": it was {last.decision.replace('_', ' ')}" if last else ""
    raise BadInput(f"{identity:.40} is not in the queue{fate}.")


def item_of(payment: Payment) -> ReviewItem:
    origin, body = payment.origin, payment.body
    fields = described.body_fields(body)
    return ReviewItem(
        id=payment.id,
        kind=KINDS[body.kind],
        state="parked" if origin or payment.reason in AFTER_A_RESTORE else "not_known_yet",
        key=payment.key,
        sender=payment.sender,
        memo=fields.get("memo", ""),
        attempts=payment.times_sent,
        hash=payment.last_hash,
        reason=payment.reason,
        help=_UNDONE if isinstance(body, Signers) else _what_would_help(payment.reason),
        run=origin.run if origin else None,
        file=origin.path if origin else None,
        line=origin.line if origin else None,
        is_all=payment.is_all,
        **{name: fields.get(name) for name in _TERMS},
    )


def _what_would_help(reason: str) -> str:
    if reason in _HELP:
        return _HELP[reason]
    if reason in NO_END_HEARD or reason == Outcome.OK:
        return "Wait for the node, then look again. Cancel it to be sure that it never pays."
    if reason not in WORTH_A_RETRY:
        return "The wallet has no advice for this cause. Find out why, then replay or cancel it."
    return "Replay it once the node is working again, or cancel it."
