"""Asks the node what a signing key signs for, so as to name it or to refuse it as a signer."""

from collections.abc import Iterable
from contextlib import aclosing

from chain.text.key_names import MOST_ACCOUNTS, KeyFacts, key_in_words
from chain.text.phrases import Account, Key, phrase
from wallet.errors import LullError
from wallet.home.wording import KeyName, as_text, name_keys_offline
from wallet.trust.bound_chain import BoundChain


async def name_keys(chain: BoundChain, keys: Iterable[str], account: str) -> dict[str, KeyName]:
    """Returns a name for each of the keys that approve for an account, or would.

    If the node fails, the names say that they are unchecked, since a payment may have been made.
    """
    names, found = chain.names, dict.fromkeys(keys)
    try:
        return {key: await _name_of(chain, Key(key, account)) for key in found}
    except LullError:
        return name_keys_offline(names, found, account)


async def replacers_of(chain: BoundChain, key: str) -> list[str]:
    """Returns the accounts that have replaced a key. Its own comes first, if that is one."""
    own = await chain.api.signers(key)
    is_dropped = own.signers and key not in own.signers.keys
    return [*([key] if is_dropped else []), *(own.key_replaced_by or ())]


async def _name_of(chain: BoundChain, key: Key) -> KeyName:
    names, address = chain.names, key.address
    replaced_by = await replacers_of(chain, address)
    accounts = [] if address in replaced_by else [address]
    if not replaced_by:
        accounts += await _named_accounts_of(chain, key)
    signs_for, exposed = {}, []
    for account in dict.fromkeys(accounts):
        found = await chain.api.signers(account)
        signs_for[account] = found.signers.keys if found.signers else [account]
        exposed += [account] if found.key_replaced_by else []
    stored, owner = names.keys.get(address), names.account_of(address)
    if not replaced_by and owner not in signs_for:
        # A rotation has made this key, so only this home knows what account it is meant for.
        changes = [each.signers async for each in chain.api.signer_changes(owner)]
        if not any(each and address in each.keys for each in changes):
            return KeyName(as_text(phrase("{}'s new key", Account(owner)), names, 0), False)
        replaced_by = [owner]
    facts = KeyFacts(signs_for, replaced_by, exposed)
    words = key_in_words(key, facts, lambda each: bool(names.label(each)))
    text = as_text(words, names, 0) or (f"your key {stored}" if stored else address)
    return KeyName(text, bool(replaced_by))


async def _named_accounts_of(chain: BoundChain, key: Key) -> list[str]:
    found = list[str]()
    async with aclosing(chain.api.signs_for(key.address)) as accounts:
        async for account in accounts:
            if account == key.account or chain.names.label(account):
                found.append(account)
            if len(found) == MOST_ACCOUNTS:
                break
    return found
