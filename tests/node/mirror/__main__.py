"""`make failover` runs this: many rounds of faults, with the lease at its real length."""

import random
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.node.mirror import last_release
from tests.node.mirror.chaos import FAULTS, run_rounds
from tests.node.mirror.proxy import HAPROXY
from tests.support.postgres import INITDB, PGBOUNCER, running_postgres

ROUNDS_PER_CHAIN = 20


@click.command()
@click.option("--rounds", default=200, help="How many faults to inject.")
@click.option("--seed", default=0, help="The first chain's seed. It picks faults, but not timing.")
@click.option("--unfenced", is_flag=True, help="Let a replaced node write. The run should fail.")
@click.option("--fault", "kinds", multiple=True, type=click.Choice(FAULTS), help="Only these.")
def main(rounds, seed, unfenced, kinds):
    """Pay through HAProxy while the active node, its link and its database fail."""
    if not (INITDB and HAPROXY and PGBOUNCER):
        raise click.ClickException("This needs PostgreSQL, HAProxy and PgBouncer to be installed.")
    kinds = list(kinds or FAULTS)
    if "last_release" in kinds and not last_release.is_in_git():
        print(f"The fault last_release is skipped: {last_release.ABSENT}.")
        kinds.remove("last_release")
    counts, totals = Counter(), Counter()
    with running_postgres() as postgres:
        for number, done in enumerate(range(0, rounds, ROUNDS_PER_CHAIN), seed):
            faults = random.Random(number).choices(kinds, k=min(ROUNDS_PER_CHAIN, rounds - done))
            print(f"Seed {number}: {' '.join(faults)}", flush=True)
            with TemporaryDirectory() as scratch:
                try:
                    path = Path(scratch)
                    totals += run_rounds(path, postgres, faults, number, is_fenced=not unfenced)
                except Exception:
                    for log in path.glob("[ab].log"):
                        lines = log.read_text().splitlines()
                        print(
                            log.name, *(line for line in lines if "  block " not in line), sep="\n"
                        )
                    raise
            counts.update(faults)
    print(f"{rounds} rounds passed, with {totals.pop('payments'):,} payments: {dict(counts)}")
    print(f"Of those: {dict(totals)}")


if __name__ == "__main__":
    main()
