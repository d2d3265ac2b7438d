"""The manual's HAProxy config, in front of real nodes."""

import json
from contextlib import suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest

from tests.node.mirror.cluster import Cluster
from tests.node.mirror.proxy import HAPROXY, manual_config, running_haproxy
from tests.support.ledgers import PAYER, SHOP, create_ledger
from tests.support.postgres import free_port, wait_for
from tests.support.signing import ALICE, address, signed, transfer
from tests.support.tls import start_tls_node, write_certificate
from wallet import Client, Order, Refused, Wallet

pytestmark = pytest.mark.skipif(not HAPROXY, reason="HAProxy is not installed")


def answer_to(url, body=None):
    request = Request(url, body, {"content-type": "application/cbor"})
    try:
        with urlopen(request, timeout=60) as answer:
            return answer.status, answer.read()
    except HTTPError as refusal:
        with refusal:
            return refusal.status, refusal.read()


def wait_until_down(directory, server):
    log = directory / "haproxy.log"
    wait_for(lambda: f"lull/{server} is DOWN" in log.read_text(), f"{server} to be set aside")


def test_a_full_pool_is_not_hidden_and_streams_flow(lull, tmp_path):
    ports = [urlsplit(lull.url).port, free_port()]
    with running_haproxy(tmp_path, manual_config(), ports) as url:
        wait_until_down(tmp_path, "b")
        chain_id = bytes.fromhex(json.loads(answer_to(f"{url}/v1/status")[1])["chain_id"])
        payment = signed(chain_id, 0, transfer(SHOP, 1), ALICE).raw
        lull.faults("pool_full", 1)
        status, body = answer_to(f"{url}/v1/transactions", payment)
        assert (status, json.loads(body)["code"]) == (503, "pool_full")
        with urlopen(f"{url}/v1/events", timeout=60) as stream:
            assert answer_to(f"{url}/v1/transactions?wait=60", payment)[0] == 200
            assert any(b"transactions" in line for line in stream)


def test_while_no_node_is_active_a_wallet_is_told_so(tmp_path):
    with running_haproxy(tmp_path, manual_config(), [free_port(), free_port()]) as url:
        with Client(url) as client, pytest.raises(Refused, match="No node is active") as raised:
            client.status()
        assert (raised.value.code, raised.value.retryable) == ("standby", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_trusted", "status"),
    [("a.example.com", True, 200), ("b.example.com", True, 503), ("a.example.com", False, 503)],
    ids=["right", "another name", "another signer"],
)
def test_a_node_s_certificate_is_verified(commands, tmp_path, name, is_trusted, status):
    node = start_tls_node(commands, name)
    if not is_trusted:
        write_certificate(name)
    config = manual_config(tls=True).replace("/etc/haproxy/nodes.pem", "cert.pem")
    with running_haproxy(tmp_path, config, [urlsplit(node.url).port, free_port()]) as url:
        wait_until_down(tmp_path, "b")
        if status == 200:
            wait_for(lambda: answer_to(f"{url}/v1/status")[0] == 200, "the node's answer")
        else:
            wait_until_down(tmp_path, "a")
            assert answer_to(f"{url}/v1/status")[0] == status


@pytest.mark.slow
def test_no_request_meets_a_frozen_standby_and_none_waits_for_a_frozen_node(postgres, tmp_path):
    create_ledger(tmp_path / "a")
    with Cluster(tmp_path, postgres) as cluster:
        cluster.start()
        active, standby = cluster.active_and_standby()
        with Client(cluster.url, home=tmp_path / "home") as client:
            wallet = Wallet(client, PAYER)
            wallet.send(address(SHOP), 1, timeout=60)

            wait_until_down(tmp_path, standby.path.name)
            standby.process.suspend()
            for path in ["status", "blocks/1", f"accounts/{address(SHOP)}"] * 10:
                assert answer_to(f"{cluster.url}/v1/{path}")[0] == 200  # With no retry.
            wallet.send_batch([Order(address(SHOP), 1, key=f"row {n}") for n in range(3)])
            assert len(list(client.history(address(SHOP)))) == 4
            standby.process.resume()

            active.process.suspend()
            # The proxy ends this request. Its own timeout is longer than that of `answer_to`.
            with suppress(ConnectionError):
                answer_to(f"{cluster.url}/v1/blocks/1")
            wallet.send(address(SHOP), 1, timeout=60)
            assert len(list(client.history(address(SHOP)))) == 5
