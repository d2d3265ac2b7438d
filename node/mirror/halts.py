"""The rules for halting a mirror, and for ending a halt.

A node that holds back by itself only lets the other node take over. So the objection is kept in
the mirror, where it binds every node.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import assert_never

from msgspec.structs import replace

from chain.text.display import counted
from node.mirror.row import LeaseRow
from node.store.mark import Mark

HasBlock = Callable[[Mark], bool]  # Whether this node's store has a block.


class Halt(Enum):
    RETIRED = auto()
    COPY = auto()
    LOST_BLOCKS = auto()


def halt_of(row: LeaseRow) -> Halt | None:
    """Returns why a mirror is halted. A copy may lack blocks too, which is then its next halt."""
    if row.retired_by is not None:
        return Halt.RETIRED
    if row.home is not None and row.home != row.place:
        return Halt.COPY
    return Halt.LOST_BLOCKS if row.missing else None


def highest_seen(row: LeaseRow, seen: Mark, own: Mark) -> Mark:
    """Returns the highest block that a node knows of, once it has read `row`.

    A block counts although the node has not fetched it yet, unless it was given up.
    """
    known = [own, Mark(row.height, row.hash)] if row.hash else [own]
    return max(known if seen in row.given_up else [*known, seen])


def with_objection(row: LeaseRow, seen: Iterable[Mark]) -> LeaseRow:
    """Returns the row with those blocks recorded as missing that are above the mirror's newest.

    A mirror is expected to lack blocks during an upload, and once a node has left it.
    """
    if not row.is_complete or row.retired_by is not None:
        return row
    lost = {mark for mark in seen if mark.height > row.height and mark not in row.given_up}
    return replace(row, missing=tuple(sorted(lost.union(row.missing), reverse=True)))


def with_halt_cleared(row: LeaseRow, halt_id: str | None, keeps: HasBlock) -> LeaseRow:
    """Returns the row as `--clear-halt` leaves it, which is unchanged unless the id is its halt's.

    Blocks that this node `keeps` stay missing until it uploads them. The others are given up.
    """
    halt = halt_of(row) if halt_id == row.halt_id else None
    if halt is Halt.COPY:
        return replace(row, home=row.place)
    if halt is Halt.LOST_BLOCKS:
        kept = tuple(mark for mark in row.missing if keeps(mark))
        dropped = tuple(mark for mark in row.missing if mark not in kept)
        return replace(row, missing=kept, given_up=row.given_up + dropped)
    return row


def can_mend(row: LeaseRow, has: HasBlock) -> bool:
    """Returns whether an upload from this node would end the mirror's halt."""
    return halt_of(row) is Halt.LOST_BLOCKS and all(map(has, row.missing))


def holds_given_up(row: LeaseRow, has: HasBlock) -> bool:
    """Returns whether this node has blocks that the chain has gone on without."""
    return any(map(has, row.given_up))


def explain(halt: Halt, row: LeaseRow, own_height: int, has: HasBlock) -> str:
    """Returns why the mirror is halted, and what to do about it on this node."""
    halted = f"The mirror is halted (halt {row.halt_id}), because"
    match halt:
        case Halt.RETIRED:
            return (
                f"{halted} it is retired: a node has left it with --leave-mirror. If that was this "
                "node, remove the mirror's URL, or set a new one. Otherwise stop this node, or "
                "give it the URL of that node's new mirror."
            )
        case Halt.COPY:
            also = f" It also lacks blocks: {_shortfall(row)}." if row.missing else ""
            promote = "--promote " if row.missing else ""
            return (
                f"{halted} it is a copy, as from pg_dump or pg_upgrade, and the original may still "
                f"be in use.{also} If the URL is wrong, correct it. To use this copy, first stop "
                "every node of the original. Then restart the node that has the most blocks with "
                f"--clear-halt {row.halt_id} {promote}and give all nodes this URL."
            )
        case Halt.LOST_BLOCKS:
            advice = _advice_on_loss(row, own_height, has)
            return f"{halted} it has lost blocks: {_shortfall(row)}. {advice}"
        case _:
            assert_never(halt)


def blocks_given_up(row: LeaseRow, kept_height: int) -> str:
    """Returns words for how many blocks are lost if the chain goes on from `kept_height`."""
    return counted(max(0, row.missing[0].height - kept_height), "block")


def _shortfall(row: LeaseRow) -> str:
    return f"it ends at height {row.height:,}, but a node has seen {row.missing[0].height:,}"


def _advice_on_loss(row: LeaseRow, own_height: int, has: HasBlock) -> str:
    if can_mend(row, has):
        return "This node has them. Restart it with --promote, and it will upload them."
    promote = "--promote " if own_height > row.height else ""
    lost = blocks_given_up(row, max(own_height, row.height))
    return (
        "Restart the node that has them with --promote. Only if that node is gone for good, "
        f"restart this one with --clear-halt {row.halt_id} {promote}to give up {lost}, and any "
        "payments in them."
    )
