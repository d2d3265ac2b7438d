"""Pays back what an account received: at most that much, and once."""

from hashlib import sha256

from chain import wire
from chain.address import format_address
from chain.encoding import encode
from chain.moves import Move, owner_of, payments_of
from chain.outcome import Outcome
from chain.transaction import Hold, Transaction
from wallet.coins import Coins
from wallet.delivery.errand import REFUND_PREFIX, Errand, key_of
from wallet.delivery.paying import Order, prepare
from wallet.errors import BadInput, NotKnownYet
from wallet.remote.patience import Patience
from wallet.remote.waiting import settled_receipt
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import proved_receipt_file


def refund_key(payer: bytes, original: Transaction) -> str:
    """It outlives a restore, after which a payment is made again under its key with a new hash."""
    named = encode([payer, key_of(original.body) or original.hash])
    return REFUND_PREFIX + sha256(named).hexdigest()[:32]


async def prepare_refund(
    chain: BoundChain,
    sender: bytes,
    text: str,
    amount: Coins | None,
    memo: str | None,
    patience: Patience,
) -> Errand:
    """`text` is the hash of the payment, or of a repeat of it. The payment is proved first."""
    told = await _final(chain, text, patience)
    if told.outcome == Outcome.ALREADY_APPLIED and told.original:
        told = await _final(chain, told.original, patience)
    if told.outcome != Outcome.OK:
        raise BadInput(
            f"That transaction failed ({told.outcome or told.reason}), so it paid nothing."
        )
    _, proved = await patience.retry(lambda: proved_receipt_file(chain, told))
    paid = _received(chain, proved.transaction, sender)
    if amount is not None and chain.units(amount) > paid.amount:
        raise BadInput(
            f"That payment brought this account only {chain.coins(paid.amount):f}.",
            code="over_refund",
        )
    payer, coins = owner_of(paid.source), chain.coins(paid.amount) if amount is None else amount
    memo = f"refund of {told.hash[:12]}" if memo is None else memo
    return prepare(
        chain,
        sender,
        Order(format_address(payer), coins, memo, refund_key(payer, proved.transaction)),
    )


async def _final(chain: BoundChain, text: str, patience: Patience) -> wire.Receipt:
    try:
        return await settled_receipt(chain.api, text, patience)
    except NotKnownYet as doubt:
        raise BadInput(f"Nothing was refunded. {doubt}", code=doubt.code) from None


def _received(chain: BoundChain, original: Transaction, public: bytes) -> Move:
    for paid in payments_of(original):
        if paid.target == public != paid.source:
            return paid
    hint = " To refund what was taken from a hold, name its settle." * isinstance(
        original.body, Hold
    )
    name = chain.names.name(format_address(public))
    raise BadInput(f"That transaction is no payment from someone else to {name}.{hint}")
