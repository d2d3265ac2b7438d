"""The fixtures `lull` and `lull_factory`, which give a test real nodes."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from chain.address import format_address
from chain.amounts import MAX_DECIMALS, format_coins
from chain.dev_accounts import ALL_NAMES, FAUCET, NAMES, dev_key
from chain.encoding import MAX_UINT
from chain.genesis import KINDS_WITH_FEES
from chain.keys import PrivateKey
from wallet.blocking.client import Client, DevControls
from wallet.blocking.wallet import Wallet
from wallet.coins import Coins
from wallet.errors import BadInput, LullError
from wallet.remote.blocking import drive
from wallet.testing.node_process import NodeProcess

ACCOUNT_COINS = 1_000_000
TREASURY_COINS = 1_000_000_000

_OPTIONS = {"decimals", "fees", "heartbeat_seconds", "token"}
_NODES = pytest.StashKey[list[NodeProcess]]()

Keys = Mapping[str, PrivateKey]  # By the dev accounts' names. The faucet's is the treasury's.


class Lull(DevControls):
    """A real node on a clean chain. Unless that is a dev chain, dev controls raise `Refused`."""

    def __init__(self, node: NodeProcess, client: Client, keys: Keys, scratch: Path) -> None:
        super().__init__(client.core.dev)
        self._node = node
        self._scratch = scratch
        self._backups: list[Path] = []
        self.client = client
        self.url = client.url
        self.token = node.token
        self.home = client.home
        self.treasury = Wallet(client, keys[FAUCET])
        self.alice = Wallet(client, keys["alice"])
        self.bob = Wallet(client, keys["bob"])
        self.carol = Wallet(client, keys["carol"])
        self.dave = Wallet(client, keys["dave"])
        self.erin = Wallet(client, keys["erin"])
        self.frank = Wallet(client, keys["frank"])
        self.grace = Wallet(client, keys["grace"])
        self.heidi = Wallet(client, keys["heidi"])
        self.ivan = Wallet(client, keys["ivan"])
        self.judy = Wallet(client, keys["judy"])

    def new_wallet(self, balance: Coins | None = None) -> Wallet:
        """Returns a wallet with a new signing key, funded by the faucet or the treasury."""
        wallet = Wallet(self.client, _new_key())
        if balance:
            fund = self.faucet if self.client.genesis.dev else self.treasury.send
            fund(wallet.address, balance)
        return wallet

    def log(self) -> str:
        """Returns what the node has logged during this test."""
        with suppress(LullError):
            # The node logs a block just after it answers the payer. This request waits for that.
            drive(self.client.core.transport.get("/metrics"))
        return self._node.log()

    def crash(self) -> None:
        """Kills the node and starts it again. It loses its mempool, its pause and its faults."""
        self.kill()
        self.start()

    def kill(self) -> None:
        """Kills the node, which stays down until `start`."""
        self._node.kill()

    def start(self) -> None:
        """Starts the node again after `kill`, at the same URL."""
        self._node.start()

    def backup(self) -> Path:
        """Copies the chain as `lull-node backup` does, and returns the copy's directory."""
        self._node.back_up_to(path := self._scratch / f"backup-{len(self._backups) + 1}")
        self._backups.append(path)
        return path

    def restore(self, backup: Path) -> None:
        """Restarts the node from a backup at the same URL, and loses everything after it.

        The home stays as it is, so on a chain that is not dev, payments raise `NodeChanged` until
        `client.accept()`. A backup can be restored any number of times.
        """
        if backup not in self._backups:
            raise BadInput(f"{backup} did not come from this node's `backup()` in this test.")
        self._node.restore(backup)


class LullFactory:
    """Starts further nodes, each with its own chain, port and home, for the rest of one test."""

    def __init__(self, test: pytest.Item, cleanup: ExitStack) -> None:
        self._test = test
        self._cleanup = cleanup

    def __call__(
        self,
        *,
        dev: bool = True,
        decimals: int = 8,
        fees: Mapping[str, Coins] | Coins | None = None,
        heartbeat_seconds: float | None = None,
        token: str | None = None,
    ) -> Lull:
        """Starts a node, and returns it. Raises `BadInput` if the node refuses an option.

        `fees` is one fee for every kind, or a mapping for some kinds. `token` is an access token
        for the node to demand. The others are as in a chain's config.
        """
        node = self._cleanup.enter_context(_temporary_node())
        keys = _create_chain(node, dev, decimals, fees, heartbeat_seconds, token)
        node.start()
        return self._cleanup.enter_context(_lull_on(node, keys, self._test))


