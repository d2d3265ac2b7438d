"""What can become of a mutant, and the report of a run."""

import tomllib
from collections import Counter
from pathlib import Path

from tests.mutation.mutants import Mutant

CAUGHT = "caught"
TIMED_OUT = "timed out"
SURVIVED = "survived"
UNREACHED = "reached by no test"


def read_harmless(path: Path) -> set[str]:
    """Returns the names of the mutants that are listed with a reason."""
    groups = tomllib.loads(path.read_text()).get("harmless", []) if path.exists() else []
    return {name for group in groups if group.get("reason") for name in group["mutants"]}


def report(part: str, mutants: list[Mutant], verdicts: dict[str, str], harmless: set[str]) -> bool:
    """Prints what was not caught, and the totals. Returns whether all is accounted for."""
    survivors = {name for name, verdict in verdicts.items() if verdict in (SURVIVED, UNREACHED)}
    for mutant in mutants:
        if verdicts.get(mutant.name) == TIMED_OUT or mutant.name in survivors - harmless:
            print(f"\n{mutant.name}: {verdicts[mutant.name]}\n{mutant.diff()}")
    gone = harmless - {mutant.name for mutant in mutants}
    stale = gone | {name for name in harmless if verdicts.get(name) == CAUGHT}
    for name in sorted(stale):
        why = "its line has changed" if name in gone else "a test catches it"
        print(f"\n{name} is listed as harmless, but {why}. Take it off the list.")
    counts, tried = Counter(verdicts.values()), len(verdicts)
    print(
        f"\n{part}: tried {tried:,} of {len(mutants):,} mutants. "
        f"Caught {counts[CAUGHT]:,} ({counts[CAUGHT] / max(tried, 1):.1%}), "
        f"timed out {counts[TIMED_OUT]:,}, harmless {len(survivors & harmless):,}, "
        f"other survivors {len(survivors - harmless):,}."
    )
    return survivors <= harmless and not stale
