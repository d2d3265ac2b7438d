"""A node process, pre-signed transfers, and the client that sends them."""

import asyncio
import http.client
import json
import multiprocessing
import os
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from hashlib import sha256

import msgspec
import psutil

from chain.address import format_address
from chain.encoding import encode
from chain.genesis import create_genesis
from chain.keys import PrivateKey
from chain.transaction import (
    KEY_NONCE_VERSION,
    Hold,
    Leg,
    Settle,
    Split,
    Transfer,
    sign_transaction,
)
from node.config import Settings
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from tests.support.signing import COIN, FEE, key_of
from wallet.remote.blocking import BLOCKING

SENDERS = 200
FUNDS = 1_000_000 * COIN

_SINGLE = (
    b"POST /v1/transactions?wait=60 HTTP/1.1\r\nhost: localhost\r\n"
    b"content-type: application/cbor\r\ncontent-length: %d\r\n\r\n"
)


class Receipt(msgspec.Struct, gc=False):
    state: str
    outcome: str


class Results(msgspec.Struct):
    results: list[Receipt]


@cache
def sender(number):
    return key_of(f"sender {number}")


def recipient(number):
    return sha256(b"recipient %d" % number).digest()


def create_ledger(path, recipients=0):
    """A chain that is not dev, whose senders are funded. Each recipient begins with one unit."""
    seed = os.urandom(32)
    balances = {recipient(number): 1 for number in range(recipients)}
    balances |= {sender(number).public: FUNDS for number in range(SENDERS + 1)}
    genesis = create_genesis(
        name="benchmark",
        validator=PrivateKey(seed).public,
        dev=False,
        decimals=8,
        fees=[FEE] * 5,
        fee_account=key_of("fees").public,
        time_ms=time.time_ns() // 10**6,
        balances=balances,
    )
    with closing(Store.at_genesis(genesis, balances)) as store:
        DataDirectory(path).create(store, seed, Settings().as_file())
    return Workload(genesis.chain_id, opening=1 if recipients else 0)


class Workload:
    """Transfer i moves one unit from sender i % SENDERS, under a time-ordered key."""

    def __init__(self, chain_id, opening):
        self.chain_id = chain_id
        self._opening = opening
        self._count = 0
        self._received = Counter()

    def take(self, count, pick=lambda number: number % SENDERS, version=KEY_NONCE_VERSION):
        """`pick` gives the recipient, or for a split a list of them."""
        plan = [(at, pick(at)) for at in self._next(count)]
        for _, to in plan:
            self._received.update(to if isinstance(to, list) else [to])
        return self._signed(_payment, plan, version)

    def take_holds(self, count):
        """Each sender in turn places a hold, and in its next turn settles one that is for it."""
        return self._signed(_hold_or_settle, [(at, None) for at in self._next(2 * count)])

    def _next(self, count):
        self._count += count
        return range(self._count - count, self._count)

    def _signed(self, make, plan, version=KEY_NONCE_VERSION):
        with multiprocessing.Pool() as pool:
            return pool.starmap(partial(_sign, self.chain_id, make, version), plan, chunksize=2000)

    def check_balances(self, node):
        with closing(node.connect()) as link:
            for number, units in list(self._received.items())[:1000]:
                account = link.get(f"/v1/accounts/{format_address(recipient(number))}")
                if int(account["balance"]) != self._opening + units:
                    raise AssertionError(f"recipient {number} has {account['balance']}")


def _sign(chain_id, make, version, number, to):
    turn, who = divmod(number, SENDERS)
    expires_ms = time.time_ns() // 10**6 + 86_400_000
    nonce, body = 0 if version == KEY_NONCE_VERSION else turn, make(turn, who, to)
    return sign_transaction(sender(who), chain_id, nonce, expires_ms, body, version).raw


def _payment(turn, who, to):
    if isinstance(to, list):
        return Split(
            tuple(Leg(recipient(each), 1) for each in to), "", BLOCKING.unique_name(), None
        )
    return Transfer(recipient(to), 1, "", BLOCKING.unique_name(), None)


def _hold_or_settle(turn, who, to):
    """The payee is eight senders on, and so on the same connection, which keeps them in order."""
    key = f"hold/{turn // 2:027}"
    if turn % 2:
        return Settle(sender((who - 8) % SENDERS).public, key, 1)
    return Hold(sender((who + 8) % SENDERS).public, 2, "", key, None, 3_600_000)


class Link:
    """One keep-alive connection. A transfer counts when its final receipt is in hand."""

    def __init__(self, port):
        self._http = http.client.HTTPConnection("127.0.0.1", port, timeout=90)
        self.close = self._http.close

    def get(self, path):
        self._http.request("GET", path)
        return msgspec.json.decode(self._http.getresponse().read())

    def transfer(self, raw):
        return self._timed(
            "/v1/transactions", raw, lambda data: [msgspec.json.decode(data, type=Receipt)]
        )

    def batch(self, body):
        return self._timed(
            "/v1/batches", body, lambda data: msgspec.json.decode(data, type=Results).results
        )

    def _timed(self, path, body, parse):
        began = time.perf_counter()
        self._http.request("POST", f"{path}?wait=60", body, {"content-type": "application/cbor"})
        if any(each != Receipt("final", "ok") for each in parse(self._http.getresponse().read())):
            raise AssertionError("a transfer did not become final")
        return time.perf_counter() - began


class Node:
    def __init__(self, process, port, start_seconds):
        self.process = psutil.Process(process.pid)
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.start_seconds = start_seconds

    def connect(self):
        return Link(self.port)

    def megabytes(self):
        return (
            sum(each.memory_info().rss for each in [self.process, *self.process.children()]) / 1e6
        )

    def load(self, raws, batch=500, connections=8):
        """Returns transfers a second, and the seconds that each batch took."""
        # A sender stays on one connection, so that its nonces arrive in order.
        lanes = [raws[lane::connections] for lane in range(connections)]
        bodies = [
            [encode(lane[at : at + batch]) for at in range(0, len(lane), batch)] for lane in lanes
        ]

        def drive(lane):
            with closing(self.connect()) as link:
                return [link.batch(body) for body in lane]

        began = time.perf_counter()
        with ThreadPoolExecutor(connections) as threads:
            times = [seconds for lane in threads.map(drive, bodies) for seconds in lane]
        return len(raws) / (time.perf_counter() - began), times

    def singles(self, raws, connections=100):
        """Transfers a second, with one to a request, from a client like the peer's."""

        async def drive(lane):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for raw in lane:
                writer.write(_SINGLE % len(raw) + raw)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.split(b"content-length:")[1].split(b"\r")[0])
                receipt = json.loads(await reader.readexactly(length))
                if (receipt.get("state"), receipt.get("outcome")) != ("final", "ok"):
                    raise AssertionError(f"a transfer did not become final: {receipt}")
            writer.close()

        async def drive_all():
            began = time.perf_counter()
            await asyncio.gather(*(drive(raws[lane::connections]) for lane in range(connections)))
            return len(raws) / (time.perf_counter() - began)

        return asyncio.run(drive_all())


@contextmanager
def running(scripts, path, *options, environment=None):
    command = [scripts / "lull-node", "start", "--data", path, "--listen", "127.0.0.1:0", *options]
    began = time.perf_counter()
    with (
        path.with_suffix(".log").open("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            port = int(re.search(r"listening on \S+:(\d+)", process.stdout.readline())[1])
            with closing(Link(port)) as link:
                link.get("/v1/status")
            yield Node(process, port, time.perf_counter() - began)
        finally:
            process.terminate()
