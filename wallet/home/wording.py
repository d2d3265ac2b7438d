"""Puts transactions, leases and the chain's sentences into one line of text each."""

import json
from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, assert_never

from chain.amounts import format_coins
from chain.api import wire
from chain.text.display import format_time
from chain.text.phrases import Account, Coins, Key, Link, Marked, Part, Phrase, Time, UserText
from wallet.home.names import Names

if TYPE_CHECKING:
    from wallet.review.items import ReviewItem


def as_text(words: Phrase, names: Names, decimals: int, zone: tzinfo = UTC) -> str:
    """Returns a phrase as text, with this home's names for the accounts."""

    def text_of(part: Part) -> str:
        match part:
            case str():
                return part
            case Account(address):
                return names.name(address)
            case Key(address):
                return names.key_name(address)
            case Coins(units):
                return format_coins(int(units), decimals)
            case Time(time_ms):
                return format_time(time_ms, zone)
            case Link(transaction_hash):
                return transaction_hash
            case UserText(text):  # In quotes, so that it cannot pass for the sentence's own words.
                return json.dumps(text, ensure_ascii=False)
            case Marked(inner):
                return as_text(inner, names, decimals, zone)
            case _:
                assert_never(part)

    return "".join(map(text_of, words))


def order_in_words(
    what: "wire.Fields | ReviewItem",
    coins: Callable[[str], str],
    name: Callable[[str], str],
    key_name: Callable[[str], str] = str,
) -> str:
    """Returns what a transaction or a queued payment asks for, such as "5 from ana to ben"."""
    sender = name(getattr(what, "signer", None) or what.sender)
    if signers := what.signers:
        need = f"{signers.need} of " if signers.keys[1:] else "the key "
        return f"{sender}: change its signers to {need}{', '.join(map(key_name, signers.keys))}"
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


def lease_in_words(lease: wire.Lease) -> str:
    """Returns who holds or last held a lease, and until when."""
    verb = "is held by" if lease.live else "was last held by"
    until = format_time(lease.expires_ms)
    return f"{lease.resource} {verb} {lease.holder} with token {lease.token}, until {until}"
