"""A node inside the test's own Trio run, and an HTTP client for it."""

import json
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from urllib.parse import unquote

import apsw
import h11
import trio
import trio.testing

from chain.encoding import encode
from node.admission.admitter import _Request
from node.consensus.clock import Clock
from node.http.limits import Holdings
from node.http.messages import Request
from node.lifecycle import open_node, run_node
from node.store.directory import DataDirectory
from tests.support.signing import address, signed


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def __getitem__(self, name):
        return self.json[name]


class Exchange:
    """One request on a connection of its own."""

    def __init__(self, stream):
        self.stream = stream
        self._http = h11.Connection(h11.CLIENT)

    async def send(self, *events):
        await self.stream.send_all(b"".join(self._http.send(event) for event in events))

    async def next(self):
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.stream.receive_some())
        return event

    async def reply(self):
        head, body = await self.next(), b""
        while isinstance(event := await self.next(), h11.Data):
            body += event.data
        headers = {name.decode(): value.decode() for name, value in head.headers}
        return Reply(head.status_code, headers, body)


class LiveNode:
    def __init__(self, parts, port, stop, stopped):
        self.parts = parts
        self.port = port
        self.stop = stop
        self.stopped = stopped
        self.chain_id = parts.ledger.chain_id
        self.sign = partial(signed, self.chain_id)

    async def begin(self, method, path, body=b"", headers=None):
        exchange = Exchange(await trio.open_tcp_stream("127.0.0.1", self.port))
        all_headers = {"host": f"127.0.0.1:{self.port}", "content-length": str(len(body))}
        all_headers |= headers or {}
        request = h11.Request(method=method, target=path, headers=list(all_headers.items()))
        await exchange.send(request, *([h11.Data(data=body)] if body else []))
        return exchange

    async def request(self, method, path, body=b"", headers=None):
        exchange = await self.begin(method, path, body, headers)
        async with exchange.stream:
            return await exchange.reply()

    async def get(self, path, **headers):
        return await self.request("GET", path, headers=headers)

    async def post(self, path, body):
        return await self.request("POST", path, body, {"content-type": "application/cbor"})

    async def submit(self, transaction, wait=60):
        raw = getattr(transaction, "raw", transaction)
        return await self.post(f"/v1/transactions?wait={wait}", raw)

    async def batch(self, transactions, wait=60):
        raws = [getattr(each, "raw", each) for each in transactions]
        return (await self.post(f"/v1/batches?wait={wait}", encode(raws)))["results"]

    async def dev(self, control, **body):
        content, headers = json.dumps(body).encode(), {"content-type": "application/json"}
        return await self.request("POST", f"/v1/dev/{control}", content, headers)

    async def look_up(self, transaction, wait=0):
        return await self.get(f"/v1/transactions/{transaction.hash.hex()}?wait={wait}")

    async def balance(self, key):
        return int((await self.get(f"/v1/accounts/{address(key)}"))["balance"])

    async def blocks(self):
        tip = (await self.get("/v1/status"))["tip_height"]
        return [(await self.get(f"/v1/blocks/{height}")).json for height in range(1, tip + 1)]

    async def reasons(self):
        return [block["reason"] for block in await self.blocks()]


@asynccontextmanager
async def live_node(path, dev=True, skew_seconds=0):
    """Leaving this is as abrupt as a kill: every task is cancelled where it stands."""
    options = {"listen": "127.0.0.1:0", "dev": dev, "reset": False, "promote": False}
    with open_node(DataDirectory(path), **options) as opened:
        port, stop, ready = opened.endpoint.socket.getsockname()[1], trio.Event(), []
        lead = time.time() - trio.current_time() + skew_seconds
        clock = Clock(lambda: lead + trio.current_time())
        stopped = trio.Event()

        async def run():
            await run_node(opened, clock, stop, ready.append)
            stopped.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            await trio.testing.wait_all_tasks_blocked()
            yield LiveNode(ready[0], port, stop, stopped)
            nursery.cancel_scope.cancel()


async def answer_directly(app, method, target, body, content_type):
    """Returns an application's response to a whole request, with no socket between."""
    path, _, query = target.partition("?")
    headers = {"host": "localhost", "content-type": content_type}
    request = Request(method, unquote(path), query.encode(), headers, bytearray(body), True)
    connection = SimpleNamespace(scheme="http", own_address="127.0.0.1", holdings=Holdings())
    try:
        return await app.answer(request, connection)
    finally:
        connection.holdings.give_back()


async def settle():
    """Until the node has done all that it will do without being asked or the clock moving."""
    await trio.testing.wait_all_tasks_blocked(cushion=0.02)


async def until_parked(node, count):
    """Until so many requests are waiting for the chain to move."""
    while len(node.parts.waiters._parked) < count:
        await trio.lowlevel.checkpoint()


def watch_statements(db, see):
    """Calls `see` with each statement that SQLite runs, until it is given None."""
    tell = see and (lambda event: see(event["sql"]))
    db.trace_v2(apsw.SQLITE_TRACE_STMT if see else 0, tell)


def admit_at_once(admitter, transaction):
    """Admits a transaction without yielding to Trio, as no client could."""
    return admitter._admit(_Request([transaction], admitter.enter), b"\x01")
