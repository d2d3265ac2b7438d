"""The columns that only label a payee or a payment, and so cannot change what should be paid.

These lists say what is known to be safe. A title that they lack makes the wallet ask, so they need
not be complete, and should stay short. Titles are matched whole, as `title_key` spells them.
"""

import re
from collections.abc import Collection

from wallet.tables.table import title_key

_PERSON = (
    "employee|member|contractor|vendor|supplier|person|contact|payee|recipient|receiver|beneficiary"
)
NAME = re.compile(rf"({_PERSON}|full|first|middle|last|given|family|sur|user)?name|{_PERSON}|to")
PAYEE_LABEL = re.compile(
    rf"{NAME.pattern}|email(address)?|(phone|telephone|tel|mobile)(number|no)?|department|dept|team"
)
REFERENCE, DATE, PERIOD = "reference", "date", "period"  # The kinds of a payment's label.

_TITLES = {
    REFERENCE: re.compile("(reference|ref|invoice)(number|no|nr|id|#)?"),
    DATE: re.compile("date"),
    PERIOD: re.compile("month|year|(pay)?period"),
}
_DIGIT = re.compile(r"\d")


def kind_of_label(title: str) -> str | None:
    """Returns the kind of payment's label that has this title, if any."""
    key = title_key(title)
    return next((kind for kind, titles in _TITLES.items() if titles.fullmatch(key)), None)


def is_payment_label(title: str, values: Collection[str]) -> bool:
    """Returns whether the column is a reference, a date or a period, and says nothing else.

    `values` holds each distinct cell once, with "" for an empty one. The title alone is not enough:
    people write `cancelled` in place of an invoice number, and fill in a date once they have paid.
    """
    kind = kind_of_label(title)
    if kind == REFERENCE:
        return all(map(_DIGIT.search, filter(None, values)))
    if kind == DATE:
        return all(map(_DIGIT.search, values))
    return kind == PERIOD and len(values) <= 1 and "" not in values
