"""Chooses a payout's columns, and refuses to guess between two that would pay differently."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import compress, count

from msgspec import Struct, field

from chain.address import PREFIX, looks_like_address
from chain.encoding import Malformed
from wallet.errors import BadInput, quoted
from wallet.payout.reader.amounts import is_number, readings, without_unit
from wallet.payout.reader.labels import NAME, PAYEE_LABEL, kind_of_label
from wallet.payout.reader.selection import Selection
from wallet.payout.reader.totals import is_total_label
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
    only: Sequence[str] = field(default_factory=list)  # unread_columns. Each is COLUMN=VALUE.
    ignore_columns: Sequence[str] = field(default_factory=list)  # unread_columns
    # The digests of the unread columns that a person has seen and agreed to ignore, for a replay.
    seen_columns: Sequence[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.only, self.ignore_columns = _as_list(self.only), _as_list(self.ignore_columns)


class Columns(Struct, frozen=True):
    """The position of each column, counted from 0."""

    to: int
    amount: int
    memo: int | None
    id: int | None
    names: list[int]  # People's names, which are used only in warnings.
    payment_labels: dict[int, str]  # The references, dates and periods, each with its kind.
    selecting: list[int]  # Those whose values choose the rows.
    accounted_for: frozenset[int]  # Those that are used, label the payee, or are in an option.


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
            fits=lambda cell: is_number(without_unit(cell).lstrip("$€£¥₹ ")),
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

    def choose(self, table: Table, selection: Selection) -> Columns:
        """Returns the columns. Raises `BadInput` if one is missing, or two could be meant."""
        shown = [table.titles, *(record.cells for record in table.first_rows)]
        filled = sorted({at for cells in shown for at in compress(count(), cells)})
        ignored = {at for name in self._options.ignore_columns for at in table.all_named(name)}
        places = [at for at in filled if at not in ignored]
        recipients = _candidates(self._to, table, self._recipient_groups(table, places))
        self._check_agree(self._to, table, selection, recipients)
        amounts = _candidates(self._amount, table, _groups(self._amount, table, places))
        self._check_agree(self._amount, table, selection, amounts)
        to, amount = recipients[0], amounts[0]
        memo, identity = self._memo_place(table, places), _titled_only(table, "id", places)
        used = {at for at in (to, amount, memo, identity) if at is not None}
        if ignored & used:
            raise BadInput("a column is named both to be used and to be ignored")
        unused = [at for at in places if at not in used]
        if self._to.named is None:
            self._check_no_address_is_overlooked(table, selection, to, unused)
        labels = [
            at for at in table.titled(PAYEE_LABEL, unused) if not _with_addresses(table, [at])
        ]
        accounted_for = frozenset({*used, *labels, *ignored, *selection.places})
        names, selecting = table.titled(NAME, labels), list(selection.places)
        of_payment = {at: kind for at in unused if (kind := kind_of_label(table.title(at)))}
        return Columns(to, amount, memo, identity, names, of_payment, selecting, accounted_for)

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

    def _memo_place(self, table: Table, places: list[int]) -> int | None:
        if self._options.memo_column is None:
            return _titled_only(table, "memo", places)
        return table.place_named(self._options.memo_column)

    def _check_no_address_is_overlooked(
        self, table: Table, selection: Selection, to: int, unused: list[int]
    ) -> None:
        """Raises `BadInput` if the recipients are names, and a column of addresses disagrees.

        A name beside an address probably means its owner, and not a namesake in this wallet.
        """
        cells = table.sample(to)
        others = _recipients_addresses(table, [at for at in unused if at not in selection.places])
        if others and cells and not _fits(self._to, table, to):
            raise self._to.refusal(
                f"{table.column(to)} has the title of the recipients, but holds no address or "
                f"contact, only text such as {quoted(cells[0])}. "
                f"There are addresses in {table.column(others[0])}"
            )
        has_names = any(self.is_recipient(cell) and not looks_like_address(cell) for cell in cells)
        if has_names or not _with_addresses(table, [to]):
            self._check_agree(self._to, table, selection, [to, *others])

    def _check_agree(
        self, role: _Role, table: Table, selection: Selection, places: list[int]
    ) -> None:
        first, *others = places
        for record in table.rows() if others else ():
            for other in others:
                one, two = record.cell(first), record.cell(other)
                differ = one != two and role.meaning(one) != role.meaning(two)
                if differ and not (self.is_total(record.cells) or selection.unmet(record)):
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


def _as_list(texts: Sequence[str]) -> list[str]:
    """Returns a list, as the journal gives it back. A lone text is not taken for its letters."""
    return [texts] if isinstance(texts, str) else list(texts)


def _candidates(role: _Role, table: Table, groups: list[list[int]]) -> list[int]:
    """Returns the columns that fit the role in the first group that has any, or else one column."""
    candidates = [at for group in groups for at in group]
    if not candidates:
        raise role.refusal(_lack_of(role, table))
    for group in groups if len(candidates) > 1 else ():
        if fitting := _fitting(role, table, group):
            return fitting
    return candidates[:1]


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


def _lack_of(role: _Role, table: Table) -> str:
    if table.header:
        title = role.usual_titles[0] if role.named is None else role.named
        return f"it has no column `{title}` for the {role.noun}s{table.header_in_words()}"
    lack = quoted(role.named) if role.named else f"of {role.noun}s ({role.contents})"
    return f"it has no header, and no column {lack}"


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
