import pytest
from hypothesis import given
from hypothesis import strategies as st

from chain.amounts import format_coins, parse_coins, parse_payable
from chain.encoding import MAX_UINT, Malformed


@given(st.integers(0, MAX_UINT), st.integers(0, 18))
def test_amounts_are_exact(units, decimals):
    assert parse_coins(format_coins(units, decimals), decimals) == units


@pytest.mark.parametrize(
    "text",
    [
        "",
        ".",
        "0",
        "0.00",
        "-1",
        "+1",
        "1e3",
        "1,5",
        "1_000",
        "nan",
        "\u0661",
        "0.001",
        "1 ",
        "9" * 18,
    ],
)
def test_only_a_plain_positive_decimal_within_the_precision_is_payable(text):
    with pytest.raises(Malformed):
        parse_payable(text, decimals=2)
