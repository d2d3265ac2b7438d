"""Refuses a change of signers that would give an account to a replaced key.

In a list of signers, an account's name or address means its first key. Someone who writes it after
that key was replaced means the account, and would hand control to a key that may have leaked.
"""

import shlex
from collections.abc import Collection
from functools import partial

from chain.address import format_address, parse_address
from chain.transaction import Body, Signers
from wallet.errors import NotAuthorized
from wallet.home.names import Names
from wallet.journal.protocol import Journal
from wallet.remote.deadline import Deadline
from wallet.review import lost_changes
from wallet.signers.key_names import replacers_of
from wallet.trust.bound_chain import BoundChain

REPLACED_KEY = "replaced_key"


def gaining_keys(body: Body, present: Signers) -> list[bytes]:
    """Returns the keys that a change brings in, and those that stay if it needs fewer approvals."""
    if not isinstance(body, Signers):
        return []
    return [key for key in body.keys if key not in present.keys or body.need < present.need]


async def check_none_is_replaced(
    chain: BoundChain, keys: Collection[bytes], ours: Collection[bytes], deadline: Deadline
) -> None:
    """Raises `NotAuthorized` if the ledger or this home knows one of the keys to be replaced.

    The caller's own keys, `ours`, may have left other accounts, as a treasurer's does at a
    handover. Such a key is refused only if the account that it was made for has replaced it.
    """
    names = chain.names
    for key in keys:
        address = format_address(key)
        accounts = await deadline.retry(partial(replacers_of, chain, address))
        if key in ours:
            accounts = [each for each in accounts if each in (address, names.account_of(address))]
        if not accounts and (account := names.rotated_from(address)):
            signers = (await deadline.retry(partial(chain.api.signers, account))).signers
            accounts = [account] if signers and address not in signers.keys else []
        if accounts:
            raise _refusal(names, address, accounts[0], "has replaced it")


def check_none_is_replaced_offline(journal: Journal, names: Names, keys: Collection[bytes]) -> None:
    """Raises `NotAuthorized` if this home has rotated one of the keys, or signed it away."""
    lines = [*journal.scan(*lost_changes.LINES_ON_CHANGES)]
    changes = lost_changes.changes_by_account(journal, lines)
    for address in map(format_address, keys):
        account = names.account_of(address)
        if names.rotated_from(address) or _may_drop(
            changes.get(account, []), parse_address(address)
        ):
            raise _refusal(names, address, account, "has replaced it, as far as this wallet knows")


def _may_drop(changes: list[lost_changes.Change], key: bytes) -> bool:
    """Returns whether the last change that was made, or any that may have followed, lacks a key."""
    for change in reversed([each for each in changes if not each.is_ruled_out]):
        body = change.instruction.body
        if isinstance(body, Signers) and key not in body.keys:
            return True
        if change.is_made:
            break
    return False


def _refusal(names: Names, key: str, account: str, how: str) -> NotAuthorized:
    name = names.name(account)
    who = "its own account" if name == key else name
    return NotAuthorized(
        f"Nothing was signed. This change would give control to the key {key}, which may have "
        f"leaked: {who} {how}. A signer is a key, and not an account. In its place, list a key "
        f"that `lull-wallet signers show {shlex.quote(name)}` gives, or a new one.",
        code=REPLACED_KEY,
    )
