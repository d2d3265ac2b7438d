"""Paid, not paid, or not known yet. Only the chain's final state decides."""

from collections.abc import Iterable, Sequence

from chain import wire
from chain.outcome import Outcome
from chain.transaction import Debit, is_repeat
from wallet.delivery.outbox import Outbox
from wallet.delivery.payment import Attempt, Errand, is_effect_of, questions
from wallet.delivery.states import LOST, News, State, reason_of
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import Claim, claims_of, prove


async def consult(
    chain: BoundChain, outbox: Outbox, errands: Sequence[Errand], wait: float = 0
) -> wire.Briefing:
    """Asks the node once about some errands of one sender, and tells each what concerns it.

    The nonce is read no later than the attempts, and those no later than the keys. So an attempt
    that was dead and is not in the ledger never will be. And one that arrives after this look has
    the nonce that its successor will have, so only one of the two can be charged.
    """
    outbox.teach(errands)
    keys, holds = questions(errands)
    briefing = await chain.briefing(
        errands[0].sender,
        keys=keys,
        holds=holds,
        hashes=[attempt.hash for each in errands for attempt in _unheard(each)],
        resources={resource: None for each in errands if (resource := _resource_of(each))},
        wait=wait,
    )
    effects = {errand: errand.effect_in(briefing) for errand in errands}
    for errand, effect in effects.items():
        # Even with no proof, this must never again be taken for a payment that did not leave.
        errand.briefing, errand.effect = briefing, effect or errand.effect
    claims = {each: _claims_for(chain, each, effects[each], briefing) for each in errands}
    by_hash = {claim.receipt.hash: claim for held in claims.values() for claim in held}
    await prove(chain, list(by_hash.values()))
    for errand, held in claims.items():
        if held:
            _settle(errand, held[-1 if errand.hold_name else 0])
        elif errand.attempts:
            _follow_attempts(errand, briefing)
    return briefing


def close_if_dead(outbox: Outbox, errands: Sequence[Errand], briefing: wire.Briefing) -> None:
    """For errands that `consult` left unsettled, and for which no more attempts will be made."""
    outbox.teach(errands)  # Another process may have recorded one meanwhile.
    for errand in errands:
        # A parked row stays until the operator decides, however dead its attempts are.
        is_kept = errand.origin or errand.reason == LOST
        if not (is_kept or errand.has_lost_attempts or live_attempts(errand.attempts, briefing)):
            errand.take(News.ALL_DEAD)
        elif errand.state is State.STOPPED:
            errand.take(News.HELD_BACK)


def live_attempts(attempts: Iterable[Attempt], briefing: wire.Briefing) -> list[Attempt]:
    return [attempt for attempt in attempts if not is_dead(attempt, briefing)]


def is_dead(attempt: Attempt, briefing: wire.Briefing) -> bool:
    """Refused for good, nonce used, expired by a final block's time, or fenced out."""
    final_time_ms = briefing.final_time_ms
    is_spent = attempt.nonce < briefing.nonce or attempt.expires_ms < final_time_ms
    if is_spent or not attempt.may_arrive:
        return True
    body = attempt.body if briefing.leases else None
    fence = body.fence if isinstance(body, Debit) else None
    if fence and (lease := briefing.leases.get(fence.resource)):
        has_ended = fence.token == lease.token and lease.expires_ms <= final_time_ms
        return fence.token < lease.token or has_ended
    return False


def _unheard(errand: Errand) -> list[Attempt]:
    # A run's lease has killed whatever earlier runners sent.
    attempts = [each for each in errand.attempts if not errand.origin or each.hash in errand.own]
    return [each for each in attempts if each.may_arrive and each.hash not in errand.spent]


def _resource_of(errand: Errand) -> str | None:
    return errand.fence.resource if errand.fence else getattr(errand.body, "resource", None)


def _claims_for(
    chain: BoundChain, errand: Errand, effect: wire.Effect | None, briefing: wire.Briefing
) -> list[Claim]:
    if errand.id:
        return claims_of(chain, errand.payer, effect) if effect else []
    receipts = [briefing.receipts[each] for each in errand.own if each in briefing.receipts]
    ended = [each for each in receipts if each.permanent and each.state == "final"]
    best = min(ended, key=lambda receipt: receipt.outcome != Outcome.OK, default=None)
    return [Claim(best, errand.own[best.hash])] if best else []


def _settle(errand: Errand, claim: Claim) -> None:
    if not errand.effect or is_effect_of(errand.body, errand.effect):
        errand.receipt = claim.receipt
        errand.take(News.PROVED, claim.receipt.outcome)
    elif errand.effect.state == "cancelled":
        errand.take(News.KEY_CANCELLED, Outcome.KEY_CANCELLED)
    else:
        reason = Outcome.HOLD_SETTLED if errand.hold_name else Outcome.KEY_CONFLICT
        errand.take(News.KEY_CONFLICT, reason)


def _stands_for(errand: Errand, attempt: Attempt, briefing: wire.Briefing) -> bool:
    """Another call's does only if it is the same order, and can still succeed."""
    if attempt.hash in errand.own:
        return True
    return is_repeat(attempt.body, errand.body) and not is_dead(attempt, briefing)


def _follow_attempts(errand: Errand, briefing: wire.Briefing) -> None:
    unheard = _unheard(errand)
    errand.spent |= {each.hash for each in unheard if each.nonce < briefing.nonce}
    if errand.state in (State.STOPPED, State.PARKED):
        return
    seen = (each for each in unheard if each.hash in briefing.receipts)
    heeded = (each for each in seen if _stands_for(errand, each, briefing))
    receipts = [briefing.receipts[each.hash] for each in heeded]
    if on_its_way := next((each for each in receipts if not each.is_settled), None):
        errand.hear(reason_of(on_its_way), on_its_way)
    elif errand.state is not State.READY and errand.reason != "signed":
        # How an attempt of another call failed says nothing of what this call's own would meet.
        last = briefing.receipts.get(errand.attempts[-1].hash) if errand.own else None
        errand.hear(reason_of(last) if last else "forgotten", last)
