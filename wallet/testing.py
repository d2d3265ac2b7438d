"""The pytest plugin. Opt in with `pytest_plugins = ["wallet.testing"]` in conftest.py."""

import os
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from chain.dev_accounts import dev_key
from chain.keys import PrivateKey
from wallet.client import Client
from wallet.coins import Coins
from wallet.dev import DevControls
from wallet.errors import LullError
from wallet.sandbox import NodeProcess
from wallet.wallet import Wallet

_NODE = pytest.StashKey[NodeProcess]()


class Lull(DevControls):
    """A real node on a clean dev chain, with every dev control."""

    def __init__(self, node: NodeProcess, client: Client) -> None:
        super().__init__(client.core.dev)
        self._node = node
        self.client = client
        self.url = client.url
        self.home = client.home
        self.alice = Wallet(client, dev_key("alice"))
        self.bob = Wallet(client, dev_key("bob"))
        self.carol = Wallet(client, dev_key("carol"))
        self.dave = Wallet(client, dev_key("dave"))
        self.erin = Wallet(client, dev_key("erin"))
        self.frank = Wallet(client, dev_key("frank"))
        self.grace = Wallet(client, dev_key("grace"))
        self.heidi = Wallet(client, dev_key("heidi"))
        self.ivan = Wallet(client, dev_key("ivan"))
        self.judy = Wallet(client, dev_key("judy"))

    def new_wallet(self, balance: Coins | None = None) -> Wallet:
        wallet = Wallet(self.client, PrivateKey(os.urandom(32)))
        if balance:
            self.faucet(wallet.address, balance)
        return wallet

    def log(self) -> str:
        """What the node has logged during this test."""
        with suppress(LullError):
            self.client.status()  # A block is logged just after its payer has heard of it.
        return self._node.log()

    def crash(self) -> None:
        """Kill the node and start it again. It forgets its pool, its pause and its faults."""
        self.kill()
        self.start()

    def kill(self) -> None:
        """The first half of `crash`: the node stays down until `start`."""
        self._node.kill()

    def start(self) -> None:
        self._node.start()


@pytest.fixture
def lull(_lull_node: NodeProcess, request: pytest.FixtureRequest) -> Iterator[Lull]:
    """A real Lull node on a free port, on a clean chain."""
    if not _lull_node.is_running:
        _lull_node.start()
    with (
        TemporaryDirectory(prefix="lull-home-") as home,
        Client(_lull_node.url, home=home) as client,
    ):
        client.dev.reset()
        _lull_node.clear_log()
        request.node.stash[_NODE] = _lull_node
        yield Lull(_lull_node, client)


@pytest.fixture(scope="session")
def _lull_node() -> Iterator[NodeProcess]:
    with TemporaryDirectory(prefix="lull-node-") as directory:
        node = NodeProcess(Path(directory))
        yield node
        node.kill()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown" and _NODE in item.stash:
        report.sections.append(("Lull node's log", item.stash[_NODE].log()))
    return report
