"""Tries mutants in a temporary copy of the checkout, so that not even a kill leaves one behind."""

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

from tests.mutation.mutants import Mutant, plant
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


def try_mutants(mutants: list[Mutant], tests: list[str]) -> Iterator[tuple[str, str]]:
    """Yields each mutant's name and verdict. Call it only in a copy, whose files it rewrites."""
    if not mutants:
        return
    by_file = groupby(mutants, key=lambda mutant: mutant.path)
    planted = [each for _, group in by_file for each in plant(list(group))]
    waiting = {mutant.name for mutant in mutants}
    click.echo(f"Finding the tests that reach {len(mutants):,} mutants.", err=True)
    # The commands that tests start must import the copy too, and must not each compile it again.
    environment = os.environ | {"PYTHONPATH": str(Path.cwd()), "PYTHONDONTWRITEBYTECODE": ""}
    environment["TMPDIR"] = str(Path.cwd().parent)  # A test that is killed cannot tidy up.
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
