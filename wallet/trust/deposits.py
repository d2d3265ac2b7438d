"""Proves a page of deposits, since a service credits real money on their word.

No proof can show that the node has left none out.
"""

from collections.abc import Sequence

from chain.address import parse_address
from chain.api import wire
from chain.api.cursors import POSITIONS_PER_BLOCK, cursor_at
from chain.api.described import format_place
from chain.moves import payments_of
from chain.outcome import Outcome
from chain.state import HoldName
from chain.transaction import Debit, Settle
from wallet.errors import CheckFailed
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import Claim, Included, claims_of, prove


async def prove_deposits(
    chain: BoundChain, address: str, after: str, entries: Sequence[wire.Entry]
) -> None:
    """Raises `CheckFailed` unless each entry is a final payment to `address`, just as it says.

    Each must also come later in the chain than the one before it, and the first later than the
    cursor `after`, so that none is credited twice. A dev chain is trusted without proof.
    """
    if chain.genesis.dev or not entries:
        return
    included = await prove(chain, [*map(_claim_of_success, entries)])
    hold_memos = await _proved_hold_memos(chain, address, [*included.values()])
    payee, previous = parse_address(address), int(str(after).partition("-")[0])
    for entry in entries:
        proved = included[entry.hash]
        if _terms_of(entry) != _proved_terms(proved, payee, hold_memos):
            raise _false(entry, "it is not the payment that the transaction made to this account")
        position = proved.block.header.height * POSITIONS_PER_BLOCK + proved.index
        if entry.cursor != cursor_at(position, proved.block.hash):
            raise _false(entry, "its cursor is not its place in the chain")
        if position <= previous:
            raise _false(entry, "it is repeated, or out of order")
        previous = position


def _claim_of_success(entry: wire.Entry) -> Claim:
    receipt = wire.Receipt(
        hash=entry.hash,
        state="final",
        height=entry.height,
        time_ms=entry.time_ms,
        outcome=Outcome.OK.value,
    )
    return Claim(receipt)


async def _proved_hold_memos(
    chain: BoundChain, address: str, included: Sequence[Included]
) -> dict[HoldName, str]:
    """Returns the memo of each hold that these transactions settle. A settle has none itself."""
    bodies = (each.transaction.body for each in included)
    holds = [HoldName(body.payer, body.key) for body in bodies if isinstance(body, Settle)]
    if not holds:
        return {}
    briefing = await chain.api.briefing(address, holds=map(format_place, holds))
    chain.check_id(briefing.chain_id)
    claims, memos = [], {}
    for hold in holds:
        effect = briefing.holds.get(format_place(hold))
        if not effect or effect.key != hold.key:
            raise CheckFailed("The node does not show the hold from which a deposit was taken.")
        claims.append(claims_of(chain, format_place(hold.payer), effect)[0])
        memos[hold] = effect.memo or ""
    await prove(chain, claims)
    return memos


def _terms_of(entry: wire.Entry) -> tuple[str, int, str, str]:
    return entry.sender, int(entry.amount or 0), entry.key or "", entry.memo or ""


def _proved_terms(
    proved: Included, payee: bytes, hold_memos: dict[HoldName, str]
) -> tuple[str, int, str, str] | None:
    """Returns the payer, amount, key and memo of what someone else paid `payee`, if anything."""
    body = proved.transaction.body
    if isinstance(body, Settle):
        memo = hold_memos[HoldName(body.payer, body.key)]
    elif isinstance(body, Debit):
        memo = body.memo
    else:
        return None
    for paid in payments_of(proved.transaction):
        if paid.target == payee != paid.source:
            return format_place(paid.source), paid.amount, body.key, memo
    return None


def _false(entry: wire.Entry, why: str) -> CheckFailed:
    return CheckFailed(f"The node's deposit {entry.hash} is false: {why}.")
