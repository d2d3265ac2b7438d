"""What a transaction moves. Indexes and reports read this, and need not know its kind."""

from msgspec import Struct

from chain.state import HoldName, HoldRecord
from chain.transaction import Hold, Settle, Split, Transaction, Transfer

Place = bytes | HoldName  # Where coins can be: in an account, or in a hold.


class Move(Struct, frozen=True, gc=False):
    source: Place
    target: Place
    amount: int


def moves_of(transaction: Transaction, settled: HoldRecord | None) -> tuple[Move, ...]:
    """What a transaction moves if it is `ok`, fee apart. `settled` is a settle's hold."""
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
    """Who paid whom, if it is `ok`. This needs no state, so a receipt proves it."""
    body = transaction.body
    if isinstance(body, Settle):  # Only its payee can settle a hold for more than 0.
        return (Move(body.payer, transaction.sender, body.amount),) if body.amount else ()
    return () if isinstance(body, Hold) else moves_of(transaction, None)


def owner_of(place: Place) -> bytes:
    """What is in a hold is its payer's, until it is settled."""
    return place if isinstance(place, bytes) else place.payer


def received(moves: tuple[Move, ...], public: bytes) -> int:
    """What these moves bring an account, with nothing taken off for what they take from it."""
    return sum(move.amount for move in moves if move.target == public)
