"""Converts between coins, which the library takes and returns, and the chain's base units."""

from decimal import Context, Decimal
from functools import lru_cache

from chain.amounts import format_coins, parse_coins, parse_payable
from chain.encoding import Malformed
from wallet.errors import BadInput, quoted

Coins = Decimal | int | str

_LARGEST_EXPONENT = 40
_EXACT = Context(prec=_LARGEST_EXPONENT)


def to_units(amount: Coins, decimals: int, may_be_zero: bool = False) -> int:
    """Returns an amount in base units. Raises `BadInput` if it is invalid or needs rounding."""
    if isinstance(amount, bool) or not isinstance(amount, Coins):
        raise BadInput(
            f"An amount is a Decimal, an int or text such as '1.5', and not a "
            f"{type(amount).__name__}, which cannot hold it exactly."
        )
    if not isinstance(amount, str):
        exact = Decimal(amount)
        amount = f"{exact:f}" if abs(exact.adjusted()) < _LARGEST_EXPONENT else f"{exact:.0e}"
    try:
        return (parse_coins if may_be_zero else parse_payable)(amount.strip(), decimals)
    except Malformed as error:
        raise BadInput(f"The amount {quoted(amount)} cannot be used: {error}.") from None


def exact_sum(one: Decimal, other: Decimal) -> Decimal:
    """Returns the exact sum, whatever precision the caller's decimal context has."""
    total = _EXACT.add(one, other)
    return total.normalize(_EXACT) if one and other else total


@lru_cache(maxsize=64)  # Every receipt has a fee, and a chain has only a few.
def to_coins(units: int | str, decimals: int) -> Decimal:
    return Decimal(format_coins(int(units), decimals))
