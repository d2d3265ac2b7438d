"""The machine that the node runs on, and the network between it and the wallets."""

import itertools
import math
import random
from contextlib import closing, contextmanager
from urllib.parse import unquote

import trio

from chain.genesis import create_genesis
from node.consensus.clock import Clock
from node.errors import HangUp
from node.http.app import Application
from node.http.guard import Guard
from node.http.limits import Holdings
from node.http.messages import Request
from node.store.chain_store import Store
from node.store.database import open_for_writing, save_copy
from node.wiring import start_parts
from tests.support.signing import key_of
from wallet import AsyncClient, Unreachable
from wallet.errors import NoReply
from wallet.remote.evented import EventedRuntime
from wallet.remote.transport import SILENCE_SECONDS, Transport

START_SECONDS = 1_800_000_000
HEARTBEAT_SECONDS = 600
VALIDATOR = key_of("validator")


class Crash(Exception):
    pass


class World:
    def __init__(self, seed, directory, nursery, balances, may_be_dev=True):
        self.chance = random.Random(seed)
        self.directory = directory
        self.nursery = nursery
        self.is_stormy = True
        self.storminess = self.chance.choice([0.3, 1, 1, 2])
        self.trace = []
        self.serials = itertools.count()
        self.app = self.parts = None
        self.on_commit = self.on_answer = lambda *seen: None
        self._wall_skew = 0.0
        self._life = self._backup = None
        self._starts = trio.lowlevel.ParkingLot()
        self.balances = balances
        self.genesis = create_genesis(
            name="simulated",
            validator=VALIDATOR.public,
            dev=may_be_dev and self.chance.random() < 0.75,  # Pins and proofs are slower.
            decimals=0,
            fees=[1] * 5,
            fee_account=key_of("fees").public,
            time_ms=START_SECONDS * 1000,
            balances=balances,
        )
        with closing(Store.at_genesis(self.genesis, balances)) as store:
            save_copy(store.db, directory / "chain.db")

    def strikes(self, fault, odds):
        has_struck = self.is_stormy and self.chance.random() < odds * self.storminess
        if has_struck:
            self.note(fault)
        return has_struck

    def note(self, *what):
        self.trace.append((round(trio.current_time(), 6), *what))

    def client(self, home):
        return AsyncClient(home=self.directory / home, transport=Link(self, Process(self)))

    async def run_node(self):
        """Starts the node again after each crash. Nothing but its database survives."""
        while True:
            with closing(CrashingStore(self)) as store:
                try:
                    async with trio.open_nursery() as self._life:
                        clock = Clock(
                            lambda: START_SECONDS + trio.current_time() + self._wall_skew, lambda: 0
                        )
                        self.parts = start_parts(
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
        await self._until_up()
        save_copy(self.parts.ledger.store.db, path := self.directory / "backup.db")
        return path

    async def restore(self, backup):
        """The node must be up."""
        self.note("restore")
        self._backup = backup
        self.kill_node()
        await self._until_up()

    async def _until_up(self):
        while not self.app:
            await self._starts.park()

    async def run_weather(self):
        while self.is_stormy:
            await trio.sleep(self.chance.expovariate(1 / 3))
            if self.strikes("node killed", 0.08):
                self.kill_node()
            if self.strikes("wall clock jumps", 0.15):
                self._wall_skew += self.chance.choice([-3600, -20, -1, 1, 9, 700])

    async def serve(self, method, target, body=b"", content_type=""):
        """The status and body of the node's answer, or None if it died or hung up first."""
        if not self.app or self._life.cancel_scope.cancel_called:
            return None
        path, _, query = target.partition("?")
        headers = {"host": "localhost", "content-type": content_type}
        request = Request(method, unquote(path), query.encode(), headers, bytearray(body), True)
        sent, done, app = [], trio.Event(), self.app

        async def handle():
            holdings = Holdings()
            try:
                await trio.lowlevel.checkpoint_if_cancelled()
                sent.append(await app.answer(request, None, holdings, "http", "127.0.0.1"))
            except HangUp:
                pass
            finally:
                holdings.give_back()
                done.set()

        self._life.start_soon(handle)
        await done.wait()
        if not sent:
            return None
        self.on_answer(path, sent[0].status, sent[0].body)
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
        self._world.on_commit(self)
        if self._world.strikes("crash after commit", 0.02):
            raise Crash


class Link(Transport):
    """Loses, delays and repeats requests, loses replies, and freezes or kills its wallet."""

    def __init__(self, world, process):
        super().__init__(process, "http://node")
        self._world = world

    async def get(self, path, wait=0):
        if not (answer := await self._travel(wait, "GET", path, b"", "")):
            raise Unreachable("No answer.")
        return self.content(*answer, Unreachable)

    async def post(self, path, body, content_type, wait=0):
        if not (answer := await self._travel(wait, "POST", path, body, content_type)):
            raise NoReply("No reply.")
        return self.content(*answer, NoReply)

    async def _travel(self, wait, *request):
        world, is_post = self._world, request[0] == "POST"
        odds = 0.06 if is_post else 0.015
        await self._mishaps(odds)
        await trio.sleep(world.chance.uniform(0.001, 0.02))
        if not world.app:
            raise Unreachable("Connection refused.")
        if is_post and world.strikes("request repeated", odds):
            world.nursery.start_soon(self._deliver_late, request)
        with trio.move_on_at(min(self._cutoff(wait), trio.current_time() + wait + SILENCE_SECONDS)):
            if world.strikes("request lost or late", odds):
                if world.chance.random() < 0.6:
                    world.nursery.start_soon(self._deliver_late, request)
                await trio.sleep(world.chance.choice([0, math.inf]))
                return None
            answer = await world.serve(*request)
            await self._mishaps(odds)
            return None if world.strikes("reply lost", odds) else answer
        return None

    async def _mishaps(self, odds):
        if self._world.strikes("wallet frozen", odds / 3):
            with trio.CancelScope(shield=True):
                await trio.sleep(self._world.chance.choice([3, 10, 30]))
        if self._world.strikes("wallet killed", odds / 6):
            self.runtime.life.cancel()
        await trio.lowlevel.checkpoint_if_cancelled()

    async def _deliver_late(self, request):
        await trio.sleep(self._world.chance.choice([0, 0.02, 0.1, 1, 5, 40]))
        await self._world.serve(*request)


class Process(EventedRuntime):
    """One wallet process, with senders of its own. It dies when its `life` is cancelled."""

    def __init__(self, world):
        self.life = trio.CancelScope()
        self._world = world
        self._shared = {}

    def shared(self):
        return self._shared

    async def offload(self, work):
        await trio.lowlevel.checkpoint()
        result = work()
        await trio.lowlevel.checkpoint()
        return result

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
