"""Payouts that are killed, frozen and raced. Each ends with every row paid exactly once."""

import random
import signal
from decimal import Decimal
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.commands import finish
from tests.support.signing import ALICE, BOB, address, signed, stranger
from wallet import Client

ROWS = 8000
FEE = Decimal("0.0001")
PAYOUT = "lull-wallet payout rows.csv --from alice --run wages --yes"


class Scene:
    def __init__(self, commands, until):
        self.commands, self.until = commands, until
        self.node = commands.start()
        self.client = Client(self.node.url)
        self.rows = [(stranger(at % 50), at % 7 + 1) for at in range(ROWS)]
        Path("rows.csv").write_text(
            "to,amount\n" + "".join(f"{to},{coins}\n" for to, coins in self.rows)
        )

    def transactions(self):
        """How many alice has made, by their fees. All rows are of whole coins."""
        spent = 1_000_000 - self.client.balance("alice")
        return int(spent % 1 / FEE)

    def runner_past(self, transactions, options=""):
        wanted, runner = (
            self.transactions() + transactions,
            self.commands.spawn(f"{PAYOUT} {options}"),
        )
        self.until(lambda: self.transactions() >= wanted or runner.poll() is not None)
        return runner

    def end_lease(self):
        self.client.dev.time(10)

    def check_paid_once(self):
        history = self.client.api.history(address(ALICE))
        paid = [
            (each.to, int(each.amount) // 10**8)
            for each in history
            if each.amount and each.outcome == "ok"
        ]
        assert sorted(paid) == sorted(self.rows)
        assert self.commands.wallet("review list --json").json == []


@pytest.fixture
def scene(commands, until):
    return Scene(commands, until)


def test_killed_at_random_points_and_rerun_with_or_without_its_journal(scene):
    chance = random.Random(1)
    for home in ("home", "elsewhere", "home"):
        runner = scene.runner_past(chance.choice([1, 2, 2000]), f"--home {home}")
        for _ in range(chance.randrange(40)):
            scene.transactions()
        runner.kill()
        scene.end_lease()
    assert finish(scene.commands.spawn(PAYOUT)).code == 0
    scene.check_paid_once()


@pytest.mark.slow
def test_a_dead_runner_delays_the_next_by_under_ten_seconds_and_is_named(scene):
    dead = scene.runner_past(2)
    dead.kill()
    (lease,) = scene.client.api.leases(address(ALICE))
    assert lease.live and lease.expires_ms - scene.client.status().time_ms < 10_000
    second = scene.commands.spawn(PAYOUT)
    assert f"/{dead.pid}/" in second.stderr.readline()
    scene.end_lease()
    assert finish(second).code == 0
    scene.check_paid_once()


@pytest.mark.slow
def test_twice_at_once(scene):
    runners = [
        scene.commands.spawn(f"{PAYOUT} --json --home {home}") for home in ("home", "home", "other")
    ]
    summaries = [finish(runner) for runner in runners]
    assert [each.code for each in summaries] == [0, 0, 0]
    assert sum(each.json["paid_now"] for each in summaries) == ROWS
    scene.check_paid_once()


@pytest.mark.slow
def test_the_node_restarts_during_it_and_the_lease_lapses(scene):
    runner = scene.runner_past(2)
    runner.send_signal(signal.SIGSTOP)
    scene.end_lease()
    scene.node.kill()
    runner.send_signal(signal.SIGCONT)
    scene.commands.start(listen=scene.node.listen)
    assert finish(runner).code == 0
    scene.check_paid_once()


@pytest.mark.parametrize("successor_is_done", [True, False])
@pytest.mark.slow
def test_a_frozen_runner_that_wakes_after_a_takeover_moves_and_releases_nothing(
    scene, successor_is_done
):
    frozen = scene.runner_past(2)
    frozen.send_signal(signal.SIGSTOP)
    scene.end_lease()
    if successor_is_done:
        assert finish(scene.commands.spawn(PAYOUT)).code == 0
    else:
        scene.commands.wallet("lease acquire pay/wages --from alice --ttl 3600")
    before = scene.client.balance("alice"), list(scene.client.api.leases(address(ALICE)))
    frozen.send_signal(signal.SIGCONT)
    woken = finish(frozen)
    assert woken.code == 1 and "Fenced out" in woken.err
    assert (scene.client.balance("alice"), list(scene.client.api.leases(address(ALICE)))) == before
    if not successor_is_done:
        scene.client.dev.time(3600)
        assert finish(scene.commands.spawn(PAYOUT)).code == 0
    scene.check_paid_once()


@pytest.mark.parametrize("fault", ["lose_reply", "forget", "pool_full"])
def test_replies_are_lost_or_the_pool_refuses(scene, fault):
    scene.client.dev.faults(fault, 2)
    runner = scene.runner_past(2)
    scene.client.dev.faults(fault, 4)
    assert finish(runner).code == 0
    scene.check_paid_once()


@pytest.mark.slow
def test_a_pool_that_stays_full_until_the_lease_lapses_parks_no_row(scene):
    runner = scene.runner_past(2)
    runner.send_signal(signal.SIGSTOP)
    scene.client.dev.pause()
    for batch in range(5):
        nonces = range(2000 * batch, 2000 * batch + 2000)
        scene.client.api.submit(
            [signed(scene.client.genesis.chain_id, nonce, sender=BOB).raw for nonce in nonces]
        )
    assert scene.client.status().pool.size == 10_000

    def refusals():
        metrics = urlopen(f"{scene.node.url}/metrics").read().decode().splitlines()
        return [line for line in metrics if "pool_full" in line]

    scene.end_lease()
    before = refusals()
    runner.send_signal(signal.SIGCONT)
    scene.until(lambda: refusals() != before)
    scene.client.dev.resume()
    assert finish(runner).code == 0
    scene.check_paid_once()
