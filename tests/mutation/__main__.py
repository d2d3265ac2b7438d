"""Mutates a copy of the checkout, part by part, and reports what the tests miss."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from tests.mutation.baseline import Baseline
from tests.mutation.mutants import mutants_of, sample
from tests.mutation.parts import PARTS
from tests.mutation.scratch import in_a_copy_of, try_mutants
from tests.mutation.verdicts import CAUGHT, read_harmless, report

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "build/mutation"


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--sample", "size", type=click.IntRange(1), help="Try this many from each part.")
@click.option("--seed", default=0, help="The seed that draws the sample.")
@click.option("--survivors", is_flag=True, help="Try only those that earlier runs did not catch.")
@click.option("--mutant", "names", multiple=True, help="Try the mutants whose names begin so.")
@click.option("--tests", multiple=True, help="Use these tests in place of the part's own.")
@click.option("--budget", type=float, help="The CPU seconds of tests that a mutant may meet.")
def main(
    parts: tuple[str, ...],
    size: int | None,
    seed: int,
    survivors: bool,
    names: tuple[str, ...],
    tests: tuple[str, ...],
    budget: float | None,
) -> None:
    """Plants small faults in PARTS, by default all three, and fails if the tests miss one."""
    passed = []
    for part in parts or PARTS:
        saved = RESULTS / f"{part}.json"
        earlier = json.loads(saved.read_text()) if saved.exists() else {}
        if survivors and not earlier:
            raise click.ClickException(f"No run of {part} is on record, so it has no survivors.")
        with in_a_copy_of(ROOT):
            sources = list(_sources(part))
            mutants = [each for path in sources for each in mutants_of(path)]
            if names:
                chosen = [each for each in mutants if each.name.startswith(names)]
                if not chosen:
                    continue
            elif survivors:
                chosen = [each for each in mutants if earlier.get(each.name, CAUGHT) != CAUGHT]
            else:
                chosen = sample(mutants, size or PARTS[part].sample, seed)
            baseline, verdicts = Baseline(RESULTS / f"{part}-baseline.json", sources), {}
            suite, seconds = list(tests) or PARTS[part].tests, budget or PARTS[part].budget
            try:
                verdicts.update(try_mutants(chosen, suite, baseline, seconds))
            finally:
                RESULTS.mkdir(parents=True, exist_ok=True)
                saved.write_text(json.dumps(earlier | verdicts, indent=0))
            harmless = read_harmless(Path(f"tests/mutation/harmless/{part}.toml"))
        passed.append(report(part, mutants, verdicts, harmless))
    if not passed:
        raise click.ClickException(f"No mutant's name begins with {' or '.join(names)}.")
    sys.exit(not all(passed))


def _sources(part: str) -> Iterator[Path]:
    for pattern in PARTS[part].sources:
        if not (paths := sorted(Path().glob(pattern))):
            raise click.ClickException(f"{pattern} matches no file. Mend tests/mutation/parts.py.")
        yield from paths


if __name__ == "__main__":
    main()
