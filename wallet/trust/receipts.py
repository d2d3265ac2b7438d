"""What a program holds after paying, and how anyone checks a receipt file."""

from decimal import Decimal

from msgspec import Struct

from chain.address import format_address
from chain.outcome import Outcome, in_plain_words
from chain.proofs import BadProof, ProvedTransaction, check_receipt
from chain.transaction import KINDS, Transfer
from wallet.coins import to_coins
from wallet.errors import BadInput, CheckFailed


class Receipt(Struct, frozen=True):
    """Of a payment that is paid. After `wait=False` it is only accepted, with no outcome yet."""

    hash: str
    key: str
    sender: str
    to: str
    amount: Decimal
    memo: str
    state: str
    outcome: str | None
    height: int | None
    time_ms: int | None
    fee: Decimal | None
    already_paid: bool = False  # The key had paid before this call took it up.


def verify_receipt(data: bytes, chain_id: str | bytes) -> Receipt:
    """Needs no node. Raises `CheckFailed` unless the file proves a transfer that paid."""
    proved = open_receipt(data, chain_id)
    transaction, body, decimals = (
        proved.transaction,
        proved.transaction.body,
        proved.genesis.decimals,
    )
    if proved.outcome is not Outcome.OK:
        words = in_plain_words(proved.outcome)
        raise CheckFailed(
            f"The receipt is true, but shows no payment. {words}", code=proved.outcome
        )
    if not isinstance(body, Transfer):
        raise CheckFailed(f"The receipt is true, but its kind is {KINDS[body.kind]}, not transfer.")
    return Receipt(
        hash=transaction.hash.hex(),
        key=body.key,
        sender=format_address(transaction.sender),
        to=format_address(body.to),
        amount=to_coins(body.amount, decimals),
        memo=body.memo,
        state="final",
        outcome=proved.outcome.value,
        height=proved.block.header.height,
        time_ms=proved.block.header.time_ms,
        fee=to_coins(proved.fee, decimals),
    )


def open_receipt(data: bytes, chain_id: str | bytes) -> ProvedTransaction:
    """Of any kind and any permanent outcome."""
    try:
        return check_receipt(data, parse_hash(chain_id) if isinstance(chain_id, str) else chain_id)
    except BadProof as error:
        raise CheckFailed(f"The receipt is not valid: {error}.") from None


def parse_hash(text: str) -> bytes:
    digits = text.strip().lower().removeprefix("0x")
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise BadInput("A hash or a chain id is 64 hex digits. Copy the whole of it.")
    return bytes.fromhex(digits)
