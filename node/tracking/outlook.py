"""Judges whether bytes that failed for free, or were dropped, could succeed if they came again.

Only what can never be undone rules them out: final state, and the passing of time.
"""

from chain import wire
from chain.execution import Ruling, expected_nonce, judge_settle
from chain.outcome import FREE_FAILURES, Outcome
from chain.state import HoldName, State
from chain.transaction import Cancel, Debit, Fence, Release, Renew, Settle, Transaction, is_repeat
from node.store import queries
from node.store.ledger import Ledger


def outlook_of(ledger: Ledger, signed: Transaction, now_ms: int) -> wire.Outlook:
    """Returns the outlook of a transaction that has not used its nonce and is not on its way."""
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
    return outlook


def key_taker(state: State, signed: Transaction) -> Transaction | None:
    """Returns the transaction that has taken this one's effect key, if it has such a key."""
    body, sender = signed.body, state.account(signed.sender)
    if sender and isinstance(body, Debit | Cancel) and body.key:
        return state.effect(sender, body.key)
    return None


def _key_obstacle(state: State, signed: Transaction) -> Ruling | None:
    if not (taker := key_taker(state, signed)):
        return None
    if isinstance(taker.body, Cancel):
        return Outcome.KEY_CANCELLED, taker.hash
    is_same = is_repeat(signed.body, taker.body)
    return Outcome.ALREADY_APPLIED if is_same else Outcome.KEY_CONFLICT, taker.hash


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
