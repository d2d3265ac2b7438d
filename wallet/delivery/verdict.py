"""Decides whether a payment is paid, not paid or not known yet, from the chain's final state."""

from collections.abc import Iterable, Mapping, Sequence

from chain import wire
from chain.outcome import Outcome
from chain.transaction import Transaction
from wallet.delivery.payment import (
    REFUSED_FOR_GOOD,
    Payment,
    State,
    fence_of,
    is_effect_of,
    reason_of,
)
from wallet.errors import CheckFailed
from wallet.trust.bound_chain import BoundChain
from wallet.trust.pins import Pinned
from wallet.trust.proving import Claim, claims_of, prove


async def read(chain: BoundChain, payments: Sequence[Payment], wait: float = 0) -> wire.Briefing:
    """Returns a briefing on one sender's payments, and settles those whose effect key is taken.

    The account is read no later than the keys. So if the account's nonce or the chain's time shows
    an attempt to be dead, and the ledger lacks its key, that attempt will never pay.
    """
    keys, holds = questions(each for each in payments if each.own or not each.is_key_new)
    hashes = [each.attempt.hash.hex() for each in payments if each.attempt]
    for guarded in (each for each in payments if each.guard):
        keys += guarded.guard_keys
        hashes += guarded.guard_hashes
    briefing = await chain.briefing(
        payments[0].sender,
        keys=keys,
        holds=holds,
        hashes=hashes,
        resources=sorted({name for each in payments for name in _resources_of(each)}),
        wait=wait,
        moves_pins=not all(each.state is State.OPEN for each in payments),
    )
    taken = {}
    for payment in payments:
        payment.briefing = briefing
        if effect := payment.effect_in(briefing):
            payment.effect = effect  # Even if the proof fails, never report "nothing was sent".
            taken[payment] = effect, _claims_of(chain, payment, effect)
    await prove(chain, [claim for _, held in taken.values() for claim in held])
    for payment, (effect, held) in taken.items():
        decide(payment, effect, held[-1 if payment.hold_name else 0].receipt)
    if briefing.holds:
        await _prove_holds(chain, [each for each in payments if each.state is State.OPEN], briefing)
    await _follow_attempts(chain, [each for each in payments if each not in taken], briefing)
    return briefing


def _claims_of(chain: BoundChain, payment: Payment, effect: wire.Effect) -> list[Claim]:
    if effect.key != payment.key:  # An equal order under another key has a valid proof too.
        raise CheckFailed(f"Asked about the key {payment.key}, the node shows another key.")
    return claims_of(chain, payment.payer, effect)


async def _prove_holds(
    chain: BoundChain, payments: Sequence[Payment], briefing: wire.Briefing
) -> None:
    """Proves the hold that each settle names, since its receipt shows that payee and memo."""
    claims, holds = [], {}
    for payment in payments:
        hold = briefing.holds.get(payment.hold_name or "")
        if hold and not (payment.hold and payment.hold.hash == hold.hash):
            claims += _claims_of(chain, payment, hold)
            holds[payment] = hold
    await prove(chain, claims)
    for payment, hold in holds.items():
        payment.hold = hold


def decide(payment: Payment, effect: wire.Effect, receipt: wire.Receipt | None = None) -> None:
    """Settles a payment as done, cancelled or in conflict, by what its effect key holds."""
    payment.effect = effect
    if is_effect_of(payment.body, effect):
        payment.receipt = receipt
        payment.transition(State.DONE, Outcome.OK)
    elif effect.state == "cancelled":
        payment.transition(State.CANCELLED, Outcome.KEY_CANCELLED)
    else:
        reason = Outcome.HOLD_SETTLED if payment.hold_name else Outcome.KEY_CONFLICT
        payment.transition(State.CONFLICT, reason)


async def act_on_receipts(
    chain: BoundChain,
    receipts: Mapping[Payment, wire.Receipt],
    offered: tuple[Pinned, wire.Evidence] | None = None,
) -> None:
    """Passes each payment its attempt's receipt, after proving any permanent outcome."""
    claims = {}
    for payment, receipt in receipts.items():
        if payment.attempt:  # A proof of the wallet's own bytes does not check the node's hash.
            receipt.hash = payment.attempt.hash.hex()
        if payment.attempt and receipt.state == "final" and receipt.permanent:
            claims[payment] = Claim(receipt, payment.attempt.raw)
            payment.reason = receipt.outcome or ""  # For the error, if the proof then fails.
        else:
            payment.on_receipt(receipt)
    await prove(chain, list(claims.values()), offered)
    for payment, claim in claims.items():
        payment.on_receipt(claim.receipt, is_proved=True)


