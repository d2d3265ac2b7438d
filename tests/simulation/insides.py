"""All that the simulation knows of the wallet beyond its manual, apart from the planted faults."""

from unittest.mock import patch

from wallet.errors import NoReply
from wallet.journal import index, on_disk
from wallet.journal.on_disk import FileJournal
from wallet.payout import run as payout_run
from wallet.remote.evented import EventedRuntime
from wallet.remote.transport import SILENCE_SECONDS, Transport
from wallet.send import recorded

__all__ = ["SILENCE_SECONDS", "EventedRuntime", "NoReply", "Transport"]

LONGEST_LEASE_SECONDS = payout_run.LONGEST_LEASE_MS / 1000
JOURNAL_FILES = "journal/*/*"
JOURNAL_LOG = "journal/*/log"


def small_limits(chance):
    """Returns patches with which a short story meets what otherwise takes a long one."""
    save_bytes = chance.choice([512, 2048, index.SAVE_BYTES])
    return (
        patch.object(payout_run, "WINDOW", 3),
        patch.object(index, "SAVE_BYTES", save_bytes),
        patch.object(on_disk, "SAVE_BYTES", save_bytes),
    )


def without_writes_after_death():
    """Returns a patch. A cancelled task runs its `finally`, which a killed process would not."""
    append = FileJournal.append
    return patch.object(
        FileJournal, "append", lambda self, *lines: self.runtime.is_dead or append(self, *lines)
    )


async def unsettled_keys(client):
    """Returns the effect keys that a home still carries, in its review queue or not."""
    entries = recorded.unsettled((await client.chain()).journal)
    return {each.instruction.key for each in entries if not each.instruction.hold_name}
