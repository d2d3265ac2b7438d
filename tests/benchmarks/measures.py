"""Each measure yields named figures. Those that are quick to repeat give medians."""

import itertools
import math
import multiprocessing
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from statistics import median

from chain.address import format_address
from chain.transaction import ACCOUNT_NONCE_VERSION, signature_claims
from node.admission.cores import usable_cores
from node.admission.signatures import IDLE_SECONDS
from node.admission.sodium import choose_check
from tests.benchmarks import library, mirror
from tests.benchmarks.peers import SLOW_SYNC_MS
from tests.benchmarks.quiet import quiet_rounds
from tests.benchmarks.rig import SENDERS, create_ledger, recipient, running, sender
from tests.benchmarks.survey import Survey
from tests.node.mirror.proxy import HAPROXY
from tests.support.postgres import INITDB, running_postgres
from tests.support.signing import ALICE, address, signed, transfer
from tests.support.vectors import ROOT
from wallet import Client, Keychain, Order, Wallet
from wallet.home.keystore import Keystore
from wallet.home.phrases import new_phrase

WARM_UP = 20
QUIET_SECONDS = IDLE_SECONDS + 12  # The worker, connections and Trio's spare thread have all ended.

_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_SUITE = """
import pytest

@pytest.mark.parametrize("again", range({count}))
def test_it(lull, again):
    lull.alice.send("bob", 1)
"""


