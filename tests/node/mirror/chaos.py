"""Wallets pay through HAProxy without pause, while nodes, links and the database fail."""

import itertools
import json
import random
import shutil
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress

import trio

from node.audit.maintenance import verify_directory
from node.mirror.verify import verify_mirror
from node.store.directory import DataDirectory
from tests.node.mirror import operations
from tests.node.mirror.cluster import Cluster
from tests.support.ledgers import PAYER, SHOP, create_ledger
from tests.support.postgres import wait_for
from tests.support.signing import address
from wallet import Client, LullError, Wallet

OPERATIONS = {
    "fail_over_in_step": operations.fail_over_in_step,
    "fail_over_lagging": operations.fail_over_lagging,
    "older_dump": operations.load_older_dump,
    "copy": operations.copy,
    "move": operations.move,
    "pgbouncer": operations.switch_pgbouncer,
    "last_release": operations.switch_release,
}
FAULTS = (
    "kill",
    "freeze",
    "cut",
    "silence",
    "lose_reply",
    "land_late",
    "restart_database",
    "freeze_database",
    *OPERATIONS,
)


class StaleAnswer(AssertionError):
    """A node answered as if a payment that had been reported as paid had not happened."""


class Traffic:
    """Threads that pay, and threads that ask each node directly whether it knows of that."""

    def __init__(self, cluster, scratch, payers):
        self.paid = {}  # The hash that each key was reported as paid with.
        self.paid_height = 0
        self._cluster = cluster
        self._errors = []
        self._is_over = threading.Event()
        self._lock = threading.Lock()
        jobs = [(self._pay, scratch / f"home-{number}") for number in range(payers)]
        jobs += [(self._probe, member) for member in cluster.members]
        self._threads = [threading.Thread(target=self._guarded, args=job) for job in jobs]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind, error, trace):
        self._is_over.set()
        for thread in self._threads:
            thread.join()
        self._raise_any_error()

    def wait_for_payments(self, count):
        goal = len(self.paid) + count
        self.wait_for(lambda: len(self.paid) >= goal, "payments")

    def wait_for(self, condition, what):
        """Waits for a condition, but raises at once if a thread has seen a broken promise."""
        return wait_for(lambda: self._raise_any_error() or condition(), what)

    @contextmanager
    def asking(self, member):
        """Sends a request for a node's status, and checks the answer once the body has run."""
        with closing(member.connect()) as link:
            known_height, status = self.paid_height, {}
            with suppress(OSError):
                link.request("GET", "/v1/status")
            yield
            with suppress(OSError):
                status = json.load(link.getresponse()) if link.sock else {}
        if status.get("final_height", known_height) < known_height:
            raise StaleAnswer(f"{member.path.name} is at {status['final_height']} < {known_height}")

    def _pay(self, home):
        """Pays each key until it is paid. A pin that meets a fork or a rollback raises here."""
        with Client(self._cluster.url, home=home) as client:
            wallet = Wallet(client, PAYER)
            for number in itertools.count():
                if self._is_over.is_set():
                    return
                self._pay_until_known(wallet, f"{home.name}/{number}")
                if number % 10 == 9:
                    self._pay_until_known(wallet, f"{home.name}/{random.randrange(number)}")

    def _pay_until_known(self, wallet, key):
        for _ in range(20):
            try:
                receipt = wallet.send(address(SHOP), 1, key=key)
            except LullError as error:
                if not error.retryable:
                    raise
                continue
            with self._lock:
                assert self.paid.setdefault(key, receipt.hash) == receipt.hash, f"{key} paid twice"
                self.paid_height = max(self.paid_height, receipt.height)
            return
        raise TimeoutError(f"{key} never got an answer")

    def _probe(self, member):
        while not self._is_over.wait(0.02):
            with self.asking(member):
                pass

    def _guarded(self, job, argument):
        try:
            job(argument)
        except Exception as error:
            self._errors.append(error)

    def _raise_any_error(self):
        if self._errors:
            raise self._errors[0]


