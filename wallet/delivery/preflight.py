"""Stops what is sure to fail, which would burn a fee or stay alive until it expires."""

from collections.abc import Sequence

from chain import wire
from chain.address import parse_address
from chain.described import hold_of
from chain.execution import judge_settle
from chain.outcome import Outcome
from chain.transaction import Debit, Settle
from wallet.delivery.call import Call
from wallet.delivery.payment import Errand
from wallet.delivery.states import News
from wallet.trust.bound_chain import BoundChain


def worth_signing(
    chain: BoundChain, ready: Sequence[tuple[Call, Errand]], briefing: wire.Briefing
) -> list[tuple[Call, Errand]]:
    """What only the rest of this batch leaves no money for waits for the next, as does a repeat."""
    most = left = int(briefing.balance) + int(briefing.incoming)
    worthwhile, ids = [], set[str]()
    for call, errand in ready:
        body, outcome = errand.body, Outcome.OK
        fee = cost = chain.genesis.fee(body.kind)
        if isinstance(body, Debit):
            cost += body.amount
        elif isinstance(body, Settle):
            outcome, brought = _foresee(errand, body, briefing)
            cost = max(0, fee - brought)
        if outcome is Outcome.OK and cost > most:
            outcome = Outcome.FEE_UNAFFORDABLE if fee > most else Outcome.INSUFFICIENT_FUNDS
        if outcome is not Outcome.OK:
            errand.take(News.DEAD_END, outcome)
            errand.receipt, errand.balance = None, most
        elif cost <= left and errand.id not in ids:
            worthwhile.append((call, errand))
            ids.update([errand.id] if errand.id else [])
            left -= cost
    return worthwhile


def _foresee(errand: Errand, settle: Settle, briefing: wire.Briefing) -> tuple[Outcome, int]:
    """Its outcome now, and what it would bring its sender."""
    if errand.hold_name in briefing.pending_holds:
        return Outcome.OK, settle.amount
    effect, sender = briefing.holds.get(errand.hold_name or ""), parse_address(errand.sender)
    hold = hold_of(settle.payer, effect) if effect else None
    returned = hold.amount - settle.amount if hold and sender == hold.payer else 0
    return judge_settle(settle, hold, sender, briefing.time_ms)[0], settle.amount + returned
