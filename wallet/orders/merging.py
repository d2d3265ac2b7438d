"""Merges the approvals of several copies of one transaction, which officers signed apart."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from chain.address import format_address
from chain.authority import new_keys
from chain.transaction import Approval, Signers, Transaction, approved_by, has_good_signature
from wallet.remote.deadline import Deadline
from wallet.send.authority import signers_in
from wallet.trust.bound_chain import BoundChain


async def merge_copies(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline
) -> tuple[list[Transaction], list[int]]:
    """Returns the transactions to send and, for each one given, its index among those.

    Copies that differ in their approvals become one, in the place of the first. A copy with a bad
    signature stays apart, so that it cannot spoil the others.
    """
    merged: dict[bytes, Transaction] = {}
    for copies in _copies_among(transactions, chain.id):
        sender = copies[0].sender
        now = await deadline.retry(partial(chain.briefing, format_address(sender)))
        whole = _merged(copies, signers_in(now, sender))
        merged |= {each.raw: whole for each in copies}
    to_send, indexes, first_index = list[Transaction](), list[int](), dict[bytes, int]()
    for each in transactions:
        index = len(to_send)
        if each.raw in merged:
            index = first_index.setdefault(each.hash, index)
        if index == len(to_send):
            to_send.append(merged.get(each.raw, each))
        indexes.append(index)
    return to_send, indexes


def _copies_among(transactions: Sequence[Transaction], chain_id: bytes) -> list[list[Transaction]]:
    by_hash = defaultdict[bytes, dict[bytes, Transaction]](dict)
    for each in transactions:
        if each.chain_id == chain_id:
            by_hash[each.hash][each.raw] = each
    several = (copies.values() for copies in by_hash.values() if len(copies) > 1)
    good = ([*filter(has_good_signature, copies)] for copies in several)
    return [copies for copies in good if len(copies) > 1]


def _merged(copies: Sequence[Transaction], signers: Signers) -> Transaction:
    """Returns one with every approval that counts. Any other would make the node refuse it."""
    first = copies[0]
    allowed = {*signers.keys, *new_keys(first)}
    signatures = {key: each for copy in copies for key, each in copy.approvers.items()}
    kept = tuple(Approval(key, each) for key, each in signatures.items() if key in allowed)
    return approved_by([], replace(first, approvals=kept)) if kept else first
