"""A directory of format 1 becomes one of today's at its first start, whole or not at all."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
import trio

from chain.encoding import encode
from node import lifecycle
from node.consensus.clock import DAY_MS
from node.dev.snapshots import MemoryState
from node.store.directory import DataDirectory, reading
from node.store.mark import read_mark
from node.store.queries import quarantined
from node.store.schema import FORMAT_VERSION
from tests.damage.harm import flip
from tests.support.kills import kill_at_change
from tests.support.ledgers import START, contents
from tests.support.live import live_node
from tests.support.signing import BOB, OPENING, signed

SAMPLE = Path(__file__).parents[2] / "samples" / "1"
CHAIN = Path("chain")
DATABASE = CHAIN / "chain.db"


@pytest.fixture
def run(commands):
    shutil.copytree(SAMPLE / "chain", CHAIN)
    (CHAIN / "BACKUP").unlink()
    return commands.node


def start(promote=False):
    """All that `start` does before it serves. Returns the tip's height."""
    options = {"listen": "127.0.0.1:0", "dev": False, "reset": False, "accept_clock": True}
    with lifecycle.open_node(DataDirectory(CHAIN), promote=promote, **options) as opened:
        return opened.store.tip_height()


def version(path=DATABASE):
    with reading(path) as store:
        return store.version


def edit(sql, *values):
    with closing(sqlite3.connect(DATABASE)) as db, db:
        db.execute(sql, values)


def is_the_sample_s_chain(run):
    run("export --data chain --out chain.cbor")
    exported = Path("chain.cbor").read_bytes()
    Path("chain.cbor").unlink()
    return exported == (SAMPLE / "export.cbor").read_bytes()


def test_the_first_start_migrates_with_progress_and_the_second_does_not(run, capsys):
    assert start() == 12
    progress = capsys.readouterr().err.splitlines()
    assert len(progress) == 10
    assert progress[-1] == f"Migrating to format {FORMAT_VERSION}: height 12 of 12"
    assert start() == 12 and not capsys.readouterr().err
    assert version() == FORMAT_VERSION and is_the_sample_s_chain(run)
    assert not DATABASE.stat().st_mode & 0o077
    run("verify chain")


def test_a_migrated_chain_gets_a_mark(run):
    start(promote=True)
    assert read_mark(CHAIN / "chain.mark").height == 12


def test_verify_export_and_backup_read_format_1_as_it_is(run, caplog):
    before = contents(CHAIN)
    assert "to height 12" in run("verify chain").out
    assert is_the_sample_s_chain(run)
    run("backup copy --data chain")
    run("verify copy")
    assert contents(CHAIN) == before and not caplog.text
    assert version(Path("copy/chain.db")) == 1


# Leaves the last three blocks in the log alone, with the library that format 1 was written with.
KILLED = """
import os, sqlite3
db = sqlite3.connect("chain/chain.db", isolation_level=None)
db.executescript('''
    CREATE TEMP TABLE top AS SELECT * FROM blocks WHERE height > 9;
    DELETE FROM blocks WHERE height > 9;
    PRAGMA journal_mode = WAL;
    INSERT INTO blocks SELECT * FROM top;
''')
os.kill(os.getpid(), 9)
"""


def test_a_directory_that_a_kill_left_is_read_and_migrated_with_its_log(run):
    subprocess.run([sys.executable, "-c", KILLED], check=False)
    before = contents(CHAIN)
    assert CHAIN / "chain.db-wal" in before
    run("verify chain")
    run("backup copy --data chain")
    assert "to height 12" in run("verify copy").out and contents(CHAIN) == before
    assert start() == 12 and is_the_sample_s_chain(run)
    run("verify chain")


def test_every_refusal_comes_before_the_migration(run, monkeypatch):
    def refuses(options, words, code=1):
        before = contents(CHAIN)
        error = run(f"{START} {options}", code=code).err
        assert words in error and "Migrating" not in error and contents(CHAIN) == before

    with reading(DATABASE) as store:
        last_ms = store.header(12).header.time_ms
    monkeypatch.setattr(lifecycle, "_now_ms", lambda: last_ms + 31 * DAY_MS)
    refuses("", "--accept-clock")
    monkeypatch.setattr(lifecycle, "_now_ms", lambda: last_ms)
    refuses("--dev", "never touches", code=2)
    with DataDirectory(CHAIN).locked():
        refuses("", "locked")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refuses(f"--listen 127.0.0.1:{taken.getsockname()[1]}", "in use", code=None)
    (CHAIN / "node.toml").write_text("[nod]")
    refuses("", "not a valid config", code=2)
    (CHAIN / "node.toml").write_text("[node]")
    (CHAIN / "validator.key").write_text("00" * 32)
    refuses("", "not this chain's key")
    (CHAIN / "BACKUP").write_text("A backup.")
    refuses("", "--promote")


