"""The results `Receipt` and `Holding`, and the offline check of a receipt file."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from chain.address import format_address, parse_address
from chain.api.described import decoded, format_place
from chain.identity import Identity
from chain.moves import payments_of
from chain.outcome import Outcome, in_plain_words
from chain.proofs.receipts import BadProof, OtherValidator, ProvedTransaction, check_receipt
from wallet.coins import Coins, to_coins, to_units
from wallet.errors import BadInput, CheckFailed, checking
from wallet.home.saved import parse_chain_id


class Receipt(Struct, frozen=True):
    """A payment that is paid. After `wait=False` it is only accepted, and has no outcome yet.

    `sender` paid each of `legs`. A split has no `to`, and its `amount` is their sum. For a settle,
    `sender` is the hold's payer and `amount` what was taken.
    """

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
    already_paid: bool = False  # An earlier call had already paid this effect key.
    kind: str = "transfer"
    legs: Mapping[str, Decimal] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.hash)


class Holding(Struct, frozen=True):
    """Coins that are reserved for a payee, who can take them only while `state` is "live".

    A hold is not a payment. It is "pending" after `wait=False`. An "expired" hold can be returned
    by settling it for 0.
    """

    hash: str
    key: str
    payer: str
    payee: str
    held: Decimal
    memo: str
    state: Literal["pending", "live", "expired", "settled"]
    end_ms: int | None
    height: int | None
    time_ms: int | None
    taken: Decimal | None = None  # Once it is settled.
    already_placed: bool = False  # An earlier call had already placed it.


def verify_receipt(
    data: bytes, chain_id: str | bytes, *, to: str | None = None, amount: Coins | None = None
) -> Receipt:
    """Returns the payment that a receipt file proves, or raises `CheckFailed`.

    It needs no node. If you give the address `to` or an `amount`, the payment must match exactly.
    If the validator's key has been replaced, `chain_id` must be the full `CHAIN_ID.KEY`: a bare id
    means the key in genesis, even if that has leaked.
    """
    proved = open_receipt(data, chain_id)
    if proved.outcome is not Outcome.OK:
        words = in_plain_words(proved.outcome)
        raise CheckFailed(
            f"The receipt is true, but shows no payment. {words}", code=proved.outcome
        )
    fields, decimals = decoded(proved.transaction), proved.genesis.decimals
    if not (payments := payments_of(proved.transaction)):
        what = "a settle of 0" if fields.taken else f"a transaction of the kind {fields.kind}"
        raise CheckFailed(
            f"The receipt is true, but shows {what}, which pays nobody.", code="no_payment"
        )
    legs = {format_place(each.target): to_coins(each.amount, decimals) for each in payments}
    receipt = Receipt(
        hash=fields.hash,
        key=fields.key or "",
        sender=format_place(payments[0].source),
        to="" if fields.legs else next(iter(legs)),
        amount=to_coins(sum(each.amount for each in payments), decimals),
        memo=fields.memo or "",
        state="final",
        outcome=proved.outcome.value,
        height=proved.block.header.height,
        time_ms=proved.block.header.time_ms,
        fee=to_coins(proved.fee, decimals),
        kind=fields.kind,
        legs=legs,
    )
    if mismatch := mismatch_of(receipt, to, amount, decimals):
        raise CheckFailed(
            f"The receipt is true, but of another payment. {mismatch}", code="other_payment"
        )
    return receipt


def mismatch_of(
    receipt: Receipt,
    to: str | None,
    amount: Coins | None,
    decimals: int,
    name: Callable[[str], str] = str,
) -> str | None:
    """Returns what was paid, in words, or None if it matches. A split is judged by `to`'s leg."""
    with checking("The recipient"):
        paid = receipt.amount if to is None else receipt.legs.get(format_address(parse_address(to)))
    if paid and (amount is None or paid == to_coins(to_units(amount, decimals), decimals)):
        return None
    legs = ", ".join(f"{coins:f} to {name(address)}" for address, coins in receipt.legs.items())
    return f"{name(receipt.sender)} paid {legs}."


def open_receipt(data: bytes, chain_id: str | bytes) -> ProvedTransaction:
    """Returns the transaction that a receipt file proves, or raises `CheckFailed`.

    Unlike `verify_receipt`, it accepts any kind of transaction, and a failed one too.
    """
    trusted = parse_chain_id(chain_id) if isinstance(chain_id, str) else Identity(chain_id)
    try:
        return check_receipt(data, trusted.chain_id, trusted.validator)
    except OtherValidator as error:
        raise CheckFailed(f"The receipt is not valid: {error}.", code="other_validator") from None
    except BadProof as error:
        raise CheckFailed(f"The receipt is not valid: {error}.") from None


def parse_hash(text: str) -> bytes:
    digits = str(text).strip().lower().removeprefix("0x")
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise BadInput("A hash or a chain id is 64 hex digits. Copy the whole of it.")
    return bytes.fromhex(digits)
