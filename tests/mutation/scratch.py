"""Tries mutants in a temporary copy of the checkout, so that not even a kill leaves one behind."""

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
import msgspec

from tests.mutation.baseline import Baseline, Trace, choose_tests
from tests.mutation.mutants import Mutant, plant
from tests.mutation.runner import Judge, Runner, Tracer
from tests.mutation.verdicts import CAUGHT


@contextmanager
def in_a_copy_of(root: Path) -> Iterator[None]:
    """Makes a copy, and has it as the working directory."""

    def not_needed(directory: str, names: list[str]) -> list[str]:
        if Path(directory) == root:
            return [name for name in names if name.startswith(".") or name in ("build", "dist")]
        return ["__pycache__"]

    with TemporaryDirectory(prefix="lull-mutants-") as scratch:
        Path(scratch).chmod(0o711)  # Under root, the tests run PostgreSQL as another user.
        copy = shutil.copytree(root, Path(scratch, "checkout"), ignore=not_needed)
        (copy / "setup.cfg").write_text("[mutmut]\nsource_paths = chain\n")  # mutmut demands one.
        with chdir(copy):
            yield


def try_mutants(
    mutants: list[Mutant], tests: list[str], baseline: Baseline, budget: float
) -> Iterator[tuple[str, str]]:
    """Yields each mutant's name and verdict. Call it only in a copy, whose files it rewrites."""
    if not mutants:
        return
    click.echo(f"Finding the tests that reach {len(mutants):,} mutants.", err=True)
    traces, selectors = _traces_of(tests, baseline), {}
    for _, group in groupby(mutants, key=lambda mutant: mutant.path):
        selectors |= plant(list(group))
    plan = [(at.name, selectors[at.name], choose_tests(at, traces, budget)) for at in mutants]
    for done, line in enumerate(_lines_from(Judge(plan, traces), tests), start=1):
        name, verdict = msgspec.json.decode(line)
        if verdict != CAUGHT or done % 50 == 0:
            click.echo(f"{len(mutants) - done:>6,} to go. {name}: {verdict}", err=True)
        yield name, verdict


def _traces_of(tests: list[str], baseline: Baseline) -> dict[str, Trace]:
    traces = {}
    for line in _lines_from(Tracer(baseline), tests):
        test, trace = msgspec.json.decode(line, type=tuple[str, Trace | str])
        if isinstance(trace, str):
            click.echo(f"Left out {test}, which does not pass unmutated: {trace}", err=True)
        else:
            traces[test] = trace
            baseline.add(test, trace)
    baseline.save()
    return traces


def _lines_from(runner: Runner, tests: list[str]) -> Iterator[bytes]:
    """Has a new process collect the tests for `runner`, and yields what that tells."""
    # The commands that tests start must import the copy too, and must not each compile it again.
    environment = os.environ | {"PYTHONPATH": str(Path.cwd()), "PYTHONDONTWRITEBYTECODE": ""}
    environment["TMPDIR"] = str(Path.cwd().parent)  # A test that is killed cannot tidy up.
    Path("plan").write_bytes(pickle.dumps((runner, tests)))
    command = [sys.executable, "-m", "tests.mutation.runner"]
    with (
        Path("plan").open("rb") as plan,
        Path("log").open("w") as log,
        subprocess.Popen(
            command, env=environment, stdin=plan, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        yield from process.stdout
    if process.returncode:
        raise click.ClickException(f"The tests could not run:\n{Path('log').read_text()[-4000:]}")
