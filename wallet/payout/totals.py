"""Recognises a last row of totals, which pays nothing and must equal the sum of the others."""

import re
from contextlib import suppress

from chain.amounts import format_coins, parse_coins
from chain.encoding import Malformed
from wallet.payout.amounts import AmountReader, UnsettledMark, readings
from wallet.tables.table import title_words

_TOTAL = (
    "(sub|grand)?totals?|sum|summe|(ins)?gesamt(summe|betrag)?|total[et]|totaal|totaux|somme"
    "|summ?a|soma|razem|celkem|yhteensä|toplam|итого|всего|合计|总计|合計|합계"
)
_MONTH = (
    "(jan|febr)uary|march|april|may|june|july|august|(septem|octo|novem|decem)ber"
    "|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|q[1-4]"
)
# Only certain words may follow, since "Total Energies" may be a mistyped contact.
_LABEL = re.compile(
    rf"(\w+ ){{0,2}}({_TOTAL})"
    r"( (amount|net|gross|paid|payout|payroll|payments?|payable|wages|salar(y|ies)|lull|coins"
    rf"|g[eé]n[eé]rale?|geral|{_MONTH}|pay|due|usd|eur|gbp|chf))*"
    r"( (for|of|to|\d+)( .*)?)?"
)
_LONGEST_LABEL = 60


def is_total_label(cell: str) -> bool:
    """Returns whether the cell says something like `Total`, `Grand total:` or `Sum for May`."""
    return len(cell) <= _LONGEST_LABEL and bool(_LABEL.fullmatch(title_words(cell)))


def check_total(
    text: str, is_number_cell: bool, rows_sum: int, amounts: AmountReader, decimals: int
) -> None:
    """Raises `Malformed` unless the text is an amount that equals `rows_sum` base units."""
    stated = []
    try:
        stated.append(amounts.units(text, is_number_cell))
    except UnsettledMark:  # A total pays nothing, so either of its readings may agree.
        for reading in readings(text).values():
            with suppress(Malformed):
                stated.append(parse_coins(reading, decimals))
    if rows_sum not in stated:
        raise Malformed(
            f"the rows above it add up to {format_coins(rows_sum, decimals)}; "
            "correct the total or the rows"
        )
