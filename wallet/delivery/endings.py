"""Writes to the journal how each payment has ended.

These lines are not synced. If a power cut loses one, its payment is simply in doubt again.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from chain import wire
from chain.address import format_address
from chain.transaction import Body, Cancel, Debit, Settle, Signers
from wallet.delivery.payment import Payment, State, is_effect_of
from wallet.delivery.recorded import lost_changes, payment_in
from wallet.errors import BadInput
from wallet.journal import records as kinds
from wallet.journal.lines import Line, line_of
from wallet.journal.on_disk import Journal
from wallet.journal.records import Decision, Failure, Record, change_id, record_line


def record_endings(journal: Journal, payments: Sequence[Payment]) -> None:
    """Records what is known of each payment. A failure to write does not change a verdict."""
    with suppress(BadInput):
        lines: list[bytes] = []
        for payment in (each for each in payments if each.id):
            if payment.state is State.DONE and _is_own_doing(payment):
                lines.append(made_line(payment, payment.body, payment.known_receipt, kinds.PAID))
            elif payment.is_settled and payment.effect:
                held = journal.unsettled().get(payment.id, ())
                lines += _lines_of_a_taken_key(held, payment.effect)
            elif payment.state is State.PARKED:
                lines.append(parked_line(payment, payment.reason))
            elif payment.moves_coins:
                lines += _lines_of_a_free_key(payment, journal.runtime.wall_ms())
        journal.append(lines)


def parked_line(payment: Payment, reason: str) -> bytes:
    """Returns the journal line that puts a payment in the review queue."""
    kind = kinds.UNCANCELLED if isinstance(payment.body, Cancel | Signers) else kinds.PARKED
    what = payment.sender, payment.body, payment.origin, payment.is_all
    return record_line(kind, payment.id, Record(*what, str(reason), *payment.was_made))


def decision_lines(
    journal: Journal,
    payments: Sequence[Payment],
    decision: Literal["cancelled", "replayed", "corrected"],
) -> list[bytes]:
    """Returns the journal lines that record a person's decision on these payments."""
    now_ms = journal.runtime.wall_ms()
    made = (Decision(each.id, each.key, decision, each.reason, now_ms) for each in payments)
    return [line_of(kinds.DECIDED, each.id, each) for each in made]


def closed_lines(payments: Sequence[Payment]) -> list[bytes]:
    return [line_of(kinds.CLOSED, each.id) for each in payments]


def change_line(
    chain_id: bytes, account: bytes, body: Signers, time_ms: int, state: str = kinds.PENDING
) -> bytes:
    """Returns the line for a change of signers, which no block up to `time_ms` holds.

    `state` says whether it is being sent, is only `SIGNED` into a file, or has `FAILED`.
    """
    record = Record(format_address(account), body, reason=state, time_ms=time_ms)
    return record_line(kinds.SIGNERS, change_id(chain_id, account), record)


def change_made_lines(journal: Journal, account: bytes, body: Signers) -> list[bytes]:
    """Returns the lines that take out of the review queue the changes that this one replaces.

    If it only repeats the oldest of them, the later ones are still to be decided.
    """
    lost = lost_changes(journal.head(), format_address(account))
    return closed_lines(lost[:1] if lost and lost[0].body == body else lost)


def is_owed(body: Body, effect: wire.Effect) -> bool:
    """Returns whether a restore undid this settle, and its hold has since been returned."""
    return isinstance(body, Settle) and body.amount > 0 and effect.amount == "0"


def _is_own_doing(payment: Payment) -> bool:
    """Returns whether this call made it. Any cancel counts, since the caller relies on it."""
    receipt = payment.receipt
    return bool(receipt and (receipt.hash in payment.own or not payment.moves_coins))


def made_line(
    payment: Payment, body: Body, block: wire.Receipt | wire.Effect | wire.Settlement, kind: str
) -> bytes:
    """Returns the line from which a payment can be repeated after a restore.

    It drops the fence, since the lease will have ended by then.
    """
    body = replace(body, fence=None) if isinstance(body, Debit) and body.fence else body
    what = payment.sender, body, payment.origin, payment.is_all
    record = Record(*what, height=block.height or 0, time_ms=block.time_ms or 0)
    return record_line(kinds.CANCELLED if isinstance(body, Cancel) else kind, payment.id, record)


def _lines_of_a_taken_key(held: Sequence[Line], effect: wire.Effect) -> Iterator[bytes]:
    """Yields the lines that close a taken key, and record which of its orders was made."""
    if recorded := payment_in(held):
        if recorded.reason in kinds.AFTER_A_RESTORE and is_owed(recorded.body, effect):
            if recorded.reason == kinds.LOST:
                yield parked_line(recorded, kinds.OWED)
            if recorded.reason != kinds.MAY_HAVE_PAID:
                return
        orders = recorded.body, *(each.body for each in recorded.attempts.values())
        if body := next((each for each in orders if is_effect_of(each, effect)), None):
            block = effect.settlement if isinstance(body, Settle) else None
            was_in_doubt = recorded.is_awaited and not recorded.origin
            kind = kinds.FOUND if was_in_doubt else kinds.PAID
            yield made_line(recorded, body, block or effect, kind)
    if held:
        yield line_of(kinds.CLOSED, held[0].id)


def _lines_of_a_free_key(payment: Payment, now_ms: int) -> Iterator[bytes]:
    """Yields the line that records a failure or a doubt. If nothing was signed, it is none."""
    if payment.state is State.FAILED or not (payment.attempts or payment.origin):
        if dead := [*(payment.own | payment.attempts)]:
            failure = Failure(payment.id, payment.key, "not_paid", payment.reason, now_ms, dead)
            yield line_of(kinds.FAILED, payment.id, failure)
    elif payment.own and not payment.origin:
        kind = kinds.PENDING if payment.is_accepted_for_good else kinds.LEFT
        yield line_of(kind, payment.id, payment.reason)
