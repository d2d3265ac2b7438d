"""The rule that says whose approvals let a transaction act for an account."""

from chain.state import State
from chain.transaction import Signers, Transaction


def is_authorized_in(state: State, transaction: Transaction) -> bool:
    """Returns whether the signers that its account has in this state authorize a transaction."""
    if record := state.signers(transaction.sender):
        return is_authorized(transaction, record.signers)
    # Most have one signature, which is by the key that is the address.
    is_plain = not transaction.approvals and type(transaction.body) is not Signers
    return is_plain or is_authorized(transaction, own_key(transaction.sender))


def is_authorized(transaction: Transaction, signers: Signers) -> bool:
    """Returns whether the right keys approve. Their signatures must have been checked."""
    approvers = set(transaction.approvers)
    # Every new key must approve, so that a mistyped or lost one cannot lock the account.
    new = set(new_keys(transaction))
    has_enough = len(approvers.intersection(signers.keys)) >= signers.need
    return has_enough and new <= approvers <= new.union(signers.keys)


def own_key(account: bytes) -> Signers:
    """Returns the signers of an account that has never set any."""
    return Signers(1, (account,))


def new_keys(transaction: Transaction) -> tuple[bytes, ...]:
    """Returns the keys that a transaction makes signers. Only a change of signers has any."""
    return transaction.body.keys if isinstance(transaction.body, Signers) else ()
