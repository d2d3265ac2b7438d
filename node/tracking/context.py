"""Looks up what else the chain knows of a transaction: its hold, its other attempts, its refund.

The explorer and the API both use this, so a page and the wallet's `tx` tell the same facts.
"""

from chain import wire
from chain.address import format_address
from chain.outcome import Outcome
from chain.state import HoldName, HoldRecord
from chain.transaction import Cancel, Debit, Hold, Settle, Transaction, is_repeat
from node.store.damage import Damaged
from node.store.ledger import Ledger
from node.tracking.outlook import key_taker, outlook_of
from node.tracking.submission import Submission


def context_of(ledger: Ledger, submission: Submission, now_ms: int) -> wire.Context:
    """Returns all of a transaction's context but `refund_of`, which may take a search."""
    signed, context = submission.transaction, wire.Context()
    body, outcome = signed.body, submission.result.outcome if submission.result else None
    if isinstance(body, Hold) and outcome is Outcome.OK:
        context.hold = _status_of_named(ledger, HoldName(signed.sender, body.key), now_ms)
    elif isinstance(body, Settle) and outcome is not Outcome.NO_HOLD:
        context.hold = _status_of_named(ledger, HoldName(body.payer, body.key), now_ms)
    if submission.is_settled and outcome is not Outcome.OK:
        context.succeeded_as = _successful_attempt(ledger, signed)
        if not submission.has_used_nonce:
            context.outlook = outlook_of(ledger, signed, now_ms)
    return context


def hold_status(ledger: Ledger, hold: HoldRecord, now_ms: int) -> wire.HoldStatus:
    """Returns how a hold stands. Only a final settle makes it `settled`."""
    state = ledger.newest_state
    payer, newest = state.account(hold.payer), state.hold(hold.name)
    placing = state.effect(payer, hold.key) if payer else None
    if not (newest and placing and isinstance(placing.body, Hold)):
        raise Damaged("in its effects table, which lacks the key of a hold")
    status = wire.HoldStatus(
        hash=placing.hash.hex(),
        state="live" if now_ms < hold.end_ms else "expired",
        payer=format_address(hold.payer),
        key=hold.key,
        payee=format_address(hold.to),
        held=str(hold.amount),
        memo=placing.body.memo,
        end_ms=hold.end_ms,
    )
    if newest.settled_by:
        final = ledger.store.hold(hold.name)
        status.state = "settled" if final and final.settled_by else "settling"
        status.settled_by, status.taken = newest.settled_by.hex(), str(newest.taken)
    return status


def _status_of_named(ledger: Ledger, name: HoldName, now_ms: int) -> wire.HoldStatus | None:
    hold = ledger.hold(name)
    return hold_status(ledger, hold, now_ms) if hold else None


def _successful_attempt(ledger: Ledger, signed: Transaction) -> str | None:
    """Returns the hash of the final transaction that did what this one asked for, if any did."""
    body = signed.body
    if isinstance(body, Settle):
        hold = ledger.store.hold(HoldName(body.payer, body.key))
        is_same = hold and hold.taken == body.amount
        return hold.settled_by.hex() if is_same and hold and hold.settled_by else None
    taker = key_taker(ledger.store, signed) if isinstance(body, Debit | Cancel) else None
    return taker.hash.hex() if taker and is_repeat(body, taker.body) else None
