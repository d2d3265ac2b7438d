"""Adds approvals to a signed transaction, and says which it still needs."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct, field

from chain.address import format_address
from chain.api import described, wire
from chain.authority import new_keys
from chain.keys import PrivateKey
from chain.text.display import format_time
from chain.transaction import Transaction, approved_by, has_good_signature
from wallet.errors import BadInput, NotAuthorized
from wallet.orders.submitting import put_on_record
from wallet.remote.deadline import Deadline
from wallet.send.authority import signers_in
from wallet.send.instruction import instruction_in
from wallet.send.reading import briefing_on
from wallet.send.recorded import earliest_ms
from wallet.send.vetoes import check_is_allowed
from wallet.signers.new_signers import check_none_is_replaced, gaining_keys
from wallet.trust.bound_chain import BoundChain

# The signing keys at hand, by public key, best first. Each is unlocked by a call with a purpose.
Keys = Mapping[bytes, Callable[[str], PrivateKey]]


class Approvals(Struct, frozen=True):
    """Who has approved a transaction, and who must yet. Keys are written as addresses.

    It needs `short` more approvals from among `candidates`. A change of signers also needs every
    key in `required`, which are the new keys that have not approved. A `stale` approval is by a
    key that is no signer. It spoils the others, until any signer approves again and so drops it.

    `unchecked` says in words what only a node could have told. Unless it is empty, `short`,
    `candidates` and `stale` are not known, and `approved` has every key that has signed.
    """

    transaction: wire.Fields
    approved: list[str]
    short: int
    candidates: list[str]
    required: list[str]
    stale: list[str]
    unchecked: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        """Whether it is known to have all the approvals that it needs."""
        return not (self.short or self.required or self.stale or self.unchecked)


def approvals_of(transaction: Transaction, now: wire.Briefing) -> Approvals:
    """Returns a transaction's approvals. That of a key which is no signer does not count."""
    signers = signers_in(now, transaction.sender)
    approvers, new = transaction.approvers, new_keys(transaction)
    candidates = [key for key in signers.keys if key not in approvers]
    return Approvals(
        described.decoded(transaction),
        [format_address(key) for key in approvers if key in (*signers.keys, *new)],
        max(0, signers.need - len(signers.keys) + len(candidates)),
        [*map(format_address, candidates)],
        [format_address(key) for key in new if key not in approvers],
        [format_address(key) for key in approvers if key not in (*signers.keys, *new)],
    )


def check_is_genuine(transaction: Transaction, chain_id: bytes) -> None:
    """Raises `BadInput` if it is for another chain, or has a bad signature."""
    if transaction.chain_id != chain_id:
        raise BadInput("This transaction is for another chain.", code="wrong_chain")
    if not has_good_signature(transaction):
        raise BadInput("A signature in this transaction is not valid.", code="bad_signature")


async def briefing_for(
    chain: BoundChain, transaction: Transaction, deadline: Deadline
) -> wire.Briefing:
    """Returns a briefing on a transaction's account. Raises `BadInput` if it can never be sent."""
    check_is_genuine(transaction, chain.id)
    now = await deadline.retry(lambda: briefing_on(chain, instruction_in(transaction)))
    if now.time_ms > transaction.expires_ms:
        ended = format_time(transaction.expires_ms)
        raise BadInput(f"This transaction expired at {ended}. Sign it anew.", code="expired")
    return now


async def approve(
    chain: BoundChain,
    transaction: Transaction,
    keys: Keys,
    replaced: Collection[bytes],
    deadline: Deadline,
) -> Transaction:
    """Returns the transaction with the approval of each of `keys` that counts.

    A `replaced` key approves only while it is a signer, and never agrees to become one.
    """
    now = await briefing_for(chain, transaction, deadline)
    _check_is_not_void(transaction, now)
    check_is_allowed(chain, instruction_in(transaction), now)
    signers = signers_in(now, transaction.sender)
    gaining = gaining_keys(transaction.body, signers)
    await check_none_is_replaced(chain, gaining, keys, deadline)
    allowed = {*signers.keys, *new_keys(transaction)}
    ours = [key for key in keys if key in (signers.keys if key in replaced else allowed)]
    if not ours:
        account = chain.names.name(format_address(transaction.sender))
        if allowed.intersection(replaced):
            raise NotAuthorized(
                "This would make a signer of a key that you have replaced. Have it signed anew, "
                "with your present key."
            )
        raise NotAuthorized(f"This key does not sign for {account}, so it cannot approve this.")
    purpose = f"approve {transaction.hash.hex()[:12]}"
    # The approval of a key that has since been replaced would spoil all the others.
    stale = transaction.approvers.keys() - allowed
    approved = approved_by([keys[key](purpose) for key in ours], transaction, dropping=stale)
    await put_on_record(chain.journal, [approved], in_file=True, time_ms=earliest_ms(now))
    return approved


def _check_is_not_void(transaction: Transaction, now: wire.Briefing) -> None:
    """Raises `BadInput` if its nonce or its effect key is used, so that no approval can help."""
    payment = instruction_in(transaction)
    if payment.key and not payment.hold_name and payment.effect_in(now):
        raise BadInput(
            f"Nothing was approved. The effect key {payment.key} has been used, perhaps by this "
            "very transaction. Look that payment up before you sign it under another key.",
            code="void",
        )
    if transaction.nonce < (payment.nonce_in(now) if transaction.nonce_key else now.nonce):
        raise BadInput(
            "Nothing was approved. This transaction's nonce has been used, by it or by another. "
            "Look it up by its hash, and have it signed anew if it is still wanted.",
            code="void",
        )
