"""The last release's source, from git, so that its nodes can run beside today's."""

import shutil
import subprocess

from tests.support.vectors import ROOT

COMMIT = "9c8b0a6"
ABSENT = f"git does not have the last release, commit {COMMIT}"


def is_in_git():
    command = ["git", "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return (
        shutil.which("git")
        and not subprocess.run(command, cwd=ROOT, capture_output=True).returncode
    )


def unpack(directory):
    """Returns a directory in which `python -m tests.node.mirror.launch` runs that release."""
    if not directory.exists():
        archive = directory.with_suffix(".zip")
        paths = ["chain", "node", "tests/__init__.py", "tests/mirror"]
        subprocess.run(["git", "archive", "-o", archive, COMMIT, *paths], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, directory)
        (directory / "tests/node").mkdir()
        shutil.move(directory / "tests/mirror", directory / "tests/node/mirror")  # As it is today.
    return directory
