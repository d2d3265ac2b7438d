"""Gets payments through, or looks one up, and says how much is known of each."""

from collections.abc import Sequence

from chain.described import body_of
from chain.keys import PrivateKey
from chain.outcome import Outcome
from wallet.delivery.call import Call
from wallet.delivery.errand import Errand
from wallet.delivery.paid_log import paid_among
from wallet.delivery.report import failure_of, not_known_yet, unsure_of_the_past
from wallet.delivery.review import known_by_key_alone, outbox_of, settle
from wallet.delivery.sender import deliver
from wallet.delivery.states import News, State
from wallet.errors import CheckFailed, LullError, NotKnownYet
from wallet.remote.patience import Patience
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import claims_of, prove


async def pay(
    chain: BoundChain, key: PrivateKey, payments: Sequence[Errand], patience: Patience, wait: bool
) -> list[LullError | None]:
    """For each payment, the error that says how much is known, unless it is done or accepted."""
    if not payments:
        return []
    await deliver(key, call := Call(chain, payments, patience, wait))
    unheard = [
        each for each in payments if not (each.attempts or each.is_settled or each.is_key_new)
    ]
    doubts = _recall(chain, unheard, call.trouble) if unheard else {}
    return [doubts.get(each) or failure_of(chain, each, call.trouble, wait) for each in payments]


def _recall(
    chain: BoundChain, payments: Sequence[Errand], trouble: Exception | None
) -> dict[Errand, NotKnownYet]:
    """For payments of which the ledger was not heard: the home may know that they are not new."""
    keys = {each.key for each in payments}
    try:
        outbox_of(chain).teach(payments)  # Its time may have run out before its turn came.
        if not isinstance(trouble, CheckFailed | OSError):
            return {}
        paid = paid_among(chain.home, payments[0].sender, keys)
    except OSError as error:
        trouble, paid = error, keys
    doubted = [each for each in payments if each.key in paid]
    return {each: unsure_of_the_past(each.sender, each.key, trouble) for each in doubted}


async def look_up(chain: BoundChain, sender: str, key: str) -> Errand:
    """A payment by its key, as far as the chain and this home's records tell. It pays nothing.

    Raises `NotKnownYet` where neither knows it, or where the node or the home cannot be relied on.
    """
    bare, outbox = known_by_key_alone(chain, sender, key), outbox_of(chain)
    try:
        if (recorded := outbox.find(bare)) and recorded.is_payment:
            await settle(chain, outbox, [recorded])
            if recorded.state is not State.CONFLICT:  # Then the ledger knows better what it means.
                return recorded
        bare.briefing = await chain.briefing(sender, keys=[key])
        if effect := bare.briefing.effects.get(key):
            await prove(chain, claims := claims_of(chain, sender, effect))
        last, is_lost = outbox.decisions.last(bare.id), outbox.is_lost(bare)
    except (CheckFailed, OSError) as error:
        doubt = not_known_yet(bare, str(error))
        doubt.code = getattr(error, "code", "file_error")
        raise doubt from None
    if effect and effect.state == "cancelled":
        bare.take(News.KEY_CANCELLED, Outcome.KEY_CANCELLED)
    elif effect:
        bare.body, bare.effect, bare.receipt = body_of(effect), effect, claims[0].receipt
        bare.take(News.PROVED, Outcome.OK)
    elif last and last.decision == "not_paid" and not is_lost:
        bare.take(News.ALL_DEAD, last.reason)
    if bare.is_settled:
        return bare
    raise NotKnownYet(
        f"Not known yet. The ledger does not hold the key {key}, so it has not paid so far. This "
        "wallet has no record of it, and cannot rule out an attempt that is still on its way. To "
        "send it again under the same key is safe, and to cancel the key rules it out for good.",
        key=key,
        sender=sender,
    )
