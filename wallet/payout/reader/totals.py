"""Recognises the label of a row of totals."""

import re

from wallet.tables.table import title_words

_TOTAL = (
    "(sub|grand)?totals?|sum|summe|(ins)?gesamt(summe|betrag)?|total[et]|totaal|totaux|somme"
    "|summ?a|soma|razem|celkem|yhteensä|toplam|итого|всего|合计|总计|合計|합계"
)
MONTH = (
    "(jan|febr)uary|march|april|may|june|july|august|(septem|octo|novem|decem)ber"
    "|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|q[1-4]"
)
# Only certain words may follow, since "Total Energies" may be a mistyped contact.
_LABEL = re.compile(
    rf"(\w+ ){{0,2}}({_TOTAL})"
    r"( (amount|net|gross|paid|payout|payroll|payments?|payable|wages|salar(y|ies)|lull|coins"
    rf"|g[eé]n[eé]rale?|geral|{MONTH}|pay|due|usd|eur|gbp|chf))*"
    r"( (for|of|to|\d+)( .*)?)?"
)
_LONGEST_LABEL = 60


def is_total_label(cell: str) -> bool:
    """Returns whether the cell says something like `Total`, `Grand total:` or `Sum for May`."""
    return len(cell) <= _LONGEST_LABEL and bool(_LABEL.fullmatch(title_words(cell)))
