"""Finds the refunds of a payment, by the effect keys that the payment's own key gives them."""

from collections.abc import Iterable

from msgspec import Struct

from chain.moves import Move, owner_of
from chain.refunds import is_refund_key, refund_key
from chain.transaction import Transfer
from node.store import queries
from node.store.chain_store import Store

MAX_READ = 1000  # Of each payee's refunds.


class Refund(Struct, frozen=True):
    hash: str
    units: int
    time_ms: int


class Refunds(Struct, frozen=True):
    """A payment's final refunds, oldest first. Unless `is_whole`, there may be more."""

    items: list[Refund]
    is_whole: bool = True

    @property
    def total(self) -> int:
        return sum(each.units for each in self.items)


def refunds_of(store: Store, payments: Iterable[Move], key: str, paid_hash: bytes) -> Refunds:
    """Returns what the payees have paid back of a transaction with this effect key and hash."""
    found, is_whole = list[tuple[int, Refund]](), True
    for paid in payments:
        payer, payee = owner_of(paid.source), owner_of(paid.target)
        places = queries.effects(store, payee, refund_key(payer, key, paid_hash), "", MAX_READ)
        is_whole &= len(places) < MAX_READ
        for placed in places:
            signed = placed.entry.transaction
            # The key alone proves nothing: its owner may have cancelled it, or paid someone else.
            body = signed.body
            if isinstance(body, Transfer) and body.to == payer and is_refund_key(body.key):
                refund = Refund(signed.hash.hex(), body.amount, placed.header.time_ms)
                found.append((placed.position, refund))
    return Refunds([refund for _, refund in sorted(found)], is_whole)
