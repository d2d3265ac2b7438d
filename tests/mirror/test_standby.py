"""Which directory may use which mirror, and what a standby shows. The nodes run in this process."""

import logging
import shutil
import time
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from chain.block import sign_block
from node.audit.export import encode_block
from node.consensus.clock import DAY_MS, Clock
from node.errors import NodeError
from node.failover import run_with_mirror
from node.lifecycle import open_node
from node.mirror import standby, takeover
from node.mirror.database import MirrorError
from node.mirror.lease import Lease
from node.store.directory import DataDirectory
from tests.support.ledgers import PAYER, SHOP, contents, create_ledger, pay
from tests.support.live import LiveNode, live_node
from tests.support.postgres import PASSWORD
from tests.support.signing import address, transfer
from wallet import AsyncClient, AsyncWallet

A, B = Path("a"), Path("b")


@pytest.fixture(autouse=True)
def a_chain_and_its_backup(postgres, commands, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(standby, "POLL_SECONDS", 0.02)
    back_up(create_ledger(A), B)
    yield
    assert PASSWORD not in caplog.text + "".join(
        each.message for each in caplog.get_records("call")
    )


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


async def pay_with_mirror(path, numbers):
    async with active(path) as node:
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


async def test_an_old_backup_recovers_every_payment_from_the_mirror(postgres, monkeypatch, caplog):
    await pay_without_mirror(A, range(2))
    monkeypatch.setattr(standby, "PAGE_BLOCKS", 4)
    await pay_with_mirror(A, [2])
    assert "uploading its blocks: height 0 of 6" in caplog.text
    seed = (A / "validator.key").read_text().strip()
    assert seed not in str(
        postgres.run("SELECT t::text FROM lull_lease t UNION SELECT u::text FROM lull_blocks u")
    )
    shutil.rmtree(A)
    async with active(B) as node:
        assert await node.balance(SHOP) == 300
        await pay(node, [3])


async def test_a_standby_follows_says_so_and_takes_over_at_a_clean_stop(caplog):
    async with running(B) as second:
        await waits(second, "is a backup")
        async with active(A) as first:
            await pay(first, [0])
            assert (await first.get("/healthz")).status == 200
            assert (await first.get("/v1/status"))["mirror"] == {
                "role": "active",
                "blocks_behind": 0,
            }
            assert b"lull_mirror_active 1.0" in (await first.get("/metrics")).body
            await until(lambda: second.parts.ledger.newest.header.height == 3)

            for reply in (await second.get("/v1/status"), await second.submit(first.sign(1))):
                assert (reply.status, reply["code"], reply["retryable"]) == (503, "standby", True)
                assert reply["mirror"] == {"role": "standby", "blocks_behind": 0}
            assert (await second.get("/healthz")).status == 503
            assert b"lull_mirror_active 0.0" in (await second.get("/metrics")).body
            assert (await second.get("/metrics", host="evil.example")).status == 403
        await until(lambda: second.parts.role.is_active)
        assert await second.balance(SHOP) == 100
    assert "It follows the active node" in caplog.text and "in epoch 3" in caplog.text


async def test_a_node_whose_lease_has_run_out_ends_its_waits_and_streams(monkeypatch):
    async with active(A) as node:
        stream = await node.begin("GET", "/v1/events")
        assert (await stream.next()).status_code == 200 and b"open" in (await stream.next()).data
        write = Lease.write

        def freeze_after_the_commit(lease, blocks):
            write(lease, blocks)
            if blocks:
                monkeypatch.setattr(lease, "is_held", lambda: False)

        monkeypatch.setattr(Lease, "write", freeze_after_the_commit)
        assert (await node.submit(node.sign(0, transfer(SHOP, 1), PAYER)))["code"] == "standby"
        assert (await node.get("/no/such/route"))["code"] == "standby"
        assert (await node.get("/healthz")).status == 503
        async with stream.stream:
            assert await stream.stream.receive_some() == b""


@pytest.mark.parametrize("has_landed", [False, True])
async def test_a_commit_in_doubt_is_not_shown_until_the_mirror_decides(monkeypatch, has_landed):
    async with active(A) as node:
        fail_the_next_commit(monkeypatch, has_landed)
        payment = node.sign(0, transfer(SHOP, 1), PAYER)
        assert (await node.submit(payment))["code"] == "standby"
        await until(lambda: node.parts.role.is_active)
        assert await node.balance(SHOP) == has_landed
        assert (await node.submit(payment)).status == (409 if has_landed else 200)
        assert await node.balance(SHOP) == 1


async def test_a_wallet_sends_again_after_503_standby(monkeypatch):
    async with active(A) as node, AsyncClient(f"http://127.0.0.1:{node.port}") as client:
        fail_the_next_commit(monkeypatch, has_landed=False)
        assert (await AsyncWallet(client, PAYER).send(address(SHOP), 1)).outcome == "ok"
        assert await node.balance(SHOP) == 1


async def test_only_the_uploader_may_finish_an_upload(postgres):
    await pay_without_mirror(A, range(2))
    back_up(A, Path("c"))
    await pay_with_mirror(A, [])
    lose_blocks_above(postgres, 2)
    postgres.run(
        "UPDATE lull_lease SET upload_height = 6"
    )  # As a kill during the upload leaves it.
    for path, promote in ((B, True), (Path("c"), False)):
        async with running(path, promote=promote) as node:
            await waits(node, "must finish first")
    await pay_with_mirror(A, [2])
    assert postgres.run("SELECT count(*) FROM lull_blocks") == [(9,)]


async def test_an_empty_mirror_needs_promote_from_a_backup_or_a_former_user(postgres):
    async with active(B, promote=True) as node:
        await pay(node, [0])
    postgres.wipe()
    async with running(B) as node:
        await waits(node, "has used a mirror before")
    async with active(B, promote=True):
        assert postgres.run("SELECT count(*) FROM lull_blocks") == [(3,)]


async def test_a_mirror_that_lost_blocks_needs_promote_at_every_takeover(postgres):
    await pay_with_mirror(A, range(2))
    lose_blocks_above(postgres, 3)
    async with running(A) as node:
        await waits(node, "ends at height 3, but this node has seen 6")
    async with active(A, promote=True) as node:
        assert postgres.run("SELECT count(*) FROM lull_blocks") == [(6,)]
        lose_blocks_above(postgres, 3)
        assert (await node.submit(node.sign(2, transfer(SHOP, 1), PAYER)))["code"] == "standby"
        await waits(node, "ends at height 3, but this node has seen 6")


async def test_promote_lapses_on_a_standby_that_did_not_need_it(postgres):
    async with active(A) as first, running(B, promote=True) as second:
        await pay(first, range(2))
        await until(lambda: second.parts.ledger.newest.header.height == 6)
        lose_blocks_above(postgres, 3)
        postgres.run("UPDATE lull_lease SET holder = NULL")
        await waits(second, "ends at height 3")


async def test_another_history_or_chain_is_refused_with_the_height():
    await pay_without_mirror(A, [0])
    shutil.copytree(A, fork := Path("fork"))
    await pay_without_mirror(fork, [1, 2])
    await pay_with_mirror(A, [1])
    for promote in (False, True):
        assert "differs from this directory at height 4." in await refusal_of(fork, promote=promote)
    assert "holds another chain" in await refusal_of(create_ledger(Path("other")))
    assert not DataDirectory(fork).has_had_mirror


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ("UPDATE lull_blocks SET block = set_byte(block, 300, get_byte(block, 300) # 1)", ""),
        ("UPDATE lull_blocks SET block = 'x'", "the block is malformed"),
        ("DELETE FROM lull_blocks", ""),
    ],
    ids=["flipped", "replaced", "deleted"],
)
async def test_a_bad_block_is_refused_by_height_and_not_stored(postgres, harm, fault):
    await pay_with_mirror(A, range(2))
    postgres.run(f"{harm} WHERE height = 4")
    assert f"is damaged at height 4: {fault}" in await refusal_of(B)
    with DataDirectory(B).reading() as store:
        assert store.tip_height() < 4


