"""Runs the story of one seed, on a virtual clock."""

import os
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import trio
import trio.testing

from node import mempool
from node.admission import signatures
from node.audit.maintenance import verify_store
from node.consensus.proposer import FreeFailureBudget
from tests.simulation import insides
from tests.simulation.drills import DRILLS
from tests.simulation.history import name_of
from tests.simulation.lying_drills import LYING_DRILLS
from tests.simulation.restore_story import RestoreStory
from tests.simulation.review_story import ReviewStory
from tests.simulation.story import POOL_CAPACITY, Story, pick_balances
from tests.simulation.world import World

LONGEST_STORY_SECONDS = 100_000
IN_MEMORY = "/dev/shm"  # Where the node's syncs cost nothing.

# The seeds go round these stories, each with the drill that ends it.
ROUND = (
    *5 * [(RestoreStory, None)],
    *4 * [(ReviewStory, None)],
    *((Story, drill) for drill in (*DRILLS, *LYING_DRILLS)),
)


def simulate(seed, trace=None):
    """Returns a count of what happened, and adds each event to `trace`. A seed decides them all."""
    # Trio shuffles its tasks. These two private switches are how it lets a seed decide that.
    with (
        patch("trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING", True),
        patch("trio._core._run._r", random.Random(seed)),
        patch.object(mempool, "CAPACITY", POOL_CAPACITY),
        patch.object(signatures.SignatureChecker, "_start_worker", lambda self: None),
        insides.without_writes_after_death(),
        TemporaryDirectory(dir=IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None) as directory,
    ):
        try:
            clock = trio.testing.MockClock(autojump_threshold=0)
            return trio.run(
                _tell, seed, Path(directory), [] if trace is None else trace, clock=clock
            )
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            error.add_note(f"Replay it with: make simulate ARGS='--seed {seed}'")
            raise error from None


async def _tell(seed, directory, trace):
    story, drill = ROUND[seed % len(ROUND)]
    with trio.fail_after(LONGEST_STORY_SECONDS), ExitStack() as stack:
        async with trio.open_nursery() as background:
            world = World(seed, directory, background, pick_balances, story.may_be_on_a_dev_chain)
            world.trace = trace
            for each in (world.disk.watching(), *_rare_limits(world)):
                stack.enter_context(each)
            background.start_soon(world.run_node)
            await story(world, drill).tell()
            await verify_store(world.parts.ledger.store, lambda *progress: None)
            background.cancel_scope.cancel()
    seen = Counter(what[0] for _, *what in trace if len(what) == 1)
    seen.update(f"{each.kind}: {name_of(each.verdict)}" for each in world.history.calls)
    return seen + Counter({f"block: {name}": count for name, count in world.books.outcomes.items()})


def _rare_limits(world):
    """Returns patches with which a short story meets what otherwise takes a long one."""
    return (
        patch.object(FreeFailureBudget, "spend", lambda _: not world.strikes("dropped", 0.25)),
        *insides.small_limits(world.chance),
    )
