"""Checks, before anything is signed, that a wallet's keys may act for its account."""

from collections.abc import Collection

from chain import wire
from chain.address import format_address, parse_address
from chain.authority import own_key
from chain.described import signers_of
from chain.encoding import Malformed
from chain.transaction import Signers
from wallet.delivery.endings import closed_lines
from wallet.delivery.payment import Payment
from wallet.errors import CheckFailed, NeedsApprovals, NotAuthorized
from wallet.trust.bound_chain import BoundChain


def signers_in(briefing: wire.Briefing | wire.Account, account: bytes) -> Signers:
    """Returns an account's signers, as the node shows them."""
    try:
        return signers_of(account, briefing.signers)
    except Malformed as error:
        raise CheckFailed(f"The signers that the node shows are malformed: {error}.") from None


def refusal_of(
    chain: BoundChain, account: bytes, signers: Signers, keys: Collection[bytes]
) -> NotAuthorized | None:
    """Returns why these keys cannot act for an account by themselves, or None if they can."""
    if (count := sum(key in keys for key in signers.keys)) >= signers.need:
        return None
    name = chain.names.name(format_address(account))
    listed = ", ".join(chain.names.key_name(format_address(key)) for key in signers.keys)
    if not count:
        why = (
            "Only its owner has that key."
            if signers == own_key(account)
            else f"Its signers are: {listed}."
        )
        return NotAuthorized(
            f"Nothing was sent. This wallet has no key that signs for {name}. {why}"
        )
    return NeedsApprovals(
        f"Nothing was sent. {name} needs the approval of {signers.need} of {listed}. Sign the "
        "transaction, have the others approve it, and then submit it."
    )


def undone_refusal(
    chain: BoundChain, change: Payment, briefing: wire.Briefing
) -> NotAuthorized | None:
    """Returns the error for an account that must wait for a change that a restore undid.

    If someone has made that change again, this closes it in the journal and returns None.
    """
    if is_made_again(chain, change, briefing):
        return None
    return NotAuthorized(
        f"Nothing was sent. A restore has undone a change of {chain.names.name(change.sender)}'s "
        "signers, which must be replayed from the review queue first.",
        code="signers_undone",
    )


def is_made_again(chain: BoundChain, change: Payment, briefing: wire.Briefing) -> bool:
    """Returns whether a queued change's signers are in place, and if so closes it."""
    if is_made := signers_in(briefing, parse_address(change.sender)) == change.body:
        chain.journal.append(closed_lines([change]))
    return is_made
