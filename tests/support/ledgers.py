"""A small real ledger, and the ways in which tests look at its files."""

import shutil
from pathlib import Path

from node.config import ChainConfig, Config
from node.lifecycle import create_chain
from node.store.directory import DataDirectory
from tests.support.signing import address, key_of, transfer

PAYER, SHOP = key_of("payer"), key_of("shop")
START = "start --data chain --listen 127.0.0.1:0"


def create_ledger(path):
    payer = address(PAYER)
    chain = ChainConfig(name="real", decimals=0, fee_account=payer, balances={payer: 10**6})
    create_chain(DataDirectory(path), Config(chain))
    return path


async def pay(node, numbers):
    """Each in a commit of three blocks, under the key `invoice-NUMBER`."""
    for number in numbers:
        body = transfer(SHOP, 100, key=f"invoice-{number}")
        assert (await node.submit(node.sign(number, body, PAYER)))["outcome"] == "ok"


def as_a_kill_leaves(path, copy):
    """Of a node in this process, whose log is then not folded."""
    shutil.copytree(path, copy)
    assert (copy / "chain.db-wal").stat().st_size
    return copy


def find_in(path, table, needle):
    """The offset in the database of the bytes `needle` in a table, and the number of their page."""
    with DataDirectory(path).reading() as store:
        size = store.db.pragma("page_size")
        query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf'"
        pages = [page for (page,) in store.db.execute(query, (table,))]
    data = (path / "chain.db").read_bytes()
    found = ((data.find(needle, (page - 1) * size, page * size), page) for page in pages)
    return next(each for each in found if each[0] >= 0)


def contents(path):
    """Without the empty log and its index, which any reader may leave."""
    files = (each for each in Path(path).rglob("*") if each.is_file())
    kept = (each for each in files if not each.name.endswith("-shm") and each.stat().st_size)
    return {each: each.read_bytes() for each in kept}
