"""The rule for what to call a signing key, which the wallet and the explorer share.

A name belongs to an account. An account's address is also that of its first key, so a key could
pass for its owner long after it has leaked. Therefore a key goes by an account's name only while it
signs for that account, and otherwise is that account's replaced key.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct

from chain.text.phrases import Account, Key, Phrase, listed, phrase

MOST_ACCOUNTS = 20  # Of those that a key signs for, how many are worth looking at for a name.


class KeyFacts(Struct, frozen=True):
    """What the ledger says of one key. Keys and accounts are written as addresses.

    `signs_for` has the present keys of each account that it signs for. `replaced_by` has the
    accounts that have replaced it. The account at the key's own address is in one or the other.
    `exposed` are those of `signs_for` whose own first key some other account has replaced.
    """

    signs_for: Mapping[str, Sequence[str]]
    replaced_by: Sequence[str]
    exposed: Collection[str] = ()


def key_in_words(key: Key, facts: KeyFacts, has_name: Callable[[str], bool]) -> Phrase:
    """Returns what to call a key, or nothing if it must go by its address."""
    own, replaced_by = key.address, facts.replaced_by
    is_named = own in facts.signs_for and has_name(own)
    if replaced_by:
        # Whoever has a leaked key can make it sign for more accounts, so those lend it no name.
        former = own if own in replaced_by else next(filter(has_name, replaced_by), replaced_by[0])
        replaced = phrase("{}'s replaced key", Account(former))
        return phrase("{} (also {})", Account(own), replaced) if is_named else replaced
    is_only_signer = len(facts.signs_for.get(key.account, ())) == 1
    if is_only_signer and (own == key.account or not is_named):
        return phrase("{}'s present key", Account(key.account))
    if is_named:
        return (Account(own),)
    # A leaked key still controls the account at its own address, which people save under its
    # owner's name. Its thief could make any key the signer of that, so it lends no name either.
    others = (each for each in facts.signs_for if each != key.account and each not in facts.exposed)
    named = [*filter(has_name, others)]
    if alone := [Account(each) for each in named if len(facts.signs_for[each]) == 1]:
        return phrase("the key of {}", listed(alone)) if alone[1:] else (alone[0],)
    return phrase("a signer of {}", Account(named[0])) if named else ()


def unchecked_key_in_words(key: Key, has_name: Callable[[str], bool]) -> Phrase:
    """Returns what to call a key when no node can say whether it has been replaced."""
    if not has_name(key.address):
        return ()
    return phrase("{}'s first key (it may have been replaced)", Account(key.address))


def replaced_signer_warning(key: Phrase, account: str) -> Phrase:
    """Returns the warning for an account whose signers include a replaced key."""
    return phrase(
        "Warning: {} still signs for {}. If that key has leaked, whoever has it can approve. "
        "Change the signers, to put its owner's present key in its place.",
        key,
        Account(account),
    )
