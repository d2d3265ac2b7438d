"""Runs the story of one seed, on a virtual clock."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import trio
import trio.testing

from node.admission import mempool, signatures
from node.audit.maintenance import verify_store
from tests.simulation.restore_story import RestoreStory
from tests.simulation.story import FUNDS, PAYER, POOL_CAPACITY, Story
from tests.simulation.world import World
from wallet.payout import run as payout_run

WINDOW = 3
LONGEST_STORY_SECONDS = 100_000
RESTORE_EVERY = 8


def simulate(seed):
    """Returns the trace and the outcomes, which are the same each time for the same seed."""
    # Trio shuffles its tasks. These two private switches are how it lets a seed decide that.
    with (
        patch("trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING", True),
        patch("trio._core._run._r", random.Random(seed)),
        patch.object(mempool, "CAPACITY", POOL_CAPACITY),
        patch.object(payout_run, "WINDOW", WINDOW),
        patch.object(signatures, "INLINE_LIMIT", 10**6),
        TemporaryDirectory() as directory,
    ):
        try:
            clock = trio.testing.MockClock(autojump_threshold=0)
            return trio.run(_tell, seed, Path(directory), clock=clock)
        except Exception as error:
            error.add_note(f"Replay it with: make simulate ARGS='--seed {seed}'")
            raise


async def _tell(seed, directory):
    is_restore = seed % RESTORE_EVERY == RESTORE_EVERY - 1
    with trio.fail_after(LONGEST_STORY_SECONDS):
        async with trio.open_nursery() as background:
            world = World(seed, directory, background, {PAYER.public: FUNDS}, not is_restore)
            story = (RestoreStory if is_restore else Story)(world)
            background.start_soon(world.run_node)
            await story.tell()
            await verify_store(world.parts.ledger.store, lambda *progress: None)
            background.cancel_scope.cancel()
    return world.trace, story.oracle.outcomes
