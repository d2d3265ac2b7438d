"""`kill -9` at random moments. `make crashes` does each 200 times."""

import random
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from chain.api import wire
from chain.dev_accounts import dev_key
from tests.support.commands import finish
from tests.support.signing import address, signed, transfer
from tests.support.vectors import ROOT
from wallet import Client, LullError

LOADS = {"alice": 1, "bob": 20, "carol": 200}
MAX_REQUESTS = 10_000


@pytest.fixture
def kills(request):
    return range(request.config.getoption("--kills"))


@pytest.fixture
def kill_midway(commands):
    """Kills a command at a random moment between its first write and its usual end."""
    chance = random.Random(7)

    def run(line, has_begun, spread_seconds):
        process = commands.spawn(line)
        while process.poll() is None and not has_begun():
            pass
        with suppress(subprocess.TimeoutExpired):
            process.wait(chance.uniform(0, spread_seconds))
        process.kill()
        process.communicate()

    return run


def load_until_it_dies(url, name, batch):
    client, key, final = Client(url), dev_key(name), []
    with suppress(LullError):
        chain_id, nonce = client.genesis.chain_id, client.api.account(address(key)).next_nonce
        for at in range(nonce, nonce + MAX_REQUESTS * batch, batch):
            raws = [
                signed(chain_id, each, transfer(key=f"k{each}"), key).raw
                for each in range(at, at + batch)
            ]
            answers = client.api.submit(raws, wait=60)
            final += [
                each for each in answers if isinstance(each, wire.Receipt) and each.state == "final"
            ]
    return final


def test_under_load_everything_reported_final_survives(commands, kills):
    chance, reported = random.Random(7), []
    node = commands.start()
    for _ in kills:
        with ThreadPoolExecutor() as threads:
            loads = [threads.submit(load_until_it_dies, node.url, *load) for load in LOADS.items()]
            with suppress(subprocess.TimeoutExpired):
                node.process.wait(chance.uniform(0.05, 0.4))
            node.kill()
        reported += [receipt for load in loads for receipt in load.result()]
        node = commands.start()
    assert {receipt.outcome for receipt in reported} == {"ok"}
    api = Client(node.url).api
    stored = {
        entry.hash: entry.height for name in LOADS for entry in api.history(address(dev_key(name)))
    }
    assert [receipt for receipt in reported if stored.get(receipt.hash) != receipt.height] == []
    commands.node("verify --data chain")


def test_during_init_the_directory_is_whole_or_absent(commands, kills, kill_midway):
    config = shlex.quote(str(ROOT / "configs" / "dev.toml"))
    for kill in kills:
        init = f"init --config {config} --data chain-{kill}"
        kill_midway(f"lull-node {init}", Path(f".chain-{kill}.partial").exists, 0.004)
        if not Path(f"chain-{kill}").exists():
            commands.node(init)
        commands.node(f"verify --data chain-{kill}")
    assert not list(Path().glob(".*.partial"))


def busy_chain(commands):
    node = commands.start()
    client = Client(node.url)
    client.api.submit([signed(client.genesis.chain_id, nonce).raw for nonce in range(300)], wait=60)
    return node


def test_during_backup_the_copy_is_whole_or_absent(commands, kills, kill_midway):
    busy_chain(commands)
    for kill in kills:
        backup = f"backup copy-{kill} --data chain"
        kill_midway(f"lull-node {backup}", Path(f".copy-{kill}.partial").exists, 0.004)
        if not Path(f"copy-{kill}").exists():
            commands.node(backup)
        commands.node(f"verify copy-{kill}")
        commands.node(f"start --data copy-{kill}", code=1)


def test_during_rebuild_the_chain_stays_sound(commands, kills, kill_midway):
    busy_chain(commands).kill()
    for _ in kills:
        (partial := Path("chain/chain.db.partial")).unlink(missing_ok=True)
        kill_midway("lull-node rebuild --data chain", partial.exists, 0.01)
        assert "to height 3" in commands.node("verify --data chain").out
    commands.start()
    assert commands.wallet("balance bob").out == "1000000.000003\n"


def test_during_migration_the_chain_stays_sound(commands, kills, kill_midway):
    for kill in kills:
        data = shutil.copytree(ROOT / "tests" / "samples" / "1" / "chain", Path(f"chain-{kill}"))
        start = f"lull-node start --data {data} --listen 127.0.0.1:0 --promote --accept-clock"

        def has_begun(data=data):
            return (data / "chain.db.partial").exists() or not (data / "BACKUP").exists()

        kill_midway(start, has_begun, 0.01)
        assert "Verified" in commands.node(f"verify {data}").out
        commands.node(f"rebuild --data {data}")
        assert not [*data.glob("*.partial*"), *data.glob("*.new")]


def test_during_key_new_the_key_is_whole_or_absent(commands, kills, kill_midway):
    Path("password").write_text("secret")
    for kill in kills:
        options = f"--home home-{kill} --password-file password"
        kill_midway(f"lull-wallet key new mine {options}", Path(f"home-{kill}/keys").exists, 0.001)
        if not commands.wallet(f"key list --json {options}").json:
            assert finish(commands.spawn(f"lull-wallet key new mine {options}")).code == 0
        keystore = Client(home=f"home-{kill}").keystore
        assert address(keystore.unlock("mine", "secret")) == keystore.address("mine")
