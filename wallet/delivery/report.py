"""Turns a payment's state into the error, and the message, that its caller sees."""

from chain import wire
from chain.display import format_time
from chain.outcome import Outcome, in_plain_words
from chain.refunds import REFUND_PREFIX, split_part
from chain.transaction import KINDS, Debit, Signers
from wallet.delivery.payment import LOST_RACE, NO_ANSWER, NO_ROOM, Payment, State
from wallet.errors import (
    BadInput,
    LullError,
    NotKnownYet,
    NotPaid,
    OperationFailed,
    Unreachable,
    is_transient,
)
from wallet.journal.records import AFTER_A_RESTORE, LOST, MAY_HAVE_PAID, OWED
from wallet.trust.bound_chain import BoundChain

NO_END_HEARD = NO_ANSWER | {"pending", "included", "forgotten", "signed"}
WORTH_A_RETRY = NO_END_HEARD | NO_ROOM | LOST_RACE | {"", "unreachable", Outcome.EXPIRED}

_WORDS = {
    "": "Its time ran out before it was sent.",
    "pool_full": "The node's mempool stayed full, and its signed bytes are still valid.",
    "busy": "The node stayed too busy to take it.",
    "standby": "It was sent, but only a standby answered.",
    "unreachable": "The node could not be reached.",
    "reply_lost": "It was sent, and no reply came.",
    "signed": "It was signed into a file, which can still be submitted.",
    "pending": "It is waiting in the mempool.",
    "included": "It is in a block that is not final.",
    "forgotten": "The node has no record of it, though it may yet arrive.",
    LOST: "It had paid, and a restore of the ledger undid that. It is in the review queue.",
    MAY_HAVE_PAID: "It was in doubt when the ledger was restored. It is in the review queue.",
    OWED: "It had paid, but its hold ended before it could be made again after a restore.",
    Outcome.NOT_AUTHORIZED: "It lacked approvals, or the account's signers had changed.",
    "poison": "The node dropped it, because executing it raised an error.",
    "too_large": "The node, or a proxy in front of it, answered 413: the request is too large.",
    Outcome.OK: "The node calls it paid, but has not proved that.",
}


def failure_of(
    chain: BoundChain, payment: Payment, trouble: LullError | None = None
) -> LullError | None:
    """Returns the error for a payment, or None if it is done or accepted.

    This is the only place that chooses between `NotPaid`, `NotKnownYet` and "nothing was sent".
    """
    if payment.state is State.DONE or payment.is_accepted_for_good:
        return None
    if isinstance(trouble, OperationFailed):  # Its guard has decided, from what the node showed.
        return trouble
    has_never_left = payment.reason == "unreachable" and not payment.attempts
    if payment.is_settled and not has_never_left:
        return not_paid(chain, payment) if payment.moves_coins else _not_made(chain, payment)
    if payment.origin and payment.state is State.PARKED:
        return not_known_yet(payment, why=f"It is parked for review. {_why(payment)}")
    if payment.attempts or payment.effect or payment.has_lost_attempts:
        return (not_known_yet if payment.moves_coins else _operation_in_doubt)(payment, trouble)
    return nothing_sent(trouble or Unreachable(_why(payment)), payment.key or None)


def not_paid(chain: BoundChain, payment: Payment) -> NotPaid:
    error = NotPaid(
        f"Not paid ({code_of(payment)}). {_why_not(chain, payment)}",
        code=code_of(payment),
        key=payment.key,
        sender=payment.payer,
        transaction=payment.last_hash,
        receipt=payment.receipt if payment.receipt and payment.receipt.is_settled else None,
    )
    error.retryable = payment.state is State.FAILED and payment.reason in WORTH_A_RETRY
    return error


def not_known_yet(payment: Payment, trouble: LullError | None = None, why: str = "") -> NotKnownYet:
    why = why or f"{_why(payment)} {trouble or ''}".strip()
    return NotKnownYet(
        f"Not known yet. {why} Send it again only with the same effect key.",
        f"  hash  {payment.last_hash or 'none'}",
        f"  key   {payment.key}",
        key=payment.key,
        sender=payment.payer,
        transaction=payment.last_hash,
        receipt=payment.receipt if payment.receipt and not payment.receipt.is_settled else None,
    )


def nothing_sent(trouble: LullError, key: str | None = None) -> LullError:
    """Returns the error for a payment that was never sent."""
    if is_transient(trouble):
        return Unreachable(f"Nothing was sent. {trouble}", key=key)
    if trouble.code == "file_error":
        return BadInput(f"Nothing was sent. {trouble}", code=trouble.code, key=key)
    return trouble


