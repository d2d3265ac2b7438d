"""A store that has lost synced blocks says so. And the log, where they are lost, is kept short."""

import os
import re
import shutil
from pathlib import Path

import pytest
import trio
import trio.testing

from node.lifecycle import open_node
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.ledger import WAL_CHECKPOINT_SECONDS
from node.store.mark import read_mark
from tests.damage.harm import flip
from tests.support.ledgers import (
    SHOP,
    START,
    as_a_kill_leaves,
    contents,
    create_ledger,
    find_in,
    pay,
)
from tests.support.live import live_node

DATABASE, LOG, MARK = (Path("chain", f"chain.{end}") for end in ("db", "db-wal", "mark"))


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """Two payments are in the database, and four more, up to height 18, only in the log."""
    root = tmp_path_factory.mktemp("killed")

    async def build():
        async with live_node(create_ledger(root / "running"), dev=False) as node:
            await pay(node, range(2))
            node.parts.ledger.store.checkpoint_wal()
            await pay(node, range(2, 6))
            return as_a_kill_leaves(root / "running", root / "chain")

    return trio.run(build, clock=trio.testing.MockClock())


@pytest.fixture
def run(commands, killed):
    shutil.copytree(killed, "chain")
    return commands.node


def start(promote=False):
    options = {"listen": "127.0.0.1:0", "dev": False, "reset": False}
    return open_node(DataDirectory(Path("chain")), promote=promote, **options)


def log_bytes():
    return LOG.stat().st_size


async def shop_s_balance():
    async with live_node(Path("chain"), dev=False) as node:
        return await node.balance(SHOP)


def test_after_a_real_kill_a_deleted_log_is_refused_until_it_is_promoted(commands):
    commands.real_ledger("chain")
    with DataDirectory(Path("chain")).reading() as store:
        store.db.execute("COMMIT")
        node = commands.start("--data chain")
        store.db.execute("BEGIN; SELECT * FROM blocks").fetchall()  # So that no fold comes first.
        commands.wallet("key new friend")
        commands.wallet("send 5 --from treasury --to friend")
        node.kill()
    LOG.unlink()
    assert "ends at height 0 of 3, so it has lost 3 blocks" in commands.node(START, code=1).err
    commands.start("--data chain --promote").kill()
    assert "to height 0" in commands.node("verify chain").out


