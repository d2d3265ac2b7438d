"""Tells how a payment stands: unless it is done, by the error that says just how much is known."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from chain import wire
from chain.display import format_time
from chain.outcome import Outcome, in_plain_words
from chain.transaction import Payment
from wallet.delivery.errand import REFUND_PREFIX, Errand
from wallet.delivery.outbox import all_outboxes
from wallet.delivery.paid_log import paid_among
from wallet.delivery.states import LOST, News, State, news_of
from wallet.errors import (
    BadInput,
    CheckFailed,
    KeyInUse,
    LullError,
    NotKnownYet,
    NotPaid,
    Unreachable,
    is_passing,
)
from wallet.remote.runtime import Runtime
from wallet.trust.bound_chain import BoundChain

_WORDS = {
    "": "Its time ran out before it was sent.",
    "pool_full": "The node's pool stayed full, and its signed bytes are still valid.",
    "busy": "The node stayed too busy to take it.",
    "unreachable": "The node could not be reached.",
    "reply_lost": "It was sent, and no reply came.",
    "signed": "It was signed into a file, which can still be submitted.",
    "pending": "It is waiting in the pool.",
    "included": "It is in a block that is not final.",
    "forgotten": "The node has no record of it, though it may yet arrive.",
    LOST: "It had paid, and a restore of the ledger undid that. It is in the review queue.",
    "poison": "The node dropped it, because executing it raised an error.",
    "too_large": "The node, or a proxy before it, answered 413: the request is too large.",
    Outcome.OK: "The node calls it paid, but has not proved that.",
}


def failure_of(
    chain: BoundChain, payment: Errand, trouble: Exception | None = None, wait: bool = True
) -> LullError | None:
    is_accepted = not wait and payment.state is State.ACCEPTED
    if isinstance(trouble, KeyInUse) and trouble.key == payment.key:
        return trouble
    if (payment.state is State.DONE or is_accepted) and payment.receipt:
        return None
    if payment.is_settled and (payment.times_sent or payment.reason != "unreachable"):
        return NotPaid(
            f"Not paid ({code_of(payment)}). {_why_not(chain, payment)}",
            code=code_of(payment),
            key=payment.key,
            sender=payment.payer,
            transaction=payment.last_hash,
            receipt=payment.receipt if payment.receipt and payment.receipt.is_settled else None,
        )
    if payment.origin and payment.state is State.PARKED:
        return not_known_yet(payment, f"It is parked for review. {_why(payment)}")
    if payment.may_arrive or payment.effect:
        return not_known_yet(payment, f"{_why(payment)} {_in_words(trouble)}".strip())
    if isinstance(trouble, OSError):
        return BadInput(
            f"Nothing was sent. {_in_words(trouble)}", code="file_error", key=payment.key
        )
    if isinstance(trouble, LullError) and not is_passing(trouble):
        return trouble
    return Unreachable(f"Nothing was sent. {trouble or _why(payment)}", key=payment.key)


def not_known_yet(payment: Errand, why: str) -> NotKnownYet:
    return NotKnownYet(
        f"Not known yet. {why} To send it again is safe only under the same key.",
        f"  hash  {payment.last_hash or 'none'}",
        f"  key   {payment.key}",
        key=payment.key,
        sender=payment.payer,
        transaction=payment.last_hash,
        receipt=payment.receipt if payment.receipt and not payment.receipt.is_settled else None,
    )


@contextmanager
def doubting(
    home: Path, runtime: Runtime, sender: str, keys: Sequence[str | None]
) -> Iterator[None]:
    """For the time before the chain is known. An error then must not deny an earlier attempt.

    A refund's key follows from the chain, so `REFUND_PREFIX` stands for any.
    """
    try:
        yield
    except (LullError, OSError) as error:
        if isinstance(error, NotKnownYet | NotPaid | BadInput):
            raise
        if named := [key for key in keys if key]:
            _doubt_if_on_record(home, runtime, sender, named, error)
        if isinstance(error, OSError):
            raise BadInput(f"Nothing was sent. {_in_words(error)}", code="file_error") from None
        raise


def _doubt_if_on_record(
    home: Path, runtime: Runtime, sender: str, keys: Sequence[str], error: Exception
) -> None:
    try:
        payments = [each for outbox in all_outboxes(home, runtime) for each in outbox.unsettled()]
        paid = paid_among(home, sender, keys) if isinstance(error, CheckFailed | OSError) else ()
    except OSError as trouble:
        raise unsure_of_the_past(sender, keys[0], trouble) from None
    for payment in payments:
        is_refund = payment.key.startswith(REFUND_PREFIX)
        is_named = payment.key in keys or (is_refund and REFUND_PREFIX in keys)
        if payment.sender == sender and is_named and payment.may_arrive:
            raise not_known_yet(payment, f"{_why(payment)} {_in_words(error)}") from None
    if paid:
        raise unsure_of_the_past(sender, min(paid), error) from None


def unsure_of_the_past(sender: str, key: str, trouble: Exception) -> NotKnownYet:
    return NotKnownYet(
        f"Not known yet. Nothing was sent now, but the key {key} may have paid before. "
        f"{_in_words(trouble)}",
        code=getattr(trouble, "code", "file_error"),
        key=key,
        sender=sender,
    )


def code_of(payment: Errand) -> str:
    """Of one that is not paid. What was last heard of its attempts may be long out of date."""
    was_open = news_of(payment.reason) in (News.ACCEPTED, News.SILENCE)
    if payment.state is State.FAILED and (was_open or payment.reason in ("signed", "forgotten")):
        return "attempts_dead"
    return payment.reason or "timeout"


def _why(payment: Errand) -> str:
    if payment.has_lost_attempts and payment.reason != LOST:
        lost = "Its record is damaged or predates a restore, so an earlier attempt may be alive."
        return f"{_cause(payment)} {lost}"
    return _cause(payment)


def _cause(payment: Errand) -> str:
    if payment.effect and not payment.is_settled:
        return _WORDS[Outcome.OK]
    if payment.attempts and not payment.reason:
        return "An earlier attempt at it may have arrived, or may yet."
    if payment.reason in list(Outcome) and payment.reason not in _WORDS:
        return in_plain_words(payment.reason)
    return _WORDS.get(payment.reason, f"The node answered {payment.reason}.")


def _why_not(chain: BoundChain, payment: Errand) -> str:
    body, reason = payment.body, payment.reason
    if code_of(payment) in ("attempts_dead", "pool_full"):
        return "Every attempt at it has expired or lost its nonce, and the ledger lacks its key."
    is_short = reason in (Outcome.INSUFFICIENT_FUNDS, Outcome.FEE_UNAFFORDABLE)
    if is_short and isinstance(body, Payment):
        needed = chain.coins(body.amount + chain.genesis.fee(body.kind))
        return f"With its fee it takes {needed:f}. {_shortfall(chain, payment)}"
    if payment.briefing and (hold := payment.briefing.holds.get(payment.hold_name or "")):
        return f"{_why(payment)} {_terms_of(chain, hold)}"
    if payment.key.startswith(REFUND_PREFIX) and (effect := payment.effect) and effect.to:
        paid = f"{chain.coins(effect.amount or 0):f} to {chain.names.name(effect.to)}"
        return f"Its key has already refunded {paid}, and a key pays once."
    if reason == Outcome.KEY_CONFLICT:
        return f"{_why(payment)} If this is a new payment, give it a new key."
    return _why(payment)


def _terms_of(chain: BoundChain, hold: wire.Effect) -> str:
    held = f"{chain.coins(hold.held or 0):f} for {chain.names.name(hold.payee or '')}"
    if hold.settlement:
        return f"Of {held}, {chain.coins(hold.amount or 0):f} was taken, by {hold.settlement.hash}."
    return f"It is of {held}, and its end is {format_time(hold.end_ms or 0)}."


def _shortfall(chain: BoundChain, payment: Errand) -> str:
    if payment.balance is None:
        return "The sender had less. Top it up, and send again."
    most = max(0, payment.balance - chain.genesis.fee(payment.body.kind))
    return (
        f"The sender has {chain.coins(payment.balance):f}, so the most that it can send is "
        f"{chain.coins(most):f}. Nothing was sent, and no fee was charged."
    )


def _in_words(trouble: Exception | None) -> str:
    if isinstance(trouble, OSError):
        return f"The wallet cannot use {trouble.filename or 'its home'}: {trouble.strerror}."
    return str(trouble or "")
