"""Chooses a payout's columns, and refuses to guess between two that would pay differently."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import compress, count

from msgspec import Struct, field

from chain.address import PREFIX, looks_like_address
from chain.display import cut_short
from chain.encoding import Malformed
from wallet.errors import BadInput
from wallet.keys.names import quoted
from wallet.payout.amounts import is_number, readings
from wallet.payout.currencies import without_currency
from wallet.payout.net_pay import net_columns
from wallet.payout.totals import is_total_label
from wallet.tables.table import Table, title_key

# Titles are matched as `title_key` spells them. The vague ones often mean something else, such as
# a number in the books, so they give way to `to`, `address`, `recipient` and `amount`.
_WHO = "to|recipient|receiver|payee|beneficiary|destination|dest|payto|sendto"
_RECIPIENT = re.compile(
    rf"({_WHO})s?|({_WHO}|lull|payout|payment|receiving|public|account)?"
    r"(wallets?|(wallet)?(address|addresses|addr))"
)
_VAGUE_RECIPIENT = re.compile(rf"({_WHO})?account|holder|owner|user|target|publickey|pubkey")
_IN_COINS = "((in)?(lull|coins))?"
_AMOUNT = re.compile(
    r"((net|gross|total|payout|payment|transfer|token|reward|send|lull)?(amounts?|amt)"
    rf"(due|topay|tosend|payable|owed)?|value|sum|total|payout|payment){_IN_COINS}"
)
_VAGUE_AMOUNT = re.compile(
    r"(quantity|qty|balance|coins|tokens|lull|(net|to)?pay|net|gross|due|rewards?|salary|wages?"
    rf"|allocation){_IN_COINS}"
)
_FREE_TEXT = re.compile(
    r"(payment|transfer)?(memo|note|comment|remark|description|detail|message|purpose|reason)s?"
    "|verwendungszweck|betreff|bemerkung|notiz|kommentar|libellé|commentaire|concepto|nota|causale"
    "|omschrijving"
)
_NAME = re.compile(
    rf"({_WHO}|full|first|last|given|family|sur|user|display|employee|contractor|vendor|supplier"
    rf"|customer|member|account|contact)?name|{_WHO}|employee|contractor|vendor|supplier|customer"
    r"|member|person|contact|user|who"
)
_WHOLE_NAME = re.compile(rf"(full|contact|member|{_WHO})?name|contact|member|person|employee|who")
_NO_RECIPIENT = re.compile(
    r"(from|origin(?!al)|src).*|(.*(from|(paid|sent|created|signed)by)|von)(address|wallet|account)?"
    r"|.*(sender|sending|source|payer|payor|funder|funding|debit|debtor|refund|spender|signer"
    r"|issuer|remitter|treasury|employer|expéditeur|remitente|remetente|mittente|afzender"
    r"|отправител|token|asset|mint|contract|vertrag|контракт|токен).*"
    r"|(coin|currency|erc\d+|contrat+o?)(address)?|memo|id"
)
_RECIPIENT_AFTER_ALL = re.compile("(contractor|tokenholder).*")
_ADDRESS = re.compile(rf"{PREFIX}1[a-z0-9]+", re.IGNORECASE)
_COLUMNS_LISTED = 12


class ReadOptions(Struct, omit_defaults=True):
    """What the user has said about a file. A column is named by its title, or its number from 1.

    Beside each is the code of the error that it settles.
    """

    decimal_mark: str | None = None  # unsettled_decimal_mark. It is "." or ",".
    encoding: str | None = None  # not_text
    to_column: str | None = None  # unsettled_recipient_column
    amount_column: str | None = None  # unsettled_amount_column and split_amount
    sheet: str | None = None  # unsettled_sheet. It is a name, or a number from 1.
    memo_column: str | None = None
    ignore_columns: Sequence[str] = field(default_factory=list)  # marked_rows

    def __post_init__(self) -> None:
        self.ignore_columns = list(self.ignore_columns)  # As the journal gives it back.


class Columns(Struct, frozen=True):
    """The position of each column, counted from 0."""

    to: int
    amount: int
    memo: int | None
    id: int | None
    names: list[int]  # People's names, which are used only in warnings.
    unused: list[int]  # The other columns with content, except those that the user ignores.


class _Role(Struct, frozen=True):
    """The rules that recognise the column of recipients, or the column of amounts."""

    noun: str
    contents: str
    usual_titles: tuple[str, ...]
    plain_titles: re.Pattern[str]
    vague_titles: re.Pattern[str]
    named: str | None
    fits: Callable[[str], bool]
    meaning: Callable[[str], Hashable]

    def is_title(self, cell: str) -> bool:
        key = title_key(cell)
        if self.named is not None and (cell == self.named or not self.named.isdigit()):
            return key == title_key(self.named)
        return bool(self.plain_titles.fullmatch(key) or self.vague_titles.fullmatch(key))

    def refusal(self, text: str) -> BadInput:
        return BadInput(text, code=f"unsettled_{self.noun}_column")


class ColumnFinder:
    """Recognises a payout's header and rows, and then chooses its columns."""

    def __init__(self, recipient: Callable[[str], bytes], options: ReadOptions) -> None:
        self._recipient = recipient
        self._options = options
        self._to = _Role(
            noun="recipient",
            contents=f"addresses, which begin with {PREFIX}1",
            usual_titles=("to", "address", "recipient"),
            plain_titles=_RECIPIENT,
            vague_titles=_VAGUE_RECIPIENT,
            named=options.to_column,
            fits=self.is_recipient,
            meaning=self._account,
        )
        self._amount = _Role(
            noun="amount",
            contents="numbers with no currency sign or exponent",
            usual_titles=("amount",),
            plain_titles=_AMOUNT,
            vague_titles=_VAGUE_AMOUNT,
            named=options.amount_column,
            fits=lambda cell: is_number(without_currency(cell).lstrip("$€£¥₹ ")),
            meaning=lambda cell: frozenset(readings(cell).values()) or cell,
        )

    def is_header(self, cells: list[str]) -> bool:
        """Returns whether these cells hold a title for recipients and one for amounts."""
        filled = list(filter(None, set(cells)))
        has_both = all(any(map(role.is_title, filled)) for role in (self._to, self._amount))
        return has_both and not self.is_row(filled)

    def is_row(self, cells: list[str]) -> bool:
        """Returns whether these cells hold a recipient and a number."""
        filled = list(filter(None, set(cells)))
        return any(map(is_number, filled)) and any(map(self.is_recipient, filled))

    def is_recipient(self, cell: str) -> bool:
        """Returns whether the cell is a known name, or looks like an address, even mistyped."""
        return bool(_ADDRESS.fullmatch(cell)) or isinstance(self._account(cell), bytes)

    def is_total(self, cells: list[str]) -> bool:
        """Returns whether these cells hold a word such as `Total`, and no recipient."""
        filled = list(filter(None, set(cells)))
        return any(map(is_total_label, filled)) and not any(map(self.is_recipient, filled))

    def choose(self, table: Table) -> Columns:
        """Returns the columns. Raises `BadInput` if one is missing, or two could be meant."""
        shown = [table.titles, *(record.cells for record in table.first_rows)]
        filled = sorted({at for cells in shown for at in compress(count(), cells)})
        ignored = {
            at for name in self._options.ignore_columns for at in _named(table, name, filled)
        }
        places = [at for at in filled if at not in ignored]
        to = self._place_of(self._to, table, self._recipient_groups(table, places), places)
        amount = self._place_of(self._amount, table, _groups(self._amount, table, places), places)
        memo, identity = self._memo_place(table, filled, places), _titled_only(table, "id", places)
        if ignored & {to, amount, memo}:
            raise BadInput("a column is named both to be used and to be ignored")
        unused = [at for at in places if at not in (to, amount, memo, identity)]
        if self._to.named is None:
            self._check_no_address_is_overlooked(table, to, unused)
        if self._amount.named is None:
            self._check_agree(self._amount, table, [amount, *net_columns(table, amount, unused)])
        return Columns(to, amount, memo, identity, table.titled(_NAME, unused), unused)

    def _recipient_groups(self, table: Table, places: list[int]) -> list[list[int]]:
        """Returns the candidates by title, or else the columns of addresses, or else of names."""
        if any(groups := _groups(self._to, table, places)) or self._to.named is not None:
            return groups
        names, holding = table.titled(_WHOLE_NAME, places), _with_addresses(table, places)
        if not holding:
            return [names]
        addresses = _recipients_addresses(table, places) + table.titled(
            _RECIPIENT_AFTER_ALL, holding
        )
        return [addresses + names] if addresses else []

    def _place_of(
        self, role: _Role, table: Table, groups: list[list[int]], places: list[int]
    ) -> int:
        """Returns the place of the first group that fits, all of whose columns must agree."""
        candidates = [at for group in groups for at in group]
        if not candidates:
            raise role.refusal(_lack_of(role, table, places))
        for group in groups if len(candidates) > 1 else ():
            if fitting := _fitting(role, table, group):
                self._check_agree(role, table, fitting)
                return fitting[0]
        return candidates[0]

    def _memo_place(self, table: Table, filled: list[int], places: list[int]) -> int | None:
        if self._options.memo_column is None:
            return _titled_only(table, "memo", places)
        first, *others = _named(table, self._options.memo_column, filled)
        if others:
            raise BadInput(f"it has several columns {table.column(first)}. Name one by its number")
        return first

    def _check_no_address_is_overlooked(self, table: Table, to: int, unused: list[int]) -> None:
        """Raises `BadInput` if the recipients are names, and a column of addresses disagrees.

        A name beside an address probably means its owner, and not a namesake in this wallet.
        """
        cells = table.sample(to)
        has_names = any(self.is_recipient(cell) and not looks_like_address(cell) for cell in cells)
        if has_names or not _with_addresses(table, [to]):
            self._check_agree(self._to, table, [to, *_recipients_addresses(table, unused)])

    def _check_agree(self, role: _Role, table: Table, places: list[int]) -> None:
        first, *others = places
        for record in table.rows() if others else ():
            for other in others:
                one, two = record.cell(first), record.cell(other)
                differ = one != two and role.meaning(one) != role.meaning(two)
                if differ and not self.is_total(record.cells):
                    if fault := record.fault(places):
                        raise role.refusal(fault)
                    labels = str(table.column(first)), str(table.column(other))
                    if labels[0] == labels[1]:
                        labels = f"column {first + 1}", f"column {other + 1}"
                    raise role.refusal(
                        f"the {role.noun} on line {record.line} could be {quoted(one)}, from "
                        f"{labels[0]}, or {quoted(two)}, from {labels[1]}"
                    )

    def _account(self, cell: str) -> bytes | str:
        with suppress(Malformed):
            return self._recipient(cell)
        return cell


