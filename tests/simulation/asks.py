"""What each kind of call asks the wallet for. Each function returns a test of a transaction."""

from msgspec.structs import replace

from chain.address import parse_address
from chain.api import described
from chain.transaction import Acquire, Release, Renew, Settle, Transfer

_TERMS = ("kind", "to", "amount", "legs", "payee", "held", "payer", "taken", "signers")


def nothing(transaction):
    return False


def body(sender, wanted):
    return lambda each: (each.sender, each.body) == (sender, wanted)


def signed_bytes(wanted):
    return lambda each: each.hash == wanted.hash


def refund(sender, wanted, is_the_rest):
    """The books check the amount of a refund of all the rest."""

    def is_asked(each):
        if is_the_rest and isinstance(each.body, Transfer):
            return (each.sender, replace(each.body, amount=wanted.amount)) == (sender, wanted)
        return (each.sender, each.body) == (sender, wanted)

    return is_asked


def returns(payer):
    def is_asked(each):
        is_return = isinstance(each.body, Settle) and not each.body.amount
        return is_return and each.sender == each.body.payer == payer

    return is_asked


def lease(sender, resource):
    def is_asked(each):
        is_lease = isinstance(each.body, Acquire | Renew | Release)
        return is_lease and (each.sender, each.body.resource) == (sender, resource)

    return is_asked


def payout(sender, run, rows):
    """A payout asks for its rows, and for its lease."""
    terms, is_its_lease = {(at.to, at.amount, at.key) for at in rows}, lease(sender, f"pay/{run}")

    def is_asked(each):
        if isinstance(row := each.body, Transfer):
            return each.sender == sender and (row.to, row.amount, row.key) in terms
        return is_its_lease(each)

    return is_asked


def items(given):
    """A replay asks for its items. It may return a hold whose time ran out while it was lost."""

    def is_asked(each):
        ours = [item for item in given if parse_address(item.sender) == each.sender]
        holds = {item.key for item in ours if item.kind == "hold"}
        is_returned = returns(each.sender)(each) and each.body.key in holds
        return is_returned or any(has_terms_of(item, each) for item in ours)

    return is_asked


def has_terms_of(item, transaction):
    """Whether a transaction does what an item of the review queue shows."""
    fields = described.decoded(transaction)
    is_same_key = (item.key or None) == (fields.key or None)
    return is_same_key and all(getattr(item, name) == getattr(fields, name) for name in _TERMS)
