"""What a mirror costs, and how long a takeover takes. PostgreSQL runs on loopback."""

import os
import re
import shutil
import time
from contextlib import closing, contextmanager

from node.store.directory import DataDirectory
from tests.benchmarks.rig import create_ledger, running, sender
from tests.node.mirror.cluster import Cluster
from tests.support.ledgers import SHOP
from tests.support.postgres import running_postgres, wait_for
from tests.support.signing import address
from wallet import Client, Wallet

ON_DISK = "/var/tmp"  # The usual temporary directory may be in memory, where a sync is free.


@contextmanager
def active(scripts, path, postgres=None):
    """Yields a node once it serves. With `postgres`, that is its mirror."""
    environment = os.environ | {"LULL_MIRROR": postgres.url if postgres else ""}
    with running(scripts, path, environment=environment) as node, closing(node.connect()) as link:
        node.peak_megabytes = 0

        def is_serving():
            node.peak_megabytes = max(node.peak_megabytes, node.process.memory_info().rss / 1e6)
            time.sleep(0.05)
            return "tip_height" in link.get("/v1/status")

        wait_for(is_serving, "the node to serve", seconds=3600)
        yield node


def with_and_without(scripts, paths, count, measure):
    """Returns a function that takes one figure with a mirror and one without, on new chains."""

    def run_round(postgres):
        postgres.wipe()
        figures = {}
        for name, mirror in (("plain", None), ("mirrored", postgres)):
            raws = (workload := create_ledger(path := next(paths))).take(count)
            with active(scripts, path, mirror) as node:
                figures[name] = [measure(node, raws)]
                workload.check_balances(node)
        return figures

    return run_round


def takeover_seconds(scripts, scratch, postgres, repeat):
    """Returns the times from a kill, and from a clean stop, until a `send` has paid."""
    postgres.wipe()
    scratch.mkdir()
    create_ledger(scratch / "a")
    seconds = {"kill": [], "clean stop": []}
    with Cluster(scratch, postgres, command=[scripts / "lull-node"]) as cluster:
        cluster.start()
        with Client(cluster.url, home=scratch / "home") as client:
            wallet = Wallet(client, sender(0))
            for how in list(seconds) * repeat:
                first, _ = cluster.active_and_standby()
                wallet.send(address(SHOP), 1)
                began = time.perf_counter()
                first.process.kill() if how == "kill" else first.process.terminate()
                while first.status().get("tip_height") is not None:  # Or it might pay this itself.
                    pass
                wallet.send(address(SHOP), 1)
                seconds[how].append(time.perf_counter() - began)
                first.stop()
                first.start()
    return seconds


def upload_and_catch_up(scripts, paths, totals):
    """Yields the time and memory of a first upload, and of a new standby, as a chain grows."""
    workload, made = create_ledger(source := next(paths)), 0
    DataDirectory(source).back_up_to(DataDirectory(at_genesis := next(paths)))
    with running_postgres(ON_DISK) as postgres:
        for total in totals:
            with running(scripts, source) as node:
                while made < total:
                    node.load(workload.take(100_000))
                    made += 100_000
            postgres.wipe()
            for what, original in (("first upload", source), ("catching up", at_genesis)):
                shutil.copytree(original, path := next(paths))
                began = time.perf_counter()
                with active(scripts, path, postgres) as node:
                    yield f"{what} at {total:,}, s", time.perf_counter() - began
                    yield "  peak MB, without the worker", node.peak_megabytes
                    workload.check_balances(node)
                log = path.with_suffix(".log").read_text()
                yield "  lines of progress", len(re.findall(r"height [\d,]+ of", log))
                shutil.rmtree(path)
