"""Checks the columns that name a currency. The chain has one coin, so all rows must agree."""

import re

from wallet.errors import BadInput
from wallet.payout.amounts import is_number
from wallet.tables.records import Record
from wallet.tables.table import Table

_TITLE = re.compile(
    r".*currency(code)?|ccy|curr?|units?|denom(ination)?|symbol|ticker"
    r"|(token|asset|coin)(type|symbol|name|address|code)?"
)
# These values identify a currency column whose title does not.
WELL_KNOWN = (
    "[$€£¥₹₿]|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|brl|mxn|sek|nok|dkk|pln"
    "|btc|sats?|eth|wei|gwei|usdc|usdt|dai|lull|coins?|cents?"
)
_CURRENCY = re.compile(WELL_KNOWN, re.IGNORECASE)
_CURRENCY_AT_END = re.compile(rf"\s*({WELL_KNOWN})$", re.IGNORECASE)


class Currencies:
    """Watches the unused columns of a table that name a currency or a unit.

    In a workbook, the format of an amount may name one too.
    """

    def __init__(self, table: Table, unused: list[int], amount: int) -> None:
        self._table = table
        self._first: dict[int, tuple[int, str]] = {}  # By place: a line, and what it says.
        self._amount = amount
        self.places = [
            at
            for at in unused
            if table.titled(_TITLE, [at])
            or ((cells := table.sample(at)) and all(map(_CURRENCY.fullmatch, cells)))
        ]

    def check(self, record: Record) -> None:
        """Raises `BadInput` if the row is in another currency than an earlier one."""
        for at in (*self.places, self._amount) if record.types else self.places:
            said = record.type(at).unit if at == self._amount else record.cell(at)
            if said and not is_number(said):
                line, first = self._first.setdefault(at, (record.line, said))
                if said.casefold() != first.casefold():
                    edit = "give them one format" if at == self._amount else "delete that column"
                    raise BadInput(
                        f"{self._table.column(at)} says {first!r:.70} on line {line} and "
                        f"{said!r:.70} on line {record.line}, but both amounts would be paid as "
                        f"this chain's coins. Write every amount in coins, and {edit}",
                        code="mixed_currencies",
                    )

    def notes(self) -> list[str]:
        """Returns the warnings that the user should read before paying."""
        return [
            f"Amounts are paid in this chain's coins, whatever {self._table.column(at)} says: "
            f"{said!r:.70}."
            for at, (_, said) in self._first.items()
        ]


def without_currency(text: str) -> str:
    """Returns the text without a trailing currency: `50` for `50 EUR`."""
    return text if text[-1:].isdigit() else _CURRENCY_AT_END.sub("", text, count=1)
