"""Checks that stop a rerun whose file has changed in a way that could pay a row wrongly."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import combinations
from typing import NoReturn

from chain.address import format_address
from chain.api import wire
from chain.text.display import counted, cut_short, format_time
from chain.transaction import Transfer
from wallet.errors import BadInput
from wallet.journal.records import Loss
from wallet.payout.reader.rows import PayoutFile, Row, row_key
from wallet.send.recorded import Unsettled
from wallet.trust.bound_chain import BoundChain

_MOST_LISTED = 20

_DIGITS_KEPT = 15
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(f"({'|'.join(_MONTHS)})[a-z]*")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.: t]+\d{1,4}){1,5}[. ]*(am|pm)?")
_ANY_SERIAL_DATE = "a date, as the count of days that a spreadsheet keeps"


def check_rows_are_as_paid(
    chain: BoundChain, file: PayoutFile, rows: Mapping[str, Row], effects: Mapping[str, wire.Effect]
) -> None:
    """Raises `BadInput` if a row that the run has paid was changed or deleted."""
    _check_ids_are_as_they_were(file, rows, effects)
    _check_contacts_are_as_they_were(chain, file, rows, effects)
    gone, renamed = [], []
    for key, effect in effects.items():
        row = rows.get(key)
        if effect.legs or effect.payee:
            gone += [f"a split or a hold has the key {key} of line {row.line}"] if row else []
        elif not effect.amount:
            continue
        elif not row or (effect.to, effect.amount) != (format_address(row.to), str(row.amount)):
            paid = f"{chain.coins(effect.amount):f} to {effect.to} in block {effect.height}"
            now = f"line {row.line} now says otherwise" if row else "no line holds it"
            gone.append(f"{paid} (key {key}): {now}")
        elif effect.memo != row.memo:
            paid = f"{effect.memo!r} at {format_time(effect.time_ms)}"
            renamed.append(f"line {row.line} says {row.memo!r}, and was paid as {paid}")
    if gone:
        stop(
            f"Run {file.run} has made {counted(len(gone), 'payment')} that {file.path} "
            "no longer holds",
            gone,
            "Put those rows back as they were, and add a row for any difference. "
            "If this is a new payout, give it a new run name.",
        )
    if renamed:
        stop(
            f"Run {file.run} has paid {counted(len(renamed), 'row')} of {file.path} "
            "with another memo",
            renamed,
            "If this is a new payout, give it a new run name. If not, put the memos back.",
        )


def check_lost_rows_are_as_paid(
    chain: BoundChain, file: PayoutFile, corrected: Sequence[Unsettled]
) -> None:
    """Raises `BadInput` if a row that was paid before a restore was changed or deleted."""
    lost = [each.instruction.body for each in corrected if each.loss is Loss.LOST]
    if paid := [body for body in lost if isinstance(body, Transfer)]:
        stop(
            f"Before the ledger was restored, run {file.run} had made "
            f"{counted(len(paid), 'payment')} that {file.path} no longer holds",
            [
                f"{chain.coins(each.amount):f} to {format_address(each.to)} (key {each.key})"
                for each in paid
            ],
            "Put those rows back as they were, or cancel them in the review queue.",
        )


def check_no_row_inherits_a_cancellation(
    rows: Mapping[str, Row], taken: Mapping[str, wire.Effect], corrected: Sequence[Unsettled]
) -> None:
    """Raises `BadInput` if a row has taken over the effect key of a cancelled row.

    Identical rows with no id get their keys by order, so deleting one gives its key to the next.
    """
    bodies = (each.instruction.body for each in corrected if each.instruction.key not in rows)
    gone = {(body.to, body.amount) for body in bodies if isinstance(body, Transfer)}
    for key, effect in taken.items():
        row = rows[key]
        if effect.state == "cancelled" and row.id is None and (row.to, row.amount) in gone:
            raise BadInput(
                f"Line {row.line} now has the key of an equal row that was cancelled, so it would "
                "never be paid. Put the cancelled row back above it. Nothing more was paid.",
                code="file_changed",
            )


def _check_ids_are_as_they_were(
    file: PayoutFile, rows: Mapping[str, Row], effects: Mapping[str, wire.Effect]
) -> None:
    """Raises `BadInput` if the ids were added, removed or rewritten since the run began.

    The advice never suggests a new run name, which would pay every row again.
    """
    prefix, has_ids = row_key(file.run, "", b"", 0, 0), "id" in file.reading.used
    missing = {key: effect for key, effect in effects.items() if key not in rows}
    if switched := [key for key in missing if key.startswith(prefix) != has_ids]:
        stop(
            f"Run {file.run} began with a file that had {'no ids' if has_ids else 'ids'}, and "
            f"{file.path} has {'them' if has_ids else 'none'}",
            [f"{key} was {missing[key].state}" for key in switched],
            f"{'Take the id column out' if has_ids else 'Put the ids back'}, "
            "so that each row keeps its key.",
        )
    new = {row.id: row for key, row in rows.items() if row.id is not None and key not in effects}
    if found := rewritings([key.removeprefix(prefix) for key in missing], new):
        stop(
            f"The ids in {file.path} seem to have been rewritten, as a spreadsheet does on saving",
            [
                f"line {new[now].line} has the id {now!r}, and {old!r} "
                f"was {missing[prefix + old].state}"
                for old, now in found.items()
            ],
            "Put the ids back as they were, in a column that is formatted as text.",
        )


def _check_contacts_are_as_they_were(
    chain: BoundChain, file: PayoutFile, rows: Mapping[str, Row], effects: Mapping[str, wire.Effect]
) -> None:
    """Raises `BadInput` if a contact that the file names has a new address since the run began."""
    unpaid = [row for key, row in rows.items() if row.contact and key not in effects]
    unpaid_like = {(str(row.amount), row.memo): row for row in reversed(unpaid) if row.id is None}
    cases = []
    for key, effect in effects.items():
        row = rows.get(key) or unpaid_like.get((effect.amount or "", effect.memo or ""))
        if not effect.amount:
            if key not in rows and unpaid_like:
                cases.append(f"{key} was cancelled, and no line holds it now")
        elif row and row.contact and effect.to != (now := format_address(row.to)):
            paid = f"{chain.coins(effect.amount):f} to {effect.to} in block {effect.height}"
            cases.append(f"{paid}: line {row.line} names {row.contact!r}, who is now {now}")
    if cases:
        stop(
            f"A contact in {file.path} may have another address than when run {file.run} began",
            cases,
            "In such a row, write the old address in place of the name. "
            "If a row was deleted or edited, put it back.",
        )


def stop(what: str, cases: Sequence[str], *advice: str) -> NoReturn:
    """Raises `BadInput` with the code `file_changed`."""
    listed = [f"  {case}" for case in cut_short(cases, _MOST_LISTED)]
    raise BadInput(f"{what}, so nothing more was paid.", *listed, *advice, code="file_changed")


def rewritings(old_ids: Iterable[str], new_ids: Iterable[str]) -> dict[str, str]:
    """Returns each old id that a spreadsheet may have rewritten, with the new id it became.

    A spreadsheet reformats any id that it takes for a number, a date or a truth value.
    """
    if not (old_ids := list(old_ids)):
        return {}
    by_meaning = {meaning: new for new in new_ids for meaning in _possible_meanings(new)}
    matches = ((old, by_meaning.get(form)) for old in old_ids for form in _forms_after_saving(old))
    return {old: new for old, new in reversed([*matches]) if new is not None}


def _forms_after_saving(identity: str) -> Iterator[Hashable]:
    """Yields the values that a spreadsheet might keep in place of this id."""
    yield (text := _plain(identity))
    for number in _numbers(text):
        yield number
        yield Context(_DIGITS_KEPT, ROUND_DOWN).plus(number)
        yield Context(_DIGITS_KEPT, ROUND_HALF_UP).plus(number)
        for digits in range(1, _DIGITS_KEPT):
            yield "rounded", Context(digits, ROUND_HALF_UP).plus(number)
    if parts := _date_parts(text):
        yield from (parts, _ANY_SERIAL_DATE)


def _possible_meanings(identity: str) -> Iterator[Hashable]:
    yield (text := _plain(identity))
    for number in _numbers(text):
        yield ("rounded", number) if "e" in text else number
        yield number
    if re.fullmatch(r"[3-5]\d{4}", text):
        yield _ANY_SERIAL_DATE
    parts = _date_parts(text)  # It may have gained a year or a day.
    yield from (some for count in range(2, len(parts) + 1) for some in combinations(parts, count))


def _plain(identity: str) -> str:
    return " ".join(identity.casefold().removeprefix("'").removeprefix("=").strip('"').split())


def _numbers(text: str) -> set[Decimal]:
    bare = re.sub(r"[\s'$%\u20ac\u00a3]", "", text)
    spellings = (
        bare.replace(",", ""),
        bare.replace(".", "").replace(",", "."),
        bare.replace(",", "."),
    )
    return {Decimal(each) for each in spellings if _NUMBER.fullmatch(each)}


def _date_parts(text: str) -> tuple[int, ...]:
    """Returns a date's numbers in sorted order, since formats reorder them. Years get 2 digits."""
    numeric = _MONTH.sub(lambda month: f" {_MONTHS.index(month[1]) + 1} ", text).strip(" -/.,")
    if not _DATE_OR_TIME.fullmatch(numeric.replace(",", "")):
        return ()
    return tuple(sorted(int(each) % 100 for each in re.findall(r"\d+", numeric)))
