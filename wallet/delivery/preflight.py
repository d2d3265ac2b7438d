"""Holds back the payments that are sure to fail.

Sending one would waste a fee, or leave an attempt that stays live until it expires.
"""

from collections.abc import Sequence

from chain import wire
from chain.address import parse_address
from chain.described import body_fields, hold_of
from chain.execution import judge_settle
from chain.outcome import Outcome
from chain.transaction import KINDS, Debit, Settle
from wallet.delivery.payment import Payment, State, reason_of
from wallet.delivery.verdict import conclude, live_attempts
from wallet.errors import LullError
from wallet.trust.bound_chain import BoundChain

_MAY_DIFFER = ("memo", "ttl_ms")  # Two calls that differ only in these make the same order.


def preflight(
    chain: BoundChain, payments: Sequence[Payment], briefing: wire.Briefing
) -> list[Payment]:
    """Returns the payments to send now.

    One that is unaffordable only because of the others in its batch waits for the next trip.
    """
    most = left = int(briefing.balance) + int(briefing.incoming)
    worthwhile = []
    for payment in _run_guards(payments, briefing):
        if not payment.is_awaited and (receipt := _same_order_on_its_way(payment, briefing)):
            payment.receipt = receipt
            payment.transition(State.ACCEPTED, reason_of(receipt))
            continue
        outcome, cost = _predict(chain, payment, briefing, most)
        if payment.attempt or (outcome is Outcome.OK and cost <= left):
            worthwhile.append(payment)
            left -= cost
        elif outcome is Outcome.OK:
            payment.state = State.OPEN
        elif chain.journal.is_stateless and payment.moves_coins and briefing.has_account:
            worthwhile.append(payment)  # Only a failure on the chain stops the other replicas.
        elif payment.state is State.REFUSED and _would_kill_all_attempts(payment, briefing):
            worthwhile.append(payment)
        else:
            has_seen_the_journal = payment.state is State.REFUSED
            payment.receipt, payment.balance = None, most
            payment.transition(State.REFUSED, outcome)
            if has_seen_the_journal or payment.origin:
                conclude(payment, briefing)
    return worthwhile


def _run_guards(payments: Sequence[Payment], briefing: wire.Briefing) -> list[Payment]:
    """Runs each guard once, and returns the payments that still have no error."""
    for guard in dict.fromkeys(each.guard for each in payments):
        try:
            if guard:
                guard(briefing)
        except LullError as error:
            for payment in payments:
                payment.error = error if payment.guard == guard else payment.error
    return [each for each in payments if not each.error]


def _same_order_on_its_way(payment: Payment, briefing: wire.Briefing) -> wire.Receipt | None:
    """Returns the receipt of an equal attempt that the node has already accepted, if any."""
    receipt = briefing.attempts.get(payment.hold_name or payment.key)
    if not (receipt and (theirs := receipt.transaction)) or receipt.is_settled:
        return None
    ours = body_fields(payment.body) | {"kind": KINDS[payment.body.kind]}
    is_same = all(getattr(theirs, name) == ours[name] for name in ours if name not in _MAY_DIFFER)
    return receipt if is_same else None


def _would_kill_all_attempts(payment: Payment, briefing: wire.Briefing) -> bool:
    """Returns whether one more failure would use the nonce that all live attempts share.

    That is worth a fee, since it turns "not known yet" into "not paid".
    """
    live, nonce = live_attempts(payment, briefing), payment.nonce_in(briefing)
    can_use_a_nonce = briefing.has_account and not payment.has_lost_attempts
    return can_use_a_nonce and bool(live) and all(a.nonce_key and a.nonce == nonce for a in live)


def _predict(
    chain: BoundChain, payment: Payment, briefing: wire.Briefing, balance: int
) -> tuple[Outcome, int]:
    """Returns the payment's outcome if it were sent alone, and its cost to the balance."""
    body, outcome = payment.body, Outcome.OK
    fee = cost = chain.genesis.fee(body.kind)
    if isinstance(body, Debit):
        cost += body.amount
    elif isinstance(body, Settle):
        outcome, brought = _predict_settle(payment, body, briefing)
        cost = max(0, fee - brought)
    if outcome is Outcome.OK and cost > balance:
        outcome = Outcome.FEE_UNAFFORDABLE if fee > balance else Outcome.INSUFFICIENT_FUNDS
    return outcome, cost


def _predict_settle(payment: Payment, settle: Settle, now: wire.Briefing) -> tuple[Outcome, int]:
    """Returns a settle's outcome if it ran now, and the amount that its sender would receive."""
    if payment.hold_name in now.pending_holds:
        return Outcome.OK, settle.amount
    effect, sender = now.holds.get(payment.hold_name or ""), parse_address(payment.sender)
    hold = hold_of(settle.payer, effect) if effect else None
    returned = hold.amount - settle.amount if hold and sender == hold.payer else 0
    return judge_settle(settle, hold, sender, now.time_ms)[0], settle.amount + returned