@pytest.fixture(scope="session")
def lull_options() -> Mapping[str, Any]:
    """The options of the `lull` fixture's node, for the whole test run.

    Override this in conftest.py, with the same scope, to return `decimals`, `fees`, `token` or
    `heartbeat_seconds` as `lull_factory` takes them.
    """
    return {}


@pytest.fixture
def lull(_lull_node: NodeProcess, request: pytest.FixtureRequest) -> Iterator[Lull]:
    """A real Lull node on a free port, on a clean dev chain."""
    if not _lull_node.is_running:
        _lull_node.start()
    with _lull_on(_lull_node, _dev_keys(), request.node) as fresh:
        fresh.reset()
        _lull_node.clear_log()
        yield fresh


@pytest.fixture
def lull_factory(request: pytest.FixtureRequest) -> Iterator[LullFactory]:
    """A function that starts further nodes like `lull`, with options such as `dev=False`."""
    with ExitStack() as cleanup:
        yield LullFactory(request.node, cleanup)


@pytest.fixture(scope="session")
def _lull_node(lull_options: Mapping[str, Any]) -> Iterator[NodeProcess]:
    if not isinstance(lull_options, Mapping) or lull_options.keys() - _OPTIONS:
        raise BadInput(f"`lull_options` returns a dict of {', '.join(sorted(_OPTIONS))}.")
    with _temporary_node() as node:
        if lull_options:
            _create_chain(node, dev=True, **lull_options)
        yield node


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        for node in item.stash.get(_NODES, []):
            report.sections.append((f"Lull node's log, at {node.url}", node.log()))
    return report


@contextmanager
def _temporary_node() -> Iterator[NodeProcess]:
    with TemporaryDirectory(prefix="lull-node-") as directory:
        node = NodeProcess(Path(directory))
        try:
            yield node
        finally:
            node.kill()


@contextmanager
def _lull_on(node: NodeProcess, keys: Keys, test: pytest.Item) -> Iterator[Lull]:
    with TemporaryDirectory(prefix="lull-test-") as scratch:
        (home := Path(scratch, "home")).mkdir(mode=0o700)
        (nodes := test.stash.setdefault(_NODES, [])).append(node)
        try:
            with Client(node.url, home=home, token=node.token) as client:
                yield Lull(node, client, keys, Path(scratch))
        finally:
            nodes.remove(node)


def _create_chain(
    node: NodeProcess,
    dev: bool,
    decimals: int = 8,
    fees: Mapping[str, Coins] | Coins | None = None,
    heartbeat_seconds: float | None = None,
    token: str | None = None,
) -> Keys:
    """Gives a node its chain, and returns the signing keys of the funded accounts."""
    if isinstance(fees, Coins):
        fees = dict.fromkeys(KINDS_WITH_FEES, fees)
    if not isinstance(fees, Mapping | None):
        raise BadInput("`fees` is one exact fee, such as 0, or fees by kind: {'transfer': '0.01'}.")
    keys = _dev_keys() if dev else {name: _new_key() for name in ALL_NAMES}
    chain = {
        "name": "lull-dev" if dev else "lull-test",
        "dev": dev,
        "decimals": decimals,
        "fees": {kind: _exact(fee) for kind, fee in (fees or {}).items()},
        "fee_account": format_address(keys[FAUCET].public),
        "balances": {} if dev else _opening_balances(keys, decimals),
    }
    settings = {} if heartbeat_seconds is None else {"heartbeat_seconds": heartbeat_seconds}
    node.create(chain, settings, token)
    return keys


def _opening_balances(keys: Keys, decimals: int) -> dict[str, str]:
    """Returns the dev chain's balances, scaled down if many decimals would overflow them."""
    if decimals not in range(MAX_DECIMALS + 1):
        raise BadInput(f"A chain has 0 to {MAX_DECIMALS} decimals, and not {decimals!r}.")
    coins = {FAUCET: TREASURY_COINS, **dict.fromkeys(NAMES, ACCOUNT_COINS)}
    units_each = min(10**decimals, MAX_UINT // sum(coins.values()))
    return {
        format_address(keys[name].public): format_coins(count * units_each, decimals)
        for name, count in coins.items()
    }


def _exact(fee: Coins) -> int | str:
    return f"{fee:f}" if isinstance(fee, Decimal) else fee


def _dev_keys() -> Keys:
    return {name: dev_key(name) for name in ALL_NAMES}


def _new_key() -> PrivateKey:
    return PrivateKey(os.urandom(32))
