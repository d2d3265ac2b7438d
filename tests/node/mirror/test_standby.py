"""Which directory may use which mirror, and what a standby shows. The nodes run in this process."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from chain.block import sign_block
from node.audit.export import encode_block
from node.consensus.clock import DAY_MS
from node.errors import NodeError
from node.mirror import history, standby
from node.mirror import waits as mirror_waits
from node.mirror.database import Database
from node.mirror.lease import Lease
from node.mirror.tables import Tables
from node.store.directory import DataDirectory
from tests.node.mirror.nodes import (
    A,
    B,
    active,
    back_up,
    blocks_in,
    fail_the_next_commit,
    halt_id_in,
    lose_blocks_above,
    opening,
    pay_with_mirror,
    pay_without_mirror,
    refusal_of,
    running,
    until,
    waits,
)
from tests.support.ledgers import PAYER, SHOP, contents, create_ledger, pay
from tests.support.postgres import PASSWORD
from tests.support.signing import address, transfer
from wallet import AsyncClient, AsyncWallet

pytestmark = pytest.mark.usefixtures("a_chain_and_its_backup")


async def test_an_old_backup_recovers_every_payment_from_the_mirror(postgres, monkeypatch, caplog):
    await pay_without_mirror(A, range(2))
    monkeypatch.setattr(history, "PAGE_BLOCKS", 4)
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


async def test_a_standby_refuses_its_metrics_to_a_limited_token(monkeypatch):
    full, limited = "f" * 32, "l" * 32
    await trio.Path("tokens").write_text(f"{full} all operator\n{limited} {address(SHOP)} shop\n")
    monkeypatch.setenv("LULL_NODE_TOKEN_FILE", "tokens")
    async with running(B) as node:
        await until(lambda: "is a backup" in node.parts.role.activity)
        assert (await node.get("/metrics")).status == 401
        refused = await node.get("/metrics", authorization=f"Bearer {limited}")
        assert (refused.status, refused["code"]) == (403, "forbidden")
        answer = await node.get("/metrics", authorization=f"Bearer {full}")
        assert b"lull_mirror_active 0.0" in answer.body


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
    postgres.run("DROP TABLE lull_blocks, lull_lease")
    async with running(B) as node:
        await waits(node, "has used a mirror before")
    assert postgres.run("SELECT to_regclass('lull_lease')") == [(None,)]  # A dump may be loading.
    async with active(B, promote=True):
        assert postgres.run("SELECT count(*) FROM lull_blocks") == [(3,)]


async def test_a_mirror_that_lost_blocks_needs_promote_at_every_takeover(postgres):
    await pay_with_mirror(A, range(2))
    lose_blocks_above(postgres, 3)
    async with running(A) as node:
        await waits(node, "ends at height 3, but a node has seen 6")
    async with active(A, promote=True) as node:
        assert blocks_in(postgres) == 6
        lose_blocks_above(postgres, 3)
        assert (await node.submit(node.sign(2, transfer(SHOP, 1), PAYER)))["code"] == "standby"
        await waits(node, "ends at height 3, but a node has seen 6")


async def test_promote_lapses_on_a_standby_that_did_not_need_it(postgres):
    async with active(A) as first, running(B, promote=True) as second:
        await pay(first, range(2))
        await until(lambda: second.parts.ledger.newest.header.height == 6)
        lose_blocks_above(postgres, 3)
        postgres.run("UPDATE lull_lease SET holder = NULL")
        await waits(second, "ends at height 3")


async def test_a_halt_outlasts_the_node_that_objected_and_only_its_blocks_end_it(postgres):
    await pay_with_mirror(A, range(2))
    lose_blocks_above(postgres, 3)
    async with running(A) as first:
        await waits(first, "This node has them. Restart it with --promote")
        assert "--clear-halt" not in first.parts.role.activity
        halt_id = halt_id_in(first)
    async with running(B, promote=True) as second:
        await waits(second, f"--clear-halt {halt_id} to give up 3 blocks")
        assert "halted" in (await second.get("/v1/status"))["detail"]
        assert b"lull_mirror_halted 1.0" in (await second.get("/metrics")).body
        await pay_with_mirror(A, [2], promote=True)
        await until(lambda: second.parts.role.is_active)
        assert await second.balance(SHOP) == 300
        assert b"lull_mirror_halted 0.0" in (await second.get("/metrics")).body


async def halt_with_blocks_above(postgres, height):
    """Returns the id of the halt that A brings about, once the mirror has lost those blocks."""
    lose_blocks_above(postgres, height)
    async with running(A) as node:
        await waits(node, "has lost blocks")
        return halt_id_in(node)


async def test_a_height_that_was_seen_but_never_fetched_halts_the_mirror(postgres, monkeypatch):
    await pay_with_mirror(A, range(2))
    read_page = Tables.read_page

    def lose_blocks_first(tables, after):
        lose_blocks_above(postgres, 3)
        return read_page(tables, after)

    monkeypatch.setattr(Tables, "read_page", lose_blocks_first)
    async with running(B) as node:
        await waits(node, "ends at height 3, but a node has seen 6")
        halt_id = halt_id_in(node)
    async with active(B, clear_halt=halt_id) as node:
        assert await node.balance(SHOP) == 100


async def test_a_standby_remembers_the_highest_block_while_the_mirror_cannot_be_halted(
    postgres, monkeypatch
):
    await pay_with_mirror(A, range(2))
    read_page = Tables.read_page

    def go_back_to_an_upload(tables, after):
        lose_blocks_above(postgres, 3)
        postgres.run("UPDATE lull_lease SET upload_height = 4")
        return read_page(tables, after)

    monkeypatch.setattr(Tables, "read_page", go_back_to_an_upload)
    async with running(B) as node:
        await waits(node, "must finish first")
        postgres.run("UPDATE lull_lease SET upload_height = 3")
        await waits(node, "ends at height 3, but a node has seen 6")


async def test_a_node_whose_blocks_were_given_up_exits_keeps_them_and_halts_nothing(
    postgres, caplog
):
    await pay_with_mirror(A, range(2))
    halt_id = await halt_with_blocks_above(postgres, 3)
    async with running(B, clear_halt="0" * 8) as node:
        await waits(node, f"halt {halt_id}")
    async with active(B, clear_halt=halt_id) as node:
        assert f"Cleared halt {halt_id}, and gave up 3 blocks." in caplog.text
        for numbers in ([], [1, 2]):  # Before the chain has gone another way, and after.
            await pay(node, numbers)
            for promote in (False, True):
                assert "given up with --clear-halt" in await refusal_of(A, promote=promote)
        assert postgres.run("SELECT missing FROM lull_lease") == [([],)]
    with DataDirectory(A).reading() as store:
        assert store.tip_height() == 6


async def test_the_last_node_gives_up_only_the_blocks_that_it_lacks_too(postgres, caplog):
    await pay_with_mirror(A, range(2))
    await pay_with_mirror(B, [])
    await pay_with_mirror(A, [2])
    halt_id = await halt_with_blocks_above(postgres, 3)
    async with running(B) as node:
        await waits(node, f"--clear-halt {halt_id} --promote to give up 3 blocks")
    async with active(B, clear_halt=halt_id, promote=True) as node:
        assert await node.balance(SHOP) == 200 and "gave up 3 blocks" in caplog.text
    assert "given up" in await refusal_of(A)


async def test_an_id_does_not_clear_a_halt_that_has_come_to_cover_more(postgres):
    await pay_with_mirror(B, [], promote=True)
    back_up(B, late := Path("late"))
    await pay_with_mirror(A, [0])
    await pay_with_mirror(B, [1])
    halt_id = await halt_with_blocks_above(postgres, 1)
    async with running(B) as node:
        await waits(node, "has seen 6")
    async with running(late, clear_halt=halt_id) as node:
        await waits(node, "to give up 5 blocks")


@pytest.mark.slow
async def test_a_node_with_more_blocks_can_halt_an_upload_before_its_node_serves(
    postgres, monkeypatch
):
    await pay_with_mirror(A, [0])
    await pay_with_mirror(B, [1])
    postgres.wipe()
    monkeypatch.setattr(mirror_waits, "OBJECT_SECONDS", 1)
    async with running(B) as ahead:
        await waits(ahead, "The mirror is empty")
        async with running(A, promote=True) as behind:
            await waits(behind, "ends at height 3, but a node has seen 6")


@pytest.mark.parametrize("is_older", [False, True])
async def test_a_dump_is_halted_until_it_is_cleared_and_that_gives_up_nothing(postgres, is_older):
    await pay_with_mirror(A, [0])
    dump = postgres.dump()
    await pay_with_mirror(A, [1] * is_older)
    postgres.load(dump)
    async with running(A, promote=True) as node:
        await waits(node, "it is a copy")
        assert ("--promote" in node.parts.role.activity) == is_older
        halt_id = halt_id_in(node)
    async with running(B, clear_halt=halt_id) as node:
        if is_older:
            await waits(node, "it has lost blocks")
            await pay_with_mirror(A, [], promote=True)
        await until(lambda: node.parts.role.is_active)
        assert await node.balance(SHOP) == 100 + 100 * is_older
    postgres.load(postgres.dump())
    async with running(B, clear_halt=halt_id) as node:  # As if it were left in a service file.
        await waits(node, "it is a copy")


async def test_a_dump_that_is_loaded_under_the_active_node_stops_it(postgres):
    async with active(A) as node:
        await pay(node, [0])
        postgres.load(postgres.dump())
        assert (await node.submit(node.sign(1, transfer(SHOP, 1), PAYER)))["code"] == "standby"
        await waits(node, "it is a copy")


@pytest.mark.slow
async def test_after_pg_upgrade_the_mirror_needs_only_clear_halt(postgres):
    await pay_with_mirror(A, [0])
    postgres.upgrade()
    async with running(A) as node:
        await waits(node, "it is a copy")
        halt_id = halt_id_in(node)
    async with active(A, clear_halt=halt_id) as node:
        await pay(node, [1])


async def test_after_a_restart_of_the_database_a_node_waits_for_objections(postgres, monkeypatch):
    await pay_with_mirror(A, [0])
    monkeypatch.setattr(Database, "reconnect_seconds", 3600)
    await pay_with_mirror(B, [1])
    postgres.stop()
    postgres.start()
    async with running(A) as node:
        await waits(node, "in case another node has blocks")


async def test_the_active_node_gets_its_lease_back_at_once_after_a_broken_connection(
    postgres, monkeypatch
):
    monkeypatch.setattr(Database, "reconnect_seconds", 3600)
    async with active(A) as node:
        postgres.run(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'lull'"
        )
        assert (await node.submit(node.sign(0, transfer(SHOP, 1), PAYER)))["code"] == "standby"
        await until(lambda: node.parts.role.is_active)


async def test_while_the_database_is_full_no_node_is_healthy_and_each_backs_off(
    postgres, monkeypatch, caplog
):
    tries, take = [], Tables.take
    monkeypatch.setattr(
        Tables, "take", lambda *given: tries.append(time.monotonic()) or take(*given)
    )
    async with active(A) as node:
        postgres.run("""
            CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
            CREATE TRIGGER is_full BEFORE INSERT ON lull_blocks EXECUTE FUNCTION refuse()
        """)
        assert (await node.submit(node.sign(0, transfer(SHOP, 1), PAYER)))["code"] == "standby"
        await until(lambda: len(tries) >= 7)
        assert tries[6] - tries[5] >= 16 * mirror_waits.FIRST_BACKOFF_SECONDS
        assert (await node.get("/healthz")).status == 503
        assert caplog.text.count("Active") == 1 == caplog.text.count("No space left")
        postgres.run("DROP TRIGGER is_full ON lull_blocks")
        await until(lambda: node.parts.role.is_active)
        await pay(node, [0])


async def test_another_history_or_chain_is_refused_with_the_height():
    await pay_without_mirror(A, [0])
    shutil.copytree(A, fork := Path("fork"))
    await pay_without_mirror(fork, [1, 2])
    await pay_with_mirror(A, [1])
    for promote in (False, True):
        assert "differs from this directory at height 4." in await refusal_of(fork, promote=promote)
    assert "holds another chain" in await refusal_of(create_ledger(Path("other")))
    assert not DataDirectory(fork).has_had_mirror
    assert "Keep this directory" in await refusal_of(fork)
    await pay_with_mirror(A, [2])  # Neither has halted the mirror.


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
        key, header = DataDirectory(A).validator_key(store.validator), store.header(2).header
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
    async with running(B) as node:
        await waits(node, "ends at height 3, but a node has seen 6")


def test_a_dev_chain_cannot_have_a_mirror(commands):
    start = "start --dev --data dev --listen 127.0.0.1:0"
    assert "dev chain cannot" in commands.node(start, code=2).err
    assert not Path("dev").exists()
    Path("dev.toml").write_text('[chain]\nname = "t"\ndev = true\n')
    commands.node("init --config dev.toml --data dev")
    assert "dev chain cannot" in commands.node(start, code=2).err


async def test_no_lease_is_taken_while_the_clocks_are_a_minute_apart(monkeypatch):
    slow = SimpleNamespace(time=lambda: time.time() - 125, time_ns=time.time_ns)
    monkeypatch.setattr(standby, "time", slow)
    async with running(A) as node:
        await waits(node, "about 2 minutes behind the database's")
        monkeypatch.setattr(standby, "time", time)
        await until(lambda: node.parts.role.is_active)


async def test_the_thirty_days_count_from_the_mirror_s_newest_block(monkeypatch):
    await pay_with_mirror(A, [0])
    with DataDirectory(A).reading() as store:
        now_ms = store.header(3).header.time_ms + 30 * DAY_MS
    later = SimpleNamespace(time=time.time, time_ns=lambda: now_ms * 10**6)
    monkeypatch.setattr(standby, "time", later)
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


async def test_blocks_that_were_given_up_count_again_if_they_are_back_in_the_mirror(postgres):
    await pay_with_mirror(A, [0])
    postgres.run("UPDATE lull_lease SET given_up = ARRAY[height || ' ' || encode(hash, 'hex')]")
    await pay_with_mirror(A, [1])
