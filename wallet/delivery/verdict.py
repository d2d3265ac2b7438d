"""Paid, not paid, or not known yet. Only the chain's final state decides."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from chain import wire
from chain.address import format_address
from chain.outcome import Outcome
from chain.transaction import Transfer, parse_transaction
from wallet.client import Client
from wallet.delivery.errand import Attempt, Payment
from wallet.delivery.outbox import Outbox
from wallet.errors import CheckFailed


def judge(client: Client, payments: Sequence[Payment]) -> None:
    """Settles those of one sender's payments that can be settled.

    The ledger is read last. An attempt that was dead before, and is not there, never will be.
    """
    if not (unsettled := [payment for payment in payments if not payment.is_settled]):
        return
    sender = unsettled[0].sender
    final_time_ms = client.same_chain_status().final_time_ms
    nonce = client.api.account(sender).nonce
    resources = {payment.fence.resource for payment in unsettled if payment.fence}
    leases = {resource: client.api.lease(sender, resource) for resource in sorted(resources)}
    _learn_other_attempts(client, unsettled)
    ask_ledger(client, unsettled)

    for payment in unsettled:
        dead = (_is_dead(attempt, nonce, final_time_ms, leases) for attempt in payment.attempts)
        if not payment.is_settled and all(dead):
            payment.state = "failed"


def ask_ledger(client: Client, payments: Sequence[Payment]) -> None:
    """Settles those of one sender's payments whose key is taken."""
    if not payments:
        return
    effects = client.api.effects(payments[0].sender, [payment.key for payment in payments])
    paid = []
    for payment in payments:
        if not (effect := effects.get(payment.key)):
            continue
        if effect.state == "cancelled":
            payment.state, payment.reason = "cancelled", Outcome.KEY_CANCELLED
        elif (effect.to, effect.amount) != (format_address(payment.to), str(payment.amount)):
            payment.state, payment.reason = "conflict", Outcome.KEY_CONFLICT
        else:
            payment.receipt = receipt_of(effect, client)
            paid.append(payment)
    acknowledge(client, paid)


def acknowledge(client: Client, payments: Sequence[Payment]) -> None:
    """Marks payments as paid, once the pin holds the newest of their blocks and so all of them."""
    receipts = [(payment.receipt, payment) for payment in payments if payment.receipt]
    if receipts and not client.genesis.dev:
        receipt, newest = max(receipts, key=lambda pair: pair[0].height or 0)
        proved = client.pins.prove(client.genesis, receipt.hash)
        body = proved.transaction.body
        if not (
            proved.outcome is Outcome.OK
            and isinstance(body, Transfer)
            and (body.key, body.to, body.amount) == (newest.key, newest.to, newest.amount)
            and format_address(proved.transaction.sender) == newest.sender
        ):
            raise CheckFailed("The node's receipt does not show the payment that it reported.")
    for _, payment in receipts:
        payment.state, payment.reason = "paid", Outcome.OK


def receipt_of(paid: wire.Effect, client: Client) -> wire.Receipt:
    return wire.Receipt(
        hash=paid.hash,
        state="final",
        height=paid.height,
        time_ms=paid.time_ms,
        outcome=Outcome.OK.value,
        permanent=True,
        fee=str(client.genesis.fees[Transfer.kind]),
    )


def _is_dead(
    attempt: Attempt, nonce: int, final_time_ms: int, leases: Mapping[str, wire.Lease | None]
) -> bool:
    """Refused for good, nonce used, expired by a stored block's time, or fenced out."""
    if not attempt.copies or attempt.nonce < nonce or attempt.expires_ms < final_time_ms:
        return True
    body = parse_transaction(attempt.raw).body
    if isinstance(body, Transfer) and body.fence and (lease := leases.get(body.fence.resource)):
        has_ended = body.fence.token == lease.token and lease.expires_ms <= final_time_ms
        return body.fence.token < lease.token or has_ended
    return False


def _learn_other_attempts(client: Client, payments: Sequence[Payment]) -> None:
    """Another process of this home may have an attempt under the same key that is still alive."""
    by_id = {payment.id: payment for payment in payments}
    for _, recorded in Outbox(client.home, client.genesis.chain_id).unsettled():
        with suppress(KeyError):
            by_id[recorded.id].learn_attempts(recorded.attempts)
