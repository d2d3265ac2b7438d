"""What can be done with a payment's key alone: ask how it stands, or cancel it."""

from contextlib import suppress

from chain import described, wire
from chain.address import parse_address
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import Cancel, parse_transaction
from wallet.delivery.deliver import deliver_all
from wallet.delivery.outbox import outbox_of
from wallet.delivery.payment import Errand, errand_for
from wallet.delivery.report import not_known_yet, not_paid
from wallet.delivery.review import settle
from wallet.delivery.states import News, State
from wallet.errors import CheckFailed, NotKnownYet, checking
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import claims_of, prove


async def look_up(chain: BoundChain, sender: str, key: str) -> Errand:
    """A payment that is on record or in the ledger. It pays nothing.

    Raises `NotPaid` for a key that is known to have none, and otherwise `NotKnownYet`.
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
        last, is_lost = outbox.decisions.last(bare.id), outbox.lost_keys(sender, [key])
    except (CheckFailed, OSError) as error:
        doubt = not_known_yet(bare, why=str(error))
        doubt.code = getattr(error, "code", "file_error")
        raise doubt from None
    if effect and effect.state != "cancelled":
        bare.body, bare.effect, bare.receipt = described.body_of(effect), effect, claims[0].receipt
        bare.take(News.PROVED, Outcome.OK)
        return bare
    if effect:
        bare.take(News.KEY_CANCELLED, Outcome.KEY_CANCELLED)
    elif last and last.decision == "not_paid" and not is_lost:
        bare.take(News.ALL_DEAD, last.reason)
    if bare.is_settled:
        raise not_paid(chain, bare)
    raise NotKnownYet(
        f"Not known yet. The ledger does not hold the key {key}, so it has not paid so far. This "
        "wallet has no record of it, and cannot rule out an attempt that is still on its way. To "
        "send it again under the same key is safe, and to cancel the key rules it out for good.",
        key=key,
        sender=sender,
    )


async def cancel(
    chain: BoundChain, key: PrivateKey, address: str, name: str, deadline: Deadline
) -> wire.Effect:
    """What the key `name` holds afterwards. Its payment leaves the outbox."""
    errand, outbox = known_by_key_alone(chain, address, name), outbox_of(chain)
    recorded = outbox.find(errand)
    (failure,) = await deliver_all(chain, key, [errand], deadline)
    if not failure:
        with suppress(OSError):  # It is cancelled all the same, and the caller must hear that.
            await outbox.decisions.add([recorded or errand], "cancelled")
    if errand.is_settled and errand.effect:
        return errand.effect
    if failure:
        raise failure
    told = errand.told
    signed = parse_transaction(errand.own[told.hash])
    return described.effect_of(signed, told.height or 0, told.time_ms or 0)


def known_by_key_alone(chain: BoundChain, sender: str, key: str) -> Errand:
    """A cancel of the key, which has the id of any payment under it."""
    with checking("The key"):
        return errand_for(chain.id, parse_address(sender), Cancel(key))
