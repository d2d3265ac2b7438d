"""`verify`, `rebuild`, `export` and `backup`."""

import shutil
from contextlib import closing
from itertools import count
from pathlib import Path

import apsw
import pytest
import trio

from chain.transaction import Acquire, Cancel, Fence
from node.store import database
from tests.support.commands import finish
from tests.support.live import live_node
from tests.support.signing import BOB, CAROL, stranger, transfer


@pytest.fixture(scope="module")
def sound_chain(tmp_path_factory):
    """Transactions at heights 1, 4, 7 and 10, and one that is not final at 13."""
    path = tmp_path_factory.mktemp("sound") / "chain"

    async def build():
        async with live_node(path) as node:
            await node.batch([node.sign(0, transfer(key="k")), node.sign(9)])
            await node.submit(node.sign(1, Acquire("job", "me", 60_000)))
            await node.submit(node.sign(2, transfer(to=CAROL, fence=Fence("job", 2))))
            await node.submit(node.sign(3, Cancel("c")))
            await node.dev("pause")
            await node.submit(node.sign(4), wait=0)
            await node.dev("step")

    trio.run(build)
    return path


@pytest.fixture
def run(commands, sound_chain):
    shutil.copytree(sound_chain, "chain")
    return commands.node


def opened():
    """With good checksums on whatever it writes, as a bug in the node would leave them."""
    return closing(database._connect("chain/chain.db", apsw.SQLITE_OPEN_READWRITE))


def edit(sql):
    with opened() as db:
        db.execute(sql)


def dump():
    with opened() as db:
        tables = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        return {sql: db.execute(f"SELECT * FROM {name}").fetchall() for name, sql in tables}


DERIVED_DAMAGE = [
    (
        f"UPDATE accounts SET balance = balance + 1 WHERE public = x'{BOB.public.hex()}'",
        1,
        "accounts",
    ),
    (f"DELETE FROM accounts WHERE public = x'{CAROL.public.hex()}'", 7, "accounts"),
    ("UPDATE leases SET token = 9", 4, "leases"),
    ("DELETE FROM grants", 4, "grants"),
    ("INSERT INTO log VALUES (12, x'00', 0)", 12, "log"),
    ("DELETE FROM effects WHERE key = 'c'", 10, "effects"),
    ("INSERT INTO effects VALUES (0, 'made up', 70000)", 7, "effects"),
    ("DELETE FROM sent WHERE position >= 70000", 7, "sent"),
    ("UPDATE deposits SET balance = 1 WHERE position = 70000", 7, "deposits"),
    ("DELETE FROM hashes WHERE position = 40000", 4, "hashes"),
    ("UPDATE log SET subtrees = zeroblob(32) WHERE height = 6", 6, "log"),
]
BLOCK_DAMAGE = [
    ("UPDATE entries SET outcome = 'ok' WHERE position = 10001", 1, "gives nonce_too_high"),
    (
        "UPDATE entries SET raw = CAST(replace(CAST(raw AS TEXT), 'job', 'jab') AS BLOB) "
        "WHERE position = 40000",
        4,
        "bad signature",
    ),
    ("UPDATE entries SET raw = x'00' WHERE position = 70000", 7, "malformed"),
    ("DELETE FROM entries WHERE position = 10001", 1, "transaction_count"),
    ("UPDATE blocks SET signature = zeroblob(64) WHERE height = 5", 5, "did not sign"),
    (
        "UPDATE blocks SET (header, signature) = "
        "(SELECT header, signature FROM blocks WHERE height = 6) WHERE height = 5",
        5,
        "height",
    ),
    ("DELETE FROM blocks WHERE height = 8", 8, "missing"),
    ("DELETE FROM blocks WHERE height = 13", 13, "missing"),
    ("UPDATE blocks SET signature = 'x' WHERE height = 5", 5, "malformed"),
    (
        "UPDATE entries SET outcome = CAST(x'ff' AS TEXT) WHERE position = 40000",
        4,
        "cannot be read",
    ),
    (
        "UPDATE blocks SET header = CAST(replace(CAST(header AS TEXT), '-dev', '-xyz') AS BLOB) "
        "WHERE height = 0",
        0,
        "genesis",
    ),
    ("UPDATE openings SET balance = balance + 1", 0, "supply"),
    (
        "UPDATE openings SET public = zeroblob(32) "
        "WHERE public = (SELECT min(public) FROM openings)",
        0,
        "state root",
    ),
]


def test_a_sound_chain_verifies_and_is_left_as_it_was(run):
    before = dump()
    assert "to height 13" in run("verify --data chain").out
    assert dump() == before
    assert "another chain" in run(f"verify --data chain --chain-id {'0' * 64}", code=1).err