class Measures:
    def __init__(self, scratch, scripts, peers, repeat):
        self._paths = (scratch / f"chain-{number}" for number in itertools.count())
        self._scratch, self._scripts, self._peers, self._repeat = scratch, scripts, peers, repeat

    def limit(self):
        with multiprocessing.Pool() as pool:
            rate = median(sum(pool.map(_checks_a_second, range(usable_cores()))) for _ in range(3))
        yield "signature checks a second, on all cores", rate
        with (self._scratch / "sync").open("wb", buffering=0) as file:
            syncs = [
                _seconds(lambda: (file.write(bytes(4096)), os.fsync(file.fileno())))
                for _ in range(300)
            ]
        yield "one 4 KB append and sync, ms", 1000 * median(syncs)

    def throughput(self):
        yield from self._beside_anvil(
            "transfers a second",
            10_000,
            lambda node, raws: node.load(raws)[0],
            lambda: self._peers.node("anvil", "throughput", "tx_per_s"),
        )

    def singles(self):
        yield from self._beside_anvil(
            "100 connections, one to a request, a second",
            5000,
            lambda node, raws: node.singles(raws),
            lambda: self._peers.web3("singles_per_s"),
        )

    def latency(self):
        yield from self._beside_anvil(
            "one transfer, median ms",
            WARM_UP + 300,
            _lone_ms,
            lambda: self._peers.node("anvil", "latency", "p50_ms"),
        )

    def verify(self):
        def run_round(count, make):
            raws = create_ledger(path := next(self._paths)).take(count)
            with running(self._scripts, path) as node:
                made = make(node, raws)
            seconds = _run([self._scripts / "lull-node", "verify", path])[0]
            return {"made": [made], "verified": [count / seconds]}

        for name, count, make in (
            ("batches", 100_000, lambda node, raws: node.load(raws)[0]),
            ("100 connections", 30_000, lambda node, raws: node.singles(raws)),
            ("one connection", 5000, lambda node, raws: node.singles(raws, connections=1)),
        ):
            rates = quiet_rounds(1, partial(run_round, count, make))
            label = f"verify, made by {name}, a second"
            yield from _compared(label, rates["verified"], "made", rates["made"])

    def send(self):
        def crowd(measure):
            create_ledger(path := next(self._paths))
            with running(self._scripts, path) as node:
                return [measure(node.url, path.with_suffix(".home"))]

        def alone(key, *options):
            path = next(self._paths)
            if not options:
                create_ledger(path)
            with running(self._scripts, path, *options) as node:
                return [library.one_at_a_time_ms(node.url, path.with_suffix(".home"), key)]

        def crowds():
            return {
                "send, 200 Trio tasks on one key, a second": crowd(library.trio_tasks_per_s),
                "send, 200 asyncio tasks on one key, a second": crowd(library.asyncio_tasks_per_s),
                "send, 50 threads on one key, a second": crowd(library.threads_per_s),
                "send, 4 processes of 50 threads, a second": crowd(library.processes_per_s),
                "peer": self._peers.web3("tasks_per_s"),
            }

        def lone_sends():
            return {
                "one send, dev chain, ms": alone(ALICE, "--dev"),
                "one send, real ledger, ms": alone(sender(0)),
                "peer": self._peers.web3("usual_ms"),
            }

        for run_round in (crowds, lone_sends):
            theirs = (figures := quiet_rounds(self._repeat, run_round)).pop("peer")
            for label, ours in figures.items():
                yield from _compared(label, ours, "web3.py on anvil", theirs)

    def workers(self):
        """32 processes of one thread pay from one account, as under gunicorn or Celery."""

        def run_round(environment):
            create_ledger(path := next(self._paths))
            with running(self._scripts, path, environment=environment) as node:
                # In a process of its own, since a slow disk is set up when a process starts.
                command = [sys.executable, "-m", library.__name__, node.url, f"{path}.home"]
                ours = float(subprocess.check_output(command, cwd=ROOT, env=environment))
            return {"ours": [ours], "theirs": self._peers.postgres("workers_per_s", environment)}

        disks = {"this disk": None}
        if slow_disk := self._peers.slow_disk():
            disks[f"{SLOW_SYNC_MS} ms more a sync"] = slow_disk
        for disk, environment in disks.items():
            figures = quiet_rounds(self._repeat, partial(run_round, environment))
            label = f"send, 32 processes, {disk}, a second"
            yield from _compared(label, figures["ours"], "PostgreSQL", figures["theirs"])

    def customers(self):
        """32 stateless processes charge a different customer each time, as a service does."""

        def run_round():
            create_ledger(path := next(self._paths))
            with running(self._scripts, path) as node:
                ours = library.customers_per_s(node.url, path.with_suffix(".home"))
            return {"ours": [ours], "theirs": self._peers.postgres("payers_per_s")}

        figures = quiet_rounds(self._repeat, run_round)
        label = "send, 32 stateless processes, a second"
        yield from _compared(label, figures["ours"], "PostgreSQL", figures["theirs"])
        keys = Keychain(new_phrase())
        yield "one key of a keychain, ms", _seconds(lambda: all(keys[at] for at in range(1000)))

    def syncs(self):
        create_ledger(path := next(self._paths))
        with running(self._scripts, path) as node:
            yield "syncs for one send", library.syncs_per_send(node.url, path.with_suffix(".home"))

    def deposits(self):
        create_ledger(path := next(self._paths))
        with running(self._scripts, path) as node:
            wallet = Wallet(Client(node.url, home=(home := path.with_suffix(".home"))), sender(0))
            wallet.send_batch([Order(library.PAYEE, 1)] * 10_000)
            busy, new = (
                library.empty_look_ms(node.url, home, address(sender(at))) for at in (0, 1)
            )
        yield from _compared(
            "an empty look for deposits after 10,000 sends, ms", [busy], "a new account", [new]
        )

    def kinds(self):
        plain, by_account, splits, holds = [], [], [], []
        for _ in range(self._repeat):
            for rates, take, payments in (
                (plain, lambda work: work.take(20_000), 1),
                (by_account, lambda work: work.take(20_000, version=ACCOUNT_NONCE_VERSION), 1),
                (splits, lambda work: work.take(20_000, _sixteen), 16),
                (holds, lambda work: work.take_holds(10_000), 1 / 2),
            ):
                raws = take(workload := create_ledger(path := next(self._paths)))
                with running(self._scripts, path) as node:
                    rates.append(payments * node.load(raws)[0])
                    workload.check_balances(node)
        yield from _compared("transfers of version 2, a second", plain, "version 1", by_account)
        yield from _compared("splits of 16 legs, payments a second", splits, "transfers", plain)
        yield from _compared("holds with their settles, pairs a second", holds, "transfers", plain)

    def settled(self):
        def timed(workload, path):
            batches, lone = workload.take(100_000), workload.take(WARM_UP + 380)
            with running(self._scripts, path) as node:
                return node.load(batches)[0], _lone_ms(node, lone)

        workload = create_ledger(path := next(self._paths))
        with running(self._scripts, path) as node:
            for _ in range(10):
                node.load(workload.take_holds(100_000))
        grown = timed(workload, path)
        fresh = timed(create_ledger(new := next(self._paths)), new)
        for at, name in enumerate(("transfers a second", "one transfer, ms")):
            yield from _compared(
                f"after 1,000,000 holds, {name}", [grown[at]], "fresh", [fresh[at]]
            )
        yield "after 1,000,000 holds, start-up, ms", self._start_and_rest(path)[0]

    def statements(self):
        figures = []
        workload = create_ledger(path := next(self._paths))
        with running(self._scripts, path) as node:
            line = node, "history", format_address(recipient(0)), "--csv"
            for count in (20_000, 180_000):
                node.load(workload.take(count, lambda number: 0))
                for period in (("--since", "2999-01-01"), ("--until", "2001-01-01")):
                    figures.append([1000 * self._wallet(*line, *period)[0] for _ in range(9)])
            whole = self._wallet(*line)[0]
        for name, small, large in zip(
            ("late --since", "old --until"), figures, figures[2:], strict=False
        ):
            yield from _compared(
                f"empty statement at 200,000, {name}, ms", large, "at 20,000", small
            )
        yield "a whole statement of 200,000 lines, s", whole

    def fairness(self):
        workload = create_ledger(path := next(self._paths))
        raws = workload.take(200_000)
        lone = [
            signed(workload.chain_id, nonce, transfer(key=f"{nonce:032}"), sender(SENDERS))
            for nonce in range(5000)
        ]
        with (
            running(self._scripts, path) as node,
            ThreadPoolExecutor() as threads,
            closing(node.connect()) as link,
        ):
            load = threads.submit(node.load, raws, batch=250)
            times = [
                link.transfer(each.raw)
                for each in itertools.takewhile(lambda _: not load.done(), lone)
            ]
            ours, batches = 1000 * _p99(times), 1000 * _p99(load.result()[1])
        yield from _compared("a lone transfer under load, p99 ms", [ours], "the batches", [batches])

    def growth(self):
        def pick(_):
            return chance.randrange(100_000)

        chance, at_rest = random.Random(1), {}
        small = create_ledger(path := next(self._paths))
        with running(self._scripts, path) as node:
            yield (
                "fresh, 200 recipients, transfers a second",
                (plain := node.load(small.take(100_000))[0]),
            )
        workload = create_ledger(path := next(self._paths), recipients=100_000)
        with running(self._scripts, path) as node:
            fresh = node.load(workload.take(100_000, pick))[0]
        at_rest[100_000] = self._start_and_rest(path)
        early_verify = _run([self._scripts / "lull-node", "verify", path])
        with running(self._scripts, path) as node:
            for _ in range(9):
                node.load(workload.take(100_000, pick))
        at_rest[1_000_000] = self._start_and_rest(path)
        with running(self._scripts, path) as node:
            grown = node.load(workload.take(100_000, pick))[0]
            workload.check_balances(node)
        yield from _compared("after 1,000,000, transfers a second", [grown], "fresh", [fresh])
        yield "  ratio to fresh with 200 recipients", grown / plain
        for at, name in enumerate(("start-up at 1,000,000, ms", "memory at rest at 1,000,000, MB")):
            yield from _compared(
                name, [at_rest[1_000_000][at]], "at 100,000", [at_rest[100_000][at]]
            )
        seconds, peak = _run([self._scripts / "lull-node", "verify", path])
        yield from _compared(
            "verify at 1,100,000, peak MB", [peak], "at 100,000", [early_verify[1]]
        )
        yield "verify at 1,100,000, s", seconds
        with running(self._scripts, path) as node:
            for name, *options in (
                ("balances", "--csv"),
                ("balances", "--csv", "--at", str(datetime.now(UTC) - timedelta(minutes=1))),
                ("journal", "--format", "hledger"),
                ("journal", "--format", "csv"),
            ):
                seconds, peak = self._wallet(node, name, *options)
                yield f"{name} {options[1] if options[1:] else ''} at 1,100,000, s", seconds
                yield "  peak MB", peak
        yield "disk at 1,100,000, MB", (path / "chain.db").stat().st_size / 1e6

    def accounts(self):
        workload = create_ledger(path := next(self._paths), recipients=1_000_000)
        raws = workload.take(100_000, lambda number: number * 7919 % 1_000_000)
        with running(self._scripts, path) as node:
            node.load(raws)
            yield "1,000,000 accounts, under load with the worker, MB", node.megabytes()
            yield "1,000,000 accounts, start-up, ms", 1000 * node.start_seconds
            workload.check_balances(node)

    def mirror(self):
        if _lacks_servers():
            return
        with running_postgres(mirror.ON_DISK) as postgres:
            for label, count, measure in (
                ("transfers a second", 30_000, lambda node, raws: node.load(raws)[0]),
                ("one transfer, median ms", WARM_UP + 300, _lone_ms),
            ):
                run_round = mirror.with_and_without(self._scripts, self._paths, count, measure)
                figures = quiet_rounds(self._repeat, partial(run_round, postgres))
                ours, plain = figures["mirrored"], figures["plain"]
                yield from _compared(f"with a mirror, {label}", ours, "with none", plain)

    def takeover(self):
        if _lacks_servers():
            return
        with running_postgres(mirror.ON_DISK) as postgres:
            times = mirror.takeover_seconds(
                self._scripts, next(self._paths), postgres, self._repeat
            )
        for how, seconds in times.items():
            yield f"from a {how} to the next paid payment, s", median(seconds)
            yield "  longest", max(seconds)

    def standby(self):
        if not _lacks_servers():
            yield from mirror.upload_and_catch_up(self._scripts, self._paths, (100_000, 1_000_000))

    def idle(self):
        workload = create_ledger(path := next(self._paths))
        with running(self._scripts, path) as node:
            yield "idle when new, MB", node.megabytes()
            node.load(workload.take(100_000))
            time.sleep(QUIET_SECONDS)
            before = sum(node.process.num_ctx_switches())
            time.sleep(30)
            yield (
                "idle after 100,000 transfers, wake-ups in 30 s",
                sum(node.process.num_ctx_switches()) - before,
            )
            yield "idle after 100,000 transfers, workers", len(node.process.children())
            yield "idle after 100,000 transfers, MB", node.megabytes()

    def start(self):
        ours, theirs = [], []
        for _ in range(self._repeat):
            with running(self._scripts, next(self._paths), "--dev") as node:
                ours.append(1000 * node.start_seconds)
            theirs += self._peers.node("hardhat", "start", "ms")
        yield from _compared("a new dev node, start to ready, ms", ours, "Hardhat", theirs)

    def wallet(self):
        with running(self._scripts, next(self._paths), "--dev") as node:
            pairs = [
                (
                    self._wallet(node, "balance", "bob")[0],
                    _run([self._scripts / "python", "-c", "pass"])[0],
                )
                for _ in range(30)
            ]
        ours, python = ([1000 * pair[at] for pair in pairs] for at in (0, 1))
        yield from _compared("lull-wallet balance, ms", ours, "python -c pass", python)

    def fixture(self):
        """The whole cost of one more test that pays: setting up, paying and tearing down."""
        (suite := self._scratch / "suite").mkdir()
        (suite / "pytest.ini").write_text("[pytest]\naddopts = -p wallet.testing\n")
        seconds = []
        for count in (1, 201):
            (suite / "test_it.py").write_text(_SUITE.format(count=count))
            seconds.append(_run([sys.executable, "-m", "pytest", suite])[0])
        yield "each further test with the lull fixture, ms", 1000 * (seconds[1] - seconds[0]) / 200

    def payout(self):
        small, large, own = [], [], []
        for _ in range(min(3, self._repeat)):
            small.append(self._payout(10_000))
            large.append(self._payout(100_000))
            workload = create_ledger(path := next(self._paths))
            raws = workload.take(10_000, pick=lambda number: number)
            with running(self._scripts, path) as node:
                own.append(10_000 / node.load(raws, batch=2000, connections=1)[0])
        seconds = [each[0] for each in small]
        yield from _compared("payout of 10,000 rows, s", seconds, "the node alone", own)
        yield from _compared(
            "payout of 100,000 rows, s", [each[0] for each in large], "10,000 rows", seconds
        )
        yield "payout of 10,000 rows, peak MB", max(each[1] for each in small)
        yield "payout of 100,000 rows, peak MB", max(each[1] for each in large)

    def survey(self):
        times = []
        for size in (100, 50_000):
            create_ledger(path := next(self._paths))
            (directory := path.with_suffix(".survey")).mkdir()
            with running(self._scripts, path) as node:
                survey = Survey(self._scripts, node.url, directory, size)
                times.append(survey.times_ms(min(3, self._repeat)))
        for name, small in times[0].items():
            yield f"{name:.47}, ms", small
            yield "  after 50,000 transfers", times[1][name]

    def _beside_anvil(self, label, count, measure, peer):
        def run_round():
            raws = (workload := create_ledger(path := next(self._paths))).take(count)
            with running(self._scripts, path) as node:
                ours = measure(node, raws)
                workload.check_balances(node)
            return {"ours": [ours], "theirs": peer()}

        figures = quiet_rounds(self._repeat, run_round)
        return _compared(label, figures["ours"], "anvil", figures["theirs"])

    def _payout(self, rows):
        """The whole command on a real ledger, to as many new recipients as there are rows."""
        path, home = next(self._paths), self._scratch / "home"
        create_ledger(path)
        if "payer" not in (keystore := Keystore(home / "keys")):
            keystore.add("payer", sha256(b"sender 0").digest(), "password")
            (home / "password").write_text("password")
        file = path.with_suffix(".csv")
        lines = (
            f"{format_address(recipient(at))},{at % 10}.{at % 97 + 1:02}\n" for at in range(rows)
        )
        file.write_text("to,amount\n" + "".join(lines))
        with running(self._scripts, path) as node:
            options = [
                "--from",
                "payer",
                "--run",
                "bench",
                "--yes",
                "--password-file",
                home / "password",
            ]
            return self._wallet(node, "payout", file, *options)

    def _start_and_rest(self, path):
        figures = []
        for _ in range(self._repeat):
            with running(self._scripts, path) as node:
                figures.append((1000 * node.start_seconds, node.megabytes()))
        return [median(column) for column in zip(*figures, strict=True)]

    def _wallet(self, node, *arguments):
        return _run(
            [
                self._scripts / "lull-wallet",
                *arguments,
                "--node",
                node.url,
                "--home",
                self._scratch / "home",
            ]
        )


def _lacks_servers():
    if lacks := not (INITDB and HAPROXY):
        print("  (skipped: this needs PostgreSQL and HAProxy)")
    return lacks


def _lone_ms(node, raws):
    with closing(node.connect()) as link:
        return 1000 * median([link.transfer(raw) for raw in raws][WARM_UP:])


def _sixteen(number):
    return [(number + leg) % SENDERS for leg in range(16)]


def _compared(name, ours, other, theirs):
    yield name, median(ours)
    if theirs:
        yield f"  {other}", median(theirs)
        yield "  ratio", median(ours) / median(theirs)


def _run(command):
    """Seconds, and peak megabytes. Through a small parent, whose own memory a child inherits."""
    timer = [sys.executable, "-c", _TIMER, *command]
    seconds, peak = map(float, subprocess.check_output(timer).split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def _checks_a_second(_):
    claims = signature_claims([signed(bytes(32), nonce) for nonce in range(5000)])
    return len(claims) / _seconds(lambda: all(itertools.starmap(choose_check(), claims)))


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _p99(samples):
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]
