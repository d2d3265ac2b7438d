"""Finds the columns that say what is left to pay, beside which `amount` may be the gross."""

import re
from collections.abc import Sequence
from decimal import Decimal

from wallet.payout.amounts import readings
from wallet.payout.currencies import WELL_KNOWN
from wallet.tables.records import Record
from wallet.tables.table import Table, title_words

# The patterns down to `_BEFORE_TAX` match a title as `title_words` spells it.
_PAY = "pay(ment|out)?|amount|amt|salary|wages?|earnings|income|total|sum|balance|che(ck|que)"
_NET = re.compile(
    rf"\b(net(to\w*|t|o|{_PAY})?|take ?home|in hand|(after|less) \w+|post tax|final ({_PAY})"
    r"|to (pay|send|transfer|be paid)|auszahlung(sbetrag)?|zahlbetrag|l[ií]quido"
    r"|[aà] (pagar|payer)|da pagare|te betalen|do wypłaty|к выплате)\b|实发|差引支給"
)
# Anything can be due, such as tax or leave, so the title must say that it is the pay.
_DUE = re.compile(
    rf"(({_PAY}|now) )*(due|payable|owed|owing|outstanding)"
    rf"( ({_PAY}|now|{WELL_KNOWN}))*( (to|for|this) .*)?"
)
_JUST_PAY = re.compile(rf"pay( ({WELL_KNOWN}))?( (for|this) .*)?")  # But `Pay?` asks yes or no.
_NOT_THIS_PAYMENT = re.compile(
    rf"\b(ytd|year to date)\b|^(?!net ?({_PAY}) (?!rate|date))"
    r".*\b(date|days?|hours?|terms?|weight|rate|worth|score)\b"
)
_DEDUCTION = re.compile(
    r"\b(dedu[ck]\w+|withh\w+|tax(es)?|paye|pension|insurance|advances?|garnish\w+|abz[uü]ge?"
    r"|\w*steuern?|retenues?|retenci\w+|descontos?|descuentos?|trattenute|inhouding\w*)\b"
)
_BEFORE_TAX = re.compile(r"sub ?total|price|base|excl|before|pre ?tax")
_REMARK = re.compile(r"\([^)]*\d[^)]*\)")  # As in `Net (after 20% tax)`.
_CURRENCY = rf"(?:{WELL_KNOWN}|[a-z]{{1,2}}\$|kr|zł|kč|ft|rs|fr|[-.()\s]){{0,4}}"
_MONEY = re.compile(rf"{_CURRENCY}(\d(?:.*\d)?){_CURRENCY}", re.IGNORECASE)
_LONGEST_MONEY = 40


def net_columns(table: Table, amount: int, others: Sequence[int]) -> list[int]:
    """Returns those of `others` whose title says "net", or that are the amount less deductions."""
    rows = table.first_rows
    words = {at: title_words(table.title(at)) for at in others if table.title(at)}
    numeric = [
        at for at in words if any(_values(row, at) or row.type(at).is_unknown for row in rows)
    ]
    deductions = {at for at in numeric if _DEDUCTION.search(words[at])}
    # Without such a title the sum shows nothing, since an amount is also its base plus a bonus.
    remainders = [(row, left) for row in rows if (left := _remainder(row, amount, deductions))]

    def is_remainder(at: int) -> bool:
        may_be = remainders and at not in deductions and not _BEFORE_TAX.search(words[at])
        return bool(may_be) and all(_values(row, at) & left for row, left in remainders)

    return [at for at in numeric if _says_net(table.title(at)) or is_remainder(at)]


def _says_net(title: str) -> bool:
    title = _REMARK.sub("", title[:200])
    words = title_words(title)
    is_just_pay = _JUST_PAY.fullmatch(words) and "?" not in title
    says_net = bool(_NET.search(words) or _DUE.fullmatch(words) or is_just_pay)
    return says_net and not ("%" in title or _NOT_THIS_PAYMENT.search(words))


def _remainder(row: Record, amount: int, deductions: set[int]) -> set[tuple[str, Decimal]]:
    """Returns what the deductions leave under each decimal mark, unless they take nothing."""
    taken = [pair for at in deductions for pair in _values(row, at)]
    return {
        (mark, gross - total)
        for mark, gross in _values(row, amount)
        if (total := sum(value for its_mark, value in taken if its_mark == mark))
    }


def _values(row: Record, place: int) -> set[tuple[str, Decimal]]:
    """Returns each decimal mark that fits the cell, with its number, less any sign or currency."""
    match = _MONEY.fullmatch(row.cell(place)[:_LONGEST_MONEY])
    found = readings(match[1]) if match else {}
    return {(mark, Decimal(text)) for mark, text in found.items()}
