"""Real PostgreSQL servers on loopback, which belong to the test that starts them."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import psutil
import psycopg

PASSWORD = "s3cret-Passw0rd"

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
INITDB = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, _DEBIAN)]))
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
_AS_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL will not run as root.

_PGBOUNCER_CONFIG = """
[databases]
* = host=127.0.0.1 port={target}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
server_login_retry = 1
"""


class Postgres:
    """One server. Its files lie in a new directory inside `parent`."""

    def __init__(self, parent):
        self.port = free_port()
        self._parent = parent
        self._directory = _new_directory(parent)
        self._process = None

    @property
    def url(self):
        return self.url_at(self.port)

    def url_at(self, port, database="postgres"):
        return f"postgresql://lull:{PASSWORD}@127.0.0.1:{port}/{database}"

    def create(self):
        (password := self._directory / "password").write_text(PASSWORD)
        password.chmod(0o644)
        options = ["--no-sync", "--no-locale", "--auth=scram-sha-256", f"--pwfile={password}"]
        self._tool("initdb", *options, "--username=lull", "data")

    def start(self):
        command = [_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)]
        with (self._directory / "log").open("a") as log:
            options = {"stderr": log, "cwd": self._directory, **_AS_USER}
            self._process = psutil.Popen([*command, "-k", ""], **options)
        wait_for(self._is_up, "PostgreSQL to start")

    def stop(self, cleanly=False):
        """Unless it stops cleanly, the next start recovers from the log, as after a crash."""
        if self._process.poll() is None:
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

    def run(self, statement, values=None, database="postgres"):
        url = self.url_at(self.port, database)
        with psycopg.connect(url, autocommit=True, client_encoding="utf8") as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def set(self, name, value):
        """Changes a setting of the whole server, which takes a moment to reach its sessions."""
        self.run(f"ALTER SYSTEM SET {name} = '{value}'")
        self.run("SELECT pg_reload_conf()")

    def wipe(self):
        others = "SELECT datname FROM pg_database WHERE NOT datistemplate AND datname <> 'postgres'"
        for (name,) in self.run(others):
            self.run(f"DROP DATABASE {name} WITH (FORCE)")
        self.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public; ALTER ROLE lull RESET ALL")

    def new_database(self):
        """Returns the name of a new, empty database."""
        self.run(f"CREATE DATABASE {(name := f'other_{random.getrandbits(32)}')}")
        return name

    def dump(self, database="postgres"):
        return self._tool("pg_dump", "--clean", "--if-exists", self.url_at(self.port, database))

    def load(self, dump, database="postgres"):
        """Loads a dump, in place of any tables that are there."""
        url = self.url_at(self.port, database)
        self._tool(
            "psql", "-X", "--single-transaction", "-vON_ERROR_STOP=1", "-f-", url, stdin=dump
        )

    @contextmanager
    def replica(self, feed_port=None):
        """Yields a streaming replica, which reaches this server at `feed_port`."""
        replica, source = Postgres(self._parent), self.url_at(feed_port or self.port)
        options = ["--no-sync", "--checkpoint=fast", "--write-recovery-conf"]
        replica._tool("pg_basebackup", *options, "--dbname", source, "--pgdata=data")
        replica.start()
        try:
            streaming = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"
            wait_for(lambda: self.run(streaming), "the replica to stream")
            yield replica
        finally:
            replica.stop()
            shutil.rmtree(replica._directory)

    @contextmanager
    def speaking_tls(self, certificate, key):
        for source, name in ((certificate, "server.crt"), (key, "server.key")):
            (path := self._directory / "data" / name).write_bytes(source.read_bytes())
            path.chmod(0o600)
            if _AS_USER:
                shutil.chown(path, **_AS_USER)
        self.set("ssl", "on")
        try:
            wait_for(lambda: self.run("SHOW ssl") == [("on",)], "PostgreSQL to speak TLS")
            yield
        finally:
            self.set("ssl", "off")

    def fail_over_to(self, replica):
        """Kills this server and promotes the replica. The two objects then swap their servers."""
        self.stop()
        assert replica.run("SELECT pg_promote()") == [(True,)]
        self.__dict__, replica.__dict__ = replica.__dict__, self.__dict__

    def upgrade(self):
        """Moves the data into a new cluster with `pg_upgrade`, as a new major version needs."""
        (new := Postgres(self._parent)).create()
        self.stop(cleanly=True)
        places = ["-b", _program("postgres").parent, "-d", self._directory / "data", "-D", "data"]
        ports = ["-p", str(self.port), "-P", str(new.port)]
        new._tool("pg_upgrade", "--no-sync", "--username=lull", *places, *ports)
        self._directory = new._directory
        self.start()

    @contextmanager
    def pgbouncer(self, target_port):
        """Yields the port of a PgBouncer that pools transactions, and connects to `target_port`."""
        directory, port = _new_directory(self._parent), free_port()
        (directory / "users").write_text(f'"lull" "{PASSWORD}"\n')
        (directory / "ini").write_text(_PGBOUNCER_CONFIG.format(port=port, target=target_port))
        command = [PGBOUNCER, "--quiet", "ini"]
        with subprocess.Popen(command, cwd=directory, **_AS_USER) as process:
            try:
                wait_for(lambda: is_listening(port), "PgBouncer to start")
                yield port
            finally:
                process.kill()

    def _tool(self, name, *arguments, stdin=b""):
        options = {"cwd": self._directory, "env": os.environ | {"PGPASSWORD": PASSWORD}, **_AS_USER}
        command = [_program(name), *arguments]
        ran = subprocess.run(command, input=stdin, capture_output=True, **options)
        assert not ran.returncode, (ran.stderr or ran.stdout).decode()
        return ran.stdout

    def _is_up(self):
        assert self._process.poll() is None, (self._directory / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.run("SELECT 1")


@contextmanager
def running_postgres(parent=None):
    with TemporaryDirectory(prefix="lull-postgres-", dir=parent) as directory:
        if _AS_USER:
            shutil.chown(directory, **_AS_USER)
        server = Postgres(Path(directory))
        server.create()
        server.start()
        try:
            yield server
        finally:
            server.stop()


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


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


def _program(name):
    return Path(INITDB).resolve().with_name(name)


def _new_directory(parent):
    directory = Path(mkdtemp(dir=parent))
    if _AS_USER:
        shutil.chown(directory, **_AS_USER)
    return directory


def _signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
