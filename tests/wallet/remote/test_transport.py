"""TLS connections that end, resolvers that are slow, and gevent."""

import asyncio
import socket
import ssl
import struct
import subprocess
import sys
import threading

import pytest
import trio

from node.config import parse_listen
from tests.support.stand_ins import Hurried
from tests.support.tls import start_tls_node, write_certificate
from wallet import AsyncClient, Client, Unreachable
from wallet.remote import deadline
from wallet.remote.blocking import drive

on_each_loop = pytest.mark.parametrize(
    "run", [trio.run, lambda main: asyncio.run(main())], ids=["trio", "asyncio"]
)


def close_at_once(peer):
    pass


def close_after_hello(peer):
    peer.recv(4096)


def close_in_mid_record(peer):
    peer.recv(4096)
    peer.sendall(b"\x16\x03\x03\x00\x7a\x02")


def reset_after_hello(peer):
    peer.recv(4096)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


@on_each_loop
@pytest.mark.parametrize(
    "leave", [close_at_once, close_after_hello, close_in_mid_record, reset_after_hello]
)
def test_a_peer_that_leaves_in_mid_handshake_is_unreachable_and_tried_again(serve, run, leave):
    def handle(peer):
        if len(tries) == 2:
            client.close()
        tries.append(peer)
        leave(peer)

    async def ask():
        with pytest.raises(Unreachable):
            await client.status()
        assert [each async for each in client.follow_deposits("bob")] == []

    tries, url = [], serve(handle).replace("http:", "https:")
    client = AsyncClient(url)
    run(ask)
    assert len(tries) == 3
    with pytest.raises(Unreachable):
        Client(url).status()


def test_the_node_ends_each_tls_connection_with_close_notify(commands):
    node, context = start_tls_node(commands), ssl.create_default_context(cafile="cert.pem")
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF

    def ask(request):
        plain = socket.create_connection(parse_listen(node.listen))
        strict = context.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False)
        commands.enter_context(strict).sendall(f"{request}\r\nhost: localhost\r\n\r\n".encode())
        assert strict.recv(4096).startswith(b"HTTP/1.1 ")
        return strict

    def read_to_the_end(strict):
        while strict.recv(4096):  # Without close_notify, the last one raises.
            pass

    read_to_the_end(ask("GET /v1/status HTTP/1.1\r\nconnection: close"))
    read_to_the_end(ask("GET /v1/status HTTP/1.0"))
    ask("GET /v1/status HTTP/1.1").unwrap()
    socket.create_connection(parse_listen(node.listen)).close()
    left_open = [ask("GET /v1/status HTTP/1.1"), ask("GET /v1/events HTTP/1.1")]
    commands.enter_context(socket.create_connection(parse_listen(node.listen)))  # It says nothing.
    node.process.terminate()
    for each in left_open:
        read_to_the_end(each)
    assert node.process.wait() == 0 and node.log.read_text() == ""


class Resolver:
    """Stands in for the system's. It gives `ports` on loopback once `may_answer` is set."""

    def __init__(self):
        self.may_answer, self.lookups, self.ports = threading.Event(), 0, []

    def __call__(self, host, port, family=0, type=0, proto=0, flags=0):  # noqa: A002
        if flags & socket.AI_NUMERICHOST:
            raise socket.gaierror(socket.EAI_NONAME, "Not a number")
        self.lookups += 1
        self.may_answer.wait()
        if not self.ports:
            raise socket.gaierror(socket.EAI_NONAME, "No such name")
        return [(socket.AF_INET, type, proto, "", ("127.0.0.1", each)) for each in self.ports]


@pytest.fixture
def resolver(monkeypatch):
    monkeypatch.setattr(deadline, "GRACE_SECONDS", 0.02)
    monkeypatch.setattr(socket, "getaddrinfo", resolver := Resolver())
    yield resolver
    resolver.may_answer.set()


def test_a_send_ends_without_waiting_for_the_resolver(commands, resolver):
    line = "send 1 --from alice --to bob --timeout 0.02 --node http://localhost:1"
    for _ in range(2):
        assert "lookup of its name timed out" in commands.wallet(line, code=4).err
    assert resolver.lookups <= 1  # The second joined the first.
    resolver.may_answer.set()
    with pytest.raises(Unreachable, match="No such name"):
        Client("http://localhost:1").status()


@on_each_loop
def test_an_async_read_ends_without_waiting_for_the_resolver(resolver, run):
    async def ask():
        client = AsyncClient("http://localhost:1")
        with pytest.raises(Unreachable):
            await deadline.Deadline(client.runtime, 0.02).retry(client.status)
        resolver.may_answer.set()

    run(ask)


def test_an_address_that_never_answers_leaves_time_for_the_next(lull, resolver):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.socket() as filler:
        filler.connect(full.getsockname())
        resolver.ports = [full.getsockname()[1], parse_listen(lull.url.partition("://")[2])[1]]
        resolver.may_answer.set()
        link = drive(Hurried().connect("localhost", 1, None, 0.5))
        with link.socket:
            assert link.socket.getpeername()[1] == resolver.ports[1]


def test_an_ip_address_needs_no_resolver(lull, resolver):
    Client(lull.url).status()
    assert resolver.lookups == 0


PRELOADED_WORKER = """
import os, sys
from wallet import Client, Wallet

alice = Wallet.open(Client(sys.argv[1], ca_file="cert.pem"), "alice")
alice.send("bob", 1)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))

import gevent.monkey
gevent.monkey.patch_all()
sends = [gevent.spawn(alice.send, "bob", 1) for _ in range(4)]
print(*(each.get().outcome for each in sends))
"""


def test_sends_at_once_all_pay_in_a_worker_that_gevent_patches_after_its_fork(commands):
    """These are the steps of `gunicorn -k gevent --preload`."""
    command = [sys.executable, "-c", PRELOADED_WORKER, start_tls_node(commands).url]
    worker = subprocess.run(command, capture_output=True, text=True)
    assert worker.stdout == "ok ok ok ok\n", worker.stderr


@pytest.mark.parametrize("turns", range(4))
def test_a_peer_that_resets_as_the_handshake_ends_is_unreachable(commands, turns):
    """asyncio then closes the socket, although the handshake has succeeded."""

    async def greet_and_reset(server):
        loop, incoming, outgoing = asyncio.get_running_loop(), ssl.MemoryBIO(), ssl.MemoryBIO()
        with (await loop.sock_accept(server))[0] as peer:
            incoming.write(await loop.sock_recv(peer, 2**16))
            with pytest.raises(ssl.SSLWantReadError):
                context.wrap_bio(incoming, outgoing, server_side=True).do_handshake()
            peer.sendall(outgoing.read())
            for _ in range(turns):
                await asyncio.sleep(0)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async def ask(server):
        peer = asyncio.create_task(greet_and_reset(server))
        url = f"https://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(Unreachable):
            await AsyncClient(url, ca_file="cert.pem").status()
        await peer

    write_certificate()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        asyncio.run(ask(server))


def test_a_kept_connection_does_not_keep_its_last_answer(lull):
    assert lull.client.status().dev
    kept = lull.client.core.transport._kept
    assert kept and not any(each._answer.body for each in kept)