@pytest.mark.parametrize(("sql", "height", "named"), DERIVED_DAMAGE + BLOCK_DAMAGE, ids=count())
def test_verify_names_the_first_bad_height(run, sql, height, named):
    edit(sql)
    error = run("verify --data chain", code=1).err.splitlines()[-1]
    assert f"height {height}:" in error and named in error and "is damaged" in error
    assert ("restore a backup" if (sql, height, named) in BLOCK_DAMAGE else "rebuild") in error


def test_verify_notices_a_missing_index(run):
    edit("DROP INDEX grants_by_resource")
    assert "grants_by_resource" in run("verify --data chain", code=1).err


@pytest.mark.parametrize("height", [7, 11])
def test_the_node_will_not_sign_over_a_damaged_log_and_stays_a_backup(run, height):
    edit(f"UPDATE log SET subtrees = zeroblob(length(subtrees)) WHERE height = {height}")
    run("backup copy --data chain")
    assert "in its log" in run("start --data copy --promote --listen 127.0.0.1:0", code=1).err
    assert Path("copy/BACKUP").exists()


def test_a_store_that_lacks_a_block_leaves_no_backup_and_no_export(run):
    edit("DELETE FROM blocks WHERE height = 5")
    run("backup copy --data chain", code=1)
    run("export --data chain --out chain.cbor", code=1)
    assert [path.name for path in Path().iterdir()] == ["chain"]


def test_rebuild_restores_every_derived_table(run):
    before = dump()
    edit(";".join(sql for sql, _, _ in DERIVED_DAMAGE) + "; DROP TABLE sent")
    assert "is damaged" in run("start --data chain --listen 127.0.0.1:0", code=1).err
    run("rebuild --data chain")
    assert dump() == before


def test_rebuild_mends_a_page_that_cannot_be_read(run):
    before = dump()
    with opened() as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'effects'").fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with Path("chain/chain.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert "effects table" in run("verify --data chain", code=1).err
    run("backup copy --data chain", code=1)
    run("rebuild --data chain")
    assert dump() == before


@pytest.mark.parametrize("sql", [BLOCK_DAMAGE[4][0], "DELETE FROM blocks WHERE height > 9"])
def test_a_rebuild_that_cannot_be_right_leaves_the_old_data(run, sql):
    edit(sql)
    before = dump()
    run("rebuild --data chain", code=1)
    assert dump() == before


def test_an_export_verifies_alone_and_holds_no_private_key(run):
    run("export --data chain --out chain.cbor")
    seed = Path("chain/validator.key").read_text().strip()
    shutil.rmtree("chain")
    data = Path("chain.cbor").read_bytes()
    assert bytes.fromhex(seed) not in data and seed.encode() not in data
    assert "to height 13" in run("verify chain.cbor").out
    for damaged in (
        data[:-1],
        data + b"\x00",
        data.replace(b"job", b"jab"),
        data[: data.rindex(b"\x83\x58")],
        b"junk",
    ):
        Path("damaged.cbor").write_bytes(damaged)
        run("verify damaged.cbor", code=1)


def test_a_backup_of_a_running_node_is_private_verifies_as_it_is_and_needs_promotion(commands):
    node = commands.start()
    commands.wallet("send 5 --from alice --to bob")
    commands.node("verify --data chain")
    assert "locked" in commands.node("rebuild --data chain", code=1).err
    commands.node("backup copy --data chain")
    commands.wallet("send 7 --from alice --to bob")
    assert "never overwritten" in commands.node("backup copy --data chain", code=2).err
    files = {path: path.read_bytes() for path in Path("copy").iterdir()}
    assert not any(path.stat().st_mode & 0o077 for path in [Path("copy"), *files])

    commands.node("verify copy")
    refusal = commands.node("start --data copy", code=1).err
    assert all(word in refusal for word in ("--promote", "payments", "keys", "tokens"))
    assert {path: path.read_bytes() for path in Path("copy").iterdir()} == files
    node.kill()
    commands.start("--data copy --promote").kill()
    commands.start("--data copy")
    assert commands.wallet("balance bob").out == "1000005\n"


def test_an_export_to_standard_output_is_whole(commands, run):
    with Path("chain.cbor").open("wb") as file:
        assert finish(commands.spawn("lull-node export --data chain", stdout=file)).code == 0
    assert "to height 13" in run("verify chain.cbor").out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_an_export_that_a_full_disk_refuses_is_not_called_done(commands, monkeypatch):
    commands.node(f"init --name acme --treasury {stranger(1)} --data chain")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("wb") as full:
        ran = finish(commands.spawn("lull-node export --data chain", stdout=full))
    assert ran.code == 1 and "No space left" in ran.err and "Exported" not in ran.err


def test_a_directory_whose_key_was_deleted_says_why_it_cannot_run(run):
    Path("chain/validator.key").unlink()
    for line in ("start --data chain --listen 127.0.0.1:0", "backup copy --data chain"):
        assert "validator.key is missing" in run(line, code=1).err
    assert "lacks its validator's key" in run("verify chain").err
