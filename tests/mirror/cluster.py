"""Two node processes on one mirror, behind an nginx that has the manual's config."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import psutil

from node.store.directory import DataDirectory
from tests.mirror.relay import Relay
from tests.support.postgres import free_port, wait_for
from tests.support.vectors import ROOT

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")

_NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log nginx.log;
events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    {manual}
}}
"""


class Member:
    """One node. It keeps its port and its link to the database from one start to the next."""

    def __init__(self, path, postgres, command):
        self.path = path
        self.port = free_port()
        self.link = Relay(postgres.port)
        self.log = path.with_suffix(".log")
        self.process = None
        self._command = [*command, "start", "--data", path, "--listen", f"127.0.0.1:{self.port}"]
        self._environment = os.environ | {"LULL_MIRROR": postgres.url_at(self.link.port)}

    def start(self):
        with self.log.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            command = [*self._command, "--stop-with-stdin"]
            self.process = psutil.Popen(command, cwd=ROOT, env=self._environment, **pipes)
        assert b"listening on" in self.process.stdout.readline(), self.log.read_text()

    def stop(self, cleanly=False):
        if process := self.process:
            self.process = None
            with suppress(psutil.NoSuchProcess):
                process.terminate() if cleanly else process.kill()
            process.communicate()
            assert not (cleanly and process.returncode), self.log.read_text()[-2000:]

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


class Cluster(ExitStack):
    """The first node runs the chain in `scratch / "a"`, and the second a backup of it."""

    def __init__(self, scratch, postgres, time_scale=1.0, is_fenced=True, command=None):
        super().__init__()
        fencing = "fenced" if is_fenced else "unfenced"
        command = command or [sys.executable, "-m", "tests.mirror.launch", str(time_scale), fencing]
        self.postgres = postgres
        self.time_scale = time_scale
        self.members = [Member(scratch / name, postgres, command) for name in "ab"]
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._scratch = scratch
        for member in self.members:
            self.callback(member.link.close)
            self.callback(member.stop)

    def start(self):
        first, second = self.members
        self._start_nginx()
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

    def _start_nginx(self):
        manual = re.search(r"(?s)```nginx\n(.*?)```", (ROOT / "docs/mirror.md").read_text())[1]
        for theirs, ours in {
            "10.0.0.1:7711": f"127.0.0.1:{self.members[0].port}",
            "10.0.0.2:7711": f"127.0.0.1:{self.members[1].port}",
            "listen 80;": f"listen 127.0.0.1:{self._port};",
            "proxy_read_timeout 3s": f"proxy_read_timeout {round(3000 * self.time_scale)}ms",
        }.items():
            assert theirs in manual
            manual = manual.replace(theirs, ours)
        (self._scratch / "nginx.conf").write_text(_NGINX_CONFIG.format(manual=manual))
        command = [NGINX, "-e", "stderr", "-p", self._scratch, "-c", "nginx.conf"]
        self.callback(self.enter_context(subprocess.Popen(command)).kill)
        wait_for((self._scratch / "nginx.pid").exists, "nginx to start")
