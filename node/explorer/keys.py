"""Looks up what a signing key signs for, so that a page can name it."""

from chain.address import format_address, parse_address
from chain.authority import own_key
from chain.text.key_names import MOST_ACCOUNTS, KeyFacts
from chain.text.phrases import Key
from node.store import queries
from node.store.chain_store import Store


def facts_about(store: Store, key: Key) -> KeyFacts:
    public = parse_address(key.address)
    others = queries.signed_for(store, public, b"", MOST_ACCOUNTS)
    signs_for, replaced_by = {}, store.replaced_keys.replaced_by(public)
    for account in dict.fromkeys([public, parse_address(key.account), *others]):
        record = store.signers(account)
        keys = (record.signers if record else own_key(account)).keys
        if public in keys:
            signs_for[format_address(account)] = [*map(format_address, keys)]
        elif account == public:
            replaced_by.insert(0, account)
    exposed = [format_address(each) for each in others if store.replaced_keys.replaced_by(each)]
    return KeyFacts(signs_for, [*map(format_address, replaced_by)], exposed)
