"""Whether a key can be removed without losing anything."""

from contextlib import aclosing

from chain.address import format_address
from chain.display import counted
from wallet.delivery.outbox import outbox_of
from wallet.delivery.review import queued
from wallet.errors import BadInput
from wallet.trust.bound_chain import BoundChain


async def check_is_unused(chain: BoundChain, name: str, address: str) -> None:
    """Raises `BadInput` with the code `key_in_use`, or whatever keeps the node from answering."""
    await chain.audit()
    account, fee_account = await chain.api.account(address), chain.genesis.fee_account
    reasons = []
    if int(account.balance):
        reasons.append(f"its balance is {chain.coins(account.balance):f}")
    if int(account.held):
        reasons.append(f"it has placed holds of {chain.coins(account.held):f}")
    async with aclosing(chain.api.holds(address, "payee", limit=1)) as holds:
        if await anext(holds, None):
            reasons.append("a hold for it is not settled")
    if account.next_nonce != account.nonce:
        reasons.append("a transaction of its own is on its way")
    if fee_account and format_address(fee_account) == address:
        reasons.append("every fee is paid to it, for ever")
    if waiting := [each for each in queued(outbox_of(chain)) if each.sender == address]:
        reasons.append(f"it has {counted(len(waiting), 'payment')} to review")
    pinned = (path for path in (chain.home / "pins").glob("*") if path.is_dir())
    if others := [path for path in pinned if path.name != chain.id.hex()]:
        reasons.append(
            f"this home also knows {counted(len(others), 'other ledger')}, where it may have funds"
        )
    if reasons:
        raise BadInput(
            f"The key {name} was kept: {', and '.join(reasons)}. Without it, only its recovery "
            "phrase can ever spend from that account.",
            code="key_in_use",
        )
