"""Runs many trials on all cores, or replays one."""

import logging
import multiprocessing
import os
import sys
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.damage.scene import build
from tests.damage.trials import try_damage

IN_MEMORY = "/dev/shm"  # Where a sync costs nothing.


def run_seed(scene, seed):
    logging.lastResort = logging.NullHandler()
    try:
        trial, ending = try_damage(scene, scene.root / f"trial-{seed}", seed)
    except Exception:
        return seed, None, traceback.format_exc()
    return seed, (trial.file, ending), None


@click.command()
@click.option("--trials", default=10_000, help="How many to run.")
@click.option("--first", default=0, help="The first of their seeds.")
@click.option("--seed", type=int, help="Replay this one.")
@click.option("--processes", type=int, help="By default, one for each core.")
def main(trials, first, seed, processes):
    seeds = range(first, first + trials) if seed is None else [seed]
    began, seen, failed = time.monotonic(), Counter(), []
    with TemporaryDirectory(dir=IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None) as root:
        scene = build(Path(root))
        with multiprocessing.get_context("spawn").Pool(processes) as pool:
            for seed, ending, failure in pool.imap(partial(run_seed, scene), seeds, 20):
                if failure:
                    failed.append(seed)
                    print(failure if len(failed) == 1 else f"Seed {seed} fails too.", flush=True)
                else:
                    seen[ending] += 1
    for (file, ending), count in sorted(seen.items()):
        print(f"{count:>7,}  {file:<14} {ending}")
    passed, seconds = len(seeds) - len(failed), time.monotonic() - began
    print(f"{passed:,} of {len(seeds):,} trials passed in {seconds:.0f} s.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    from tests.damage.__main__ import main  # So that the workers can import what they are given.

    main()
