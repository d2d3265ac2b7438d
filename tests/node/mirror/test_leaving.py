"""Leaving a mirror, and moving to another."""

from pathlib import Path

import pytest

from node.errors import BadInput, NodeError
from node.mirror.database import MirrorError
from node.mirror.tables import Tables
from node.store.directory import DataDirectory
from tests.node.mirror.nodes import (
    A,
    B,
    active,
    back_up,
    blocks_in,
    halt_id_in,
    opening,
    pay_with_mirror,
    pay_without_mirror,
    running,
    until,
    waits,
)
from tests.support.ledgers import PAYER, SHOP, pay
from tests.support.signing import address
from wallet import Client, Wallet

pytestmark = pytest.mark.usefixtures("a_chain_and_its_backup")


async def leave(path):
    async with running(path, leave_mirror=True) as node:
        await until(lambda: node.parts.has_left)


async def test_a_node_catches_up_before_it_leaves_and_no_other_can_serve_or_leave_after():
    async with running(B, leave_mirror=True) as leaver:
        async with active(A) as first:
            await pay(first, [0])
            await waits(leaver, "It will leave the mirror once that stops")
        await until(lambda: leaver.parts.has_left)
    await pay_without_mirror(B, [1])
    back_up(B, later := Path("later"))
    async with running(A) as node:
        await waits(node, "it is retired")
        options = {"leave_mirror": True, "promote": True, "clear_halt": halt_id_in(node)}
    for path in (A, later):
        async with running(path, **options) as node:
            await waits(node, "it is retired")


async def test_leaving_is_safe_to_repeat_but_a_plain_start_wants_the_url_gone():
    await pay_with_mirror(A, [0])
    await leave(A)
    await pay_without_mirror(A, [1])
    async with running(A) as node:
        await waits(node, "remove the mirror's URL")
    await leave(A)
    await pay_without_mirror(A, [2])


@pytest.mark.parametrize("has_landed", [pytest.param(False, marks=pytest.mark.slow), True])
async def test_a_node_leaves_only_once_a_write_of_its_own_shows_the_mirror_retired(
    postgres, monkeypatch, has_landed
):
    await pay_with_mirror(A, [0])
    retire, failures = Tables.retire, []

    def fail(*given):
        failures.append(DataDirectory(A).has_had_mirror)
        raise MirrorError("the reply was lost")

    with monkeypatch.context() as patch:
        patch.setattr(Tables, "retire", lambda *given: fail(has_landed and retire(*given)))
        patch.setattr(Tables, "set_halts", fail)
        async with running(A, leave_mirror=True):
            await until(lambda: len(failures) >= 2)
    assert all(failures) and DataDirectory(A).has_had_mirror
    await leave(A)
    assert postgres.run("SELECT retired_by FROM lull_lease") == [(DataDirectory(A).ticket(),)]


async def test_the_mirror_moves_with_no_promote_and_the_old_url_is_then_no_way_out(
    postgres, monkeypatch
):
    await pay_with_mirror(A, [0])
    await pay_with_mirror(B, [])
    await leave(A)
    with monkeypatch.context() as patch:
        patch.setenv("LULL_MIRROR", postgres.url_at(postgres.port, postgres.new_database()))
        await pay_with_mirror(A, [1])
        await pay_with_mirror(B, [2])
    async with running(A, leave_mirror=True) as node:
        await waits(node, "it is retired")
    assert blocks_in(postgres) == 3


async def test_without_the_url_a_directory_and_its_backups_need_both_options(monkeypatch):
    await pay_with_mirror(A, [0])
    back_up(A, later := Path("later"))
    monkeypatch.delenv("LULL_MIRROR")
    for path in (A, later):
        for options in ({}, {"promote": True}, {"leave_mirror": True}):
            with pytest.raises(NodeError, match="URL is still set"), opening(path, **options):
                pass
    with pytest.raises(BadInput, match="no mirror is set"), opening(A, clear_halt="0" * 8):
        pass
    with opening(A, leave_mirror=True, promote=True):
        pass
    monkeypatch.setenv("LULL_MIRROR", "")
    await pay_without_mirror(A, [1])


def test_the_command_serves_once_it_has_left(postgres, commands):
    for options in ("", "--leave-mirror"):
        node = commands.start(f"--data a {options}")
        with Client(node.url) as client:
            Wallet(client, PAYER).send(address(SHOP), 1, key=f"paid{options}", timeout=60)
            assert bool(client.status().mirror) == (not options)
        node.process.terminate()
        assert node.process.wait() == 0
    assert "Left the mirror" in node.log.read_text() and blocks_in(postgres) == 3
