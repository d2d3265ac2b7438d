"""Checks a caller's order, and turns it into an `Instruction`. Nothing here signs or sends."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from chain.encoding import Malformed
from chain.transaction import (
    MAX_TTL_MS,
    Fence,
    Hold,
    Leg,
    Settle,
    Split,
    Transfer,
    check_fits,
    check_text,
    is_repeat,
)
from wallet.coins import Coins, to_units
from wallet.errors import BadInput, KeyInUse, checking
from wallet.home.names import Names
from wallet.remote.deadline import Deadline
from wallet.remote.runtime import Runtime
from wallet.send import recorded
from wallet.send.instruction import Instruction, instruction_for
from wallet.trust.bound_chain import BoundChain

Legs = Mapping[str, Coins] | Iterable[tuple[str, Coins]]


class Order(Struct, frozen=True):
    """One payment to make. Name a `key` of your own to make repeating it safe."""

    to: str
    amount: Coins
    memo: str = ""
    key: str | None = None
    fence: Fence | None = None


def list_of(orders: Iterable[Order]) -> list[Order]:
    """Returns the orders as a list. Raises `BadInput` if they are not all `Order`s."""
    found = list(orders) if isinstance(orders, Iterable) else None
    if found is None or not all(isinstance(each, Order) for each in found):
        raise BadInput("A batch is a list with an `Order` for each payment.")
    return found


def pairs_of(legs: Legs) -> list[tuple[str, Coins]]:
    legs = legs.items() if isinstance(legs, Mapping) else legs
    pairs = list(legs) if isinstance(legs, Iterable) else None
    if pairs is None or not all(isinstance(at, tuple | list) and len(at) == 2 for at in pairs):
        raise BadInput("A split's legs are a mapping from each recipient to an amount.")
    return pairs


def prepare_transfer(chain: BoundChain, sender: bytes, order: Order) -> Instruction:
    """Returns the instruction for an order. It needs no signing key, and so no password."""
    body = transfer_of(order, chain.names, chain.genesis.decimals, chain.runtime)
    return instruction_for(chain.id, sender, body, is_key_new=order.key is None)


def transfer_of(order: Order, names: Names, decimals: int, runtime: Runtime) -> Transfer:
    """Returns an order as a transfer, with a new effect key if it has none. Raises `BadInput`."""
    to, amount = names.recipient(order.to), to_units(order.amount, decimals)
    key = runtime.unique_name() if order.key is None else order.key
    with checking("The payment"):
        _check_terms(key, order.fence)
        return Transfer(to, amount, order.memo, key, order.fence)


def prepare_split(
    chain: BoundChain,
    sender: bytes,
    pairs: Sequence[tuple[str, Coins]],
    memo: str,
    key: str | None,
    fence: Fence | None,
) -> Instruction:
    name = chain.runtime.unique_name() if key is None else key
    with checking("The split"):
        shares = tuple(Leg(chain.names.recipient(to), chain.units(coins)) for to, coins in pairs)
        _check_terms(name, fence)
        check_fits(body := Split(shares, memo, name, fence))
    return instruction_for(chain.id, sender, body, is_key_new=key is None)


def prepare_hold(chain: BoundChain, sender: bytes, order: Order, ttl: float) -> Instruction:
    to, amount = chain.names.recipient(order.to), chain.units(order.amount)
    with checking("The hold"):
        if order.key is None:
            raise Malformed("it needs a key, by which it is settled")
        _check_terms(order.key, order.fence)
        body = Hold(to, amount, order.memo, order.key, order.fence, ttl_ms_of(ttl, "hold"))
    return instruction_for(chain.id, sender, body)


def prepare_settle(
    chain: BoundChain, sender: bytes, payer: str, key: str, amount: Coins
) -> Instruction:
    units = to_units(amount, chain.genesis.decimals, may_be_zero=True)
    with checking("The settle"):
        return instruction_for(chain.id, sender, Settle(chain.names.public(payer), key, units))


def _check_terms(key: str, fence: Fence | None) -> None:
    check_text("key", key)
    if not isinstance(fence, Fence | None):
        raise Malformed("a fence is a Fence, such as a lease's `fence`")


async def check_keys(
    chain: BoundChain, payments: Sequence[Instruction], deadline: Deadline
) -> None:
    """Raises `BadInput` for an effect key that is missing, repeated or untidy.

    An untidy key has outer spaces or control characters, so it looks like another key but would pay
    separately. One that has already been used is still accepted.
    """
    if chain.is_stateless and any(each.is_key_new for each in payments):
        raise BadInput(
            "A stateless client needs a `key` for every payment. It keeps no record, so only a key "
            "of yours makes it safe to try again after a crash."
        )
    firsts: dict[str, Instruction] = {}
    untidy = []
    for payment in payments:
        if (first := firsts.setdefault(payment.id, payment)) is not payment:
            raise (BadInput if is_repeat(first.body, payment.body) else KeyInUse)(
                f"Two orders have the same key, {payment.key}, so only one of them could pay."
            )
        if is_untidy(payment.key) and not payment.hold_name:
            untidy.append(payment)
    if untidy:
        keys = [payment.key for payment in untidy]
        taken = await deadline.retry(lambda: chain.api.effects(untidy[0].sender, keys))
        for payment in untidy:
            if payment.key not in taken and not recorded.find(chain.journal, payment.id):
                raise untidy_key(payment.key)


def is_untidy(key: str) -> bool:
    has_controls = not key.isprintable() and any(
        unicodedata.category(each) in ("Cc", "Cf", "Zl", "Zp") for each in key
    )
    return key != key.strip() or has_controls


def untidy_key(key: str) -> BadInput:
    return BadInput(
        f"The key {key!r} has spaces at its ends or control characters in it, so it would pay "
        "apart from the key that it looks like. Take those out."
    )


async def prepare_all(chain: BoundChain, sender: bytes, order: Order) -> Instruction:
    """Returns a transfer of the whole balance less the fee. The order's amount is ignored.

    If its key was used for this recipient before, the amount is the same as it was then.
    """
    payment = prepare_transfer(chain, sender, replace(order, amount=chain.coins(1)))
    earlier = None if payment.is_key_new else recorded.find(chain.journal, payment.id)
    briefing = await chain.briefing(payment.sender, keys=[payment.key])
    # With nothing to send, ask for one unit, so that preflight reports the lack of funds.
    units = max(1, int(briefing.balance) - chain.genesis.fee(Transfer.kind))
    if (effect := payment.effect_in(briefing)) and effect.state == "paid" and effect.amount:
        units = int(effect.amount)
    elif earlier and isinstance(body := earlier.instruction.body, Transfer):
        units = body.amount if body.to == chain.names.recipient(order.to) else units
    return replace(payment, body=replace(payment.body, amount=units), is_all=True)


def ttl_ms_of(seconds: float, what: str = "lease") -> int:
    is_number = isinstance(seconds, int | float | Decimal)
    if not (is_number and 0.001 <= float(seconds) <= MAX_TTL_MS / 1000):
        raise BadInput(f"A {what} lasts from a millisecond to 30 days, given in seconds.")
    return round(seconds * 1000)
