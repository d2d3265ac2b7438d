"""Runs the peers' own benchmarks, which lie beside the checkout. Each figure comes in a list."""

import json
import os
import subprocess

from tests.support.vectors import ROOT

HARNESS = ROOT.parent / "shared" / "peers"
SLOW_SYNC_MS = 2


class Peers:
    """`directory` is where they are installed. If it is None, each figure's list is empty."""

    def __init__(self, directory):
        self._directory = directory

    def node(self, name, measure, figure):
        report = self._run(
            "bench_peers.py", measure, "--peers-dir", self._directory, "--peer", name
        )
        return [report[name][measure][figure]] if report else []

    def web3(self, measure):
        report = self._run("bench_client.py", measure, "--peers-dir", self._directory)
        return [report[measure]] if report else []

    def postgres(self, measure, environment=None):
        report = self._run("bench_postgres.py", measure, environment=environment)
        return [report[measure]] if report else []

    def slow_disk(self):
        """The environment in which each sync takes `SLOW_SYNC_MS` longer, or None."""
        if not self._directory:
            return None
        shim = self._directory / "shim.so"  # The user `postgres` must be able to read it.
        if not shim.exists():
            subprocess.check_call(
                ["cc", "-shared", "-fPIC", "-o", shim, HARNESS / "shim.c", "-ldl"]
            )
        return os.environ | {"LD_PRELOAD": str(shim), "SHIM_SYNC_MS": str(SLOW_SYNC_MS)}

    def _run(self, script, measure, *options, environment=None):
        if not self._directory:
            return None
        command = [self._directory / "venv/bin/python", HARNESS / script, *options]
        ran = subprocess.run(
            [*command, "--measure", measure], stdout=subprocess.PIPE, env=environment, check=False
        )
        if ran.returncode:
            print(f"A run of the peer's {measure} failed, and is left out.", flush=True)
            return None
        return json.loads(ran.stdout)
