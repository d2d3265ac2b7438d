"""Pays back what an account received: at most that much, and once."""

from collections.abc import Sequence

from chain import wire
from chain.address import format_address, parse_address
from chain.moves import Move, owner_of, payments_of
from chain.outcome import Outcome
from chain.refunds import is_refund_key, refund_key
from chain.transaction import Hold, Transaction, Transfer
from wallet.coins import Coins
from wallet.delivery.payment import Payment, key_of
from wallet.errors import BadInput, NotKnownYet
from wallet.orders.preparing import Order, prepare_transfer
from wallet.remote.deadline import Deadline
from wallet.remote.waiting import settled_receipt
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import proved_receipt_file


async def prepare_refund(
    chain: BoundChain,
    sender: bytes,
    text: str,
    amount: Coins | None,
    memo: str | None,
    deadline: Deadline,
) -> Payment:
    """`text` is the hash of the payment, or of a repeat of it. The payment is proved first."""
    told = await _final(chain, text, deadline)
    if told.outcome == Outcome.ALREADY_APPLIED and told.original:
        told = await _final(chain, told.original, deadline)
    if told.outcome != Outcome.OK:
        raise BadInput(
            f"That transaction failed ({told.outcome or told.reason}), so it paid nothing."
        )
    _, proved = await deadline.retry(lambda: proved_receipt_file(chain, told))
    paid = _received(chain, proved.transaction, sender)
    if amount is not None and chain.units(amount) > paid.amount:
        raise BadInput(
            f"That payment brought this account only {chain.coins(paid.amount):f}.",
            code="over_refund",
        )
    payer, coins = owner_of(paid.source), chain.coins(paid.amount) if amount is None else amount
    key = refund_key(payer, key_of(proved.transaction.body), proved.transaction.hash)
    memo = f"refund of {told.hash[:12]}" if memo is None else memo
    return prepare_transfer(chain, sender, Order(format_address(payer), coins, memo, key))


async def lacking_their_originals(chain: BoundChain, payments: Sequence[Payment]) -> list[Payment]:
    """Among one sender's payments, the refunds of more than the ledger shows that it received."""
    refunds = {each.key: each for each in payments if is_refund_key(each.key)}
    owed = {
        key: each.body.amount for key, each in refunds.items() if isinstance(each.body, Transfer)
    }
    if owed:
        async for entry in chain.api.history(address := payments[0].sender):
            if entry.outcome == Outcome.OK and entry.to == address:
                key = refund_key(
                    parse_address(entry.sender), entry.key or "", bytes.fromhex(entry.hash)
                )
                if key in owed and owed[key] <= int(entry.amount or 0):
                    del owed[key]
    return [refunds[key] for key in owed]


async def _final(chain: BoundChain, text: str, deadline: Deadline) -> wire.Receipt:
    try:
        return await settled_receipt(chain.api, text, deadline)
    except NotKnownYet as doubt:
        raise BadInput(f"Nothing was refunded. {doubt}", code=doubt.code) from None


def _received(chain: BoundChain, original: Transaction, public: bytes) -> Move:
    for paid in payments_of(original):
        if paid.target == public != paid.source:
            return paid
    is_hold = isinstance(original.body, Hold)
    hint = " To refund what was taken from a hold, name its settle." if is_hold else ""
    name = chain.names.name(format_address(public))
    raise BadInput(f"That transaction is no payment from someone else to {name}.{hint}")
