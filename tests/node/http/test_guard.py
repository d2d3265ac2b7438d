import socket
from base64 import b64encode
from pathlib import Path

import pytest
import urllib3

from node.config import parse_listen
from tests.support.tls import write_certificate
from wallet import Client, Refused, Wallet

TOKEN = "a-long-and-secret-token"


def dev_chain_with(commands, settings):
    Path("token").write_text(TOKEN + "\n")
    Path("config.toml").write_text(f'[chain]\nname = "t"\ndev = true\n[node]\n{settings}\n')
    commands.node("init --config config.toml --data chain")


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "evil.example"}, "foreign_host"),
        ({"host": "localhost.evil.example:7711"}, "foreign_host"),
        ({"origin": "http://evil.example"}, "foreign_origin"),
        ({"origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"origin": "null"}, "foreign_origin"),
    ],
)
async def test_a_web_page_cannot_drive_the_node(node, headers, code):
    reply = await node.request(
        "POST", "/v1/dev/pause", b"{}", {"content-type": "application/json", **headers}
    )
    assert (reply.status, reply["code"]) == (403, code)
    assert "allowed_hosts" in reply["detail"]
    assert (await node.get("/", **headers)).status == 403
    assert not (await node.get("/v1/status"))["paused"]


@pytest.mark.parametrize("host", ["localhost:7711", "LOCALHOST", "[::1]:7711"])
async def test_the_node_s_own_names_and_pages_are_let_in(node, host):
    assert (await node.get("/v1/status", host=host, origin=f"http://{host}")).status == 200


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", ""])
async def test_a_post_that_a_form_could_send_is_refused(node, content_type):
    for path, body in (("/v1/transactions", node.sign().raw), ("/v1/dev/pause", b"{}")):
        assert (
            await node.request("POST", path, body, {"content-type": content_type})
        ).status == 415


def test_listening_beyond_loopback_needs_a_token_and_changes_nothing(commands):
    assert "token_file" in commands.node("start --dev --data chain --listen 0.0.0.0:0", code=2).err
    assert not Path("chain").exists()


def test_a_missing_token_file_is_named_with_its_path(commands):
    dev_chain_with(commands, 'token_file = "gone"')
    error = commands.node("start --data chain --listen 127.0.0.1:0", code=2).err
    assert "gone, which `token_file` names: No such file" in error


def test_a_short_token_is_refused_and_not_repeated(commands):
    dev_chain_with(commands, 'token_file = "token"')
    Path("token").write_text("hunter2")
    assert "hunter2" not in commands.node("start --data chain --listen 127.0.0.1:0", code=2).text


def test_a_token_guards_every_route_and_reaches_no_log_or_error(commands, monkeypatch):
    dev_chain_with(commands, 'token_file = "token"\nallowed_hosts = ["Ledger.example"]')
    node = commands.start()

    def status(path, **headers):
        return urllib3.request("GET", node.url + path, headers=headers).status

    for path in (
        "/",
        "/v1/status",
        "/metrics",
        "/openapi.json",
        "/static/live.js",
        "/v1/events",
        "/none",
    ):
        assert status(path) == status(path, authorization=f"Bearer {TOKEN}x") == 401
    assert status("/", authorization="Basic \xff") == 401
    with socket.create_connection(parse_listen(node.listen)) as curl:
        curl.sendall(
            b"POST /v1/batches HTTP/1.1\r\nhost: localhost\r\n"
            b"expect: 100-continue\r\ncontent-length: 2000000\r\n\r\n"
        )
        assert curl.recv(4096).startswith(b"HTTP/1.1 401")
    assert status("/", authorization="Basic " + b64encode(f"me:{TOKEN}".encode()).decode()) == 200
    assert status("/", authorization=f"Bearer {TOKEN}", host="ledger.example") == 200

    assert "--token-file" in commands.wallet("status", code=2).err
    commands.wallet("send 1 --from alice --to bob --token-file token")
    in_url = commands.wallet(f"status --node http://me:{TOKEN}@{node.listen}", code=2)
    in_place_of_file = commands.wallet(f"status --token-file {TOKEN}", code=2)
    monkeypatch.setenv("LULL_TOKEN", TOKEN)
    commands.wallet("status")
    with pytest.raises(Refused, match="token"):
        Client(node.url).status()
    assert TOKEN not in in_url.text + in_place_of_file.text + node.log.read_text()


def test_the_token_can_travel_over_tls(commands):
    write_certificate()
    dev_chain_with(
        commands, 'token_file = "token"\ntls_certificate = "cert.pem"\ntls_key = "key.pem"'
    )
    node = commands.start()
    assert node.url.startswith("https://")
    with Client(node.url, token=TOKEN, ca_file="cert.pem") as client:
        assert Wallet.open(client, "alice").send("bob", 1).outcome == "ok"
    assert "--ca-file" in commands.wallet("status --token-file token", code=2).err
    assert "use https://" in commands.wallet(f"status --node http://{node.listen}", code=2).err
    assert "Traceback" not in node.log.read_text()
