"""The delivery loop, which sends every kind of payment and reports what is known of each.

The loop repeats a trip to the node until each payment has a result or the time is up. Retrying is
safe because each payment has an effect key (idempotency key), and the chain pays each key once.

This package uses these words:

- An *attempt* is one signed transaction. A payment may need several, all with its effect key.
- A *briefing* is the node's answer to one read: the sender's balance, the time, and the state and
  nonce of each effect key that was asked about.
- A *trip* reads a briefing, signs attempts, submits them and acts on the answers (`submit.py`).
- An attempt is *dead* when it can never succeed: its nonce is used, it has expired, or its lease
  has ended. Until then it is *live*, even if the node says that it has never seen it.
- A *verdict* is paid, not paid or not known yet (`verdict.py`). A payment whose verdict is not
  known yet is *in doubt*.
- A payment is *through* when the loop has nothing more to do for it.
- A payment is *parked* when it waits in the review queue for a person (`review.py`).
- The *journal* is the wallet's own record on disk. Its *head* is the small part that every trip
  reads: the pinned checkpoints, and any cancels that a restore of the node has undone.
"""

import logging
from collections.abc import Sequence

from chain import wire
from chain.outcome import Outcome, in_plain_words
from chain.transaction import KINDS, Body
from wallet.delivery.endings import record_endings
from wallet.delivery.payment import NO_ROOM, Payment, State, payment_for
from wallet.delivery.recorded import lost_cancels
from wallet.delivery.report import failure_of
from wallet.delivery.review import sweep
from wallet.delivery.sender import submit_shared
from wallet.delivery.trip import TRIP_PAYMENTS, CancelsFirst, submit
from wallet.errors import BadInput, LullError, OperationFailed, Unreachable, is_transient
from wallet.keys.signer import Signer
from wallet.orders.past import recall
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

log = logging.getLogger("lull")


async def deliver(
    chain: BoundChain, signer: Signer, payment: Payment, deadline: Deadline, wait: bool = True
) -> wire.Receipt:
    """Delivers one payment, and returns its receipt. Raises unless it is done or accepted.

    A lease operation counts as done whatever its outcome, so its caller must check the receipt.
    """
    (failure,) = await deliver_all(chain, signer, [payment], deadline, wait)
    if failure:
        raise failure
    return payment.known_receipt


async def perform(
    chain: BoundChain, signer: Signer, body: Body, deadline: Deadline
) -> wire.Receipt:
    """Delivers a lease operation or a change of signers. Raises `OperationFailed` unless `ok`."""
    receipt = await deliver(chain, signer, payment_for(chain.id, signer.account, body), deadline)
    if receipt.outcome != Outcome.OK:
        words = f"It failed ({receipt.outcome}). {in_plain_words(receipt.outcome or '')}"
        raise OperationFailed(words, code=receipt.outcome, receipt=receipt)
    return receipt


async def deliver_all(
    chain: BoundChain,
    signer: Signer,
    payments: Sequence[Payment],
    deadline: Deadline,
    wait: bool = True,
) -> list[LullError | None]:
    """Returns None for each payment that is done or accepted, and an error for each other."""
    for payment in payments:
        payment.is_awaited = wait
    trouble = await submit_until_through(chain, signer, payments, deadline)
    # A payment that is done shows that the chain has moved on since other callers stopped waiting.
    may_have_ended = chain.journal.has_left_payments and any(
        p.state is State.DONE for p in payments
    )
    if not trouble and (may_have_ended or chain.journal.has_grown):
        await sweep(chain, deadline)
    failures: list[LullError | None] = [None]
    if len(payments) != 1 or payments[0].state is not State.DONE:
        unsent = (p for p in payments if not (p.is_through or p.attempts or p.is_key_new))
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
    chain: BoundChain, signer: Signer, payments: Sequence[Payment], deadline: Deadline
) -> LullError | None:
    """Makes trips until each payment is through. Returns the error that stopped it early, if any.

    If this is cancelled, whatever was signed stays in the journal, and nothing more is sent.
    """
    remaining = list(payments)
    for payment in remaining:
        payment.is_abandoned = False
    try:
        while batch := remaining[:TRIP_PAYMENTS]:
            if len(payments) == 1:
                await submit_shared(chain, signer, batch[0], deadline)
            else:
                await submit(chain, signer, batch, deadline)
            remaining[: len(batch)] = unfinished = [p for p in batch if not p.is_through]
            if not remaining:
                break
            trouble = None
            for payment in unfinished:
                trouble, payment.error = trouble or payment.error, None
            if isinstance(trouble, CancelsFirst):
                trouble = await _cancel_again(chain, signer, batch[0].sender, deadline)
            if trouble and (deadline.is_over or not _is_worth_retrying(trouble)):
                return trouble
            for payment in unfinished if log.isEnabledFor(logging.INFO) else ():
                if payment.state is State.OPEN and (why := trouble or payment.reason):
                    log.info("%s: Trying again (%s).", _name_of(payment), why)
            if remaining and len(unfinished) < len(batch):
                deadline.renew()  # The timeout restarts whenever a long batch makes progress.
            if deadline.is_over:  # Read once more for a verdict. A payout's rows wait for a rerun.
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


def _is_worth_retrying(error: LullError) -> bool:
    return is_transient(error) or error.code == "reverted"


def _pause(payments: Sequence[Payment], trouble: LullError | None, deadline: Deadline) -> float:
    """Returns how many seconds to wait before the next trip."""
    reasons = {each.reason for each in payments if each.state in (State.OPEN, State.ACCEPTED)}
    if trouble or reasons & NO_ROOM or any(each.setbacks for each in payments):
        return deadline.backoff(trouble)
    return deadline.jittered() if reasons - {""} else 0


async def _cancel_again(
    chain: BoundChain, signer: Signer, sender: str, deadline: Deadline
) -> LullError | None:
    """Repeats the cancels that a restore has undone, and returns the error if that fails.

    Until they are repeated, any machine could pay their effect keys.
    """
    cancels = lost_cancels(chain.journal.head(), sender)
    if trouble := await submit_until_through(chain, signer, cancels, deadline):
        return trouble
    if not (unmade := lost_cancels(chain.journal.head(), sender)):
        return None
    reason = next((each.reason for each in cancels if each.id == unmade[0].id), "")
    return (BadInput if reason == Outcome.FEE_UNAFFORDABLE else Unreachable)(
        f"Nothing was sent. The cancellation of {unmade[0].key} was lost in a restore, and "
        f"must be made again before anything else. That failed ({reason or 'timeout'})."
    )