@pytest.mark.parametrize(
    "lose",
    [
        LOG.unlink,
        lambda: flip(LOG, 10),
        lambda: flip(LOG, LOG.stat().st_size // 2),
        lambda: os.truncate(LOG, LOG.stat().st_size - 1),
    ],
    ids=["deleted", "header", "frame", "cut"],
)
def test_every_command_refuses_a_store_behind_its_mark_and_changes_nothing(run, lose):
    lose()
    before = contents(".")
    others = ("rebuild", "backup copy", "export --out chain.cbor", "verify")
    for line in (START, *(f"{each} --data chain" for each in others)):
        error = run(line, code=1).err
        left, lost = re.search(r"height (\d+) of 18, so it has lost (\d+) blocks", error).groups()
        assert int(left) + int(lost) == 18 and "--promote" in error
    assert contents(".") == before

    with start(promote=True):
        assert read_mark(MARK).height == int(left)
    run("verify chain")
    assert trio.run(shop_s_balance) == 100 * int(left) // 3


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_bad_page_is_not_taken_for_a_lost_log_and_is_never_promoted(run, is_cut):
    with start() as opened:
        newest = opened.store.header(18).raw
    at, _ = find_in(DATABASE.parent, "blocks", newest)
    os.truncate(DATABASE, at) if is_cut else flip(DATABASE, at + len(newest) - 1)
    before = contents(".")
    assert "restore a backup" in run("verify chain", code=1).err
    assert "is damaged" in run(f"{START} --promote", code=1).err
    assert contents(".") == before


async def folded_but_not_emptied():
    async with live_node(create_ledger(Path("running")), dev=False) as node:
        await pay(node, range(6))
        node.parts.ledger.store.db.wal_checkpoint()
        as_a_kill_leaves(Path("running"), Path("chain"))


def test_a_damaged_log_that_had_been_folded_can_be_deleted(commands):
    trio.run(folded_but_not_emptied, clock=trio.testing.MockClock())
    flip(LOG, LOG.stat().st_size // 2)
    commands.node(START, code=1)
    LOG.unlink()
    assert "to height 18" in commands.node("verify chain").out


def test_a_store_of_another_history_is_refused(run):
    mark = MARK.read_bytes()
    LOG.unlink()
    with start(promote=True):
        pass

    async def fork():
        async with live_node(Path("chain"), dev=False, skew_seconds=60) as node:
            await pay(node, range(2, 7))

    trio.run(fork)
    MARK.write_bytes(mark)
    assert "block 18 is not the one that it had synced" in run(START, code=1).err


@pytest.mark.parametrize(
    "tear", [MARK.unlink, lambda: os.truncate(MARK, 50), lambda: flip(MARK, 30)]
)
def test_a_missing_or_torn_mark_only_warns_and_is_written_again(run, tear, caplog):
    tear()
    run("verify chain")
    assert trio.run(shop_s_balance) == 600
    assert caplog.text.count("chain.mark is missing or torn") == 2
    assert read_mark(MARK).height == 18


def test_a_backup_has_a_mark_of_its_own_and_rebuild_keeps_one(run):
    mark = read_mark(MARK)
    run("rebuild --data chain")
    assert read_mark(MARK) == mark
    MARK.unlink()
    run("backup copy --data chain")
    assert read_mark(Path("copy/chain.mark")) == mark


async def test_the_mark_is_written_only_after_its_commit(run):
    async with live_node(Path("chain"), dev=False) as node:
        seen, db = [], node.parts.ledger.store.db
        db.set_commit_hook(lambda: bool(seen.append(read_mark(MARK).height)))
        await pay(node, [6])
        assert (seen, read_mark(MARK).height) == ([18], 21)


async def test_a_dev_chain_has_no_mark_since_it_may_go_back(node, tmp_path):
    assert (await node.submit(node.sign()))["outcome"] == "ok"
    assert not (tmp_path / "chain" / "chain.mark").exists()


async def test_the_log_is_folded_once_when_the_chain_has_come_to_rest(run, mock_clock, monkeypatch):
    async def idle(seconds):
        mock_clock.jump(seconds)
        await trio.testing.wait_all_tasks_blocked()

    folds, fold = [], Store.checkpoint_wal
    monkeypatch.setattr(Store, "checkpoint_wal", lambda store: folds.append(store) or fold(store))
    async with live_node(Path("chain"), dev=False) as node:
        for number in range(6, 9):
            await pay(node, [number])
            await idle(WAL_CHECKPOINT_SECONDS - 1)
        assert not folds and log_bytes()
        for _ in range(10):
            await idle(WAL_CHECKPOINT_SECONDS)
        assert len(folds) == 1 and not log_bytes()


def test_a_recovered_log_is_synced_before_it_is_served_though_a_reader_is_open(run, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), synced.append(os.fstat(fd).st_ino)))
    with DataDirectory(Path("chain")).reading(), start() as opened:
        assert synced == [LOG.stat().st_ino, LOG.parent.stat().st_ino]
        assert opened.store.tip_height() == 18


async def test_a_fold_that_a_reader_barred_is_made_once_it_has_gone(run, mock_clock):
    async def idle():
        for _ in range(3):
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(2)
        await trio.testing.wait_all_tasks_blocked()

    async with live_node(Path("chain"), dev=False) as node:
        with DataDirectory(Path("chain")).reading():
            await pay(node, [6])
            await idle()
            assert LOG.stat().st_size
        await idle()
        assert not LOG.stat().st_size
