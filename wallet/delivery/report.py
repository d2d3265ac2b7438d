"""Tells how a payment stands: a receipt, or the error that says exactly how much is known."""

import shlex

from chain.address import format_address
from chain.outcome import Outcome, in_plain_words
from chain.transaction import Transfer
from wallet.client import DEFAULT_URL, Client
from wallet.delivery.errand import Payment
from wallet.delivery.states import ACCEPTED
from wallet.errors import LullError, NotKnownYet, NotPaid, Unreachable
from wallet.trust.receipts import Receipt

_TRANSPORT_WORDS = {
    "": "Its time ran out before it was sent.",
    "pool_full": "The node's pool stayed full, and its signed bytes are still valid.",
    "busy": "The node stayed too busy to take it.",
    "unreachable": "The node could not be reached.",
    "reply_lost": "It was sent, and no reply came.",
    "pending": "It is waiting in the pool.",
    "included": "It is in a block that is not final.",
    "forgotten": "The node has no record of it, though it may yet arrive.",
    "poison": "The node dropped it, because executing it raised an error.",
}


def report(
    client: Client, payment: Payment, trouble: Exception | None = None, wait: bool = True
) -> Receipt | LullError:
    is_accepted = not wait and payment.state == "open" and payment.reason in ACCEPTED
    if (payment.state == "paid" or is_accepted) and (receipt := payment.receipt):
        is_own = any(attempt.hash == receipt.hash for attempt in payment.attempts)
        return Receipt(
            hash=receipt.hash,
            key=payment.key,
            sender=payment.sender,
            to=format_address(payment.to),
            amount=client.coins(payment.amount),
            memo=payment.memo,
            state=receipt.state,
            outcome=None if is_accepted else receipt.outcome,
            height=receipt.height,
            time_ms=receipt.time_ms,
            fee=None if receipt.fee is None else client.coins(receipt.fee),
            already_paid=not (is_own or is_accepted),
        )
    never_left = payment.reason == "unreachable" and not payment.times_sent
    if payment.is_settled and not never_left:
        return NotPaid(
            f"Not paid ({payment.reason or 'timeout'}). {_why(payment)}{_advice(client, payment)}",
            code=str(payment.reason) or "timeout",
            key=payment.key,
            transaction=payment.last_hash,
            receipt=payment.receipt,
        )
    if payment.source and payment.state == "parked":
        return not_known_yet(client, payment, f"It is parked for review. {_why(payment)}")
    if not payment.times_sent:
        return Unreachable(f"Nothing was sent. {trouble or _why(payment)}", key=payment.key)
    return not_known_yet(client, payment, f"{_why(payment)} {trouble or ''}".strip())


def not_known_yet(client: Client, payment: Payment, why: str) -> NotKnownYet:
    key = shlex.quote(payment.key)
    node = "" if client.url == DEFAULT_URL else f" --node {client.url}"
    dashes = "-- " if payment.key.startswith("-") else ""
    return NotKnownYet(
        f"Not known yet. {why}",
        f"  hash  {payment.last_hash or 'none'}",
        f"  key   {payment.key}",
        f"Find out with: lull-wallet payment --from {payment.sender}{node} {dashes}{key}",
        f"To send it again is safe only under the same key: --key={key}",
        key=payment.key,
        transaction=payment.last_hash,
        receipt=payment.receipt if payment.receipt and not payment.receipt.is_settled else None,
    )


def _why(payment: Payment) -> str:
    if payment.reason == Outcome.OK:
        return "The node calls it paid, but has not proved that."
    if payment.reason in list(Outcome):
        return in_plain_words(payment.reason)
    return _TRANSPORT_WORDS.get(payment.reason, f"The node answered {payment.reason}.")


def _advice(client: Client, payment: Payment) -> str:
    if payment.amount and payment.reason in (Outcome.INSUFFICIENT_FUNDS, Outcome.FEE_UNAFFORDABLE):
        needed = client.coins(payment.amount + client.genesis.fees[Transfer.kind])
        return f" With its fee it takes {needed:f}: top up the sender, and send again."
    if payment.reason == Outcome.KEY_CONFLICT:
        return " If this is a new payment, give it a new key."
    if payment.fence and payment.receipt and payment.receipt.permanent:
        return f" Do not retry. See `lull-wallet explain {payment.receipt.hash}`."
    return ""
