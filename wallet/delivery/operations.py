"""Gets a cancel or a lease operation through, and says how it ended."""

from collections.abc import Callable

from chain import described, wire
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import KINDS, Body, parse_transaction
from wallet.delivery.call import Call
from wallet.delivery.errand import Errand, errand_for
from wallet.delivery.review import known_by_key_alone, outbox_of
from wallet.delivery.sender import deliver
from wallet.delivery.states import State
from wallet.errors import NotKnownYet, OperationFailed, Unreachable
from wallet.remote.patience import Patience
from wallet.trust.bound_chain import BoundChain


async def perform(
    chain: BoundChain,
    key: PrivateKey,
    body: Body,
    patience: Patience,
    guard: Callable[[wire.Briefing], None] = lambda briefing: None,
) -> wire.Receipt:
    """The final receipt, whatever its outcome. `guard` may raise before each signing."""
    errand = errand_for(chain.id, key.public, body)
    await deliver(key, call := Call(chain, [errand], patience, guard=guard))
    if errand.state is State.DONE and errand.receipt:
        return errand.receipt
    raise _why_not(chain, errand, call.trouble)


async def cancel(
    chain: BoundChain, key: PrivateKey, address: str, name: str, patience: Patience
) -> wire.Effect:
    """What the key `name` holds afterwards. Its payment leaves the outbox."""
    errand, outbox = known_by_key_alone(chain, address, name), outbox_of(chain)
    recorded = outbox.find(errand)
    await deliver(key, call := Call(chain, [errand], patience))
    if errand.state is State.DONE and (receipt := errand.receipt):
        await outbox.decisions.add([recorded or errand], "cancelled")
        if not errand.effect:
            signed = parse_transaction(errand.own[receipt.hash])
            return described.effect_of(signed, receipt.height or 0, receipt.time_ms or 0)
    if errand.is_settled and errand.effect:
        return errand.effect
    raise _why_not(chain, errand, call.trouble)


def _why_not(chain: BoundChain, errand: Errand, trouble: Exception | None) -> Exception:
    kind, reason = KINDS[errand.body.kind], errand.reason
    is_decided = isinstance(trouble, OperationFailed)  # By its guard, from what the node showed.
    if errand.may_arrive and not (errand.is_settled or is_decided):
        words = f"It is not known yet whether the {kind} went through. {trouble or ''}"
        return NotKnownYet(words.strip(), transaction=errand.last_hash)
    if trouble or reason in ("", "unreachable"):
        return trouble or Unreachable(f"The {kind} was not sent before its time ran out.")
    why = f"the node answered {reason}"
    if reason == Outcome.FEE_UNAFFORDABLE:
        why = f"the sender lacks its fee of {chain.coins(chain.genesis.fee(errand.body.kind)):f}"
    return OperationFailed(f"The {kind} was not made: {why}.", code=reason)
