"""Reports on how a payout's file was read."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec

from chain.address import format_address
from chain.text.display import cut_short
from wallet.cli.output import columns, facts
from wallet.cli.session import Session
from wallet.payout.reader.rows import PayoutFile, Row
from wallet.tables.table import SEPARATORS

_FIRST_ROWS = 3
_MOST_LISTED = 10
_PASSED_OVER = {
    "zero_amount": "since its amount is zero",
    "title": "as a title",
    "repeated_header": "as a repeated header",
    "footnote": "as a note",
    "total": "as the total, which agrees with the rows",
}


def reading_figures(file: PayoutFile) -> dict[str, object]:
    """Returns how the file was read, for --json. Amounts are in base units."""

    def figures(row: Row) -> dict[str, object]:
        what = {"to": format_address(row.to), "amount": str(row.amount), "memo": row.memo}
        return {"line": row.line, **what, "id": row.id}

    return {
        **msgspec.to_builtins(file.reading),
        "first_rows": [figures(row) for row in file.rows[:_FIRST_ROWS]],
        **{name: figures(row) for name, row in _extremes(file).items()},
    }


def reading_lines(session: Session, file: PayoutFile) -> list[str]:
    """Returns how the file was read, as lines of text. Long lists are cut short."""
    reading = file.reading
    header = f"its header on line {reading.header_line}" if reading.header_line else "no header"
    layout = SEPARATORS[reading.separator] if reading.separator else f"the sheet {reading.sheet!r}"
    details = {
        "used": ", ".join(f"{role} from {each}" for role, each in reading.used.items()),
        "only": ", ".join(file.options.get("only", ())),
        "ignored": ", ".join(_cut_short(list(map(str, reading.ignored)))),
        "unread": ", ".join(_cut_short([str(each.column) for each in reading.unread])),
    }
    for name, row in _extremes(file).items():
        details[name] = f"{session.coins(row.amount)}, on line {row.line}"
    first_rows = []
    for row in file.rows[:_FIRST_ROWS]:
        to, memo = row.contact or session.name(format_address(row.to)), row.memo and f'"{row.memo}"'
        first_rows.append(("", f"line {row.line}", f"{session.coins(row.amount)} to {to}", memo))
    passed_over = [
        f"Line {each.line} was passed over {_PASSED_OVER[each.reason]}: {each.text!r}"
        for each in reading.passed_over
    ]
    shared = [
        f"{each.address} stands under {len(each.names)} names: "
        + ", ".join(_cut_short(list(map("{!r:.60} on line {}".format, each.names, each.lines))))
        for each in reading.shared_addresses
    ]
    code_page = f" as {reading.code_page}" if reading.code_page else ""
    return [
        f"Read {file.path.name}{code_page}, with {layout} and {header}",
        *facts(details),
        *(["Its first rows", *columns(first_rows)] if first_rows else []),
        *_cut_short([f"Left out: {each}" for each in reading.left_out]),
        *_cut_short(passed_over),
        *_cut_short(shared),
        *reading_notes(file),
    ]


def reading_notes(file: PayoutFile) -> list[str]:
    """Returns the warnings that the user should read before paying."""
    if (code_page := file.reading.code_page) and "encoding" not in file.options:
        texts = ((row.line, text) for row in file.rows for text in (row.memo, row.id or ""))
        if odd := next(((line, text) for line, text in texts if not text.isascii()), None):
            return [
                *file.notes,
                f"The file was read as {code_page}, so line {odd[0]} says {odd[1]!r}. "
                "If that is wrong, name its code page with --encoding.",
            ]
    return file.notes


def _extremes(file: PayoutFile) -> dict[str, Row]:
    if not file.rows:
        return {}
    amount = attrgetter("amount")
    return {"smallest": min(file.rows, key=amount), "largest": max(file.rows, key=amount)}


def _cut_short(items: Sequence[str]) -> list[str]:
    return cut_short(items, _MOST_LISTED, "... and {:,} more, in --json")
