"""A mirror that an earlier Lull wrote must serve this one. Each sample has a dump of one.

`tests/samples/4` has a rekeyed chain's mirror, which is one payment ahead of the backup beside it.
It lost a later payment, and an operator cleared that halt. It then lost another, and is halted
again. In `4-retired`, the data directory has just left its mirror.
"""

import shutil
from pathlib import Path

import pytest

from tests.node.mirror.nodes import active, halt_id_in, running, until, waits
from tests.support.vectors import SAMPLES
from wallet import AsyncClient

CHAIN = Path("chain")


@pytest.fixture(params=["3"])
def sample(request, a_chain_and_its_backup, postgres):
    shutil.copytree(SAMPLES / request.param, ".", dirs_exist_ok=True)
    postgres.run(Path("mirror.sql").read_text())


async def test_a_backup_catches_up_from_the_sample_mirror(sample, postgres):
    async with (
        active(CHAIN, accept_clock=True) as node,
        AsyncClient(f"http://127.0.0.1:{node.port}") as client,
    ):
        assert (await client.payment("treasury", "only in the mirror", timeout=60)).amount == 100
    assert postgres.run("SELECT format, home IS NOT NULL FROM lull_lease") == [(1, True)]


def test_the_sample_mirror_verifies_as_it_is(sample, postgres, commands):
    assert "Verified the mirror" in commands.node("verify chain --mirror").out
    assert postgres.run("SELECT to_regproc('lull_guard')") == [(None,)]


async def halt_that_says(words, **options):
    async with running(CHAIN, accept_clock=True, **options) as node:
        await waits(node, words)
        return halt_id_in(node)


@pytest.mark.parametrize("sample", ["4"], indirect=True)
async def test_a_rekeyed_mirror_keeps_its_halt_and_serves_once_that_is_cleared(sample, postgres):
    ((missing, given_up),) = postgres.run("SELECT missing, given_up FROM lull_lease")
    as_a_copy = await halt_that_says(
        "also lacks blocks: it ends at height 30, but a node has seen 33"
    )
    for_its_loss = await halt_that_says("to give up 3 blocks", clear_halt=as_a_copy)
    async with (
        active(CHAIN, accept_clock=True, clear_halt=for_its_loss) as node,
        AsyncClient(f"http://127.0.0.1:{node.port}") as client,
    ):
        assert (await client.payment("treasury", "only in the mirror", timeout=60)).amount == 100
        assert await client.balance("friend") == 112.5
    row = postgres.run("SELECT format, missing, given_up FROM lull_lease")
    assert row == [(2, [], [*given_up, *missing])] and len(given_up) == 1


@pytest.mark.parametrize("sample", ["4"], indirect=True)
def test_verify_reads_a_rekeyed_mirror_and_reports_its_halt(sample, postgres, commands):
    before = postgres.run("SELECT * FROM lull_lease")
    ran = commands.node("verify chain --mirror", code=1)
    assert "has sound blocks to height 30, but no node can use it" in ran.err
    assert postgres.run("SELECT * FROM lull_lease") == before


@pytest.mark.parametrize("sample", ["4-retired"], indirect=True)
async def test_a_retired_mirror_knows_the_directory_that_left_it_and_serves_no_other(sample):
    async with running(CHAIN, accept_clock=True, leave_mirror=True) as node:
        await until(lambda: node.parts.has_left)
    (CHAIN / "mirror.ticket").unlink()
    await halt_that_says("it is retired", leave_mirror=True)
