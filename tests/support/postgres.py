"""A real PostgreSQL server on loopback, which belongs to the test that starts it."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

PASSWORD = "s3cret-Passw0rd"

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
INITDB = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, _DEBIAN)]))
_AS_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL will not run as root.


class Postgres:
    def __init__(self, directory):
        self.port = free_port()
        self.url = self.url_at(self.port)
        self._data = directory / "data"
        self._log = directory / "log"
        self._process = None
        (password := directory / "password").write_text(PASSWORD)
        password.chmod(0o644)
        options = ["--no-sync", "--no-locale", "--auth=scram-sha-256", f"--pwfile={password}"]
        command = [INITDB, *options, "--username=lull", self._data]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=directory, **_AS_USER)

    def url_at(self, port):
        return f"postgresql://lull:{PASSWORD}@127.0.0.1:{port}/postgres"

    def start(self):
        command = [Path(INITDB).resolve().with_name("postgres"), "-D", self._data]
        command += ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with self._log.open("a") as log:
            self._process = psutil.Popen(command, stderr=log, cwd=self._data.parent, **_AS_USER)
        wait_for(self._is_up, "PostgreSQL to start")

    def stop(self, cleanly=False):
        """Unless it stops cleanly, the next start recovers from the log, as after a crash."""
        self._process.send_signal(signal.SIGINT if cleanly else signal.SIGQUIT)
        self._process.wait()

    @contextmanager
    def frozen(self):
        self._process.suspend()
        everyone = [self._process, *self._process.children()]
        try:
            _signal_all(everyone, signal.SIGSTOP)
            yield
        finally:
            _signal_all(everyone, signal.SIGCONT)

    def run(self, statement, values=None):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def wipe(self):
        self.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public; ALTER ROLE lull RESET ALL")

    def _is_up(self):
        assert self._process.poll() is None, self._log.read_text()
        with suppress(psycopg.OperationalError):
            return self.run("SELECT 1")


@contextmanager
def running_postgres(parent=None):
    with TemporaryDirectory(prefix="lull-postgres-", dir=parent) as directory:
        if _AS_USER:
            shutil.chown(directory, **_AS_USER)
        server = Postgres(Path(directory))
        server.start()
        try:
            yield server
        finally:
            server.stop()


def free_port():
    """Below the range that the system hands out, so that it stays free while its server is down."""
    for port in random.sample(range(15_000, 30_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def wait_for(condition, what, seconds=60):
    """Asks until another process has got somewhere, and returns the answer."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.01)
    return value


def _signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
