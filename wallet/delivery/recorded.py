"""Reads the journal's unsettled lines back as payments, and writes the lines that begin one."""

from collections.abc import Collection, Sequence

import msgspec

from chain.address import format_address
from chain.transaction import Cancel, Signers, Transaction, parse_transaction
from wallet.delivery.payment import Payment, State, fence_of
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, Line, line_of
from wallet.journal.on_disk import Journal, Lines
from wallet.journal.records import AFTER_A_RESTORE, Attempt, Record, record_in

_decode_attempt = msgspec.json.Decoder(Attempt).decode


def signed_line(payment: Payment, signed: Transaction, in_file: bool = False) -> bytes:
    attempt = Attempt(signed.raw, payment.origin, payment.is_all, in_file)
    return line_of(kinds.SIGNED, payment.id, attempt)


def load_attempts(journal: Journal, payments: Sequence[Payment]) -> None:
    """Adds to each payment the attempts that other calls have recorded under its effect key."""
    payments = [each for each in payments if each.moves_coins and not each.origin]
    unsettled = journal.unsettled() if payments else {}
    for payment in payments:
        lines, payment.has_replicas = unsettled.get(payment.id, ()), journal.is_stateless
        if recorded := payment_in(lines):
            others = {h: each for h, each in recorded.attempts.items() if h not in payment.own}
            payment.attempts = others | payment.attempts
            payment.has_lost_attempts |= recorded.has_lost_attempts
        may_be_hidden = UNREADABLE in unsettled and not payment.is_key_new
        payment.has_lost_attempts |= may_be_hidden or _is_damaged(lines)


def unsettled(journal: Journal) -> list[Payment]:
    """Returns every payment that has no verdict yet, oldest first."""
    return [payment for lines in journal.unsettled().values() if (payment := payment_in(lines))]


def find(journal: Journal, identity: str) -> Payment | None:
    return payment_in(journal.unsettled().get(identity, ()))


def damaged_ids(journal: Journal) -> Collection[str]:
    """Returns the ids of payments with a damaged line. `UNREADABLE` stands for any payment."""
    held = journal.unsettled()
    return {each for each, lines in held.items() if each == UNREADABLE or _is_damaged(lines)}


def has_undone(head: Lines) -> bool:
    """Returns whether a restore has undone any cancel or change of signers, of any sender."""
    return any(line.kind == kinds.UNCANCELLED for line, *_ in head.values())


def lost_cancels(head: Lines, sender: str) -> list[Payment]:
    """Returns a sender's cancels that a restore has undone, ready to be sent again."""
    return [each for each in _undone(head, sender) if isinstance(each.body, Cancel)]


def lost_changes(head: Lines, sender: str) -> list[Payment]:
    """Returns a sender's changes of signers that a restore has undone, oldest first."""
    return [each for each in _undone(head, sender) if isinstance(each.body, Signers)]


def _undone(head: Lines, sender: str) -> list[Payment]:
    lines = (line for line, *_ in head.values() if line.kind == kinds.UNCANCELLED)
    return [each for line in lines if line.data and (each := order_in(line)).sender == sender]


def order_in(line: Line) -> Payment:
    """Returns the order in a line that holds a `Record`, ready to be sent again."""
    record = record_in(line)
    what = record.sender, record.body, record.origin, record.is_all
    return Payment(line.id, *what, was_made=(record.height, record.time_ms))


def payment_in(lines: Sequence[Line]) -> Payment | None:
    """Returns the payment that one id's lines describe, or None if they are all damaged.

    It is parked, or else ready for a read that gives its verdict.
    """
    payment: Payment | None = None
    for line in lines:
        if line.data and line.kind == kinds.SIGNED:
            payment = _with_attempt(payment, line.id, _decode_attempt(line.data))
        elif line.data and line.kind in (kinds.PARKED, kinds.UNCANCELLED):
            payment = _parked(payment, line.id, record_in(line))
        elif line.data and line.kind in (kinds.LEFT, kinds.PENDING) and payment:
            payment.is_abandoned, payment.is_awaited = True, line.kind == kinds.LEFT
            if payment.state is not State.PARKED:
                payment.reason = msgspec.json.decode(line.data, type=str)
    if payment:
        payment.has_lost_attempts = _is_damaged(lines) or payment.reason in AFTER_A_RESTORE
    return payment


def _with_attempt(earlier: Payment | None, identity: str, attempt: Attempt) -> Payment:
    signed = parse_transaction(attempt.raw)
    payment = earlier or Payment(identity, format_address(signed.sender), signed.body)
    payment.attempts[signed.hash.hex()] = signed
    payment.times_sent += not attempt.in_file
    # Only a runner with a newer lease releases a parked row, and not one that was fenced out.
    ours, theirs = (fence.token if fence else 0 for fence in (payment.fence, fence_of(signed.body)))
    is_released = attempt.origin and theirs > ours and payment.reason not in AFTER_A_RESTORE
    if payment.state is not State.PARKED or is_released:
        payment.body, payment.origin, payment.is_all = signed.body, attempt.origin, attempt.is_all
        payment.transition(State.STOPPING, "signed" if attempt.in_file else "reply_lost")
    return payment


def _parked(earlier: Payment | None, identity: str, record: Record) -> Payment:
    payment = earlier or Payment(identity, record.sender, record.body)
    if record.reason in AFTER_A_RESTORE or payment.reason not in AFTER_A_RESTORE:
        payment.body, payment.origin, payment.is_all = record.body, record.origin, record.is_all
        payment.was_made = (record.height, record.time_ms)
        payment.transition(State.PARKED, record.reason)
    return payment


def _is_damaged(lines: Sequence[Line]) -> bool:
    """Returns whether a line is damaged, unless the payment has been parked since then."""
    for line in reversed(lines):
        if not line.data or line.kind == kinds.DAMAGED:
            return True
        if line.kind == kinds.PARKED:
            break
    return False
