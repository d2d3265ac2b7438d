"""What a transaction, or an item of the review queue, asks for, in words."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from chain import wire

if TYPE_CHECKING:
    from wallet.cli.session import Session
    from wallet.delivery.review import Item


def describe(session: "Session", item: "Item") -> str:
    return in_words(item, session.coins, session.name)


def describe_offline(item: "Item") -> str:
    return in_words(item, lambda units: f"{units} base units", str)


def in_words(
    what: "wire.Fields | Item", coins: Callable[[str], str], name: Callable[[str], str]
) -> str:
    sender = name(getattr(what, "signer", None) or what.sender)
    if what.payer and what.taken:
        hold = f"{name(what.payer)}'s hold {what.key}"
        return f"{sender}: settle {hold} for {coins(what.taken)}"
    if what.payee and what.held:
        return f"{sender}: hold {what.key} of {coins(what.held)} for {name(what.payee)}"
    if what.legs:
        legs = ", ".join(f"{coins(leg.amount)} to {name(leg.to)}" for leg in what.legs)
        return f"a split from {sender}: {legs}"
    if what.to and what.amount:
        return f"{coins(what.amount)} from {sender} to {name(what.to)}"
    return f"{sender}: {what.kind} {getattr(what, 'resource', None) or what.key}"
