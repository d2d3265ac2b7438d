"""A payout file as checked rows, each with the effect key that makes it pay once."""

import re
from collections import Counter
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from chain.address import looks_like_address
from chain.display import counted
from chain.encoding import Malformed, encode
from chain.transaction import check_memo, check_text
from wallet.errors import BadInput
from wallet.names import Names, quoted
from wallet.payout.amounts import AmountReader
from wallet.payout.layout import Cells
from wallet.tables.table import MAX_FILE_BYTES, Table, read_table

MAX_ID_BYTES = 64


class Row(Struct, frozen=True, gc=False):
    line: int
    to: bytes
    amount: int
    memo: str
    id: str | None
    key: str


class PayoutFile(Struct, frozen=True):
    run: str
    path: Path
    decimal_mark: str | None  # These two are as the user gave them, for a replay.
    encoding: str | None
    rows: list[Row]
    notes: list[str]


def run_name(text: str) -> str:
    if not (text.isascii() and re.fullmatch(r"[a-z0-9._-]{1,40}", text.lower())):
        raise BadInput("A run's name is 1 to 40 of a-z, 0-9 and ._- such as wages-2027-01.")
    return text.lower()


def lease_resource(run: str) -> str:
    return f"pay/{run}"


def row_key(run: str, identity: str | None, to: bytes, amount: int, repeat: int) -> str:
    """A stored format: to change it would pay old runs again."""
    if identity is not None:
        return f"pay/{run}/id/{identity}"
    return f"pay/{run}/row/{sha256(encode([to, amount, repeat])).hexdigest()[:32]}"


def read_payout(
    path: Path,
    run: str,
    names: Names,
    decimals: int,
    decimal_mark: str | None = None,
    encoding: str | None = None,
) -> PayoutFile:
    """Checks the whole file, and names every bad line."""
    try:
        with path.open("rb") as file:
            table = read_table(file.read(MAX_FILE_BYTES + 1), encoding)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except BadInput as error:
        raise BadInput(f"{path} cannot be paid: {error}.") from None
    if not table.rows:
        raise BadInput(f"{path} has a header, and no rows under it.")
    amounts = AmountReader(
        (each.amount for each in table.rows), table.delimiter, decimal_mark, decimals
    )
    checker = _RowChecker(run, names, amounts)
    for cells in table.above:
        checker.check_is_no_payment(cells)
    rows = [row for cells in table.rows if (row := checker.check(cells))]
    if checker.faults:
        bad = counted(len({line for line, _ in checker.faults}), "bad line")
        listed = [f"  line {line}: {fault}" for line, fault in checker.faults]
        raise BadInput(f"{path} has {bad}. Nothing was paid.", *listed)
    return PayoutFile(run, path.absolute(), decimal_mark, encoding, rows, _notes(table, encoding))


class _RowChecker:
    def __init__(self, run: str, names: Names, amounts: AmountReader) -> None:
        self._run = run
        self._recipient = cache(names.parse_recipient)
        self._units = cache(amounts.units)
        self._repeats: Counter[tuple[bytes, int]] = Counter()
        self._id_lines: dict[str, int] = {}
        self.faults: list[tuple[int, str]] = []

    def check(self, cells: Cells) -> Row | None:
        faults = [cells.fault] if cells.fault else []
        to, amount = b"", 0
        try:
            to = self._recipient(cells.to)
        except Malformed as error:
            faults.append(f"recipient {quoted(cells.to)}: {error}" if cells.to else "no recipient")
        try:
            amount = self._units(cells.amount)
        except Malformed as error:
            faults.append(
                f"amount {quoted(cells.amount)}: {error}" if cells.amount else "no amount"
            )
        try:
            check_memo(cells.memo)
            self._check_id(cells)
        except Malformed as error:
            faults.append(str(error))
        if faults:
            self.faults += [(cells.line, fault) for fault in faults]
            return None
        key = row_key(self._run, cells.id, to, amount, self._repeats[to, amount])
        self._repeats[to, amount] += 1
        return Row(cells.line, to, amount, cells.memo, cells.id, key)

    def check_is_no_payment(self, cells: Cells) -> None:
        with suppress(Malformed):
            if cells.amount and (looks_like_address(cells.to) or self._recipient(cells.to)):
                self.faults.append((cells.line, "it is above the header; move the header up"))

    def _check_id(self, cells: Cells) -> None:
        if cells.id is not None:
            check_text("id", cells.id, longest=MAX_ID_BYTES)
            if (first := self._id_lines.setdefault(cells.id, cells.line)) != cells.line:
                raise Malformed(f"the id {cells.id!r} is repeated from line {first}")


def _notes(table: Table, named_encoding: str | None) -> list[str]:
    notes = [
        f"Line {at} was passed over as a note: {text!r:.80}" for at, text in table.footnotes.items()
    ]
    if table.delimiter == ",":
        split = (each for each in table.rows if each.amount.isdigit() and each.memo[:1].isdigit())
        if sample := next((each for each in split if each.memo.replace(".", "").isdigit()), None):
            notes.append(
                f"Line {sample.line} pays {sample.amount}, and has the memo {sample.memo}."
            )
    if table.encoding == "Windows-1252" and not named_encoding:
        texts = ((each.line, text) for each in table.rows for text in (each.memo, each.id or ""))
        if odd := next(((line, text) for line, text in texts if not text.isascii()), None):
            notes.append(
                f"The file was read as Windows-1252, so line {odd[0]} says {odd[1]!r}. "
                "If that is wrong, name its code page with --encoding."
            )
    return notes
