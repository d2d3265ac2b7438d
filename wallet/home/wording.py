"""Puts transactions, leases and the chain's sentences into one line of text each."""

import json
from collections.abc import Callable, Iterable
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, assert_never

from msgspec import Struct

from chain.amounts import format_coins
from chain.api import wire
from chain.text.display import format_time, in_a_list
from chain.text.key_names import unchecked_key_in_words
from chain.text.phrases import Account, Coins, Key, Link, Marked, Part, Phrase, Time, UserText
from wallet.home.names import Names

if TYPE_CHECKING:
    from wallet.review.items import ReviewItem


class KeyName(Struct, frozen=True):
    """What to call a signing key. `text` is its address, if it has no better name.

    `is_replaced` is None if no node could be asked.
    """

    text: str
    is_replaced: bool | None


def name_keys_offline(names: Names, keys: Iterable[str], account: str) -> dict[str, KeyName]:
    """Returns names for an account's keys that are true whatever has happened on the ledger."""

    def words_for(key: str) -> Phrase:
        if stored := names.keys.get(key):
            return (f"your key {stored}",)
        return unchecked_key_in_words(Key(key, account), lambda each: bool(names.label(each)))

    return {key: KeyName(as_text(words_for(key), names, 0) or key, None) for key in keys}


def _address_of(key: Key) -> str:
    return key.address


def as_text(
    words: Phrase,
    names: Names,
    decimals: int,
    zone: tzinfo = UTC,
    key_name: Callable[[Key], str] = _address_of,
) -> str:
    """Returns a phrase as text, with this home's names for the accounts.

    Only a node knows whose name a key may go by, so keys are addresses unless `key_name` is given.
    """

    def text_of(part: Part) -> str:
        match part:
            case str():
                return part
            case Account(address):
                return names.name(address)
            case Key():
                return key_name(part)
            case Coins(units):
                return format_coins(int(units), decimals)
            case Time(time_ms):
                return format_time(time_ms, zone)
            case Link(transaction_hash):
                return transaction_hash
            case UserText(text):  # In quotes, so that it cannot pass for the sentence's own words.
                return json.dumps(text, ensure_ascii=False)
            case Marked(inner):
                return as_text(inner, names, decimals, zone, key_name)
            case _:
                assert_never(part)

    return "".join(map(text_of, words))


def order_in_words(
    what: "wire.Fields | ReviewItem",
    coins: Callable[[str], str],
    name: Callable[[str], str],
    key_name: Callable[[Key], str] = _address_of,
) -> str:
    """Returns what a transaction or a queued payment asks for, such as "5 from ana to ben"."""
    sender = name(getattr(what, "signer", None) or what.sender)
    if signers := what.signers:
        keys = in_a_list([key_name(Key(key, what.sender)) for key in signers.keys])
        if signers.keys[1:]:
            return f"{sender}: change its signers to {signers.need} of {keys}"
        return f"{sender}: make {keys} its only signer"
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
