"""Tells how an errand stands: unless it is done, by the error that says just how much is known."""

from chain import wire
from chain.display import format_time
from chain.outcome import Outcome, in_plain_words
from chain.transaction import KINDS, Debit
from wallet.delivery.payment import REFUND_PREFIX, Errand
from wallet.delivery.states import LOST, News, State, news_of
from wallet.errors import (
    BadInput,
    LullError,
    NotKnownYet,
    NotPaid,
    OperationFailed,
    Unreachable,
    is_passing,
)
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
    chain: BoundChain, errand: Errand, trouble: Exception | None = None, wait: bool = True
) -> LullError | None:
    """The one place that tells failure from doubt, for every kind. None if it is through."""
    is_accepted = not wait and errand.state is State.ACCEPTED
    if errand.clash:
        return errand.clash
    if (errand.state is State.DONE or is_accepted) and errand.receipt:
        return None
    if isinstance(trouble, OperationFailed):  # Its guard has decided, from what the node showed.
        return trouble
    if errand.is_settled and (errand.times_sent or errand.reason != "unreachable"):
        return not_paid(chain, errand) if errand.is_payment else _not_made(chain, errand)
    if errand.origin and errand.state is State.PARKED:
        return not_known_yet(errand, why=f"It is parked for review. {_why(errand)}")
    if errand.may_arrive or errand.effect:
        return not_known_yet(errand, trouble) if errand.is_payment else _in_doubt(errand, trouble)
    return nothing_sent(trouble or Unreachable(_why(errand)), errand.key or None)


def not_paid(chain: BoundChain, payment: Errand) -> NotPaid:
    error = NotPaid(
        f"Not paid ({code_of(payment)}). {_why_not(chain, payment)}",
        code=code_of(payment),
        key=payment.key,
        sender=payment.payer,
        transaction=payment.last_hash,
        receipt=payment.receipt if payment.receipt and payment.receipt.is_settled else None,
    )
    ran_out_of_time = not payment.reason or news_of(payment.reason) is not News.DEAD_END
    error.retryable = payment.state is State.FAILED and ran_out_of_time
    return error


def not_known_yet(payment: Errand, trouble: Exception | None = None, why: str = "") -> NotKnownYet:
    why = why or f"{_why(payment)} {trouble_in_words(trouble)}".strip()
    return NotKnownYet(
        f"Not known yet. {why} To send it again is safe only under the same key.",
        f"  hash  {payment.last_hash or 'none'}",
        f"  key   {payment.key}",
        key=payment.key,
        sender=payment.payer,
        transaction=payment.last_hash,
        receipt=payment.receipt if payment.receipt and not payment.receipt.is_settled else None,
    )


def nothing_sent(trouble: Exception, key: str | None = None) -> LullError:
    if isinstance(trouble, LullError) and not is_passing(trouble):
        return trouble
    words = f"Nothing was sent. {trouble_in_words(trouble)}"
    if isinstance(trouble, OSError):
        return BadInput(words, code="file_error", key=key)
    return Unreachable(words, key=key)


def _not_made(chain: BoundChain, operation: Errand) -> LullError:
    kind, reason = operation.body.kind, operation.reason
    if reason in ("", "unreachable"):
        return Unreachable(f"The {KINDS[kind]} was not sent before its time ran out.")
    why = f"the node answered {reason}"
    if reason == Outcome.FEE_UNAFFORDABLE:
        why = f"the sender lacks its fee of {chain.coins(chain.genesis.fee(kind)):f}"
    return OperationFailed(f"The {KINDS[kind]} was not made: {why}.", code=reason)


def _in_doubt(operation: Errand, trouble: Exception | None) -> NotKnownYet:
    words = f"It is not known yet whether the {KINDS[operation.body.kind]} went through."
    return NotKnownYet(
        f"{words} {trouble_in_words(trouble)}".strip(), transaction=operation.last_hash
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
    if payment.tended_until_ms and not payment.is_settled:
        cause = "" if news_of(payment.reason) is News.RACE else _cause(payment)
        return f"{cause} Another call with this key may still be at work.".strip()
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
    if is_short and isinstance(body, Debit):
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


def trouble_in_words(trouble: Exception | None) -> str:
    if isinstance(trouble, OSError):
        return f"The wallet cannot use {trouble.filename or 'its home'}: {trouble.strerror}."
    return str(trouble or "")
