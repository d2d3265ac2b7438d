"""Checks that a signing key can be removed without losing funds."""

from contextlib import aclosing

from chain.address import format_address, parse_address
from chain.text.display import counted, cut_short
from chain.transaction import Signers
from wallet.errors import BadInput, Refused, is_forbidden
from wallet.journal.on_disk import all_journals
from wallet.journal.records import PIN
from wallet.review import lost_changes
from wallet.review.queue import queued, refresh
from wallet.trust.bound_chain import BoundChain


async def check_is_unused(chain: BoundChain, name: str, address: str, key: str) -> None:
    """Raises `BadInput` with the code `key_in_use` if the key may still be needed."""
    await chain.audit()
    await refresh(chain)
    reasons = []
    if accounts := [chain.names.name(each) async for each in chain.api.signs_for(key)]:
        reasons.append(f"it signs for {', '.join(cut_short(accounts, 5))}")
    if awaited := [chain.names.name(each) for each in await _may_come_to_sign_for(chain, key)]:
        listed = ", ".join(cut_short(awaited, 5))
        reasons.append(f"it has approved a change that would make it a signer of {listed}")
    reasons += await _funds_of(chain, key)
    if await _has_pending_transaction(chain, address):
        reasons.append("a transaction of its own is on its way")
    if waiting := [each for each in queued(chain.journal) if each.instruction.sender == address]:
        reasons.append(f"it has {counted(len(waiting), 'payment')} to review")
    journals = (
        each for each in all_journals(chain.home, chain.runtime) if each.chain_id != chain.id
    )
    heads = ([line.kind for line, *_ in journal.head().values()] for journal in journals)
    if others := [kinds for kinds in heads if PIN in kinds]:
        reasons.append(
            f"this home also knows {counted(len(others), 'other ledger')}, where it may have funds"
        )
    if reasons:
        raise BadInput(
            f"The key {name} was kept: {', and '.join(reasons)}. Without it, only its recovery "
            "phrase can ever spend from that account.",
            code="key_in_use",
        )


async def _may_come_to_sign_for(chain: BoundChain, key: str) -> list[str]:
    """Returns the accounts that have not changed their signers since this key agreed to be one."""
    lines, accounts = [*chain.journal.scan(*lost_changes.LINES_ON_CHANGES)], []
    now_ms = (await chain.api.moment()).time_ms  # Of the newest final block.
    for account, own in lost_changes.changes_by_account(chain.journal, lines).items():
        agreed = [each for each in own if _may_bring_in(each, parse_address(key), now_ms)]
        if agreed:
            on_the_ledger = await lost_changes.changes_on_the_ledger(chain, account)
            accounts += [] if lost_changes.since(on_the_ledger, agreed[-1].place) else [account]
    return accounts


def _may_bring_in(change: lost_changes.Change, key: bytes, now_ms: int) -> bool:
    body = change.instruction.body
    is_given_up = change.is_made and change.is_ruled_out  # No signed file of it is left.
    is_alive = change.expires_ms >= now_ms and not is_given_up
    return isinstance(body, Signers) and key in body.keys and is_alive


async def _funds_of(chain: BoundChain, key: str) -> list[str]:
    """Returns the coins that a key's own account has or may get, each in a few words."""
    own, fee_account = await chain.api.signers(key), chain.genesis.fee_account
    if own.signers:  # The account has chosen its signers, with or without this key.
        return []
    reasons = []
    if fee_account and format_address(fee_account) == key:
        reasons.append("every fee is paid to it, for ever")
    if own.is_unused:
        return reasons
    account = await chain.api.account(key)
    if int(account.balance):
        reasons.append(f"its balance is {chain.coins(account.balance):f}")
    if int(account.held):
        reasons.append(f"it has placed holds of {chain.coins(account.held):f}")
    async with aclosing(chain.api.holds(account.address, "payee", limit=1)) as holds:
        if await anext(holds, None):
            reasons.append("a hold for it is not settled")
    return reasons


async def _has_pending_transaction(chain: BoundChain, address: str) -> bool:
    try:
        return bool((await chain.api.account(address)).pending)
    except Refused as refusal:
        # A limited token cannot read a spare key's account. If that is unused, nothing is at stake.
        if is_forbidden(refusal) and (await chain.api.signers(address)).is_unused:
            return False
        raise
