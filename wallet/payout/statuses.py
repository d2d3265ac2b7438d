"""Rows that the file itself marks as not to be paid, such as those whose status is `Paid`."""

import re
from collections.abc import Callable
from functools import lru_cache

from wallet.payout.columns import is_free_text
from wallet.tables.records import Record
from wallet.tables.table import Table
from wallet.tables.titles import title_words

# These patterns match text as `title_words` spells it.
_PAID = "paid|sent|settled|processed|transferred|disbursed|done|refunded"
_STOPPED = "rejected|declined|denied|refused|cancell?ed|void(ed)?|(on )?hold|blocked|skip(ped)?"
_IN_OTHER_LANGUAGES = (
    "(aus)?(bezahlt|gezahlt)|überwiesen|abgelehnt|storniert|payée?|rejetée?|refusée?|annulée?"
    "|pagad[oa]|pago|rechazad[oa]|cancelad[oa]|pagat[oa]|betaald|afgewezen"
)
_NOT_DUE = (
    rf"{_PAID}|{_STOPPED}|{_IN_OTHER_LANGUAGES}|(do not|don t|no|stop) (pay(ment)?|send)"
    "|(not |un|dis)(approved|authori[sz]ed)"
)
_SAYS_NOT_DUE = re.compile(
    rf"\b({_NOT_DUE}|complete(d)?|success(ful)?|succeeded|executed|cleared|reimbursed|failed"
    r"|returned|reversed|bounced|disputed|duplicate|held|withheld|stopped|excluded|reject|cancel)\b"
)
_NEGATED = re.compile(
    rf"\b(not|never|be|nicht|non|no|niet|não)( yet| been)* "
    rf"({_PAID}|{_STOPPED}|{_IN_OTHER_LANGUAGES}|completed?)\b"
)
_ONLY_SAYS_NOT_DUE = re.compile(rf"(already )?({_NOT_DUE})( (already|out|in full|on|\d+))*")
_NO = re.compile(r"|no?|false|0+( 0+)?|n a|none|nein|non|not .*|un\w+|pending|open|due")

_STATUS_TITLE = re.compile(
    r"status|\b(state|stage|result|outcome|approval|decision|action|statut|estado|stato)\b"
)
_ABOUT_A_PERSON = re.compile(r"employ|staff|worker|marital|tax|filing|member|leave|visa|residen")
_NOT_DUE_TITLE = re.compile(
    rf"((is|was|already|date|amount|payment) )?({_NOT_DUE})( (already|on|at|date|amount|y n))?"
)
_DUE_TITLE = re.compile(r"(is )?(approved|authori[sz]ed)( y n)?")
_REFUSAL = re.compile("no?|false|0")
_TICK = re.compile("[+*√✓✔✅☑]")


class Statuses:
    """The unused columns of a table that may say whether a row is still to be paid."""

    def __init__(self, table: Table, unused: list[int]) -> None:
        self._table = table
        self._tests = {at: lru_cache(test) for at in unused if (test := _test_for(table.title(at)))}
        self.places = [
            at for at in self._tests if table.title(at) and not is_free_text(table.title(at))
        ]

    def mark(self, record: Record) -> str:
        """Returns what marks the row as not to be paid, or "" if nothing does."""
        for at, is_not_due in self._tests.items():
            if (cell := record.cell(at)) and is_not_due(cell):
                return f"{self._table.label(at)} says {cell[:70]!r}"
        return ""


def _test_for(title: str) -> Callable[[str], bool] | None:
    """Returns the test for a cell under this title, or None if the column holds no status."""
    words = title_words(title)
    if _NOT_DUE_TITLE.fullmatch(words):  # `Paid`, over yes, a tick, a date or an amount.
        return lambda cell: bool(_TICK.match(cell)) or not _NO.fullmatch(title_words(cell))
    if _DUE_TITLE.fullmatch(words):
        return lambda cell: bool(_REFUSAL.fullmatch(cell.lower())) or _says_not_due(cell)
    if _STATUS_TITLE.search(words) and not _ABOUT_A_PERSON.search(words):
        return _says_not_due
    if not title or is_free_text(title):  # Here, "paid leave" is no status.
        return lambda cell: bool(_ONLY_SAYS_NOT_DUE.fullmatch(title_words(cell)))
    return None


def _says_not_due(cell: str) -> bool:
    return bool(_SAYS_NOT_DUE.search(_NEGATED.sub("", title_words(cell))))
