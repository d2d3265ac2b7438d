"""Mutates a copy of the checkout, part by part, and reports what the tests miss."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.mutation.mutants import Mutant, mutants_of, plant, sample
from tests.mutation.parts import PARTS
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
def main(
    parts: tuple[str, ...],
    size: int | None,
    seed: int,
    survivors: bool,
    names: tuple[str, ...],
    tests: tuple[str, ...],
) -> None:
    """Plants small faults in PARTS, by default all three, and fails if the tests miss one."""
    passed = []
    for part in parts or PARTS:
        saved = RESULTS / f"{part}.json"
        earlier = json.loads(saved.read_text()) if saved.exists() else {}
        if survivors and not earlier:
            raise click.ClickException(f"No run of {part} is on record, so it has no survivors.")
        with _in_a_copy():
            mutants = [each for path in _sources(part) for each in mutants_of(path)]
            if names:
                chosen = [each for each in mutants if each.name.startswith(names)]
                if not chosen:
                    continue
            elif survivors:
                chosen = [each for each in mutants if earlier.get(each.name, CAUGHT) != CAUGHT]
            else:
                chosen = sample(mutants, size or PARTS[part].sample, seed)
            verdicts = {}
            try:
                verdicts.update(_try(chosen, list(tests) or PARTS[part].tests))
            finally:
                RESULTS.mkdir(parents=True, exist_ok=True)
                saved.write_text(json.dumps(earlier | verdicts, indent=0))
            harmless = read_harmless(Path(f"tests/mutation/harmless/{part}.toml"))
        passed.append(report(part, mutants, verdicts, harmless))
    if not passed:
        raise click.ClickException(f"No mutant's name begins with {' or '.join(names)}.")
    sys.exit(not all(passed))


@contextmanager
def _in_a_copy() -> Iterator[None]:
    """Works in a temporary copy of the checkout, so that not even a kill leaves a mutant in it."""
    with TemporaryDirectory(prefix="lull-mutants-") as scratch:
        copy = Path(scratch, "checkout")
        shutil.copytree(ROOT, copy, ignore=_not_needed)
        (copy / "setup.cfg").write_text("[mutmut]\nsource_paths = chain\n")  # mutmut demands one.
        with chdir(copy):
            yield


def _not_needed(directory: str, names: list[str]) -> list[str]:
    if Path(directory) == ROOT:
        return [name for name in names if name.startswith(".") or name in ("build", "dist")]
    return ["__pycache__"]


def _sources(part: str) -> Iterator[Path]:
    for pattern in PARTS[part].sources:
        if not (paths := sorted(Path().glob(pattern))):
            raise click.ClickException(f"{pattern} matches no file. Mend tests/mutation/parts.py.")
        yield from paths


def _try(mutants: list[Mutant], tests: list[str]) -> Iterator[tuple[str, str]]:
    """Yields each mutant's name and verdict."""
    if not mutants:
        return
    by_file = groupby(mutants, key=lambda mutant: mutant.path)
    planted = [each for _, group in by_file for each in plant(list(group))]
    waiting = {mutant.name for mutant in mutants}
    click.echo(f"Finding the tests that reach {len(mutants):,} mutants.", err=True)
    # The commands that tests start must import the copy too, and must not each compile it again.
    environment = os.environ | {"PYTHONPATH": str(Path.cwd()), "PYTHONDONTWRITEBYTECODE": ""}
    Path("plan").write_bytes(pickle.dumps((planted, tests)))
    command = [sys.executable, "-m", "tests.mutation.runner"]
    with (
        Path("plan").open("rb") as plan,
        Path("log").open("w") as log,
        subprocess.Popen(
            command, env=environment, stdin=plan, stdout=subprocess.PIPE, stderr=log
        ) as runner,
    ):
        for name, news in map(json.loads, runner.stdout):
            if name not in waiting:
                click.echo(f"Left out {name}, which does not pass unmutated: {news}", err=True)
                continue
            waiting.remove(name)
            if news != CAUGHT or len(waiting) % 50 == 0:
                click.echo(f"{len(waiting):>6,} to go. {name}: {news}", err=True)
            yield name, news
    if waiting:
        raise click.ClickException(f"The tests could not run:\n{Path('log').read_text()[-4000:]}")


if __name__ == "__main__":
    main()
