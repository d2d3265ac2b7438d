"""The wallet through a real nginx, and against servers that misbehave."""

import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from urllib.request import urlopen

import pytest

from tests.support.signing import stranger
from wallet import Client, Unreachable
from wallet.cli.advice import advise
from wallet.remote import transport
from wallet.remote.blocking import BlockingRuntime, drive
from wallet.remote.deadline import Deadline
from wallet.remote.transport import Transport

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; {settings} location / {{ proxy_pass {node}; }} }}
}}
"""


@pytest.fixture
def nginx(cli, lull, commands, monkeypatch, until):
    """Puts an nginx with default settings, but for those given, between the wallet and the node."""
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("nginx is not installed")

    def start(settings=""):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        Path("nginx.conf").write_text(NGINX.format(port=port, settings=settings, node=lull.url))
        process = subprocess.Popen([program, "-e", "stderr", "-p", Path.cwd(), "-c", "nginx.conf"])
        commands.enter_context(process)
        commands.callback(process.kill)
        until(lambda: Path("nginx.pid").exists() or process.poll() is not None)
        monkeypatch.setenv("LULL_NODE", f"http://127.0.0.1:{port}")

    return start


def test_send_and_watch_work_through_nginx(nginx, cli, commands):
    nginx()
    watcher = commands.spawn("lull-wallet watch bob")
    assert "Watching" in watcher.stderr.readline()
    cli("send 1 --from alice --to bob")
    assert "1 from alice to bob" in watcher.stdout.readline()


@pytest.mark.parametrize("settings", ["", "client_max_body_size 100k;"])
def test_a_payout_of_long_rows_fits_through_nginx(nginx, cli, lull, settings):
    nginx(settings)
    rows = (f"{stranger(1)},1,{'m' * 256},{number:064}\n" for number in range(2000))
    Path("rows.csv").write_text("to,amount,memo,id\n" + "".join(rows))
    lull.faults("forget", 2)  # So that every row is looked up, too.
    cli("payout rows.csv --from alice --run wages --yes")
    assert lull.client.balance(stranger(1)) == 2000


def test_a_proxy_s_413_is_shown(nginx, cli):
    nginx("client_max_body_size 10;")
    assert "413" in cli("send 1 --from alice --to bob", code=1).err


@pytest.fixture
def serve(commands):
    """Starts a server that calls `handle(connection)` for each client, and gives its address."""

    def start(handle):
        server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), lambda client, *_: handle(client)
        )
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        commands.callback(server.server_close)
        commands.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_address[1]}"

    return start


def answer(body, status=200):
    return b"HTTP/1.1 %d -\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body)


def test_a_read_is_repeated_if_its_kept_connection_is_closed_under_it(lull, serve):
    def answer_once(client):
        client.recv(4096)
        client.sendall(answer(urlopen(f"{lull.url}/v1/status").read()))
        client.recv(4096)

    client = Client(serve(answer_once))
    assert [client.status().tip_height for _ in range(3)] == [0, 0, 0]


def test_an_answer_that_trickles_is_given_up_at_the_deadline(serve):
    class SecondForEachLook(BlockingRuntime):
        looks = 0

        def now(self):
            self.looks += 1
            asked.release()
            return self.looks

    def trickle(client):
        client.sendall(b"HTTP/1.1 200 -\r\ncontent-length: 9999\r\n\r\n")
        with suppress(OSError):
            while asked.acquire(timeout=5):
                client.sendall(b" ")

    asked, runtime = threading.Semaphore(0), SecondForEachLook()
    client = Client(transport=Transport(runtime, serve(trickle)))
    with pytest.raises(Unreachable):
        drive(Deadline(runtime, 20).retry(client.core.status))
    assert runtime.looks < 30


@pytest.mark.parametrize(
    "line", ["sign 1 --from alice --to bob --out x", "balance bob", "status", "history bob"]
)
def test_a_command_waits_for_a_node_that_is_busy(cli, lull, serve, line):
    problem = {"title": "", "status": 503, "code": "busy", "detail": "", "retryable": True}
    refusals = [answer(json.dumps(problem).encode(), 503)] * 2

    def refuse_then_pass_on(client):
        path = client.recv(4096).split()[1].decode()
        client.sendall(refusals.pop() if refusals else answer(urlopen(lull.url + path).read()))

    cli(f"{line} --node {serve(refuse_then_pass_on)}")


@pytest.mark.parametrize("route", ["genesis", "evidence", "deposits"])
def test_close_ends_a_stream_of_deposits_whichever_read_gets_no_answer(lull, serve, route):
    def hang_at_it(connection):
        if route not in (path := connection.recv(4096).split()[1].decode()):
            connection.sendall(answer(urlopen(lull.url + path).read()))
        else:
            client.close()
            connection.recv(1)

    client = Client(serve(hang_at_it))
    with patch.object(transport, "SILENCE_SECONDS", 3600):
        assert list(client.follow_deposits(stranger(1))) == []


def test_a_wrong_address_is_named_for_what_it_is(cli, lull):
    assert "use http://" in cli(f"status --node {lull.url.replace('http', 'https')}", code=2).err
    assert "the path /v1" in cli(f"status --node {lull.url}/v1", code=2).err
    advise(error := Unreachable("No answer."), "https://ledger.example")
    assert "lull-node start" not in str(error)
