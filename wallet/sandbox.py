"""A real dev node in a process of its own, for tests."""

import re
import subprocess
import sys
from pathlib import Path


class NodeProcess:
    """It stops when its standard input closes, so it cannot outlive a test run that is killed."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._log = directory / "node.log"
        self._listen = "127.0.0.1:0"
        self._process: subprocess.Popen[str] | None = None
        self.url = ""

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Returns once it is ready. After the first time, it keeps its port."""
        self.kill()
        # -P keeps the user's own `node` or `chain` folder off the path.
        command = [sys.executable, "-P", "-m", "node", "start", "--dev", "--stop-with-stdin"]
        command += ["--data", str(self._directory / "chain"), "--listen", self._listen]
        with self._log.open("ab") as log:
            self._process = process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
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

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def clear_log(self) -> None:
        self._log.write_bytes(b"")
