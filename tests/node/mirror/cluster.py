"""Two node processes on one mirror, behind an HAProxy that has the manual's config."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import psutil

from node.store.directory import DataDirectory
from tests.node.mirror import last_release
from tests.node.mirror.proxy import manual_config, running_haproxy
from tests.node.mirror.relay import Relay
from tests.support.postgres import free_port, wait_for
from tests.support.vectors import ROOT


class Member:
    """One node. It keeps its port and its link to the database from one start to the next."""

    def __init__(self, path, postgres, command):
        self.path = path
        self.port = free_port()
        self.link = Relay(postgres.port)
        self.log = path.with_suffix(".log")
        self.process = None
        self.database = "postgres"  # None for no mirror. This and `is_old` count at a start.
        self.is_old = False  # Whether it runs the last release.
        self._postgres = postgres
        self._command = [*command, "start", "--data", path, "--listen", f"127.0.0.1:{self.port}"]
        self._log_start = 0

    def start(self, *options):
        source = last_release.unpack(self.path.with_name("release")) if self.is_old else ROOT
        mirror = self._postgres.url_at(self.link.port, self.database) if self.database else ""
        environment = os.environ | {"LULL_MIRROR": mirror}
        if self.is_old:
            environment["PYTHONPATH"] = str(source)
        with self.log.open("a") as log:
            self._log_start = log.tell()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            command = [*self._command, *options, "--stop-with-stdin"]
            self.process = psutil.Popen(command, cwd=source, env=environment, **pipes)
        assert b"listening on" in self.process.stdout.readline(), self.log.read_text()[-2000:]

    def stop(self, cleanly=False):
        if process := self.process:
            self.process = None
            with suppress(psutil.NoSuchProcess):
                process.terminate() if cleanly else process.kill()
            process.communicate()
            assert not (cleanly and process.returncode), self.log.read_text()[-2000:]

    def restart(self, *options):
        self.stop(cleanly=True)
        self.start(*options)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def status(self):
        """Returns the node's status if it is active, its refusal if not, or {} if it is down."""
        with closing(self.connect()) as link, suppress(OSError):
            link.request("GET", "/v1/status")
            return json.load(link.getresponse())
        return {}

    def role(self):
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        return self.status().get("mirror", {}).get("role")

    def height(self):
        """Returns the height of a standby, or None if this is not one."""
        found = re.search(r"at height ([\d,]*\d)", self.status().get("detail", ""))
        return found and int(found[1].replace(",", ""))

    def says(self, words):
        """Returns the last line of this run's log, if it has the words."""
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        with self.log.open() as log:
            log.seek(self._log_start)
            last = log.read().rstrip().rpartition("\n")[2]
        return words in last and last


class Cluster(ExitStack):
    """The first node runs the chain in `scratch / "a"`, and the second a backup of it."""

    def __init__(self, scratch, postgres, time_scale=1.0, is_fenced=True, command=None):
        super().__init__()
        fencing = "fenced" if is_fenced else "unfenced"
        command = command or [
            sys.executable,
            "-m",
            "tests.node.mirror.launch",
            str(time_scale),
            fencing,
        ]
        self.postgres = postgres
        self.time_scale = time_scale
        self.members = [Member(scratch / name, postgres, command) for name in "ab"]
        self.url = None
        self._scratch = scratch
        self._pooler = self.enter_context(ExitStack())
        self._pooler_port = None
        self._pooler_link = self.enter_context(closing(Relay(postgres.port)))
        for member in self.members:
            self.callback(member.link.close)
            self.callback(member.stop)

    def start(self):
        first, second = self.members
        config = re.sub(
            r"(?<=timeout check )\d+(?=ms)",
            lambda ms: str(round(int(ms[0]) * self.time_scale)),
            manual_config(),
        )
        ports = [member.port for member in self.members]
        self.url = self.enter_context(running_haproxy(self._scratch, config, ports))
        first.start()
        self.replace(second, first)

    def replace(self, member, source):
        """Starts a member afresh, from a new backup of another."""
        DataDirectory(source.path).back_up_to(DataDirectory(member.path))
        member.start()

    def active_and_standby(self, wait_for=wait_for):
        def find():
            by_role = {member.role(): member for member in self.members}
            return by_role.keys() == {"active", "standby"} and by_role

        by_role = wait_for(find, "one active node and one standby")
        return by_role["active"], by_role["standby"]

    @property
    def is_pooled(self):
        return self._pooler_port is not None

    def switch_pooler(self):
        """Puts a PgBouncer between the nodes and the database, or kills the one that is there."""
        if self.is_pooled:
            self._pooler.close()
            self._pooler_port = None
        else:
            pgbouncer = self.postgres.pgbouncer(self._pooler_link.port)
            self._pooler_port = self._pooler.enter_context(pgbouncer)
        for member in self.members:
            self.route(member)
            member.link.cut()
            member.link.mend()

    def route(self, member):
        """Leads a member's new connections to the server that is now the primary."""
        self._pooler_link.target_port = self.postgres.port
        member.link.target_port = self._pooler_port or self.postgres.port