def run_rounds(scratch, postgres, faults, seed, payers=2, **options):
    """Injects each fault in turn into a new chain. Returns counts of the payments and rounds."""
    chance, counts = random.Random(seed), Counter()
    postgres.wipe()
    create_ledger(scratch / "a")
    with Cluster(scratch, postgres, **options) as cluster:
        cluster.start()
        with Traffic(cluster, scratch, payers) as traffic:
            for number, fault in enumerate(faults, 1):
                traffic.wait_for_payments(chance.randint(3, 30))
                active, standby = cluster.active_and_standby(traffic.wait_for)
                time.sleep(chance.uniform(0, 0.01))  # So that it strikes anywhere in a payment.
                counts["behind PgBouncer"] += cluster.is_pooled
                counts["beside the last release"] += active.is_old or standby.is_old
                try:
                    _inject(fault, cluster, active, standby, traffic, chance)
                except Exception as error:
                    error.add_note(f"In round {number}, {fault}.")
                    raise
            traffic.wait_for_payments(5)
        _audit(cluster, scratch, traffic.paid)
    return counts + Counter(payments=len(traffic.paid))


def _inject(fault, cluster, active, standby, traffic, chance):
    def wait_for_takeover():
        traffic.wait_for(lambda: standby.role() == "active", "the standby to take over")
        traffic.wait_for_payments(3)

    def last_a_while():
        """Some faults end before the lease does, and others after."""
        time.sleep(cluster.time_scale * chance.uniform(0, 4))

    def outlast_and_mend():
        wait_for_takeover() if chance.random() < 0.5 else last_a_while()
        active.link.mend()

    match fault:
        case _ if fault in OPERATIONS:
            OPERATIONS[fault](cluster, active, standby, traffic, chance)
        case "kill":
            active.stop()
            shutil.rmtree(active.path)
            wait_for_takeover()
            cluster.replace(active, standby)
        case "freeze":
            active.process.suspend()
            try:
                wait_for_takeover()
                with traffic.asking(active):  # This request is waiting when it wakes.
                    active.process.resume()
            finally:
                active.process.resume()
        case "restart_database":
            cluster.postgres.stop(cleanly=chance.random() < 0.5)
            cluster.postgres.start()
        case "freeze_database":
            with cluster.postgres.frozen():
                last_a_while()
        case "cut":
            active.link.cut()
            outlast_and_mend()
        case "silence":
            active.link.fault = fault
            outlast_and_mend()
        case _:
            # On a busy machine the two may have swapped roles, so this strikes whichever writes.
            active.link.fault = standby.link.fault = fault
            traffic.wait_for(lambda: "cut" in (active.link.fault, standby.link.fault), "a write")
            if active.link.fault != "cut":
                active, standby = standby, active
            standby.link.mend()
            outlast_and_mend()


def _audit(cluster, scratch, paid):
    """Every payment is on the chain once, and the nodes and mirror have the same sound blocks."""
    active, standby = cluster.active_and_standby()
    with Client(f"http://127.0.0.1:{active.port}", home=scratch / "home-0") as client:
        on_chain = [(each.key, each.hash) for each in client.api.history(address(PAYER))]
        assert sorted(on_chain) == sorted(paid.items())
        assert client.balance(address(SHOP)) == len(paid)
    height = active.status()["tip_height"]
    wait_for(lambda: standby.height() == height, "the standby")
    standby.stop(cleanly=True)
    active.stop(cleanly=True)
    assert "Traceback" not in active.log.read_text() + standby.log.read_text()
    for member in cluster.members:
        verified = trio.run(verify_directory, DataDirectory(member.path), lambda *heights: None)
        assert verified[-1] == height
    url = cluster.postgres.url_at(cluster.postgres.port, active.database)
    verified = trio.run(verify_mirror, DataDirectory(active.path), url, lambda *heights: None)
    assert verified[-1] == height
