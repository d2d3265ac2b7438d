"""Looks up or cancels a payment by its effect key alone."""

from contextlib import suppress
from typing import assert_never

import msgspec
from msgspec.structs import replace

from chain.address import parse_address
from chain.api import described, wire
from chain.transaction import Cancel
from wallet.errors import BadInput, CheckFailed, NotKnownYet, checking
from wallet.home.signer import Signer
from wallet.journal.lines import UNREADABLE
from wallet.journal.records import FAILED, Failure, payment_id
from wallet.remote.deadline import Deadline
from wallet.send import recorded
from wallet.send.endings import decision_lines
from wallet.send.instruction import Instruction, instruction_for
from wallet.send.look_up import look_up
from wallet.send.past import doubt_about
from wallet.send.reading import briefing_on, claims_for
from wallet.send.reasons import Stage, reason_named
from wallet.send.recorded import Unsettled
from wallet.send.report import error_for, not_known_yet, not_paid
from wallet.send.sending import delivery_of, run_to_verdicts
from wallet.send.verdict import Accepted, Failed, InDoubt, Made, Taken, Unsent
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import prove


async def look_up_key(chain: BoundChain, sender: str, key: str) -> Made:
    """Returns the payment that the ledger has under this key. It sends nothing.

    If there is none, it raises `NotPaid` when that is certain, and otherwise `NotKnownYet`.
    """
    bare, journal = cancel_of(chain, sender, key), chain.journal
    identity = payment_id(chain.id, parse_address(sender), key)
    try:
        entry = recorded.find(journal, identity)
        if entry and entry.instruction.moves_coins and (made := await _look_up(chain, entry)):
            return made
        is_damaged = not {identity, UNREADABLE}.isdisjoint(recorded.damaged_ids(journal))
        briefing = await briefing_on(chain, bare)
        if effect := bare.effect_in(briefing):
            await prove(chain, claims := claims_for(chain, bare, effect))
            if effect.state == "cancelled":
                raise not_paid(chain, Taken(bare, effect))
            payment = Instruction(identity, sender, described.body_of(effect))
            return Made(payment, claims[0].receipt, effect=effect, briefing=briefing)
    except CheckFailed as error:
        raise not_known_yet(InDoubt(bare, Stage.UNSENT), str(error), error.code) from None
    for line in journal.verdicts().get(identity, ()):
        if line.kind == FAILED and line.data and not is_damaged:
            reason = reason_named(msgspec.json.decode(line.data, type=Failure).reason)
            raise not_paid(chain, Failed(bare, reason))
    raise NotKnownYet(
        f"Not known yet. The ledger does not hold the key {key}, so it has not paid so far. This "
        "wallet has no record of it, and cannot rule out an attempt that is still on its way. You "
        "can safely send it again under the same key, or cancel the key so that it never pays.",
        key=key,
        sender=sender,
    )


async def _look_up(chain: BoundChain, entry: Unsettled) -> Made | None:
    """Returns the journal's payment if it was made, or None if only the key itself can tell."""
    (verdict,), _ = await look_up(chain, [entry])
    match verdict:
        case Made():
            return verdict
        case Taken() if verdict.effect.state != "cancelled":
            return None  # The key has paid something else, which is what the caller asks about.
        case Failed() if chain.is_stateless:
            return None  # Another replica may still pay it.
        case InDoubt() | Unsent() if entry.parked:
            raise doubt_about(entry)
        case Taken() | Failed() | InDoubt() | Unsent():
            raise error_for(chain, verdict)
        case Accepted():
            raise RuntimeError("A look-up sends nothing that could be accepted.")
        case _:
            assert_never(verdict)


async def cancel(
    chain: BoundChain, signer: Signer, order: Instruction, deadline: Deadline
) -> wire.Effect:
    """Returns what the cancel's key holds afterwards. Its payment leaves the review queue."""
    journal, identity = chain.journal, payment_id(chain.id, signer.account, order.key)
    payment = recorded.find(journal, identity) or Unsettled(replace(order, id=identity))
    (verdict,) = await run_to_verdicts(delivery_of(chain, [order]), signer, deadline)
    if isinstance(verdict, Taken):
        return verdict.effect
    if isinstance(verdict, Failed | InDoubt | Unsent):
        raise error_for(chain, verdict)
    with suppress(BadInput):  # A write error must not hide that the cancel succeeded.
        await journal.append_synced(decision_lines(journal, [payment], "cancelled"))
    receipt = verdict.receipt
    return wire.Effect(
        key=order.key,
        state="cancelled",
        hash=receipt.hash,
        height=receipt.height or 0,
        time_ms=receipt.time_ms or 0,
    )


def cancel_of(chain: BoundChain, sender: str, key: str) -> Instruction:
    with checking("The key"):
        return instruction_for(chain.id, parse_address(sender), Cancel(key))
