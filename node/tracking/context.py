"""Looks up the context of a transaction: its hold, its other attempts, and its outlook.

The explorer and the API both use this, so a page and the wallet's `tx` tell the same facts.
"""

from chain.address import format_address
from chain.api import wire
from chain.authority import is_authorized_in
from chain.execution import Ruling, expected_nonce, judge_settle
from chain.outcome import FREE_FAILURES, Outcome
from chain.state import HoldName, HoldRecord, State
from chain.transaction import (
    Cancel,
    Debit,
    Fence,
    Hold,
    Release,
    Renew,
    Settle,
    Signers,
    Transaction,
    is_repeat,
)
from node.store import queries
from node.store.damage import Damaged
from node.store.ledger import Ledger
from node.tracking.submission import Submission


def context_of(ledger: Ledger, submission: Submission, now_ms: int) -> wire.Context:
    """Returns all of a transaction's context but `refund_of`, which may take a search."""
    signed, context = submission.transaction, wire.Context()
    body, outcome = signed.body, submission.result.outcome if submission.result else None
    if isinstance(body, Hold) and outcome is Outcome.OK:
        context.hold = _status_of_named(ledger, HoldName(signed.sender, body.key), now_ms)
    elif isinstance(body, Settle) and outcome is not Outcome.NO_HOLD:
        context.hold = _status_of_named(ledger, HoldName(body.payer, body.key), now_ms)
    elif isinstance(body, Signers) and outcome is Outcome.OK and submission.is_settled:
        context.replaced_by = _next_change(ledger, signed)
    if submission.is_settled and outcome is not Outcome.OK:
        context.succeeded_as = _successful_attempt(ledger, signed)
        if not submission.has_used_nonce:
            context.outlook = _outlook_of(ledger, signed, now_ms)
    return context


def hold_status(ledger: Ledger, hold: HoldRecord, now_ms: int) -> wire.HoldStatus:
    """Returns a hold's current status. It is `settled` only once its settle is final."""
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


def _next_change(ledger: Ledger, change: Transaction) -> str | None:
    """Returns the hash of the final change of signers that came next, if there is one."""
    if not (placed := queries.find_entry(ledger.store, change.hash)):
        raise Damaged("in its hashes table, which lacks a change of signers")
    span = queries.Span(placed.position, None, 1)
    later = queries.signer_changes(ledger.store, change.sender, span)
    return later[0].entry.transaction.hash.hex() if later else None


def _successful_attempt(ledger: Ledger, signed: Transaction) -> str | None:
    """Returns the hash of the final transaction that did what this one asked for, if any did."""
    body = signed.body
    if isinstance(body, Settle):
        hold = ledger.store.hold(HoldName(body.payer, body.key))
        is_same = hold and hold.taken == body.amount
        return hold.settled_by.hex() if is_same and hold and hold.settled_by else None
    original = _original_of(ledger.store, signed) if isinstance(body, Debit | Cancel) else None
    return original.hash.hex() if original and is_repeat(body, original.body) else None


def _outlook_of(ledger: Ledger, signed: Transaction, now_ms: int) -> wire.Outlook:
    """Returns whether a transaction with an unused nonce could succeed if submitted again.

    Only what can never be undone rules it out: final state, and the passing of time.
    """
    outlook = wire.Outlook(next_nonce=expected_nonce(signed, ledger.store))
    # A taken key or a settled hold comes first, since it also tells what became of the money.
    if ruling := _key_obstacle(ledger.store, signed) or _hold_obstacle(ledger, signed, now_ms):
        outlook.obstacle, original = ruling
        outlook.original = original.hex() if original else None
    elif now_ms > signed.expires_ms:
        outlook.obstacle = Outcome.EXPIRED
    elif signed.nonce < outlook.next_nonce:
        outlook.obstacle = Outcome.NONCE_TOO_LOW
    else:
        outlook.obstacle = _lease_obstacle(ledger, signed, now_ms)
    if not outlook.obstacle:
        states = ledger.store, ledger.newest_state
        outlook.needs_approvals = not any(is_authorized_in(state, signed) for state in states)
    return outlook


def _original_of(state: State, signed: Transaction) -> Transaction | None:
    """Returns the transaction that has used this one's effect key, if there is one."""
    body, sender = signed.body, state.account(signed.sender)
    if sender and isinstance(body, Debit | Cancel) and body.key:
        return state.effect(sender, body.key)
    return None


def _key_obstacle(state: State, signed: Transaction) -> Ruling | None:
    if not (original := _original_of(state, signed)):
        return None
    if isinstance(original.body, Cancel):
        return Outcome.KEY_CANCELLED, original.hash
    is_same = is_repeat(signed.body, original.body)
    return Outcome.ALREADY_APPLIED if is_same else Outcome.KEY_CONFLICT, original.hash


def _hold_obstacle(ledger: Ledger, signed: Transaction, now_ms: int) -> Ruling | None:
    if not isinstance(body := signed.body, Settle):
        return None
    hold = ledger.store.hold(HoldName(body.payer, body.key))
    outcome, original = judge_settle(body, hold, signed.sender, now_ms)
    # The hold may yet be placed, and once it has expired anyone may settle it for 0.
    may_pass = outcome is Outcome.NO_HOLD or (outcome is Outcome.NOT_PAYEE and not body.amount)
    return None if outcome is Outcome.OK or may_pass else (outcome, original)


def _lease_obstacle(ledger: Ledger, signed: Transaction, now_ms: int) -> Outcome | None:
    body = signed.body
    needed = body.fence if isinstance(body, Debit) else body
    if not isinstance(needed, Fence | Renew | Release):
        return None
    if not (lease := ledger.store.lease(signed.sender, needed.resource)):
        return None
    if isinstance(needed, Fence):
        if needed.token != lease.token:
            return Outcome.STALE_TOKEN if needed.token < lease.token else None
    elif needed.lease_id != lease.lease_id:
        acquire = queries.find_entry(ledger.store, needed.lease_id)
        is_past = acquire and acquire.entry.outcome not in FREE_FAILURES
        return Outcome.NOT_HOLDER if is_past else None
    # A renew that is not final yet may keep the lease alive.
    newest = ledger.newest_state.lease(signed.sender, needed.resource) or lease
    may_be_live = lease.is_live(now_ms) or (newest.token == lease.token and newest.is_live(now_ms))
    return None if may_be_live else Outcome.LEASE_ENDED
