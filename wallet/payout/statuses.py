"""Finds the rows that the file marks as not to be paid, such as with the status `Paid`."""

import re
from collections.abc import Callable
from functools import lru_cache

from wallet.payout.columns import is_free_text
from wallet.tables.records import Record
from wallet.tables.table import Table, title_words

# All of these patterns match text as `title_words` spells it.
_PAID = (
    "(pre)?paid|sent|settled|transferred|disbursed|refunded|reimbursed|remitted|wired"
    "|(aus)?(bezahlt|gezahlt)|überwiesen|payée?|réglée?|pagad[oa]|pagat[oa]|betaald|betal[dt]"
    "|zapłacon[eoa]|ödendi|(оплачен|выплачен).?|已支付|已付款?|支払済み?"
)
_STOPPED = (
    "reject(ed)?|declined|denied|refused|cancel(l?ed)?|void(ed)?|(on )?hold|blocked|skip(ped)?"
    "|excluded?|omit(ted)?|failed|suspended|frozen|revoked|withdrawn|ineligible|duplicate"
    "|(do not|don t|no|stop) (pay(ment)?|send)|(not |un|dis)(approved|authori[sz]ed)"
    "|abgelehnt|storniert|rejetée?|refusée?|annulée?|(rechaz|cancel|anul|rejeit)ad[oa]"
    "|(rifiut|annull)at[oa]|afgewezen|geannuleerd|(отклон|отмен)[её]н.?"
)
# These count only in the payment's own status, since a task that is done is yet to be paid.
_OVER = (
    "done|completed?|finished|processed|success(ful)?|succeeded|executed|cleared|closed|reconciled"
    "|returned|reversed|bounced|disputed|(with)?held|stopped|expired|deleted|removed|erledigt"
    "|ignored?|pago|(awaiting|pending|needs) (approval|review)"
)
_WAITING = (
    "pending|unpaid|outstanding|open|(over)?due|to (pay|send|do)|offen|ausstehend|unbezahlt"
    "|impayée?|en attente|[aà] payer|pendiente|pendente|(por|a|da) pagare?|ожидает|未支付"
)
_MAY_BE_PAID = re.compile(
    rf"\b({_WAITING}|approved|authori[sz]ed|accepted|verified|valid|eligible|ready|active|new|ok"
    r"|pay|payable|send|scheduled|queued|planned|waiting|awaiting|owed|todo|incomplete"
    r"|not started|genehmigt|freigegeben|approuvée?|apro[bv]ad[oa]|approvat[oa]|goedgekeurd)\b"
)
_NEGATED = re.compile(
    r"\b(not|\w+n t|never|un|be|getting|nicht|pas|non|no|niet|não|nie|не|ej|ikke|de|aguardando)"
    rf"( yet| been| encore)* ({_PAID}|pago|done|completed?|processed|rejected|cancell?ed|on hold)\b"
)
_TERMS_OF_WORK = "leave|time off|holiday|vacation|intern|hourly|weekly|monthly"
_SAYS_NOT_DUE = re.compile(rf"\b({_PAID}|{_STOPPED})\b(?! ({_TERMS_OF_WORK})\b)")
_SAYS_OVER = re.compile(rf"\b({_OVER})\b")
_ONLY_SAYS_NOT_DUE = re.compile(rf"(already )?({_PAID}|{_STOPPED})( (already|out|in full|on|\d+))*")
_ONLY_SAYS_WAITING = re.compile(rf"{_WAITING}|not (yet )?paid")
_NO = re.compile(r"|no?|false|0+( 0+)?|n a|none|nein|non|not .*|un\w+|pending|open|due")
_REFUSAL = re.compile("no?|false|0")
_TICK = re.compile("[+*√✓✔✅☑]")

