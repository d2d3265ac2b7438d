"""Checks, before anything is signed, that a wallet's keys may act for its account."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from chain import wire
from chain.address import format_address, parse_address
from chain.authority import own_key
from chain.described import signers_of
from chain.encoding import Malformed
from chain.transaction import Signers
from wallet.delivery.endings import closed_lines
from wallet.delivery.payment import Payment
from wallet.delivery.recorded import lost_changes
from wallet.errors import CheckFailed, LullError, NeedsApprovals, NotAuthorized
from wallet.trust.bound_chain import BoundChain

_SIGN_IT = "Sign the transaction, have the others approve it, and then submit it."
CANNOT_SETTLE = (
    "Such an account cannot settle a hold. Ask the payer for a transfer instead. Once the hold has "
    "expired, any account with one signer can return it, by settling it for 0."
)
CANNOT_REFUND = (
    "Such an account cannot refund. Sign a transfer to the payer instead, have the others approve "
    "it, and then submit it."
)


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
    if not (count := sum(key in keys for key in signers.keys)):
        return not_a_signer(chain, account, signers)
    if count >= signers.need:
        return None
    name, needed = chain.names.name(format_address(account)), _listed(chain, signers)
    return NeedsApprovals(
        f"Nothing was sent. {name} needs the approval of {signers.need} of {needed}. {_SIGN_IT}"
    )


def not_a_signer(chain: BoundChain, account: bytes, signers: Signers) -> NotAuthorized:
    name, why = chain.names.name(format_address(account)), "Only its owner has that key."
    if signers != own_key(account):
        why = f"Its signers are: {_listed(chain, signers)}."
    return NotAuthorized(f"Nothing was sent. This wallet has no key that signs for {name}. {why}")


def _listed(chain: BoundChain, signers: Signers) -> str:
    return ", ".join(chain.names.key_name(format_address(key)) for key in signers.keys)


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Gives other advice than `NeedsApprovals` does, for an order that cannot be approved."""
    try:
        yield
    except LullError as error:
        error.lines = [line.replace(_SIGN_IT, advice) for line in error.lines]
        raise


def undone_refusal(chain: BoundChain, sender: str, now: wire.Briefing) -> NotAuthorized | None:
    """Returns the error for an account that must wait for a change that a restore undid."""
    if not undone_changes(chain, sender, now):
        return None
    return NotAuthorized(
        f"Nothing was sent. A restore has undone a change of {chain.names.name(sender)}'s "
        "signers, which must be replayed from the review queue first.",
        code="signers_undone",
    )


def undone_changes(chain: BoundChain, sender: str, now: wire.Briefing) -> list[Payment]:
    """Returns an account's queued changes of signers, after closing any that is in place again."""
    lost = lost_changes(chain.journal.head(), sender)
    while lost and lost[0].body == signers_in(now, parse_address(sender)):
        chain.journal.append(closed_lines([lost.pop(0)]))
    return lost