async def test_a_signed_block_that_breaks_the_rules_is_not_called_damage(postgres):
    await pay_with_mirror(A, [0])
    with DataDirectory(A).reading() as store:
        key, header = DataDirectory(A).validator_key(store.genesis), store.header(2).header
    lie = encode_block(sign_block(key, replace(header, reason="heartbeat"), []))
    postgres.run("UPDATE lull_blocks SET block = %s WHERE height = 2", [lie])
    assert "breaks the rules at height 2: its reason" in await refusal_of(B)
    with DataDirectory(B).reading() as store:
        assert store.tip_height() < 2


async def test_a_store_behind_its_mark_catches_up_only_if_the_mirror_has_the_blocks(postgres):
    await pay_with_mirror(A, range(2))
    shutil.copy(B / "chain.db", A / "chain.db")
    async with active(A) as node:
        assert await node.balance(SHOP) == 200
    shutil.copy(B / "chain.db", A / "chain.db")
    lose_blocks_above(postgres, 3)
    before = contents(A)
    with pytest.raises(NodeError, match="behind its mark"), opening(A):
        pass
    assert contents(A) == before


async def test_a_directory_and_its_backups_need_the_mirror_until_they_leave_it(monkeypatch):
    await pay_with_mirror(A, [0])
    back_up(A, later := Path("later"))
    with pytest.raises(NodeError, match="a mirror is still set"), opening(A, leave_mirror=True):
        pass
    monkeypatch.delenv("LULL_MIRROR")
    for path in (A, later):
        with pytest.raises(NodeError, match="--leave-mirror"), opening(path, promote=True):
            pass
    with pytest.raises(NodeError, match="--promote"), opening(later, leave_mirror=True):
        pass
    with opening(A, leave_mirror=True):
        pass
    async with live_node(A, dev=False) as node:
        await pay(node, [1])


