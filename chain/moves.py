"""Lists the coins that a transaction moves, so that indexes and reports need not know its kind."""

from msgspec import Struct

from chain.state import HoldName, HoldRecord
from chain.transaction import Hold, Settle, Split, Transaction, Transfer

Place = bytes | HoldName  # Where coins can be: in an account, or in a hold.


class Move(Struct, frozen=True, gc=False):
    """An amount that goes from one account or hold to another."""

    source: Place
    target: Place
    amount: int


def moves_of(transaction: Transaction, settled: HoldRecord | None) -> tuple[Move, ...]:
    """Returns what a transaction moves if it succeeds, without its fee.

    For a settle, `settled` is the hold that it settles.
    """
    sender, body = transaction.sender, transaction.body
    if isinstance(body, Transfer):
        return (Move(sender, body.to, body.amount),)
    if isinstance(body, Split):
        return tuple(Move(sender, leg.to, leg.amount) for leg in body.legs)
    if isinstance(body, Hold):
        return (Move(sender, HoldName(sender, body.key), body.amount),)
    if settled and isinstance(body, Settle):
        shares = (settled.to, body.amount), (settled.payer, settled.amount - body.amount)
        return tuple(Move(settled.name, to, amount) for to, amount in shares if amount)
    return ()


def payments_of(transaction: Transaction) -> tuple[Move, ...]:
    """Returns who pays whom if it succeeds. This needs no state, so a receipt can prove it."""
    body = transaction.body
    if isinstance(body, Settle):  # Only its payee can settle a hold for more than 0.
        return (Move(body.payer, transaction.sender, body.amount),) if body.amount else ()
    return () if isinstance(body, Hold) else moves_of(transaction, None)


def owner_of(place: Place) -> bytes:
    """Returns the account that owns the coins in a place. A hold's coins are its payer's."""
    return place if isinstance(place, bytes) else place.payer


def received(moves: tuple[Move, ...], public: bytes) -> int:
    """Returns the total that these moves pay into an account, ignoring what they take out."""
    return sum(move.amount for move in moves if move.target == public)
