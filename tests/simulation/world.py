"""The machine that the node runs on, and the faults that strike it and the wallets."""

import itertools
import random
from contextlib import closing, contextmanager

import trio

from chain.genesis import create_genesis
from node.consensus.clock import Clock
from node.errors import HangUp
from node.http.app import Application
from node.http.guard import Guard
from node.store.chain_store import Store
from node.store.database import open_for_writing, save_copy
from node.wiring import Parts
from tests.simulation.books import FEE, Books
from tests.simulation.cast import VALIDATOR
from tests.simulation.disk import Disk
from tests.simulation.history import History
from tests.simulation.link import receipts_in
from tests.simulation.process import START_SECONDS, Process
from tests.support.live import answer_directly
from tests.support.signing import key_of

HEARTBEAT_SECONDS = 600


class Crash(Exception):
    pass


class World:
    def __init__(self, seed, directory, nursery, pick_balances, may_be_dev):
        self.seed = seed
        self.chance = random.Random(seed)
        self.directory = directory
        self.nursery = nursery
        self.disk = Disk(self)
        self.is_stormy = True
        self.storminess = self.chance.choice([0.3, 1, 1, 2])
        self.trace = []
        self.serials = itertools.count()
        self.app = self.parts = None
        self.on_attempt = None  # It may act just before signed bytes reach the node.
        self.on_reply = None  # It may act just before an answer reaches a wallet.
        self._staged = ()
        self._processes = []
        self._homes_without_power = set()
        self._wall_skew = 0.0
        self._life = self._backup = None
        self._starts = trio.lowlevel.ParkingLot()
        self._balances = balances = pick_balances(self.chance)
        self.genesis = create_genesis(
            name="simulated",
            validator=VALIDATOR.public,
            dev=may_be_dev and self.chance.random() < 0.3,  # It can be paused, but proves nothing.
            decimals=0,
            fees=[FEE] * 5,
            fee_account=key_of("fees").public,
            time_ms=START_SECONDS * 1000,
            balances=balances,
        )
        with closing(Store.at_genesis(self.genesis, balances)) as store:
            save_copy(store.db, directory / "chain.db")
        self.history = History(self, Books(self.genesis, balances))

    @property
    def books(self):
        return self.history.books

    def strikes(self, fault, odds):
        has_struck = self.is_stormy and self.chance.random() < odds * self.storminess
        if has_struck := has_struck or fault in self._staged:
            self.note(fault)
        return has_struck

    @property
    def is_calm(self):
        return not (self.is_stormy or self._staged)

    @contextmanager
    def staging(self, *faults):
        """Makes these faults strike at every chance, also after the storm."""
        before, self._staged = self._staged, (*self._staged, *faults)
        try:
            yield
        finally:
            self._staged = before

    def note(self, *what):
        self.trace.append((round(trio.current_time(), 6), *what))

    @contextmanager
    def process(self, home, key, signer=None, checkpoint=None):
        """Runs what is within it as a new wallet process, which may be killed."""
        self._processes.append(process := Process(self, home, key, signer, checkpoint))
        try:
            with self.history.call(process, "program"), process.life:
                yield process
        finally:
            self._processes.remove(process)

    def cut_power(self, home):
        for process in self._processes:
            if process.home == home:
                process.life.cancel()
        self._homes_without_power.add(home)
        self.disk.cut_power(self.directory / home)

    def has_had_a_short_write(self, home):
        return self.disk.has_had_a_short_write(self.directory / home)

    def may_have_forgotten(self, home):
        """Whether a home may lack the record of a verdict, which is written with no sync."""
        return self.has_had_a_short_write(home) or home in self._homes_without_power

    async def run_node(self):
        """Starts the node again after each crash. Nothing but its database survives."""
        while True:
            with closing(CrashingStore(self)) as store:
                try:
                    async with trio.open_nursery() as self._life:
                        clock = Clock(
                            lambda: START_SECONDS + trio.current_time() + self._wall_skew, lambda: 0
                        )
                        self.parts = Parts(
                            self._life, store, VALIDATOR, clock, HEARTBEAT_SECONDS, self.directory
                        )
                        self.app = Application(self.parts, Guard())
                        self._starts.unpark_all()
                except* Crash:
                    pass
            self.app = None
            if self._backup:
                self._backup.replace(self.directory / "chain.db")
                self._backup = None
            await trio.sleep(self.chance.choice([0.01, 0.5, 3, 12]))

    def kill_node(self):
        self.app = None
        self._life.cancel_scope.cancel()

    async def back_up(self):
        await self.until_up()
        save_copy(self.parts.ledger.store.db, path := self.directory / "backup.db")
        return path

    async def restore(self, backup):
        """The node must be up."""
        self.note("restore")
        self._backup = backup
        self.kill_node()
        self.history = History(self, Books(self.genesis, self._balances), is_restored=True)
        await self.until_up()
        self.books.see_commit(self.parts.ledger.store)

    async def until_up(self):
        while not self.app:
            await self._starts.park()

    async def run_weather(self):
        while self.is_stormy:
            await trio.sleep(self.chance.expovariate(1 / 3))
            if self.strikes("node killed", 0.08):
                self.kill_node()
            if self.strikes("wall clock jumps", 0.15):
                self.move_wall_clock(self.chance.choice([-3600, -20, -1, 1, 9, 700]))

    def move_wall_clock(self, seconds):
        self._wall_skew += seconds

    async def serve(self, method, target, body=b"", content_type=""):
        """Returns the status and body of the node's answer, or None if it died or hung up first."""
        if not self.app or self._life.cancel_scope.cancel_called:
            return None
        sent, done, app = [], trio.Event(), self.app

        async def handle():
            try:
                await trio.lowlevel.checkpoint_if_cancelled()
                sent.append(await answer_directly(app, method, target, body, content_type))
            except HangUp:
                pass
            finally:
                done.set()

        self._life.start_soon(handle)
        await done.wait()
        if not sent:
            return None
        for _, receipt in receipts_in(target, sent[0].body):
            self.books.see_receipt(receipt)
        return sent[0].status, sent[0].body


class CrashingStore(Store):
    """The real store, on a machine that may die just before or just after a commit."""

    def __init__(self, world):
        super().__init__(open_for_writing(world.directory / "chain.db"))
        self._world = world

    def quarantine(self, poison, height):
        """The last thing that a commit writes."""
        super().quarantine(poison, height)
        if self._world.strikes("crash before commit", 0.02):
            raise Crash

    @contextmanager
    def writing(self):
        with super().writing():
            yield
        self._world.books.see_commit(self)
        if self._world.strikes("crash after commit", 0.02):
            raise Crash
