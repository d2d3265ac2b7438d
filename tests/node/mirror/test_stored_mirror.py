"""A mirror that an earlier Lull wrote must serve this one. Its dump is in `tests/samples/3`."""

import shutil
from pathlib import Path

import pytest

from tests.node.mirror.nodes import active
from tests.support.vectors import SAMPLES
from wallet import AsyncClient


@pytest.fixture
def sample(a_chain_and_its_backup, postgres):
    shutil.copytree(SAMPLES / "3", ".", dirs_exist_ok=True)
    postgres.run(Path("mirror.sql").read_text())


async def test_a_backup_catches_up_from_the_sample_mirror(sample, postgres):
    async with (
        active(Path("chain"), accept_clock=True) as node,
        AsyncClient(f"http://127.0.0.1:{node.port}") as client,
    ):
        assert (await client.payment("treasury", "only in the mirror", timeout=60)).amount == 100
    assert postgres.run("SELECT format, home IS NOT NULL FROM lull_lease") == [(1, True)]


def test_the_sample_mirror_verifies_as_it_is(sample, postgres, commands):
    assert "Verified the mirror" in commands.node("verify chain --mirror").out
    assert postgres.run("SELECT to_regproc('lull_guard')") == [(None,)]
