"""Formats reports as spreadsheet rows or as an hledger journal, escaping users' text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from decimal import Decimal
from functools import lru_cache

from chain.text.cells import text_cell
from chain.text.display import local_time, printable
from wallet.books.balances import AccountBalance
from wallet.books.journal import JournalEntry, Posting
from wallet.books.statement import StatementLine
from wallet.coins import exact_sum

Rows = Iterator[Sequence[object]]

_STATEMENT_TITLES = "time,counterparty,amount,fee,memo,balance,kind,outcome,hash,name"
_JOURNAL_TITLES = "entry,time,kind,book,name,address,amount,memo,key,outcome,block,hash"
_HLEDGER_TOP = {"balance": "accounts", "held": "held", "opening": "equity:opening"}
# hledger's balance sheet lists only the accounts that it knows to be assets or equity.
_ACCOUNT_TYPES = "account accounts  ; type: A\naccount held  ; type: A\naccount equity  ; type: E\n"
_OPENING_HEADER = (
    "; This journal begins with opening balances. To read it after the journal of an earlier\n"
    "; period, write it with --no-opening, or those balances count twice.\n"
)
_CONTINUATION_HEADER = (
    "; This journal is a continuation, with no opening balances (--no-opening). Its balances are\n"
    "; right only when it is read after the journals of the periods before it.\n"
)
# To hledger, a semicolon begins a comment, and in an account two spaces end it and a colon nests.
_IN_DESCRIPTION = str.maketrans({";": ",", "|": "/"})
_NOT_IN_ACCOUNT = re.compile(r"[\s;:]+")


def statement_rows(lines: Iterable[StatementLine], zone: tzinfo) -> Rows:
    yield _STATEMENT_TITLES.split(",")
    for line in lines:
        sums = f"{line.amount:f}", f"{line.fee:f}", text_cell(line.memo), f"{line.balance:f}"
        texts = map(text_cell, (line.kind, line.outcome, line.hash, line.name))
        yield local_time(line.time_ms, zone)[0], text_cell(line.counterparty), *sums, *texts


def with_total(accounts: Iterable[AccountBalance]) -> Iterator[AccountBalance]:
    """Yields the accounts, and then their sum as one with no address and the name `total`."""
    balance = held = Decimal(0)
    for each in accounts:
        balance, held = exact_sum(balance, each.balance), exact_sum(held, each.held)
        yield each
    yield AccountBalance("", "total", balance, held)


def balance_rows(accounts: Iterable[AccountBalance]) -> Rows:
    yield "name", "address", "balance", "held", "total"
    for each in with_total(accounts):
        sums = f"{each.balance:f}", f"{each.held:f}", f"{each.total:f}"
        yield text_cell(each.name), text_cell(each.address), *sums


def journal_rows(entries: Iterable[JournalEntry], zone: tzinfo) -> Rows:
    """Yields a header and a row for each posting. The rows of one entry share its number."""
    yield _JOURNAL_TITLES.split(",")
    for number, entry in enumerate(entries, 1):
        time, kind = local_time(entry.time_ms, zone)[0], text_cell(entry.kind)
        texts = map(text_cell, (entry.memo, entry.key, entry.outcome))
        about = *texts, entry.height, text_cell(entry.hash)
        for each in entry.postings:
            whose = each.book, text_cell(each.name), text_cell(each.address)
            yield number, time, "fee" if each.is_fee else kind, *whose, f"{each.amount:f}", *about


def hledger_text(entries: Iterable[JournalEntry], zone: tzinfo, opening: bool) -> Iterator[str]:
    """Yields a journal's text. `opening` says whether the entries begin with opening balances."""
    yield _OPENING_HEADER if opening else _CONTINUATION_HEADER
    yield "decimal-mark .\n"  # Otherwise hledger might read 1.000 as a thousand.
    yield _ACCOUNT_TYPES
    for entry in entries:
        day = local_time(entry.time_ms, zone)[0][:10]
        code = f" ({_word(entry.hash)})" if entry.hash else ""
        kind = entry.kind if entry.outcome in ("", "ok") else f"{entry.kind}, {entry.outcome}"
        note = f" | {_description(entry.memo)}" if entry.memo else ""
        postings = "".join(map(_posting, entry.postings))
        yield f"\n{day}{code} {_description(kind)}{note}\n{postings}"


def _posting(posting: Posting) -> str:
    account = _account(posting.book, posting.name, posting.address)
    return f"    {account}  {posting.amount:f}{'  ; fee' if posting.is_fee else ''}\n"


@lru_cache(maxsize=4096)
def _account(book: str, name: str, address: str) -> str:
    """Returns an hledger account name. It ends in the address, as escaped names may collide."""
    return ":".join(filter(None, [_HLEDGER_TOP[book], _word(name), _word(address)]))


def _description(text: str) -> str:
    return printable(text).translate(_IN_DESCRIPTION)


def _word(text: str) -> str:
    return text if text.isalnum() else _NOT_IN_ACCOUNT.sub(" ", printable(text)).strip()
