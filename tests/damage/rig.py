"""The production node and wallet in one task tree on a virtual clock, with no socket between."""

import itertools
from contextlib import asynccontextmanager
from unittest.mock import patch

import trio
import trio.testing

from node.admission import signatures
from node.consensus.clock import Clock
from node.http.app import Application
from node.http.guard import Guard
from node.lifecycle import open_node
from node.store.directory import DataDirectory
from node.wiring import Parts
from tests.support.live import answer_directly
from wallet import AsyncClient
from wallet.errors import NoReply, Unreachable
from wallet.journal import index, on_disk
from wallet.remote.evented import EventedRuntime
from wallet.remote.transport import Transport

START_SECONDS = 1_800_000_000
HEARTBEAT_SECONDS = 10**6

# To start a signature worker costs more than a trial's whole replay.
without_workers = patch.object(signatures.SignatureChecker, "_start_worker", lambda self: None)


def run(work, *arguments):
    # A journal this short would otherwise never save its indexes, or read them back.
    with patch.object(on_disk, "SAVE_BYTES", 4096), patch.object(index, "SAVE_BYTES", 4096):
        return trio.run(work, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))


def opened(path, promote=False):
    """All that `lull-node start` does before it serves."""
    options = {"listen": "127.0.0.1:0", "dev": False, "reset": False, "accept_clock": True}
    return open_node(DataDirectory(path), promote=promote, **options)


@asynccontextmanager
async def serving(node, began_seconds):
    """`began_seconds` is the time since genesis."""

    def wall():
        return START_SECONDS + began_seconds + trio.current_time()

    async with trio.open_nursery() as nursery:
        clock, snapshots = Clock(wall, lambda: 0), node.directory.snapshots
        parts = Parts(nursery, node.store, node.key, clock, HEARTBEAT_SECONDS, snapshots)
        yield Link(Application(parts, Guard()), Process(wall, began_seconds))
        nursery.cancel_scope.cancel()


class Link(Transport):
    def __init__(self, app, process):
        super().__init__(process, "http://node")
        self.cut = None  # "before" or "after" the next submission arrives. It stays cut.
        self._is_cut = False
        self._app = app

    def client(self, home):
        """Of a new wallet process."""
        self.cut, self._is_cut = None, False
        self.runtime.shared().clear()
        return AsyncClient(home=home, transport=self)

    async def ask(self, method, target, body=b"", content_type=""):
        answer = await answer_directly(self._app, method, target, body, content_type)
        return answer.status, answer.body

    async def get(self, path, wait=0):
        if self._is_cut:
            raise Unreachable("The link is cut.")
        return self.content(*await self.ask("GET", path), Unreachable)

    async def post(self, path, body, content_type, wait=0):
        if self._is_cut:
            raise Unreachable("The link is cut.")
        if self.cut and content_type == "application/cbor":
            self._is_cut = True
            if self.cut == "after":
                await self.ask("POST", path, body, content_type)
            raise NoReply("The link is cut.")
        return self.content(*await self.ask("POST", path, body, content_type), NoReply)


class Process(EventedRuntime):
    def __init__(self, wall, first_serial):
        self._wall = wall
        self._serials = itertools.count(first_serial)

    async def offload(self, work):
        return work()

    def now(self):
        return trio.current_time()

    def wall_ms(self):
        return round(1000 * self._wall())

    def between(self, low, high):
        return high

    def unique_name(self):
        return f"{next(self._serials):032x}"

    def process_name(self):
        return "damage"
