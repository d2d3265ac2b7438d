"""A real ledger and the home that has used it, as they stand before any damage."""

import shutil
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import trio

from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.keys import PrivateKey
from node.config import ChainConfig, Settings, plan_genesis
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from tests.damage import rig
from tests.support.signing import address, stranger
from wallet import AsyncWallet, NotKnownYet, NotPaid
from wallet.home import keystore
from wallet.home.signer import Signer
from wallet.payout.plan import compare
from wallet.payout.reader.rows import read_payout
from wallet.payout.run import Run
from wallet.send.preparing import Order

PASSWORD = "correct horse"
SEEDS = {name: sha256(name.encode()).digest() for name in ("validator", "bank", "payer", "shop")}
BANK, PAYER, SHOP = (PrivateKey(SEEDS[name]) for name in ("bank", "payer", "shop"))

# Each amount names its payment, whatever becomes of the keys.
PAID = {f"invoice-{number}": 100 + number for number in range(24)}
REPLY_LOST, REQUEST_LOST, FAILED, CANCELLED = 201, 202, 50_000, 203
PAID_ROWS, PARKED_ROWS = (301, 302), (60_000, 60_001)


@dataclass
class Scene:
    """`root` holds `home`, `rows.csv`, and the data directory in each of `STATES`."""

    root: Path
    answers: dict = None  # To every question that a trial asks of the node.


# Stopped cleanly; killed; and killed after a checkpoint, with a log that the database has too.
STATES = ("stopped", "killed", "checkpointed")


def build(root):
    scene, chain = Scene(root), root / "stopped"
    config = ChainConfig(
        name="damaged",
        decimals=0,
        fee_account=address(BANK),
        balances={address(BANK): 10**9, address(PAYER): 10_000},
    )
    validator = PrivateKey(SEEDS["validator"]).public
    genesis, balances = plan_genesis(config, validator, rig.START_SECONDS * 1000)
    with closing(Store.at_genesis(genesis, balances)) as store:
        DataDirectory(chain).create(store, SEEDS["validator"], Settings().as_file())
    rows = [f"{stranger(1)},{amount}\n" for amount in (*PAID_ROWS, *PARKED_ROWS)]
    (root / "rows.csv").write_text("".join(["to,amount\n", *rows]))
    with rig.opened(chain) as node:
        rig.run(_live, scene, node)
    return scene


async def pay_rows(scene, client):
    chain = await client.chain()
    file = read_payout(scene.root / "rows.csv", "wages", chain.names, decimals=0)
    run = Run(chain, Signer(PAYER.public, PAYER), file, timeout=3)
    await run.pay(await compare(chain, address(PAYER), file, timeout=3))
    return run


async def _live(scene, node):
    root, shop = scene.root, address(SHOP)
    async with rig.serving(node, began_seconds=0) as link:

        def wallet(key=PAYER, home="home"):
            return AsyncWallet(link.client(root / home), key)

        with _cheap_passwords():
            for name in ("payer", "shop"):
                wallet().client.keystore.add(name, SEEDS[name], PASSWORD)
        orders = [Order(shop, amount, "thanks " * 9, key) for key, amount in PAID.items()]
        await wallet().send_batch(orders[:20])
        await wallet().cancel("cancelled")
        for key in ("open", "returned"):
            await wallet(BANK, "bank").hold(address(PAYER), 5, ttl=10**6, key=key)
        await wallet().settle(address(BANK), "returned", 0)
        with suppress(NotPaid):
            await wallet().send(shop, FAILED, key="failed")
        await pay_rows(scene, wallet().client)
        await trio.sleep(60)  # The log is folded. What follows is in it alone.

        await wallet(BANK, "bank").send(address(PAYER), 10**6)  # A row that is unparked now pays.
        for order in orders[20:]:
            await wallet().send_batch([order])
        for cut, amount in (("after", REPLY_LOST), ("before", REQUEST_LOST)):
            payer, link.cut = wallet(), cut
            with suppress(NotKnownYet):
                await payer.send(shop, amount, key=f"cut-{cut}", timeout=0.1)

        scene.answers = {path: await link.ask("GET", path) for path in _questions(node.store)}
        shutil.copytree(node.directory.path, root / "killed")
        node.store.db.wal_checkpoint()
        shutil.copytree(node.directory.path, root / "checkpointed")


def _questions(store):
    """Between them, they read every table."""
    final = store.tip_height() - 2
    blocks = [store.block(height) for height in range(1, final + 1)]
    hashes = [block.entries[-1].transaction.hash.hex() for block in blocks if block.entries]
    return [
        "/v1/checkpoint",
        f"/v1/consistency?from=3&to={final}",
        f"/v1/accounts/{address(SHOP)}",
        f"/v1/balances?at={12 * POSITIONS_PER_BLOCK}",
        *(f"/v1/accounts/{address(BANK)}/{part}" for part in ("holds", "effects", "history")),
        f"/v1/accounts/{address(SHOP)}/deposits",
        *(
            f"/v1/accounts/{address(PAYER)}{part}"
            for part in ("", "/history", "/effects", "/leases", "/grants", "/proof")
        ),
        *(f"/v1/blocks/{block.header.height}" for block in blocks[1::4]),
        *(f"/v1/transactions/{each}" for each in hashes[::2]),
        f"/v1/transactions/{hashes[0]}/proof",
    ]


@contextmanager
def _cheap_passwords():
    cheap = partial(keystore._Argon2id, iterations=1, lanes=1, memory_kib=1024)
    with patch.object(keystore, "_Argon2id", cheap):
        yield
