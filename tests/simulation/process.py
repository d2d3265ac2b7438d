"""One wallet process: its clocks, its keys and the mishaps that strike it."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import trio

from chain.encoding import encode
from chain.keys import PrivateKey
from chain.transaction import SIGNING_PREFIX, parse_transaction
from tests.simulation.blocking import may_block
from tests.simulation.cast import REPLICAS
from tests.simulation.insides import EventedRuntime
from tests.simulation.link import Link
from tests.support.signing import address, key_of
from wallet import AsyncWallet, Client, InteractiveWallet, Wallet

START_SECONDS = 1_800_000_000
MOST_ATTEMPTS = 200  # For one call, which may be a payout that renews its lease.
PASSWORD = "correct horse"


class Process(EventedRuntime):
    """A process with a home and one signing key. It shares nothing but that home with others.

    `key` is its account's own. It signs with that, or else with `signer`. `wallet` is async, and
    `client` is the same client for blocking code.
    """

    def __init__(self, world, home, key, signer=None, checkpoint=None):
        self.home, self.key = home, key
        self.life = trio.CancelScope()
        self.history = world.history
        self.calls = []
        self.was_refused = False
        self._world = world
        self._shared = {}
        self._signer = signer or key
        self._has_stored_keys = False
        self.link = Link(world, self)
        if self.is_stateless:
            trusted = {"chain_id": world.genesis.chain_id.hex(), "checkpoint": checkpoint}
            self.client = Client(stateless=True, transport=self.link, **trusted)
        else:
            self.client = Client(home=world.directory / home, transport=self.link)
        self.wallet = self.wallet_with(self._signer, key)

    @property
    def is_stateless(self):
        return self.home == REPLICAS

    @property
    def is_dead(self):
        return self.life.cancel_called

    @property
    def was_lied_to(self):
        return bool(self.link.liar)

    def wallet_with(self, signer, account):
        return AsyncWallet(self.client.core, self.watch(signer), address(account))

    def blocking_wallet(self, account):
        if self._has_stored_keys:
            return InteractiveWallet(self.client, address(account), lambda purpose: PASSWORD)
        signer = self._signer if account is self.key else account
        return Wallet(self.client, self.watch(signer), address(account))

    def use_stored_keys(self, *names):
        """Has the wallet find its keys in the home from now on, as the command's does."""
        keystore = self.client.keystore
        for name in names:
            keystore.path(name).parent.mkdir(parents=True, exist_ok=True)
            keystore.path(name).write_bytes(_key_file(name))
        keystore.unlock = lambda name, password: self.watch(key_of(name))
        self._has_stored_keys = True
        self.wallet = self.blocking_wallet(self.key).core

    def watch(self, key):
        return WatchedKey(key, self._see_signed)

    def owner_of(self, transaction):
        """Returns the call that a transaction is for, or else the one for the whole program."""
        owners = [call for call in self.calls if call.is_about(transaction)] or self.calls[:1]
        return ([call for call in owners if not call.ended] or owners)[-1]

    def _see_signed(self, transaction):
        owner = self.owner_of(transaction)
        owner.signed[transaction.hash.hex()] = transaction
        assert len(owner.signed) < MOST_ATTEMPTS, "it signs anew without end"

    async def meet_mishaps(self, odds):
        world = self._world
        if world.strikes("wallet frozen", odds / 3):
            with trio.CancelScope(shield=True):
                await trio.sleep(world.chance.choice([0.3, 3, 10, 30]))
        if world.strikes("wallet killed", odds / 6):
            self.life.cancel()
        if world.strikes("power cut", odds / 6):
            world.cut_power(self.home)
        await trio.lowlevel.checkpoint_if_cancelled()

    def shared(self):
        return self._shared

    @may_block
    async def offload(self, work):
        await trio.lowlevel.checkpoint()
        result = work()
        await self.meet_mishaps(0.03)
        await trio.lowlevel.checkpoint()
        return result

    async def offload_urgent(self, work):
        return await self.offload(work)

    @may_block
    async def sleep(self, seconds):
        await trio.sleep(seconds)

    def signal(self):
        signal = super().signal()
        return SimpleNamespace(set=signal.set, wait=may_block(signal.wait))

    def now(self):
        return trio.current_time()

    def wall_ms(self):
        return round(1000 * (START_SECONDS + trio.current_time()))

    def between(self, low, high):
        return self._world.chance.uniform(low, high)

    def unique_name(self):
        return f"{next(self._world.serials):032x}"

    def process_name(self):
        return "simulated"


class WatchedKey(PrivateKey):
    """A real signing key, which shows its process each transaction that it signs."""

    def __init__(self, key, on_signed):
        self.public = key.public
        self._real, self._on_signed = key, on_signed

    def sign(self, message):
        signature = self._real.sign(message)
        payload = message.removeprefix(SIGNING_PREFIX)
        self._on_signed(parse_transaction(encode([payload, signature])))
        return signature


@cache
def _key_file(name):
    """Returns the stored form of `key_of(name)`. Encrypting it takes as long as a whole seed."""
    with TemporaryDirectory() as home:
        keystore = Client(home=Path(home)).keystore
        keystore.add(name, sha256(name.encode()).digest(), PASSWORD)
        return keystore.path(name).read_bytes()