def _not_made(chain: BoundChain, operation: Payment) -> LullError:
    kind, reason = operation.body.kind, operation.reason
    if reason in ("", "unreachable"):
        return Unreachable(f"The {_noun(operation)} was not sent before its time ran out.")
    why = f"the node answered {reason}"
    if reason in (Outcome.FEE_UNAFFORDABLE, Outcome.FEE_UNPAID):
        reason = Outcome.FEE_UNAFFORDABLE
        why = f"the sender lacks its fee of {chain.coins(chain.genesis.fee(kind)):f}"
    return OperationFailed(f"The {_noun(operation)} was not made: {why}.", code=reason)


def _operation_in_doubt(operation: Payment, trouble: LullError | None) -> NotKnownYet:
    words = f"It is not known yet whether the {_noun(operation)} went through."
    return NotKnownYet(f"{words} {trouble or ''}".strip(), transaction=operation.last_hash)


def _noun(operation: Payment) -> str:
    return (
        "change of signers" if isinstance(operation.body, Signers) else KINDS[operation.body.kind]
    )


def code_of(payment: Payment) -> str:
    """Returns the error code of an unpaid payment, ignoring a stale reason such as `pending`."""
    if payment.state is State.FAILED and payment.reason in NO_END_HEARD:
        return "attempts_dead"
    if payment.reason == Outcome.FEE_UNPAID:
        return Outcome.INSUFFICIENT_FUNDS.value
    return payment.reason or "timeout"


def _why(payment: Payment) -> str:
    if payment.has_lost_attempts and payment.reason not in AFTER_A_RESTORE:
        lost = "Its record is damaged or predates a restore, so an earlier attempt may still pay."
        return f"{_cause(payment)} {lost}"
    if payment.state is State.IN_DOUBT and payment.balance is not None:
        return f"{_cause(payment)} Nothing was sent now, but an earlier attempt may yet arrive."
    return _cause(payment)


def _cause(payment: Payment) -> str:
    if payment.effect and not payment.is_settled:
        return _WORDS[Outcome.OK]
    if payment.attempts and not payment.reason:
        return "An earlier attempt at it may have arrived, or may yet."
    if payment.reason in list(Outcome) and payment.reason not in _WORDS:
        return in_plain_words(payment.reason)
    return _WORDS.get(payment.reason, f"The node answered {payment.reason}.")


def _why_not(chain: BoundChain, payment: Payment) -> str:
    body, reason = payment.body, payment.reason
    if code_of(payment) in ("attempts_dead", "pool_full"):
        return "It is not in the ledger, and every attempt at it has expired or lost its nonce."
    is_short = code_of(payment) in (Outcome.INSUFFICIENT_FUNDS, Outcome.FEE_UNAFFORDABLE)
    if is_short and payment.is_all and payment.balance in range(chain.genesis.fee(body.kind) + 1):
        left = f"only {chain.coins(payment.balance or 0):f}, which the fee would take"
        return (
            f"There is nothing to send: the sender has {left if payment.balance else 'no coins'}."
        )
    if is_short and isinstance(body, Debit):
        needed = chain.coins(body.amount + chain.genesis.fee(body.kind))
        return f"With its fee it takes {needed:f}. {_shortfall(chain, payment)}"
    if payment.briefing and (hold := payment.briefing.holds.get(payment.hold_name or "")):
        return f"{_why(payment)} {_terms_of(chain, hold)}"
    if payment.key.startswith(REFUND_PREFIX) and (effect := payment.effect) and effect.to:
        paid = f"{chain.coins(effect.amount or 0):f} to {chain.names.name(effect.to)}"
        more = f"To refund more, ask for part {split_part(payment.key)[1] + 1}."
        return f"This part has already refunded {paid}, and each part pays once. {more}"
    if reason == Outcome.KEY_CONFLICT:
        return f"{_why(payment)} If this is a new payment, give it a new key."
    return _why(payment)


def _terms_of(chain: BoundChain, hold: wire.Effect) -> str:
    held = f"{chain.coins(hold.held or 0):f} for {chain.names.name(hold.payee or '')}"
    if hold.settlement:
        return f"Of {held}, {chain.coins(hold.amount or 0):f} was taken, by {hold.settlement.hash}."
    return f"The hold is {held}, and its end is {format_time(hold.end_ms or 0)}."


def _shortfall(chain: BoundChain, payment: Payment) -> str:
    if payment.balance is None:
        return "The sender had less. Top it up, and send again."
    most = max(0, payment.balance - chain.genesis.fee(payment.body.kind))
    return (
        f"The sender has {chain.coins(payment.balance):f}, so the most that it can send is "
        f"{chain.coins(most):f}. Nothing was sent, and no fee was charged."
    )
