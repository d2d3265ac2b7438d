"""The wallet's one loop. It gets payments of any kind through, and says what is known of each."""

import logging
from collections.abc import Sequence

from chain import wire
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import KINDS
from wallet.delivery.endings import record_endings
from wallet.delivery.past import recall
from wallet.delivery.payment import NO_ROOM, Payment, State
from wallet.delivery.recorded import lost_cancels
from wallet.delivery.report import failure_of
from wallet.delivery.review import sweep
from wallet.delivery.sender import submit_shared
from wallet.delivery.submit import TRIP_PAYMENTS, CancelsFirst, submit
from wallet.errors import BadInput, LullError, Unreachable, is_transient
from wallet.log import log
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain


async def deliver(
    chain: BoundChain, key: PrivateKey, payment: Payment, deadline: Deadline, wait: bool = True
) -> wire.Receipt:
    """Raises unless it is done or accepted. A lease operation is done whatever its outcome."""
    (failure,) = await deliver_all(chain, key, [payment], deadline, wait)
    if failure:
        raise failure
    return payment.known_receipt


async def deliver_all(
    chain: BoundChain,
    key: PrivateKey,
    payments: Sequence[Payment],
    deadline: Deadline,
    wait: bool = True,
) -> list[LullError | None]:
    """Returns for each payment the error that says how much is known, or None if it is through."""
    for payment in payments:
        payment.is_awaited = wait
    trouble = await submit_until_through(chain, key, payments, deadline)
    if not trouble and (chain.journal.has_grown or chain.journal.has_left_payments):
        await sweep(chain, deadline, has_paid=any(each.state is State.DONE for each in payments))
    failures: list[LullError | None] = [None]
    if len(payments) != 1 or payments[0].state is not State.DONE:
        unsent = (p for p in payments if not (_is_through(p) or p.attempts or p.is_key_new))
        keys = {each.key for each in unsent if each.moves_coins}
        doubts = recall([chain.journal], payments[0].sender, keys, trouble) if keys else {}
        failures = [doubts.get(each.key) or failure_of(chain, each, trouble) for each in payments]
    if log.isEnabledFor(logging.INFO):
        for payment, failure in zip(payments, failures, strict=True):
            success = "Accepted, and not final yet."
            if payment.state is State.DONE:
                success = f"Final in block {payment.known_receipt.height}, as {payment.reason}."
            log.info("%s: %s", _name_of(payment), failure.lines[0] if failure else success)
    return failures


async def submit_until_through(
    chain: BoundChain, key: PrivateKey, payments: Sequence[Payment], deadline: Deadline
) -> LullError | None:
    """Makes trips until each payment is through. Returns the error that cut that short, if any.

    If this is cancelled, whatever was signed stays in the journal, and nothing more is sent.
    """
    remaining = list(payments)
    for payment in remaining:
        payment.is_abandoned = False
    try:
        while batch := remaining[:TRIP_PAYMENTS]:
            if len(payments) == 1:
                await submit_shared(chain, key, batch[0], deadline)
            else:
                await submit(chain, key, batch, deadline)
            remaining[: len(batch)] = unfinished = [p for p in batch if not _is_through(p)]
            if not remaining:
                break
            trouble = _take_error(unfinished)
            if isinstance(trouble, CancelsFirst):
                trouble = await _cancel_again(chain, key, batch[0].sender, deadline)
            if trouble and (deadline.is_over or not _is_worth_retrying(trouble)):
                return trouble
            for payment in unfinished if log.isEnabledFor(logging.INFO) else ():
                if payment.state is State.OPEN and (why := trouble or payment.reason):
                    log.info("%s: Trying again (%s).", _name_of(payment), why)
            if remaining and len(unfinished) < len(batch):
                deadline.renew()  # A long batch is getting on.
            if deadline.is_over:  # Each gets one last look, but a row is left to a rerun.
                remaining = [each for each in remaining if not each.origin]
                for payment in remaining:
                    payment.transition(State.STOPPING, payment.reason)
            elif seconds := _pause(unfinished, trouble, deadline):
                await chain.runtime.sleep(seconds)
        return None
    finally:
        for payment in remaining:
            payment.is_abandoned = True
        if unended := [each for each in payments if not each.is_over]:
            record_endings(chain.journal, unended)


def _name_of(payment: Payment) -> str:
    return f"{KINDS[payment.body.kind]} {payment.key!r} from {payment.sender}"


def _is_through(payment: Payment) -> bool:
    return payment.is_over or payment.is_accepted_for_good


def _take_error(payments: Sequence[Payment]) -> LullError | None:
    error = None
    for payment in payments:
        error, payment.error = error or payment.error, None
    return error


def _is_worth_retrying(error: LullError) -> bool:
    return is_transient(error) or error.code == "reverted"


def _pause(payments: Sequence[Payment], trouble: LullError | None, deadline: Deadline) -> float:
    reasons = {each.reason for each in payments if each.state in (State.OPEN, State.ACCEPTED)}
    if trouble or reasons & NO_ROOM or any(each.setbacks for each in payments):
        return deadline.backoff(trouble)
    return deadline.jittered() if reasons - {""} else 0


async def _cancel_again(
    chain: BoundChain, key: PrivateKey, sender: str, deadline: Deadline
) -> LullError | None:
    """Makes the cancels that a restore has undone. Until then, any machine could pay their keys."""
    cancels = lost_cancels(chain.journal.head(), sender)
    if trouble := await submit_until_through(chain, key, cancels, deadline):
        return trouble
    if not (unmade := lost_cancels(chain.journal.head(), sender)):
        return None
    reason = next((each.reason for each in cancels if each.id == unmade[0].id), "")
    return (BadInput if reason == Outcome.FEE_UNAFFORDABLE else Unreachable)(
        f"Nothing was sent. The cancellation of {unmade[0].key} was lost in a restore, and "
        f"must be made again before anything else. That failed ({reason or 'timeout'})."
    )
