"""A flipped bit is never served, signed on, copied, or taken for poison."""

import os
import shutil
from pathlib import Path

import pytest
import trio

from node.store.damage import STORE_FAILURES, Damaged, explained
from node.store.directory import DataDirectory
from node.store.queries import quarantined
from tests.damage.harm import flip
from tests.support.ledgers import PAYER, SHOP, START, contents, create_ledger, find_in, pay
from tests.support.live import live_node
from tests.support.signing import address, transfer

DEPOSITS = f"/v1/accounts/{address(SHOP)}/deposits"
AMOUNT = SHOP.public + bytes([0x18, 100])


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    async def build():
        async with live_node(path, dev=False) as node:
            await pay(node, range(20))

    path = create_ledger(tmp_path_factory.mktemp("sound") / "chain")
    trio.run(build)
    return path


@pytest.fixture
def chain(commands, sound):
    return shutil.copytree(sound, Path("chain").absolute())


def damage(chain, table, needle):
    """Flips a bit in the last byte of `needle`, and returns the words that say where."""
    offset, page = find_in(chain, table, needle)
    flip(chain / "chain.db", offset + len(needle) - 1)
    return f"at page {page} of {chain}/chain.db"


async def pay_again(chain):
    async with live_node(chain, dev=False) as node:
        return await node.submit(node.sign(20, transfer(SHOP, 100, key="invoice-7"), PAYER))


def test_a_bad_effect_row_stops_the_node_unsigned_and_rebuild_mends_it(commands, chain):
    where = damage(chain, "effects", b"invoice-7")
    with pytest.raises(ExceptionGroup) as stopped:
        trio.run(pay_again, chain)
    error = stopped.value.subgroup(STORE_FAILURES)
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    assert where in (said := str(explained(error))) and "`lull-node verify`" in said
    with DataDirectory(chain).reading() as store:
        assert (store.tip_height(), quarantined(store)) == (60, [])

    assert "run `lull-node rebuild`" in commands.node("verify chain", code=1).err
    commands.node("rebuild --data chain")
    commands.node("verify chain")
    assert trio.run(pay_again, chain)["outcome"] == "already_applied"


def test_a_bad_amount_is_refused_and_the_rest_is_served(commands, chain, caplog):
    async def read():
        async with live_node(chain, dev=False) as node:
            return await node.get(DEPOSITS), await node.balance(SHOP)

    where = damage(chain, "entries", AMOUNT)
    deposits, balance = trio.run(read)
    assert (deposits.status, deposits["code"], balance) == (503, "storage_failed", 2000)
    assert where in caplog.text and b"chain.db" not in deposits.body
    before = contents(chain)
    for line in ("verify chain", "rebuild --data chain"):
        error = commands.node(line, code=1).err
        assert "bad signature" in error and "restore a backup" in error
    commands.node("export --data chain --out chain.cbor", code=1)
    assert contents(".").keys() == {path.relative_to(Path.cwd()) for path in before}
    assert contents(chain) == before


@pytest.mark.parametrize(("table", "needle"), [("effects", b"invoice-7"), ("entries", AMOUNT)])
def test_backup_does_not_copy_a_bad_page(commands, chain, table, needle):
    assert damage(chain, table, needle) in commands.node("backup copy --data chain", code=1).err
    assert [path.name for path in Path().iterdir()] == ["chain"]


@pytest.mark.parametrize(("needle", "bit"), [(b"CREATE TABLE effects", 7), (b"TABLE log (", 0)])
def test_rebuild_mends_a_derived_table_s_definition(commands, chain, needle, bit):
    flip(chain / "chain.db", (chain / "chain.db").read_bytes().index(needle) + 1, bit)
    assert "fails its checksum" in commands.node(START, code=1).err
    error = commands.node("verify chain", code=1).err
    assert "run `lull-node rebuild`" in error and "Traceback" not in error
    commands.node("rebuild --data chain")
    commands.node("verify chain")


def test_rebuild_mends_the_checksum_of_the_page_that_holds_genesis(commands, chain):
    _, page = find_in(chain, "blocks", b"real")
    with DataDirectory(chain).reading() as store:
        end = page * store.db.pragma("page_size")
    flip(chain / "chain.db", end - 1)
    assert "run `lull-node rebuild`" in commands.node("verify chain", code=1).err
    commands.node("rebuild --data chain")
    commands.node("verify chain")


def test_a_flipped_header_cannot_switch_the_checksums_off(commands, chain):
    flip(chain / "chain.db", 20, bit=3)  # The number of bytes that each page keeps for its sum.
    assert "is damaged" in commands.node(START, code=1).err


def test_a_file_that_ends_inside_a_page_is_refused(commands, chain):
    os.truncate(chain / "chain.db", (chain / "chain.db").stat().st_size - 30)
    for line in (START, "backup copy --data chain", "export --data chain --out chain.cbor"):
        assert "cut short" in commands.node(line, code=1).err


async def test_a_page_that_is_cut_under_a_running_node_is_not_read(chain):
    async with live_node(chain, dev=False) as node:
        os.truncate(chain / "chain.db", (chain / "chain.db").stat().st_size - 30)
        (db := node.parts.ledger.store.db).release_memory()
        with pytest.raises(Damaged, match="cut short"):
            db.execute("SELECT count(*) FROM dbstat").fetchall()


async def test_a_bit_that_flips_in_a_running_node_s_log_is_neither_served_nor_folded(
    chain, mock_clock, caplog
):
    log = chain / "chain.db-wal"
    async with live_node(chain, dev=False) as node:
        await pay(node, [20])
        flip(log, at := log.read_bytes().rindex(AMOUNT) + len(AMOUNT) - 1)
        (store := node.parts.ledger.store).db.release_memory()  # As if it outgrew its cache.
        assert (await node.get(DEPOSITS)).status == 503
        assert str(log) in caplog.text
        with pytest.raises(Damaged, match="not as it was written"):
            store.checkpoint_wal()
        assert SHOP.public + bytes([0x18, 101]) not in (chain / "chain.db").read_bytes()
        flip(log, at)
        assert {each["amount"] for each in (await node.get(DEPOSITS))["items"]} == {"100"}
