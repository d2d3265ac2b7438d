"""Refuses to pay a contact that may have been saved at a signing key, and not at its account.

A key from a rotation has an address of its own, which officers save in order to list it as a
signer. Coins sent there miss the owner's account, and go to the thief if that key ever leaks.
"""

from collections.abc import Iterable
from contextlib import aclosing
from functools import partial

from wallet.errors import BadInput
from wallet.home.contacts import Contact
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

CONTACT_IS_A_SIGNER = "contact_is_a_signer"


async def check_contacts_are_accounts(
    chain: BoundChain, payees: Iterable[str], deadline: Deadline
) -> None:
    """Raises `BadInput` for a contact that has never had coins, if its key serves another account.

    The ledger cannot tell such a key from an officer's first key, so the payer must decide. A payee
    that is given as an address is that decision, and costs no request.
    """
    for payee in dict.fromkeys(payees):
        if contact := chain.names.contact(payee.strip()):
            account = await deadline.retry(partial(_account_behind, chain, contact.address))
            if account:
                raise _refusal(contact, account)


async def _account_behind(chain: BoundChain, address: str) -> str | None:
    """Returns an account that the key at an unused address signs for, or has been replaced by."""
    own = await chain.api.signers(address)
    if not own.is_unused:
        return None
    if own.key_replaced_by:
        return own.key_replaced_by[0]
    async with aclosing(chain.api.signs_for(address)) as accounts:
        return await anext(accounts, None)


def _refusal(contact: Contact, account: str) -> BadInput:
    name = contact.name
    return BadInput(
        f"Nothing was sent. The contact {name} may be only a signing key: its address has never "
        f"had coins, and its key signs or has signed for {account}. Ask {name} for the address of "
        f"their account, and save that under another name. If it really is {contact.address}, "
        "pay that address once, in place of the name.",
        code=CONTACT_IS_A_SIGNER,
    )