_STATUS = (
    "status|state|stage|result|outcome|approval|decision|action|statut|état|estado|stato|situação"
    "|статус|状态"
)
_PAYMENT = r"pay(ment|out|roll)?|transfer|transaction|tx|invoice|salary|zahlungs?|paiement|pago"
_ANY_STATUS_TITLE = re.compile(rf"status|\b({_STATUS})\b")
_OWN_STATUS_TITLE = re.compile(rf"(current |row )?({_STATUS})|.*({_PAYMENT}).*")
_ABOUT_A_PERSON = re.compile(
    r"employ|staff|worker|marital|tax|filing|member|leave|visa|residen|name|type|plan|categor"
)
_YES_OR_NO = "( (y n|yes no))?"
_NOT_DUE_TITLE = re.compile(
    rf"((is|was|has been|already|date|amount|payment) )?({_PAID}|{_STOPPED}|done|processed)"
    rf"( (already|on|at|date|amount|unpaid))?{_YES_OR_NO}"
)
_DUE_TITLE = re.compile(rf"(is )?(approved|authori[sz]ed|include|pay now){_YES_OR_NO}")


class Statuses:
    """The unused columns of a table that may say whether a row is still to be paid."""

    def __init__(self, table: Table, unused: list[int]) -> None:
        self._table = table
        self._tests = {at: lru_cache(test) for at in unused if (test := _test_for(table, at))}
        self.places = [
            at for at in self._tests if table.title(at) and not is_free_text(table.title(at))
        ]

    def mark(self, record: Record) -> str:
        """Returns what marks the row as not to be paid, or "" if nothing does."""
        for at, is_not_due in self._tests.items():
            if (cell := record.cell(at)) and is_not_due(cell):
                return f"{self._table.column(at)} says {cell[:70]!r}"
        return ""


def _test_for(table: Table, place: int) -> Callable[[str], bool] | None:
    """Returns the test for a cell of this column, or None if the column holds no status."""
    title = title_words(table.title(place))
    if _NOT_DUE_TITLE.fullmatch(title):  # `Paid`, over yes, a tick, a date or an amount.
        return lambda cell: bool(_TICK.match(cell)) or not _NO.fullmatch(title_words(cell))
    if _DUE_TITLE.fullmatch(title) or table.title(place).casefold() == "pay?":
        return lambda cell: bool(_REFUSAL.fullmatch(cell.lower())) or _says_not_due(cell)
    is_own = _OWN_STATUS_TITLE.fullmatch(title)
    if _ABOUT_A_PERSON.search(title) and not is_own:
        return None
    said = set(map(title_words, table.sample(place)))
    if _ANY_STATUS_TITLE.search(title):
        if not is_own:
            return _says_not_due
        # No list has every word for "paid". Beside `Pending`, an unknown word may be one.
        return _is_not_waiting if any(map(_ONLY_SAYS_WAITING.fullmatch, said)) else _says_over
    # Under any other title, the cells must be statuses themselves: "paid leave" is none.
    if not title or is_free_text(title) or all(map(_is_status, said)):
        return lambda cell: bool(_ONLY_SAYS_NOT_DUE.fullmatch(title_words(cell)))
    return None


def _is_status(words: str) -> bool:
    kinds = _ONLY_SAYS_NOT_DUE, _ONLY_SAYS_WAITING, _MAY_BE_PAID
    return any(kind.fullmatch(words) for kind in kinds)


def _says_not_due(cell: str) -> bool:
    return bool(_SAYS_NOT_DUE.search(_words_of(cell)))


def _says_over(cell: str) -> bool:
    return _says_not_due(cell) or bool(_TICK.match(cell) or _SAYS_OVER.search(_words_of(cell)))


def _is_not_waiting(cell: str) -> bool:
    words = _words_of(cell)
    return _says_over(cell) or not (words in ("", "n a") or _MAY_BE_PAID.search(words))


def _words_of(cell: str) -> str:
    """Returns the cell's words, with `unpaid` in place of `not yet paid` and the like."""
    return _NEGATED.sub("unpaid", title_words(cell))
