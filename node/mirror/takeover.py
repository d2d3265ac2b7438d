"""This module holds the rules for whether a node that has caught up may take a free lease."""

import time
from dataclasses import dataclass

from chain.display import format_duration
from node.mirror.tables import LeaseRow
from node.store.chain_store import Store
from node.store.directory import DataDirectory

LONGEST_SKEW_SECONDS = 60


@dataclass
class Consent:
    """This is what the operator has allowed on the command line. It covers one takeover at most."""

    promote: bool = False
    accept_clock: bool = False


def missing_blocks(
    row: LeaseRow, store: Store, directory: DataDirectory, seen_height: int, promote: bool
) -> str | None:
    """Returns why serving from this node could lose blocks, or None if it could not.

    The store has all of the mirror's blocks. `seen_height` is the highest that this node knows of.
    """
    is_backup = directory.backup_label.exists()
    if row.chain_id is None:
        if promote or not (is_backup or directory.has_had_mirror):
            return None
        why = "has used a mirror before" if directory.has_had_mirror else "is a backup"
        return (
            f"The mirror is empty, and this directory {why}, so it may lack the newest blocks. "
            "Check the mirror's URL. If no other node has more, start this one with --promote."
        )
    if not row.is_complete:
        # The uploader is known by its newest block, which the row names.
        end = row.upload_height
        has_all = end <= store.tip_height() and store.header(end).hash == row.upload_hash
        if has_all and (promote or not is_backup):
            return None
        return f"Another node has begun to upload its {end:,} blocks, and must finish first."
    if row.height < seen_height and not promote:
        return (
            f"The mirror ends at height {row.height:,}, but this node has seen {seen_height:,}. "
            "Start the node that has the most blocks with --promote, and it will upload them."
        )
    return None


def wrong_clock(row: LeaseRow) -> str | None:
    """Returns why this machine must not date blocks, or None. The row must be freshly read."""
    if abs(lead := time.time() - row.clock_seconds) <= LONGEST_SKEW_SECONDS:
        return None
    # In whole minutes, so that the log does not repeat this at every look.
    gap = format_duration(60_000 * round(abs(lead) / 60))
    side = "ahead of" if lead > 0 else "behind"
    return f"This machine's clock is about {gap} {side} the database's. Correct the wrong one."
