"""The real commands, as processes."""

import os
import re
import resource
import shlex
import signal
import socket
import subprocess
from decimal import Decimal
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from node.config import parse_listen
from tests.support.commands import finish
from tests.support.signing import COIN, FEE, OPENING, signed
from wallet import Client, NotKnownYet, Wallet


def test_the_printed_command_pays_and_the_balance_survives_kill_9(commands, until):
    node = commands.start()
    printed = next(line for line in node.process.stdout if "lull-wallet" in line)
    paid = subprocess.run(
        shlex.split(printed), capture_output=True, text=True, env={"HOME": Path.cwd()}
    )
    assert paid.returncode == 0
    assert re.search(
        r"hash +[0-9a-f]{64}\n.*\n +block +1\n +fee +0\.0001\n +final in +[\d.,]+ ms", paid.stdout
    )
    until(lambda: "block 3" in node.log.read_text())
    node.kill()
    assert len(re.findall(r"block \d", node.log.read_text())) == 3
    commands.start()
    assert finish(commands.spawn("lull-wallet balance bob")).out == "1000001.5\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_node_cleanly_with_a_stream_open(commands, stop):
    node = commands.start()
    watcher = commands.spawn("lull-wallet watch")
    assert "Watching" in watcher.stderr.readline()
    node.process.send_signal(stop)
    assert node.process.wait() == 0
    assert node.log.read_text() == ""


def test_a_busy_port_and_a_locked_directory_are_named_and_nothing_is_made(commands):
    node = commands.start()
    assert (
        "locked"
        in commands.node("start --dev --reset --data chain --listen 127.0.0.1:0", code=1).err
    )
    assert (
        "already in use"
        in commands.node(f"start --dev --data other --listen {node.listen}", code=1).err
    )
    assert not Path("other").exists()
    assert "no chain" in commands.node("start --data other", code=2).err


def test_reset_begins_a_new_dev_chain_and_dev_never_touches_a_real_one(commands):
    node = commands.start()
    commands.wallet("send 1 --from alice --to bob")
    first = commands.wallet("status --json").json
    node.kill()
    commands.start("--dev --reset --data chain")
    second = commands.wallet("status --json").json
    assert second["tip_height"] == 0 and second["chain_id"] != first["chain_id"]

    commands.real_ledger()
    before = Path("ledger/chain.db").read_bytes()
    assert "never touches" in commands.node("start --dev --reset --data ledger", code=2).err
    commands.node("start --reset --data ledger", code=2)
    assert Path("ledger/chain.db").read_bytes() == before


def test_twenty_processes_on_one_key_and_several_homes_each_pay_once(commands):
    commands.start()
    line = "lull-wallet send 1 --from alice --to bob --timeout 100 --json --home home-{}"
    sends = [finish(each) for each in [commands.spawn(line.format(at % 3)) for at in range(20)]]
    assert [each.code for each in sends] == [0] * 20
    assert len({each.json["hash"] for each in sends}) == 20
    assert commands.wallet("balance alice --json").json["balance"] == str(
        OPENING - 20 * (COIN + FEE)
    )


def test_send_gets_through_a_restart_that_forgets_its_attempt(commands, until):
    node = commands.start()
    commands.wallet("dev pause")
    send = commands.spawn("lull-wallet send 1 --from alice --to bob --timeout 100")
    until(lambda: commands.wallet("pool --json").json)
    node.kill()
    commands.start(listen=node.listen)
    assert finish(send).code == 0
    assert commands.wallet("balance alice").out == "999998.9999\n"


def test_an_interrupted_send_is_not_known_yet_and_stays_in_the_list(commands, until):
    commands.start()
    commands.wallet("dev pause")
    send = commands.spawn("lull-wallet send 1 --from alice --to bob --key k --timeout 100")
    until(lambda: commands.wallet("pool --json").json)
    send.send_signal(signal.SIGINT)
    assert finish(send).code == 3
    assert [item["key"] for item in commands.wallet("review list --json").json] == ["k"]


def test_watch_prints_each_payment_once_across_a_restart(commands):
    node = commands.start()
    watcher = commands.spawn("lull-wallet watch bob")
    assert "Watching" in watcher.stderr.readline()
    commands.wallet("send 1 --from alice --to bob")
    assert "1 from alice to bob" in watcher.stdout.readline()
    node.kill()
    commands.start(listen=node.listen)
    commands.wallet("send 2 --from alice --to carol")
    commands.wallet("send 3 --from bob --to carol")
    assert "3 from bob to carol" in watcher.stdout.readline()
    watcher.send_signal(signal.SIGINT)
    assert finish(watcher).code == 0


def test_the_worker_never_outlives_a_killed_node(commands, until):
    node = commands.start()
    client = Client(node.url)
    client.api.submit([signed(client.genesis.chain_id, nonce).raw for nonce in range(500)], wait=60)
    workers = psutil.Process(node.process.pid).children()
    assert workers
    node.kill()

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(is_gone, workers)))


def test_on_a_full_disk_nothing_unstored_is_acknowledged_and_the_node_says_why(commands):
    commands.start().kill()
    room = 600_000
    node = commands.start(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    alice, paid = Wallet.open(Client(node.url), "alice"), 0
    with pytest.raises(NotKnownYet) as doubt:
        while paid < 1000:
            alice.send("bob", 1, timeout=1)
            paid += 1
    assert paid > 3 and node.process.wait() == 1
    log = node.log.read_text()
    assert "Make room on the disk" in log and "Traceback" not in log

    commands.start(listen=node.listen)
    assert alice.client.balance("bob") == 1_000_000 + paid
    alice.send("bob", 1, key=doubt.value.key)
    assert alice.client.balance("bob") == 1_000_000 + paid + 1
    commands.node("verify --data chain")


def test_a_missing_node_gives_one_message_and_exit_4(commands):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        for line in ("balance bob", "send 1 --from alice --to bob --timeout 0.1", "review list"):
            ran = commands.wallet(f"{line} --node {url} --json", code=4)
            assert ran.json["code"] == "unreachable"
            assert ran.err.count("\n") == 1 and "lull-node start" in ran.err
    assert not Path("home").exists()


@pytest.mark.parametrize("open_pair", [os.pipe, os.openpty], ids=["pipe", "terminal"])
def test_a_log_that_nobody_reads_holds_up_no_payment_and_no_shutdown(commands, open_pair):
    unread, log = open_pair()
    for descriptor in (unread, log):
        commands.callback(os.close, descriptor)
    node = commands.start(stderr=log)
    client = Client(node.url)
    for nonce in range(400):
        client.api.submit([signed(client.genesis.chain_id, nonce).raw], wait=60)
    assert client.balance("bob") == Decimal("1000000.000004")
    metrics = urlopen(f"{node.url}/metrics").read().decode()
    assert float(re.search(r"(?m)^lull_log_lines_dropped_total (.*)", metrics)[1]) > 0
    node.process.terminate()
    assert node.process.wait() == 0


def test_1050_idle_connections_shut_nobody_out(commands):
    node = commands.start()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2000), hard))
    for _ in range(1050):
        commands.enter_context(socket.create_connection(parse_listen(node.listen)))
    commands.wallet("send 1 --from alice --to bob")