def test_a_damaged_block_stops_the_migration_and_gets_no_checksum(run):
    flip(DATABASE, DATABASE.read_bytes().index(b"pay/sample/") + 5)
    before = contents(CHAIN)
    for line in ("verify chain", f"{START} --accept-clock"):
        assert "is damaged" in run(line, code=None).err
    assert contents(CHAIN) == before


def test_damage_outside_the_blocks_is_left_behind(run):
    sound, flipped = signed(bytes(32), 1), signed(bytes(32), 2)
    for each, raw in ((sound, sound.raw), (flipped, flipped.raw[:-1])):
        edit("INSERT INTO quarantine VALUES (NULL, ?, ?, 'a bug', 3)", each.hash, raw)
    edit("UPDATE effects SET key = key || '!'")
    edit("UPDATE accounts SET balance = balance + 1")
    assert "rebuild" in run("verify chain", code=1).err
    start()
    run("verify chain")
    with reading(DATABASE) as store:
        assert [each.transaction.hash for each in quarantined(store)] == [sound.hash]


def test_a_reader_holds_the_migration_up_and_loses_nothing(run, monkeypatch):
    monkeypatch.setattr("node.store.database._BUSY_MS", 0)
    edit("PRAGMA journal_mode = WAL")
    with reading(DATABASE):
        assert "Another process is reading" in run(f"{START} --accept-clock", code=1).err
    assert version() == 1 and start() == 12


def save_as_format_1(store, path):
    """The sample's file, emptied, and filled with another chain's rows."""
    shutil.copyfile(SAMPLE / "chain" / "chain.db", path)
    history = "(SELECT account, position FROM sent UNION SELECT account, position FROM deposits)"
    with closing(sqlite3.connect(path)) as old, old:
        for (table,) in old.execute("SELECT name FROM sqlite_master WHERE type='table'").fetchall():
            columns = [row[1] for row in old.execute(f"PRAGMA table_info({table})")]
            query = f"SELECT {', '.join(columns)} FROM {history if table == 'history' else table}"
            old.execute(f"DELETE FROM {table}")
            marks = ", ".join("?" * len(columns))
            old.executemany(f"INSERT INTO {table} VALUES ({marks})", store.db.execute(query))


@pytest.fixture
def dev_chain(commands):
    """Of format 1, with three payments, and a snapshot after each of the first two."""

    async def build():
        async with live_node(Path("today")) as node:
            for number, name in enumerate(("snapshots/1", "snapshots/2", "chain")):
                await node.submit(node.sign(number))
                save_as_format_1(node.parts.ledger.store, CHAIN / f"{name}.db")
            return node.parts.clock.now_ms()

    (CHAIN / "snapshots").mkdir(parents=True)
    now_ms = trio.run(build)
    for number in (1, 2):
        (CHAIN / "snapshots" / f"{number}.moment").write_bytes(encode(MemoryState(now_ms, [])))
    for name in ("validator.key", "node.toml"):
        shutil.copy(Path("today", name), CHAIN)
    return commands.node


async def received_now_and_in_each_snapshot():
    async with live_node(CHAIN) as node:
        found = [await node.balance(BOB) - OPENING]
        for number in (2, 1):
            assert (await node.dev(f"snapshots/{number}/revert")).status == 200
            found.append(await node.balance(BOB) - OPENING)
        return found


def test_a_damaged_snapshot_stops_the_migration_and_is_named(dev_chain):
    os.truncate(CHAIN / "snapshots" / "2.db", 5000)
    assert "snapshots/2.db cannot be carried over" in dev_chain(START, code=1).err
    assert {version(), version(CHAIN / "snapshots" / "1.db")} == {1}


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_one_format_whole_and_snapshots_come_along(dev_chain):
    edit("PRAGMA journal_mode = WAL")
    shutil.copytree(CHAIN, "old")
    versions = []
    for number in count():
        was_killed = kill_at_change(number, start)
        versions.append(version())
        assert "to height 9" in dev_chain("verify chain").out
        if version() == 1:
            assert {version(path) for path in CHAIN.glob("snapshots/*.db")} == {1}
        start()
        assert trio.run(received_now_and_in_each_snapshot) == [3, 2, 1]
        assert not [*CHAIN.rglob("*.new"), *CHAIN.rglob("*.partial")]
        if not was_killed:
            break
        shutil.rmtree(CHAIN)
        shutil.copytree("old", CHAIN)
    assert versions == sorted(versions) and versions.count(FORMAT_VERSION) > 1 < versions.count(1)
