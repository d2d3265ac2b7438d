"""Runs a real node in a child process, for the pytest fixtures."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from wallet.errors import BadInput

# -P keeps the user's own `node` or `chain` folder off the path.
_LULL_NODE = (sys.executable, "-P", "-m", "node")


class NodeProcess:
    """A node in a child process. It runs a dev chain, unless `create` is called first.

    The node stops when its standard input closes, so it cannot outlive a test run that is killed.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._data = directory / "chain"
        self._options = ["--dev"]
        self._log = directory / "node.log"
        self._listen = "127.0.0.1:0"
        self._process: subprocess.Popen[str] | None = None
        self.url = ""
        self.token: str | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def create(
        self, chain: Mapping[str, object], settings: Mapping[str, object], token: str | None
    ) -> None:
        """Creates the chain from a config's two tables. Raises `BadInput` if the node refuses."""
        if token is not None:
            (token_file := self._directory / "tokens").write_text(token)
            settings, self.token = {**settings, "token_file": str(token_file)}, token
        config = {"chain": chain, "node": settings}
        (path := self._directory / "config.toml").write_bytes(msgspec.toml.encode(config))
        self._run("init", "--config", str(path))
        self._options = []

    def start(self, *options: str) -> None:
        """Starts the node, and returns once it is ready. A restart uses the same port."""
        self.kill()
        command = [*_LULL_NODE, "start", *self._options, *options, "--stop-with-stdin"]
        command += ["--data", str(self._data), "--listen", self._listen]
        with self._log.open("ab") as log:
            self._process = process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=_environment(),
            )
        ready = re.search(
            r"listening on (http://(\S+))", process.stdout.readline() if process.stdout else ""
        )
        if not ready:
            self.kill()
            raise RuntimeError(f"The Lull node did not start:\n{self.log()}")
        self.url, self._listen = ready[1], ready[2]

    def kill(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def back_up_to(self, destination: Path) -> None:
        self._run("backup", str(destination))

    def restore(self, backup: Path) -> None:
        """Replaces the chain with a copy of the backup, and starts the node at the same URL."""
        self.kill()
        shutil.rmtree(self._data)
        shutil.copytree(backup, self._data)
        self.start("--promote")

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def clear_log(self) -> None:
        self._log.write_bytes(b"")

    def _run(self, *arguments: str) -> None:
        command = [*_LULL_NODE, *arguments, "--data", str(self._data)]
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=_environment()
        )
        if ran.returncode == BadInput.exit_code:
            raise BadInput(ran.stderr.strip().removeprefix("Error: "))
        if ran.returncode:
            raise RuntimeError(f"`lull-node {arguments[0]}` failed:\n{ran.stderr}")


def _environment() -> dict[str, str]:
    """Returns this process's variables without Lull's, which may be meant for a real node."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LULL_")}
