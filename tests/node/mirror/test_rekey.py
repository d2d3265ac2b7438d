"""A mirror belongs to one chain under one validator's key."""

import subprocess
import sys
from pathlib import Path

import pytest
import trio

from tests.node.mirror import last_release
from tests.node.mirror.nodes import A, B, back_up, pay_with_mirror, refusal_of, running, until

pytestmark = pytest.mark.usefixtures("a_chain_and_its_backup")

C = Path("c")


async def leave(path):
    async with running(path, leave_mirror=True) as node:
        await until(lambda: node.parts.has_left)


@pytest.fixture
def rekeyed(a_chain_and_its_backup, commands, postgres, monkeypatch):
    """`A` has left its mirror, which is still there, and has been rekeyed. `B` has the old key."""
    trio.run(pay_with_mirror, A, [0])
    assert "--leave-mirror" in commands.node(f"rekey --data {A}", code=1).err
    trio.run(leave, A)
    with monkeypatch.context() as patch:
        patch.delenv("LULL_MIRROR")
        commands.node(f"rekey --data {A}")


def test_a_rekeyed_ledger_fills_a_new_mirror_that_only_its_own_key_can_use(
    rekeyed, commands, postgres
):
    assert "another validator's key" in trio.run(refusal_of, A)
    postgres.wipe()
    back_up(A, C)
    trio.run(pay_with_mirror, A, [1])
    row = postgres.run("SELECT * FROM lull_lease")
    assert "another validator's key" in trio.run(lambda: refusal_of(B, promote=True))
    assert "another validator's key" in commands.node(f"verify {B} --mirror", code=1).err
    assert postgres.run("SELECT * FROM lull_lease") == row
    trio.run(pay_with_mirror, C, [2])
    postgres.run("DELETE FROM lull_blocks WHERE height = 2")
    trio.run(lambda: pay_with_mirror(C, [3], promote=True))
    assert "to height 12, with the same blocks" in commands.node(f"verify {A} --mirror").out


@pytest.mark.slow
@pytest.mark.skipif(not last_release.is_in_git(), reason=last_release.ABSENT)
def test_the_last_release_calls_a_rekeyed_mirror_newer(rekeyed, postgres, tmp_path):
    postgres.wipe()
    trio.run(pay_with_mirror, A, [1])
    start = ["-m", "node", "start", "--data", tmp_path / B, "--listen", "127.0.0.1:0"]
    source = last_release.unpack(tmp_path / "release")
    ran = subprocess.run([sys.executable, *start], cwd=source, capture_output=True, text=True)
    assert ran.returncode == 1 and "newer Lull" in ran.stderr and "damaged" not in ran.stderr
