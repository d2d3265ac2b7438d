"""The wallet through a real nginx, and against servers that misbehave."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from urllib.request import urlopen

import pytest

from tests.support.signing import stranger
from tests.support.stand_ins import Hurried, hurried_client
from wallet import Client, LullError, NotKnownYet, Refused, Unreachable, Wallet
from wallet.cli.advice import advise
from wallet.errors import NoReply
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


def test_a_proxy_that_bars_only_submissions_leaves_a_payment_in_doubt(nginx):
    nginx("if ($request_method = POST) { return 403; }")
    alice = Wallet.open(hurried_client(os.environ["LULL_NODE"])[0], "alice")
    with pytest.raises(NotKnownYet, match="answered 403"):
        alice.send("bob", 1)


def answer(body, status=200, headers=""):
    head = f"HTTP/1.1 {status} -\r\n{headers}content-length: {len(body)}\r\n\r\n"
    return head.encode() + body


def problem(code):
    fields = {"title": "", "status": 503, "code": code, "detail": "", "retryable": True}
    return json.dumps(fields).encode()


@pytest.fixture
def always(serve, commands):
    """Starts a server with one answer. Gives a client that skips its pauses, and the requests."""

    def start(reply):
        def handle(connection):
            while request := connection.recv(4096):
                requests.append(request)
                connection.sendall(reply)

        requests = []
        client = Client(transport=Transport(Hurried(), serve(handle)))
        return commands.enter_context(client), requests

    return start


def read_status(client, timeout):
    return drive(Deadline(client.core.runtime, timeout).retry(client.core.status))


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
    refusals = [answer(problem("busy"), 503)] * 2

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


def test_a_proxy_that_compresses_unless_told_not_to_is_told(lull, serve):
    def compress_if_allowed(client):
        request = client.recv(4096)
        body = urlopen(lull.url + request.split()[1].decode()).read()
        if b"accept-encoding: identity\r\n" in request:
            client.sendall(answer(body, 200, "content-encoding: identity\r\n"))
        else:
            client.sendall(answer(gzip.compress(body), 200, "content-encoding: gzip\r\n"))

    assert Client(serve(compress_if_allowed)).status().tip_height == 0


MOVED = "Location: https://ledger.example/v1/status\r\n"
LASTING = [
    *((status, MOVED, "redirected", "https://ledger.example/v1/") for status in (301, 302, 308)),
    *((status, "", "proxy_refused", "proxy") for status in (300, 400, 401, 403, 405, 407, 451)),
    (200, "Content-Encoding: br\r\n", "compressed", "compressed as br"),
]


@pytest.mark.parametrize(("status", "headers", "code", "words"), LASTING)
def test_a_proxy_s_lasting_answer_ends_a_read_at_once_and_leaves_a_post_in_doubt(
    always, cli, status, headers, code, words
):
    client, requests = always(answer(b"<html>", status, headers))
    for read in (lambda: read_status(client, 10), lambda: next(client.events("0:00"))):
        with pytest.raises(Refused, match=f"answered {status}.*{words}") as refusal:
            read()
        assert (refusal.value.code, refusal.value.retryable) == (code, False)
    assert words in cli(f"send 1 --from alice --to bob --node {client.url}", code=2).err
    assert len(requests) == 3
    with pytest.raises(NoReply, match=f"answered {status}.*{words}"):
        client.api.submit([b"signed"])


@pytest.mark.parametrize("status", [404, 408, 429, 500, 502, 503, 504])
def test_a_proxy_s_passing_answer_is_tried_again(always, status):
    client, requests = always(answer(b"<html>", status))
    with pytest.raises(Unreachable, match=f"answered {status}"):
        read_status(client, 2)
    assert len(requests) > 5


@pytest.mark.parametrize(
    ("body", "least", "most"),
    [(b"<html>", 0.2, 0.4), (problem("standby"), 0.2, 0.4), (problem("pool_full"), 0.5, 1)],
    ids=["no node", "standby", "pool_full"],
)
def test_a_client_looks_for_a_new_node_more_often_than_it_presses_a_full_one(
    always, body, least, most
):
    client, _ = always(answer(body, 503))
    with pytest.raises(LullError) as caught:
        client.status()
    deadline = Deadline(client.core.runtime, 10_000)
    pauses = [deadline.backoff(caught.value) for _ in range(20)]
    assert least <= min(pauses[10:]) and max(pauses) <= most


SENT = "Date: Sun, 06 Nov 1994 08:49:07 GMT\r\n"


@pytest.mark.parametrize(
    ("status", "body", "headers", "seconds"),
    [
        (503, b"", "Retry-After: 30\r\n", 30),
        (429, b"", "retry-after: 1 \r\n", 1),
        (403, b"", "Retry-After: 30\r\n", 30),
        (503, b"", f"{SENT}Retry-After: Sun, 06 Nov 1994 08:49:37 GMT\r\n", 30),
        (503, b"", f"{SENT}Retry-After: Sunday, 06-Nov-94 08:49:37 GMT\r\n", 30),
        (503, b"", f"{SENT}Retry-After: Sun Nov  6 08:49:37 1994\r\n", 30),
        (503, b"", "Retry-After: Sun, 06 Nov 1994 08:49:37 GMT\r\n", 0),
        (503, b"", "Retry-After: Fri, 31 Dec 9999 23:59:59 GMT\r\n", 3600),
        (503, b"", f"Retry-After: {'9' * 400}\r\n", 3600),
        *((503, b"", f"Retry-After: {bad}\r\n", 0) for bad in ("-5", "nan", "soon", "²", "")),
        (503, problem("pool_full"), "Retry-After: 1\r\n", 0),
        (503, problem("pool_full"), "Retry-After: 30\r\n", 30),
    ],
    ids=lambda value: repr(value)[-32:],
)
def test_retry_after_sets_the_pause_but_the_node_s_own_does_not(
    always, status, body, headers, seconds
):
    client, _ = always(answer(body, status, headers))
    for ask in (client.status, lambda: drive(client.core.transport.post("/", b"", "text/plain"))):
        with pytest.raises(LullError) as caught:
            ask()
        pause = Deadline(client.core.runtime, 10_000).backoff(caught.value)
        assert caught.value.retryable and seconds < pause <= seconds + 0.02


@pytest.mark.parametrize(("timeout", "tries"), [(2, 2), (100, 5)])
def test_a_read_waits_as_it_is_told_within_its_timeout(always, timeout, tries):
    client, requests = always(answer(b"", 503, "Retry-After: 30\r\n"))
    with pytest.raises(Unreachable, match="503, and asks for a wait of 30 s"):
        read_status(client, timeout)
    assert len(requests) == tries  # The last is at the deadline.
    assert client.core.runtime.skipped <= timeout


@pytest.mark.parametrize(
    "follow",
    [lambda client: client.events("0:00"), lambda client: client.follow_deposits("bob")],
    ids=["events", "deposits"],
)
def test_a_stream_waits_as_it_is_told_until_it_is_closed(always, follow):
    client, requests = always(answer(b"", 503, "Retry-After: 30\r\n"))
    runtime = client.core.runtime

    async def close_after_40_seconds(seconds):
        runtime.skipped += seconds
        if runtime.skipped > 40:
            client.core.close()

    runtime.sleep = close_after_40_seconds
    assert list(follow(client)) == []
    assert len(requests) == 2 and runtime.skipped < 42
