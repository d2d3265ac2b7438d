"""Gives equal rows the effect keys that they had in earlier attempts of their run.

Rows with no id and the same recipient and amount get their keys by their order. Sorting the sheet,
or leaving some of them out, must not hand one row the key of another.
"""

from collections import defaultdict
from collections.abc import Container, Mapping
from heapq import merge
from operator import attrgetter

from msgspec.structs import replace

from chain.text.display import cut_short
from wallet.errors import BadInput
from wallet.payout.reader.rows import PayoutFile, Row

_MOST_LISTED = 10


def with_keys_as_before(
    file: PayoutFile, memos: Mapping[str, str | None], taken: Container[str]
) -> list[Row]:
    """Returns the file's rows in their order, with those that are left out. Raises `BadInput`.

    `memos` has the memo that was sent under each effect key, or None if that key was cancelled.
    `taken` has the keys that the run has paid or cancelled.
    """
    rows = list(merge(file.rows, file.left_out, key=attrgetter("line")))
    if not file.left_out and all(memos.get(row.key) in (None, row.memo) for row in rows):
        return rows
    equals = defaultdict(list)
    for row in rows:
        equals[row.id, row.to, row.amount].append(row)
    keys: dict[int, str] = {}
    for group in (group for group in equals.values() if len(group) > 1):
        if len({row.is_left_out for row in group}) == 1:
            keys |= _keys_in_order(group, [row.key for row in group], memos)
        else:
            keys |= _keys_with_some_left_out(file, group, memos, taken)
    return [replace(row, key=keys[row.line]) if row.line in keys else row for row in rows]


def _keys_with_some_left_out(
    file: PayoutFile, group: list[Row], memos: Mapping[str, str | None], taken: Container[str]
) -> dict[int, str]:
    """Returns a key for each line. Raises `BadInput` unless it is certain which rows are due."""
    left_out = [row for row in group if row.is_left_out]
    given = _keys_by_memo(left_out, [row.key for row in group if row.key in taken], memos)
    if len(given) < len(left_out):
        raise _too_few_were_paid(file, group)
    used = set(given.values())
    selected = [row for row in group if not row.is_left_out]
    keys = _keys_in_order(selected, [row.key for row in group if row.key not in used], memos)

    # The left-out row may be the new one, and the row that seems due the one that was paid.
    # Only another memo rules that out, and a cancel has none.
    claimed = {memos.get(key) for key in used}
    due = [row for row in selected if keys[row.line] not in taken]
    if any(row.memo in claimed or None in claimed for row in due):
        raise _either_may_be_paid(file, group)
    return given | keys


def _keys_by_memo(
    rows: list[Row], taken: list[str], memos: Mapping[str, str | None]
) -> dict[int, str]:
    """Returns, by line, the keys that were paid with each row's memo, or else were cancelled."""
    by_memo = _by_memo(taken, memos)
    held = ((row.line, by_memo[row.memo] or by_memo[None]) for row in rows)
    return {line: keys.pop() for line, keys in held if keys}


def _keys_in_order(
    rows: list[Row], keys: list[str], memos: Mapping[str, str | None]
) -> dict[int, str]:
    """Returns a key for each line: one that was sent with its memo, or else the next one."""
    by_memo = _by_memo(keys, memos)
    given = {row.line: by_memo[row.memo].pop() for row in rows if by_memo[row.memo]}
    used = set(given.values())
    others = [row.line for row in rows if row.line not in given]
    return given | dict(zip(others, [key for key in keys if key not in used], strict=True))


def _by_memo(keys: list[str], memos: Mapping[str, str | None]) -> dict[str | None, list[str]]:
    """Returns the keys of each memo, with the first one last, ready to be popped."""
    by_memo = defaultdict(list)
    for key in reversed(keys):
        by_memo[memos.get(key)].append(key)
    return by_memo


def _too_few_were_paid(file: PayoutFile, group: list[Row]) -> BadInput:
    return BadInput(
        f"{_in_words(file, group)} Without ids, such a row must be one that run {file.run} has "
        "paid with that memo, or cancelled, and there are not enough of those. Nothing was paid.",
        "Delete each such row that this run has not paid. Before a run's first payment, you can "
        "give every row an `id` instead.",
        code="equal_rows",
    )


def _either_may_be_paid(file: PayoutFile, group: list[Row]) -> BadInput:
    return BadInput(
        f"{_in_words(file, group)} Without ids, the wallet cannot tell which of them run "
        f"{file.run} has paid or cancelled, so it could pay one twice. Nothing was paid.",
        "If this run has paid or cancelled the left-out row, change that row so that it is no "
        "longer left out: the run then pays only what it still owes. Otherwise delete that row.",
        code="equal_rows",
    )


def _in_words(file: PayoutFile, group: list[Row]) -> str:
    def lines(is_left_out: bool) -> str:
        found = [str(row.line) for row in group if row.is_left_out == is_left_out]
        return f"line {', '.join(cut_short(found, _MOST_LISTED, '...'))}"

    return (
        f"In {file.path}, {lines(True)} is left out, and has the same recipient and amount as "
        f"{lines(False)}."
    )
