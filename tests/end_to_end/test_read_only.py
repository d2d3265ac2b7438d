"""An auditor reads a stopped ledger where nothing can be written."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import trio
import trio.testing

from tests.damage.harm import flip
from tests.support.ledgers import as_a_kill_leaves, create_ledger, find_in, pay
from tests.support.live import live_node

# Permissions do not bind root, so it becomes nobody. That user may be unable to read Python's own
# files, so one run as root, on a directory of its own, first imports all that is needed.
VERIFY_EACH = """
import os, sys
from node.cli import main

def verify(path):
    sys.argv = ["lull-node", "verify", path]
    try:
        main()
    except SystemExit as end:
        print(f"{os.path.basename(path)} exits {end.code}", flush=True)

first, *others = sys.argv[1:]
verify(first)
if os.geteuid() == 0:
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
for path in others:
    assert not os.access(path, os.W_OK)
    verify(path)
"""


@pytest.fixture
def root():
    """Outside pytest's own directory, which no other user may enter."""
    with TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def test_verify_reads_a_read_only_directory_and_still_finds_its_damage(root):
    async def build():
        async with live_node(create_ledger(root / "stopped"), dev=False) as node:
            await pay(node, range(2))
            for name in ("killed", "no-index", "lost-log"):
                as_a_kill_leaves(root / "stopped", root / name)

    trio.run(build, clock=trio.testing.MockClock())
    (root / "no-index" / "chain.db-shm").unlink()
    (root / "lost-log" / "chain.db-wal").unlink()
    for name in ("first", "flipped", "private"):
        shutil.copytree(root / "stopped", root / name)
    # Only its checksum shows this: the table still has every row.
    offset, _ = find_in(root / "first", "effects", bytes(200))
    flip(root / "flipped" / "chain.db", offset + 100)
    codes = {"stopped": 0, "killed": 0, "no-index": 0, "lost-log": 1, "flipped": 1, "private": 1}
    for name in codes:
        for path in (root / name).iterdir():
            path.chmod(0 if name == "private" else 0o444)
        (root / name).chmod(0o555)

    paths = [root / name for name in ("first", *codes)]
    ran = subprocess.run(
        [sys.executable, "-c", VERIFY_EACH, *paths], capture_output=True, text=True, check=False
    )
    exits = [line for line in ran.stdout.splitlines() if " exits " in line]
    assert exits[1:] == [f"{name} exits {code}" for name, code in codes.items()], ran.stderr
    assert ran.stdout.count("to height 6.") == 4
    for words in ("has lost 6 blocks", "fails its checksum", "Permission denied"):
        assert words in ran.stderr
    assert "disk" not in ran.stderr
