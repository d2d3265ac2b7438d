"""A node in a container: no config file, settings from the environment, and a health check."""

from pathlib import Path

import pytest
import urllib3
from msgspec.structs import asdict

from node.config import Settings, with_environment
from node.store.directory import DataDirectory
from tests.support.signing import address, key_of
from wallet.testing.node_process import NodeProcess

TOKEN = "a-long-and-secret-token"
INIT = f"init --name credits --treasury {address(key_of('owner'))} --data chain"


def test_every_setting_has_a_variable_that_overrides_the_file(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "LULL_LISTEN": "0.0.0.0:1",
        "LULL_HEARTBEAT_SECONDS": "2.5",
        "LULL_ALLOWED_HOSTS": "a.example, b.example,",
        "LULL_NODE_TOKEN_FILE": "tokens",
        "LULL_TOKEN_FILE": "the-wallet's",
        "LULL_TLS_CERTIFICATE": "/cert.pem",
        "LULL_TLS_KEY": "/key.pem",
        "LULL_NAMES_FILE": "/names.csv",
        "LULL_MIRROR": "postgresql://db/lull",
    }.items():
        monkeypatch.setenv(name, value)
    assert asdict(with_environment(Settings(listen="[::1]:2", token_file="/old"))) == {
        "listen": "0.0.0.0:1",
        "heartbeat_seconds": 2.5,
        "allowed_hosts": ("a.example", "b.example"),
        "token_file": str(tmp_path / "tokens"),
        "tls_certificate": "/cert.pem",
        "tls_key": "/key.pem",
        "names_file": "/names.csv",
        "mirror": "postgresql://db/lull",
    }


def test_an_empty_variable_leaves_the_file_s_token_in_force(monkeypatch):
    monkeypatch.setenv("LULL_NODE_TOKEN_FILE", "")
    assert with_environment(Settings(token_file="/tokens")).token_file == "/tokens"


@pytest.mark.parametrize(
    ("variable", "value", "fault"),
    [
        ("LULL_LISTEN", "7711", "HOST:PORT"),
        ("LULL_HEARTBEAT_SECONDS", "10m", "expected a number"),
        ("LULL_HEARTBEAT_SECONDS", "0", ">= 0.01"),
        ("LULL_HEARTBEAT_SECONDS", "nan", "expected a number"),
        ("LULL_TLS_KEY", "key.pem", "go together"),
    ],
)
def test_a_bad_variable_is_refused_by_name(commands, monkeypatch, variable, value, fault):
    monkeypatch.setenv(variable, value)
    error = commands.node("start --dev --data chain", code=2).err
    assert variable in error and fault in error
    assert not Path("chain").exists()


def test_only_the_health_check_needs_no_token_and_it_says_nothing(commands, monkeypatch):
    Path("tokens").write_text(TOKEN)
    monkeypatch.setenv("LULL_NODE_TOKEN_FILE", "tokens")
    monkeypatch.setenv("LULL_LISTEN", "nowhere.invalid:1")  # --listen overrides it.
    node = commands.start()
    for method, headers in (("GET", {}), ("HEAD", {}), ("GET", {"host": "balancer"})):
        reply = urllib3.request(method, f"{node.url}/healthz", headers=headers)
        assert (reply.status, reply.data) == (200, b"")
    for method, path in (("GET", "/v1/status"), ("POST", "/healthz"), ("GET", "/healthz/x")):
        assert urllib3.request(method, node.url + path).status == 401
    assert "tokens" not in Path("chain/node.toml").read_text()


async def test_a_node_that_is_stopping_fails_its_health_check(node):
    node.parts.waiters.close()
    assert (await node.get("/healthz")).status == 503


def test_the_fixture_s_node_ignores_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("LULL_NODE_TOKEN_FILE", "missing")
    monkeypatch.setenv("LULL_HEARTBEAT_SECONDS", "never")
    node = NodeProcess(tmp_path)
    try:
        node.start()
        assert urllib3.request("GET", f"{node.url}/v1/status").status == 200
    finally:
        node.kill()


@pytest.mark.parametrize(
    ("options", "decimals", "fee", "supply"),
    [
        ("", 8, 10_000, 10**18),
        ("--fee 0 --decimals 2", 2, 0, 10**12),
        ("--decimals 0", 0, 1, 10**10),
        ("--fee 0.5 --decimals 12", 12, 5 * 10**11, 10**18),
    ],
)
def test_init_takes_the_fee_and_decimals(commands, options, decimals, fee, supply):
    commands.node(f"{INIT} {options}")
    with DataDirectory(Path("chain")).reading() as store:
        genesis = store.genesis
    assert (genesis.decimals, set(genesis.fees), genesis.supply) == (decimals, {fee}, supply)


def test_init_gives_the_treasury_the_supply_that_is_asked_for(commands):
    commands.node(f"{INIT} --supply 5000.25 --decimals 2")
    with DataDirectory(Path("chain")).reading() as store:
        assert (store.genesis.supply, [*store.openings().values()]) == (500_025, [500_025])


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"{INIT} --fee 0.001 --decimals 2", "--fee"),
        (f"{INIT} --fee -1", "--fee"),
        (f"{INIT} --fee ''", "--fee"),
        (f"{INIT} --fee 1 --decimals 18", "whole supply"),
        (f"{INIT} --decimals 19", "--decimals"),
        (f"{INIT} --supply 0", "--supply"),
        (f"{INIT} --supply 1,000", "--supply"),
        (f"{INIT} --supply 0.5 --decimals 0", "--supply"),
        (f"{INIT} --supply 100000000000", "--supply"),
        (f"{INIT} --supply 1 --fee 1", "whole supply"),
        ("init --config any.toml --supply 5 --data chain", "in that file"),
        ("init --config any.toml --decimals 0 --data chain", "in that file"),
    ],
    ids=lambda value: value[-20:],
)
def test_init_refuses_a_bad_fee_or_decimals_and_makes_nothing(commands, line, named):
    assert named in commands.node(line, code=2).err
    assert not Path("chain").exists()