def is_free_text(title: str) -> bool:
    """Returns whether a column with this title is for words, as `memo` and `notes` are."""
    return bool(_FREE_TEXT.fullmatch(title_key(title)))


def _groups(role: _Role, table: Table, places: list[int]) -> list[list[int]]:
    """Returns the candidates. A later group counts only if nothing in an earlier one fits."""
    if role.named is not None:
        return [table.places_named(role.named)]
    if not table.header:
        return [[at for at in places if _fits(role, table, at)]]
    plain, vague = table.titled(role.plain_titles, places), table.titled(role.vague_titles, places)
    if any(title_key(table.title(at)) in role.usual_titles for at in plain):
        return [plain, _with_addresses(table, vague)]
    return [plain + vague]


def _fitting(role: _Role, table: Table, places: list[int]) -> list[int]:
    # `recipient` may hold people's names and `address` their streets, but `amount` means one thing.
    amounts = [at for at in places if title_key(table.title(at)) == "amount"]
    return [at for at in places if at in amounts or _fits(role, table, at)]


def _fits(role: _Role, table: Table, place: int) -> bool:
    """Returns whether any of the first rows fits the role, so that one typo changes nothing.

    A workbook's cell that has no value could hold anything, so it fits.
    """
    rows = table.first_rows
    return any(role.fits(each.cell(place)) or each.type(place).is_unknown for each in rows)


