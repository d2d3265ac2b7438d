"""Stops what is sure to fail, which would burn a fee or stay alive until it expires."""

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

_MAY_DIFFER = ("memo", "ttl_ms")  # Between two calls that make the same order.


def preflight(
    chain: BoundChain, payments: Sequence[Payment], briefing: wire.Briefing
) -> list[Payment]:
    """Returns those to send now. One that only the others leave no money for waits for a trip."""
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
            worthwhile.append(payment)  # Only a failure on the chain binds other replicas.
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
    for guard in dict.fromkeys(each.guard for each in payments):
        try:
            if guard:
                guard(briefing)
        except LullError as error:
            for payment in payments:
                payment.error = error if payment.guard == guard else payment.error
    return [each for each in payments if not each.error]


def _same_order_on_its_way(payment: Payment, briefing: wire.Briefing) -> wire.Receipt | None:
    receipt = briefing.attempts.get(payment.hold_name or payment.key)
    if not (receipt and (theirs := receipt.transaction)) or receipt.is_settled:
        return None
    ours = body_fields(payment.body) | {"kind": KINDS[payment.body.kind]}
    is_same = all(getattr(theirs, name) == ours[name] for name in ours if name not in _MAY_DIFFER)
    return receipt if is_same else None


def _would_kill_all_attempts(payment: Payment, briefing: wire.Briefing) -> bool:
    """Whether there are live attempts, and one more failure would use the nonce of them all."""
    live, nonce = live_attempts(payment, briefing), payment.nonce_in(briefing)
    can_use_a_nonce = briefing.has_account and not payment.has_lost_attempts
    return can_use_a_nonce and bool(live) and all(a.nonce_key and a.nonce == nonce for a in live)


def _predict(
    chain: BoundChain, payment: Payment, briefing: wire.Briefing, balance: int
) -> tuple[Outcome, int]:
    """Its outcome if it were alone, and what it would take from the balance."""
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
    """Its outcome now, and what it would bring its sender."""
    if payment.hold_name in now.pending_holds:
        return Outcome.OK, settle.amount
    effect, sender = now.holds.get(payment.hold_name or ""), parse_address(payment.sender)
    hold = hold_of(settle.payer, effect) if effect else None
    returned = hold.amount - settle.amount if hold and sender == hold.payer else 0
    return judge_settle(settle, hold, sender, now.time_ms)[0], settle.amount + returned
