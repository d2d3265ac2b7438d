"""Runs many seeds, replays one and prints what happened in it, or tries the planted faults."""

import logging
import multiprocessing
import sys
import time
import traceback
from collections import Counter

import click

from tests.simulation.planting import SEEDS
from tests.simulation.plants import PLANTS
from tests.simulation.seeds import simulate


def run_seed(seed):
    logging.disable()
    try:
        return seed, simulate(seed), None
    except Exception:
        return seed, Counter(), traceback.format_exc()


def run_seeds(seeds, processes):
    """Returns whether all have passed."""
    began, seen, failed = time.monotonic(), Counter(), []
    with multiprocessing.Pool(processes) as pool:
        for seed, counts, failure in pool.imap(run_seed, seeds, 10):
            seen += counts
            if failure:
                failed.append(seed)
                print(failure if len(failed) == 1 else f"Seed {seed} fails too.", flush=True)
    for name, count in sorted(seen.items()):
        print(f"{count:>10,}  {name}")
    passed, seconds = len(seeds) - len(failed), time.monotonic() - began
    print(f"{passed:,} of {len(seeds):,} seeds passed in {seconds:.0f} s.")
    return not failed


def replay(seed):
    trace = []
    try:
        simulate(seed, trace)
    finally:
        for event in trace:
            print(*event)


@click.command()
@click.option("--seeds", default=10_000, help="How many to run.")
@click.option("--first", default=0, help="The first of them.")
@click.option("--processes", type=int, help="By default, one for each core.")
@click.option("--seed", type=int, help="Replay this one.")
@click.option("--plants", is_flag=True, help="Find the first seed that catches each planted fault.")
def main(seeds, first, processes, seed, plants):
    logging.disable()
    if plants:
        for plant in PLANTS:
            print(f"{plant.first_catch(SEEDS)[0]:>4}  {plant.name}", flush=True)
    elif seed is not None:
        replay(seed)
    elif not run_seeds(range(first, first + seeds), processes):
        sys.exit(1)


if __name__ == "__main__":
    main()
