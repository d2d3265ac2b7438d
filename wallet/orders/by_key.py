"""Looks up or cancels a payment by its effect key alone."""

from contextlib import suppress

import msgspec

from chain import described, wire
from chain.address import parse_address
from chain.outcome import Outcome
from chain.transaction import Cancel
from wallet.delivery import recorded
from wallet.delivery.endings import decision_lines
from wallet.delivery.loop import deliver_all
from wallet.delivery.payment import Payment, State, payment_for
from wallet.delivery.report import not_known_yet, not_paid
from wallet.delivery.review import settle
from wallet.delivery.verdict import read
from wallet.errors import BadInput, CheckFailed, NotKnownYet, checking
from wallet.journal.lines import UNREADABLE
from wallet.journal.records import FAILED, Failure
from wallet.keys.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import claims_of


async def look_up(chain: BoundChain, sender: str, key: str) -> Payment:
    """Returns the payment that the journal or the ledger has under this key. It sends nothing.

    If there is none, it raises `NotPaid` when that is certain, and otherwise `NotKnownYet`.
    """
    bare, journal = known_by_key_alone(chain, sender, key), chain.journal
    try:
        if (found := recorded.find(journal, bare.id)) and found.moves_coins:
            await settle(chain, [found])
            # Ask the ledger again after a conflict, or if another replica may have paid the key.
            is_partial = journal.is_stateless and found.state is State.FAILED
            if found.state is not State.CONFLICT and not is_partial:
                return found
        is_damaged = not {bare.id, UNREADABLE}.isdisjoint(recorded.damaged_ids(journal))
        bare.state = State.STOPPING
        await read(chain, [bare])
    except CheckFailed as error:
        doubt = not_known_yet(bare, why=str(error))
        doubt.code = error.code
        raise doubt from None
    if (effect := bare.effect) and effect.state != "cancelled":
        bare.body, bare.state, bare.reason = described.body_of(effect), State.DONE, Outcome.OK
        bare.receipt = claims_of(chain, sender, effect)[0].receipt
        return bare
    if effect:
        bare.state, bare.reason, bare.receipt = State.CANCELLED, Outcome.KEY_CANCELLED.value, None
        raise not_paid(chain, bare)
    for line in journal.verdicts().get(bare.id, ()):
        if line.kind == FAILED and line.data and not is_damaged:
            bare.transition(State.FAILED, msgspec.json.decode(line.data, type=Failure).reason)
            raise not_paid(chain, bare)
    raise NotKnownYet(
        f"Not known yet. The ledger does not hold the key {key}, so it has not paid so far. This "
        "wallet has no record of it, and cannot rule out an attempt that is still on its way. You "
        "can safely send it again under the same key, or cancel the key so that it never pays.",
        key=key,
        sender=sender,
    )


async def cancel(
    chain: BoundChain, signer: Signer, address: str, name: str, deadline: Deadline
) -> wire.Effect:
    """Returns what the key `name` holds afterwards. Its payment leaves the review queue."""
    order, journal = known_by_key_alone(chain, address, name), chain.journal
    lines = decision_lines(journal, [recorded.find(journal, order.id) or order], "cancelled")
    (failure,) = await deliver_all(chain, signer, [order], deadline)
    if not failure:
        with suppress(BadInput):  # A write error must not hide that the cancel succeeded.
            await journal.append_synced(lines)  # After a restore, only this record can redo it.
    if order.is_settled and order.effect:
        return order.effect
    if failure:
        raise failure
    receipt = order.known_receipt
    return described.effect_of(order.own[receipt.hash], receipt.height or 0, receipt.time_ms or 0)


def known_by_key_alone(chain: BoundChain, sender: str, key: str) -> Payment:
    """Returns a cancel of the key, which has the same id as any payment under that key."""
    with checking("The key"):
        return payment_for(chain.id, parse_address(sender), Cancel(key))
