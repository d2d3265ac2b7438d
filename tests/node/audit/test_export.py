"""`lull-wallet export` from a running node, and `lull-node catch-up` of a backup."""

from pathlib import Path

import pytest
import trio

from node.audit import export
from node.store.directory import DataDirectory
from tests.support.ledgers import SHOP, contents, create_ledger, pay
from tests.support.live import live_node
from wallet import AsyncClient, Unreachable
from wallet.remote.api import AsyncApi

CHAIN, BACKUP, EXPORT = Path("chain"), Path("backup"), Path("later.export")


def client_of(node):
    return AsyncClient(f"http://127.0.0.1:{node.port}")


@pytest.fixture
def exported(commands, monkeypatch):
    """A backup after one payment, and an export from the running node after three."""
    monkeypatch.setattr(export, "PIECE_BYTES", 100)

    async def run():
        async with live_node(create_ledger(CHAIN), dev=False) as node, client_of(node) as client:
            await pay(node, [0])
            DataDirectory(CHAIN).back_up_to(DataDirectory(BACKUP))
            await pay(node, [1, 2])
            saved = await client.export(EXPORT)
            assert (saved.chain_id, saved.height) == (node.chain_id.hex(), 9)

    trio.run(run)


def test_the_wallet_s_export_is_the_node_s_own(exported, commands):
    commands.node("export --data chain --out own.export")
    assert EXPORT.read_bytes() == Path("own.export").read_bytes()


def test_the_wallet_never_overwrites_a_file(cli):
    assert cli("export --out chain.export --json").json["height"] == 0
    assert "never overwritten" in cli("export --out chain.export", code=2).err
    assert "Cannot write" in cli("export --out missing/chain.export", code=2).err


async def test_an_export_that_is_cut_short_anywhere_is_not_saved(node, tmp_path, monkeypatch):
    await node.submit(node.sign())
    whole = (await node.get("/v1/export")).body
    last_block = export.encode_stored_block(node.parts.ledger.store, 3)
    (folder := tmp_path / "out").mkdir()
    for size in (0, 20, len(whole) - len(last_block), len(whole) - 1):

        async def cut_short(api, size=size):
            yield whole[:size]

        monkeypatch.setattr(AsyncApi, "export", cut_short)
        with pytest.raises(Unreachable, match="cut short"):
            await client_of(node).export(folder / "chain.export")
    assert not any(folder.iterdir())


async def test_an_export_ends_when_a_dev_chain_goes_back(node, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "PIECE_BYTES", 1)
    await node.submit(node.sign())
    whole_export = AsyncApi.export

    async def reset_after_the_first_piece(api):
        async for piece in whole_export(api):
            if node.parts.ledger.newest.header.height:
                await node.dev("reset")
            yield piece

    monkeypatch.setattr(AsyncApi, "export", reset_after_the_first_piece)
    async with client_of(node) as client:
        with pytest.raises(Unreachable, match="cut short"):
            await client.export(tmp_path / "chain.export")


def test_catch_up_gives_a_backup_the_export_s_payments(exported, commands):
    assert "Added 6 blocks" in commands.node(f"catch-up {EXPORT} --data backup").out
    assert "Added 0 blocks" in commands.node(f"catch-up {EXPORT} --data backup").out
    assert "to height 9" in commands.node("verify backup").out
    assert "--promote" in commands.node("start --data backup --listen 127.0.0.1:0", code=1).err
    with DataDirectory(BACKUP).reading() as store:
        assert store.account(SHOP.public).balance == 300


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (lambda data: data[:-1], "bad at height 9"),
        (lambda data: data + b"\0", "bad at height 10"),
        (lambda data: data.replace(b"invoice-2", b"invoice-3"), "bad at height 7"),
        (lambda data: b"to,amount\n", "not a file from"),
    ],
    ids=["cut", "extended", "forged", "other file"],
)
def test_a_bad_export_adds_nothing(exported, commands, harm, fault):
    EXPORT.write_bytes(harm(EXPORT.read_bytes()))
    assert fault in commands.node(f"catch-up {EXPORT} --data backup", code=1).err
    assert "to height 3" in commands.node("verify backup").out


def test_an_export_of_another_history_or_chain_adds_nothing(exported, commands):
    async def fork():
        DataDirectory(BACKUP).promote()
        async with live_node(BACKUP, dev=False) as node:
            await pay(node, [1])

    trio.run(fork)
    for path, fault in ((BACKUP, "at height 4"), (create_ledger(Path("other")), "another chain")):
        before = contents(path)
        assert fault in commands.node(f"catch-up {EXPORT} --data {path}", code=1).err
        assert contents(path) == before


def test_catch_up_refuses_a_running_node_s_directory(exported, commands):
    with DataDirectory(BACKUP).locked():
        assert "locked" in commands.node(f"catch-up {EXPORT} --data backup", code=1).err
