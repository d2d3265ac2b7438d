"""Stops a rerun whose file has changed so that it would pay twice, or pay what was cancelled."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

from chain import wire
from chain.address import format_address
from chain.display import counted, cut_short, format_time
from chain.transaction import Transfer
from wallet.delivery.payment import Payment
from wallet.errors import BadInput
from wallet.journal.records import LOST
from wallet.payout.rewritten_ids import rewritings
from wallet.payout.rows import PayoutFile, Row, row_key
from wallet.trust.bound_chain import BoundChain

_MOST_LISTED = 20


def check_rows_are_as_paid(
    chain: BoundChain, file: PayoutFile, rows: Mapping[str, Row], effects: Mapping[str, wire.Effect]
) -> None:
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
        _stop(
            f"Run {file.run} has made {counted(len(gone), 'payment')} that {file.path} "
            "no longer holds",
            gone,
            "Put those rows back as they were, and add a row for any difference. "
            "If this is a new payout, give it a new run name.",
        )
    if renamed:
        _stop(
            f"Run {file.run} has paid {counted(len(renamed), 'row')} of {file.path} "
            "with another memo",
            renamed,
            "If this is a new payout, give it a new run name. If not, put the memos back.",
        )


def check_lost_rows_are_as_paid(
    chain: BoundChain, file: PayoutFile, corrected: Sequence[Payment]
) -> None:
    lost = [each.body for each in corrected if each.reason == LOST]
    if paid := [body for body in lost if isinstance(body, Transfer)]:
        _stop(
            f"Before the ledger was restored, run {file.run} had made "
            f"{counted(len(paid), 'payment')} that {file.path} no longer holds",
            [
                f"{chain.coins(each.amount):f} to {format_address(each.to)} (key {each.key})"
                for each in paid
            ],
            "Put those rows back as they were, or cancel them in the review queue.",
        )


def check_no_row_inherits_a_cancellation(
    rows: Mapping[str, Row], taken: Mapping[str, wire.Effect], corrected: Sequence[Payment]
) -> None:
    """Equal rows with no id differ only in order, so deleting one gives its key to the next."""
    bodies = (each.body for each in corrected if each.key not in rows)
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
    """No advice here names a new run, under which every row would be paid again."""
    prefix, has_ids = row_key(file.run, "", b"", 0, 0), file.rows[0].id is not None
    missing = {key: effect for key, effect in effects.items() if key not in rows}
    if switched := [key for key in missing if key.startswith(prefix) != has_ids]:
        _stop(
            f"Run {file.run} began with a file that had {'no ids' if has_ids else 'ids'}, and "
            f"{file.path} has {'them' if has_ids else 'none'}",
            [f"{key} was {missing[key].state}" for key in switched],
            f"{'Take the id column out' if has_ids else 'Put the ids back'}, "
            "so that each row keeps its key.",
        )
    new = {row.id: row for key, row in rows.items() if row.id is not None and key not in effects}
    if found := rewritings([key.removeprefix(prefix) for key in missing], new):
        _stop(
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
    """A contact's new address changes a row although nobody has touched the file."""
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
        _stop(
            f"A contact in {file.path} may have another address than when run {file.run} began",
            cases,
            "In such a row, write the old address in place of the name. "
            "If a row was deleted or edited, put it back.",
        )


def _stop(what: str, cases: Sequence[str], advice: str) -> NoReturn:
    listed = [f"  {case}" for case in cut_short(cases, _MOST_LISTED)]
    raise BadInput(f"{what}, so nothing more was paid.", *listed, advice, code="file_changed")
