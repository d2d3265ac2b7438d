"""Decides which transactions and holds a limited token may see: those of which it is a party."""

from functools import cached_property

from chain.address import parse_address
from chain.api import wire
from chain.outcome import Outcome
from chain.state import HoldName, HoldRecord
from chain.transaction import Hold, Settle, Split, Transaction, Transfer
from node.errors import Refusal
from node.http.access import Access, not_its_account
from node.http.routing import Call
from node.tracking.submission import Submission


def find_seen(call: Call, transaction_hash: bytes) -> Submission | None:
    """Returns a hash's submission, or None if it is unknown or belongs to others."""
    found = call.node.tracker.find(transaction_hash)
    return found if found and sees_transaction(call, found) else None


def sees_transaction(call: Call, submission: Submission) -> bool:
    """Returns whether the token's accounts sent it, are to be paid by it, or had a hold settled."""
    outcome = submission.result.outcome if submission.result else None
    return is_party(call, submission.transaction, outcome)


def is_party(call: Call, transaction: Transaction, outcome: Outcome | None) -> bool:
    """The rule of `sees_transaction`, for a caller that already has the transaction's entry."""
    access, body = call.access, transaction.body
    if access.sees(transaction.sender):
        return True
    if isinstance(body, Transfer | Hold):
        return access.sees(body.to)
    if isinstance(body, Split):
        return any(access.sees(leg.to) for leg in body.legs)
    # Anyone can name a hold in a settle, so only one that succeeded concerns the hold's parties.
    if isinstance(body, Settle) and outcome is Outcome.OK:
        hold = call.node.ledger.hold(HoldName(body.payer, body.key))
        return bool(hold and sees_hold(access, hold))
    return False


def sees_hold(access: Access, hold: HoldRecord) -> bool:
    return access.sees(hold.payer) or access.sees(hold.to)


def pending_holds_seen(call: Call) -> set[HoldName]:
    """Returns the token's holds that are asked for and not final, even if they will fail."""
    sees = call.access.sees
    asked = call.node.tracker.pending_holds()
    return {name for name, payee in asked if sees(name.payer) or sees(payee)}


def without_others(call: Call, receipt: wire.Receipt) -> wire.Receipt:
    """Removes from a receipt what it says of others' transactions and holds, and returns it."""
    if not call.access.is_limited:
        return receipt

    def if_seen(named: str | None) -> str | None:
        return named if named and find_seen(call, bytes.fromhex(named)) else None

    receipt.original = if_seen(receipt.original)
    if context := receipt.context:
        context.refund_of = if_seen(context.refund_of)
        context.succeeded_as = if_seen(context.succeeded_as)
        context.replaced_by = if_seen(context.replaced_by)
        if context.hold and not if_seen(context.hold.hash):
            context.hold = context.outlook = None  # The outlook tells whether the hold is settled.
        if outlook := context.outlook:
            outlook.original = if_seen(outlook.original)
            # A payee learns whether this nonce is due, but cannot go on counting the sender's.
            if (tx := receipt.transaction) and not call.access.sees(parse_address(tx.sender)):
                outlook.next_nonce = min(outlook.next_nonce, tx.nonce + 1)
    return receipt


class SubmissionScreen:
    """Refuses what a limited token may not submit, before the node says anything else about it."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def __call__(self, transaction: Transaction) -> Refusal | None:
        if not self._call.access.sees(transaction.sender):
            return not_its_account()
        body = transaction.body
        if isinstance(body, Settle) and not self._sees_hold(HoldName(body.payer, body.key)):
            # A hold that does not exist gets the same answer, so that none can be probed for.
            detail = "No hold of that name is from or for an account of your access token."
            return Refusal("forbidden", detail)
        return None

    def _sees_hold(self, name: HoldName) -> bool:
        if self._call.access.sees(name.payer):
            return True
        hold = self._call.node.ledger.hold(name)
        return sees_hold(self._call.access, hold) if hold else name in self._pending_holds

    @cached_property
    def _pending_holds(self) -> set[HoldName]:
        return pending_holds_seen(self._call)