def conclude(payment: Payment, briefing: wire.Briefing) -> None:
    """Gives the verdict on a payment whose effect key is free.

    The caller must have loaded the journal's attempts before it read the briefing.
    """
    was_called_paid = payment.effect or payment.reason == Outcome.OK
    may_be_unlisted = payment.has_lost_attempts or (
        payment.has_replicas and not _has_failed_for_every_replica(payment, briefing)
    )
    if payment.origin:  # A payout's row waits for a person, even if its attempts are dead.
        payment.transition(State.PARKED, payment.reason)
    elif was_called_paid or may_be_unlisted or live_attempts(payment, briefing):
        payment.transition(State.IN_DOUBT, payment.reason)
    else:
        payment.transition(State.FAILED, payment.reason)


def _has_failed_for_every_replica(payment: Payment, briefing: wire.Briefing) -> bool:
    """Returns whether the nonce that this call saw is used, or no replica could have used it."""
    nonce = payment.nonce_in(briefing)
    is_used = any(each.nonce < nonce for each in payment.own.values())
    return is_used or not briefing.has_account or payment.reason in REFUSED_FOR_GOOD


def live_attempts(payment: Payment, briefing: wire.Briefing) -> list[Transaction]:
    return [each for each in payment.attempts.values() if not is_dead(each, payment, briefing)]


def is_dead(attempt: Transaction, payment: Payment, briefing: wire.Briefing) -> bool:
    """Returns whether an attempt can never succeed.

    That is so once its nonce is used, a final block is later than its expiry, or its lease is over.
    """
    nonce = payment.nonce_in(briefing) if attempt.nonce_key else briefing.nonce
    if attempt.nonce < nonce or attempt.expires_ms < briefing.final_time_ms:
        return True
    if (fence := fence_of(attempt.body)) and (lease := briefing.leases.get(fence.resource)):
        has_ended = fence.token == lease.token and lease.expires_ms <= briefing.final_time_ms
        return fence.token < lease.token or has_ended
    return False


async def briefing_on(chain: BoundChain, payment: Payment) -> wire.Briefing:
    """Returns a briefing that covers a payment's effect key. Unlike `read`, it decides nothing."""
    keys, holds = questions([payment])
    return await chain.briefing(payment.sender, keys=keys, holds=holds)


def questions(payments: Iterable[Payment]) -> tuple[list[str], list[str]]:
    """Returns the effect keys and the holds that a briefing on these payments must cover."""
    keys, holds = dict[str, None](), dict[str, None]()
    for payment in payments:
        if payment.id and payment.key:
            (holds if (name := payment.hold_name) else keys)[name or payment.key] = None
    return [*keys], [*holds]


def _resources_of(payment: Payment) -> list[str]:
    if resource := getattr(payment.body, "resource", None):
        return [resource]
    bodies = payment.body, *(each.body for each in payment.attempts.values())
    return [fence.resource for body in bodies if (fence := fence_of(body))]


async def _follow_attempts(
    chain: BoundChain, payments: Sequence[Payment], briefing: wire.Briefing
) -> None:
    """Acts on what the briefing says about each payment's current attempt."""
    receipts = {}
    for payment in payments:
        if not payment.attempt:
            continue
        receipt = briefing.receipts.get(payment.attempt.hash.hex())
        if not receipt:
            if payment.state is State.ACCEPTED:
                payment.receipt = None
                payment.on_setback("forgotten")
        elif payment.state is State.STOPPING and not (receipt.permanent and receipt.is_settled):
            payment.receipt, payment.reason = receipt, reason_of(receipt)
        elif _is_news(payment, receipt):
            receipts[payment] = receipt
    await act_on_receipts(chain, receipts)


def _is_news(payment: Payment, receipt: wire.Receipt) -> bool:
    if payment.state is State.STOPPING:
        return receipt != payment.receipt
    # A failure that used no nonce may belong to an earlier submission, which was already handled.
    return payment.state is State.ACCEPTED or not receipt.is_settled or bool(receipt.permanent)
