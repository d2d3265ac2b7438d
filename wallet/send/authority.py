"""Checks, before anything is signed, that a wallet's keys may act for its account."""

import shlex
from collections.abc import Collection

from chain.address import format_address
from chain.api import wire
from chain.api.described import signers_of
from chain.authority import own_key
from chain.encoding import Malformed
from chain.refunds import is_refund_key
from chain.transaction import Body, Settle, Signers, Transfer
from wallet.errors import CheckFailed, NeedsApprovals, NotAuthorized
from wallet.trust.bound_chain import BoundChain


def signers_in(briefing: wire.Briefing | wire.AccountSigners, account: bytes) -> Signers:
    """Returns an account's signers, as the node shows them."""
    try:
        return signers_of(account, briefing.signers)
    except Malformed as error:
        raise CheckFailed(f"The signers that the node shows are malformed: {error}.") from None


def refusal_of(
    chain: BoundChain,
    account: bytes,
    signers: Signers,
    keys: Collection[bytes],
    body: Body | None = None,
) -> NotAuthorized | None:
    """Returns why these keys cannot send `body` by themselves, or None if they can."""
    if not (count := sum(key in keys for key in signers.keys)):
        return not_a_signer(chain, account, signers)
    if count >= signers.need:
        return None
    name = chain.names.name(format_address(account))
    return NeedsApprovals(
        f"Nothing was sent. {name} needs the approval of {signers.need} of its "
        f"{len(signers.keys)} signers. {_what_to_do(body)}"
    )


def not_a_signer(chain: BoundChain, account: bytes, signers: Signers) -> NotAuthorized:
    name, why = chain.names.name(format_address(account)), "Only its owner has that key."
    if signers != own_key(account):
        why = f"`lull-wallet signers show {shlex.quote(name)}` lists the keys that do."
    return NotAuthorized(f"Nothing was sent. This wallet has no key that signs for {name}. {why}")


def _what_to_do(body: Body | None) -> str:
    if isinstance(body, Settle):
        return (
            "Such an account cannot settle a hold. Ask the payer for a transfer instead. Once the "
            "hold has expired, any account with one signer can return it, by settling it for 0."
        )
    if isinstance(body, Transfer) and is_refund_key(body.key):
        return (
            "Such an account cannot refund. Sign a transfer to the payer instead, have the others "
            "approve it, and then submit it."
        )
    return "Sign the transaction, have the others approve it, and then submit it."
