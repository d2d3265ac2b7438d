"""Runs many seeds on all cores, or replays one and prints what happened in it."""

import logging
import multiprocessing
import sys
import time
import traceback
from collections import Counter

import click

from tests.simulation.seeds import simulate


def run_seed(seed):
    try:
        trace, outcomes = simulate(seed)
    except Exception:
        return seed, Counter(), traceback.format_exc()
    return seed, Counter(what[0] for _, *what in trace if len(what) == 1) + outcomes, None


@click.command()
@click.option("--seeds", default=10_000, help="How many to run.")
@click.option("--first", default=0, help="The first of them.")
@click.option("--seed", type=int, help="Replay this one.")
def main(seeds, first, seed):
    logging.disable()
    if seed is not None:
        for event in simulate(seed)[0]:
            print(*event)
        return
    began, seen, failed = time.monotonic(), Counter(), []
    with multiprocessing.Pool() as pool:
        for seed, counts, failure in pool.imap(run_seed, range(first, first + seeds), 10):
            seen += counts
            if failure:
                failed.append(seed)
                print(failure if len(failed) == 1 else f"Seed {seed} fails too.", flush=True)
    for name, count in sorted(seen.items()):
        print(f"{count:>10,}  {name}")
    print(f"{seeds - len(failed):,} of {seeds:,} seeds passed in {time.monotonic() - began:.0f} s.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
