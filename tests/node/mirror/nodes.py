"""Nodes with a mirror that run in this process, and harm that a test can do to their mirror."""

import re
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import pytest
import trio

from node.consensus.clock import Clock
from node.errors import NodeError
from node.lifecycle import open_node
from node.mirror.database import MirrorError
from node.mirror.failover import run_with_mirror
from node.mirror.lease import Lease
from node.store.directory import DataDirectory
from tests.support.ledgers import pay
from tests.support.live import LiveNode, live_node

A, B = Path("a"), Path("b")


def back_up(path, destination):
    DataDirectory(path).back_up_to(DataDirectory(destination))


def opening(path, promote=False, **options):
    usual = {"listen": "127.0.0.1:0", "dev": False, "reset": False}
    return open_node(DataDirectory(path), promote=promote, **usual, **options)


@asynccontextmanager
async def running(path, **options):
    """Yields a node that has just started. Its `parts` are its `Standby`. It stops cleanly."""
    with ExitStack() as stack:
        # In a thread, since a rebuild runs an event loop of its own.
        opened = await trio.to_thread.run_sync(stack.enter_context, opening(path, **options))
        stop, start = trio.Event(), partial(opened.start_parts, Clock())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_with_mirror, opened.standby, opened.endpoint, start, stop)
            yield LiveNode(opened.standby, opened.endpoint.socket.getsockname()[1], stop, None)
            stop.set()


@asynccontextmanager
async def active(path, **options):
    async with running(path, **options) as node:
        await until(lambda: node.parts.role.is_active)
        yield node


async def until(condition):
    with trio.fail_after(60):
        while not condition():  # noqa: ASYNC110 - the other side is a database, which has no event
            await trio.sleep(0.002)


async def waits(node, words):
    await until(lambda: words in node.parts.role.activity or node.parts.role.is_active)
    assert (await node.get("/v1/status"))["code"] == "standby"


async def refusal_of(path, **options):
    with pytest.RaisesGroup(NodeError, flatten_subgroups=True) as raised:
        async with active(path, **options):
            pass
    error = raised.value
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return str(error)


async def pay_with_mirror(path, numbers, **options):
    async with active(path, **options) as node:
        await pay(node, numbers)


async def pay_without_mirror(path, numbers):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LULL_MIRROR")
        async with live_node(path, dev=False) as node:
            await pay(node, numbers)


def fail_the_next_commit(monkeypatch, has_landed):
    write = Lease.write

    def fail_once(lease, blocks):
        if has_landed or not blocks:
            write(lease, blocks)
        if blocks:
            monkeypatch.setattr(Lease, "write", write)
            raise MirrorError("the reply was lost")

    monkeypatch.setattr(Lease, "write", fail_once)


def lose_blocks_above(postgres, height):
    postgres.run(f"""
        DELETE FROM lull_blocks WHERE height > {height};
        UPDATE lull_lease SET height = {height}, upload_height = 0,
            hash = (SELECT hash FROM lull_blocks WHERE height = {height})
    """)


def halt_id_in(node):
    return re.search(r"\(halt (\w+)\)", node.parts.role.activity)[1]


def blocks_in(postgres):
    return postgres.run("SELECT count(*) FROM lull_blocks")[0][0]
