"""The rules for whether a node that has caught up may take a free lease."""

from dataclasses import dataclass

from chain.text.display import format_duration
from node.mirror.halts import HasBlock, can_mend, explain, halt_of
from node.mirror.row import LeaseRow
from node.store.mark import Mark

LONGEST_SKEW_SECONDS = 60


@dataclass
class Consent:
    """What the operator has allowed on the command line. It covers one takeover at most."""

    promote: bool = False
    accept_clock: bool = False
    clear_halt: str | None = None
    leave_mirror: bool = False


@dataclass(frozen=True)
class Candidate:
    """A node that would take the lease. Its store has all of the mirror's blocks."""

    height: int
    has: HasBlock
    seen_height: int  # The highest that it knows the chain to have reached.
    is_backup: bool
    has_had_mirror: bool
    promote: bool


def halted(row: LeaseRow, node: Candidate) -> str | None:
    """Returns why a halt bars this node, or None if there is none or its upload will end it."""
    halt = halt_of(row)
    if halt is None or (node.promote and can_mend(row, node.has)):
        return None
    return explain(halt, row, node.height, node.has)


def missing_blocks(row: LeaseRow, node: Candidate) -> str | None:
    """Returns why filling an empty or unfinished mirror from this node could lose blocks, or None.

    If a complete mirror lacks blocks, it is halted instead.
    """
    if row.is_complete:
        return None
    if row.chain_id is None:
        if node.promote or not (node.is_backup or node.has_had_mirror):
            return None
        why = "has used a mirror before" if node.has_had_mirror else "is a backup"
        return (
            f"The mirror is empty, and this directory {why}, so it may lack the newest blocks. "
            "Check the mirror's URL. If no other node has more, start this one with --promote."
        )
    # The uploader is known by its newest block, which the row names.
    has_all = node.has(Mark(row.upload_height, row.upload_hash or b""))
    may_lack_some = node.is_backup or node.seen_height > node.height
    if has_all and (node.promote or not may_lack_some):
        return None
    return (
        f"Another node has begun to upload its {row.upload_height:,} blocks, and must finish first."
    )


def lacks_nothing(row: LeaseRow) -> bool:
    """Returns whether `--promote` is not needed. It then lapses, and excuses no later loss."""
    return row.is_complete and not row.missing


def wrong_clock(row: LeaseRow, now_seconds: float) -> str | None:
    """Returns why this machine must not date blocks, or None. The row must be freshly read."""
    if abs(lead := now_seconds - row.clock_seconds) <= LONGEST_SKEW_SECONDS:
        return None
    # In whole minutes, so that the log does not repeat this at every look.
    gap = format_duration(60_000 * round(abs(lead) / 60))
    side = "ahead of" if lead > 0 else "behind"
    return f"This machine's clock is about {gap} {side} the database's. Correct the wrong one."