def test_a_dev_chain_cannot_have_a_mirror(commands):
    start = "start --dev --data dev --listen 127.0.0.1:0"
    assert "dev chain cannot" in commands.node(start, code=2).err
    assert not Path("dev").exists()
    Path("dev.toml").write_text('[chain]\nname = "t"\ndev = true\n')
    commands.node("init --config dev.toml --data dev")
    assert "dev chain cannot" in commands.node(start, code=2).err


async def test_no_lease_is_taken_while_the_clocks_are_a_minute_apart(monkeypatch):
    monkeypatch.setattr(takeover, "time", SimpleNamespace(time=lambda: time.time() - 125))
    async with running(A) as node:
        await waits(node, "about 2 minutes behind the database's")
        monkeypatch.setattr(takeover, "time", time)
        await until(lambda: node.parts.role.is_active)


async def test_the_thirty_days_count_from_the_mirror_s_newest_block(monkeypatch):
    await pay_with_mirror(A, [0])
    with DataDirectory(A).reading() as store:
        now_ms = store.header(3).header.time_ms + 30 * DAY_MS
    monkeypatch.setattr(standby, "time", SimpleNamespace(time_ns=lambda: now_ms * 10**6))
    await pay_with_mirror(B, [])  # Its own newest block, genesis, is too old by now.
    now_ms += 1
    assert "--accept-clock" in await refusal_of(B)
    async with active(B, accept_clock=True) as node:
        assert await node.balance(SHOP) == 100


async def test_a_wrong_password_is_logged_but_not_shown(postgres, monkeypatch):
    monkeypatch.setenv("LULL_MIRROR", postgres.url.replace(PASSWORD, PASSWORD + "x"))
    async with running(A) as node:
        await waits(node, "password authentication failed")
        assert b"lull_mirror_connected 0.0" in (await node.get("/metrics")).body
    assert not DataDirectory(A).has_had_mirror