def _lack_of(role: _Role, table: Table, places: list[int]) -> str:
    if table.header:
        title = role.usual_titles[0] if role.named is None else role.named
        return f"it has no column `{title}` for the {role.noun}s{_listing(table, places)}"
    lack = quoted(role.named) if role.named else f"of {role.noun}s ({role.contents})"
    return f"it has no header, and no column {lack}"


def _listing(table: Table, places: list[int]) -> str:
    if not table.header:
        return ""
    listed = cut_short([str(table.column(at)) for at in places], _COLUMNS_LISTED, "...")
    return f". Its header, on line {table.header.line}, has {', '.join(listed)}"


def _named(table: Table, name: str, filled: list[int]) -> list[int]:
    if places := table.places_named(name):
        return places
    raise BadInput(f"it has no column {quoted(name)}{_listing(table, filled)}")


def _titled_only(table: Table, title: str, places: list[int]) -> int | None:
    """Returns the column with exactly this title, if there is one.

    Synonyms are not accepted, since a new `id` column would change the effect keys of a run.
    """
    found = [at for at in places if table.title(at).lower() == title]
    if len(found) > 1:
        raise BadInput(f"it has {len(found)} columns `{title}`. Rename all but one")
    return found[0] if found else None


def _recipients_addresses(table: Table, places: list[int]) -> list[int]:
    """Returns the columns of addresses, except those whose title marks somebody else's."""
    return [at for at in _with_addresses(table, places) if not table.titled(_NO_RECIPIENT, [at])]


def _with_addresses(table: Table, places: list[int]) -> list[int]:
    return [at for at in places if any(map(_ADDRESS.fullmatch, table.sample(at)))]
