"""The service of docs/service.md, run from the page's own code as replicas with one database."""

import json
import runpy
import socket
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

from tests.end_to_end.test_docs import blocks
from tests.support.stand_ins import Hurried
from tests.support.vectors import ROOT


def save_the_pages_files():
    for name in ("service.py", "change_phrase.py"):
        Path(name).write_text("\n\n".join(blocks(ROOT / "docs/service.md", f"python {name}")))


def kept_size():
    with closing(sqlite3.connect("service.db")) as db:
        return db.execute("SELECT size FROM checkpoint").fetchone()[0]


class Replica:
    """Asks a replica as its callers do. Each answer is a status and a body."""

    def post(self, path):
        """Returns an order's status, with its code if it has one."""
        status, body = self.ask("POST", path)
        return (status, body["code"]) if "code" in body else status

    def sign_up(self, number):
        return self.ask("PUT", number)[0]

    def balance(self, number):
        return self.ask("GET", number)[1]["balance"]


class InProcess(Replica):
    """A copy of service.py with a client of its own, whose requests a test can come between."""

    def __init__(self, monkeypatch):
        with monkeypatch.context() as patch:
            # It skips the pauses between retries, so that a timeout takes no time.
            patch.setattr("wallet.blocking.client.BLOCKING", Hurried())
            self.names = runpy.run_path("service.py", run_name="service")
        self.app, self.client = self.names["app"], self.names["client"]
        self.transport = self.client.core.transport

    def ask(self, method, path):
        answer = self.app.test_client().open(f"/customers/{path}", method=method)
        return answer.status_code, answer.json


class UnderGunicorn(Replica):
    """A replica in processes of its own. A restart keeps its port, as a proxy in front would."""

    def __init__(self, commands):
        self._commands = commands
        self._listener = commands.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._start()

    def restart(self):
        self._stop(self._process)
        self._start()

    def ask(self, method, path):
        with closing(HTTPConnection(*self._listener.getsockname())) as connection:
            connection.request(method, f"/customers/{path}")
            answer = connection.getresponse()
            return answer.status, json.load(answer)

    def _start(self):
        descriptor = self._listener.fileno()
        line = f"gunicorn --workers 2 --threads 4 -b fd://{descriptor} service:app"
        self._process = self._commands.spawn(line, pass_fds=[descriptor], stderr=None)
        self._commands.callback(self._stop, self._process)

    @staticmethod
    def _stop(process):
        process.terminate()
        process.wait()


def post_all(replicas, paths):
    """Returns how often each answer came, when the replicas take turns and all work at once."""
    with ThreadPoolExecutor(16) as threads:
        return Counter(threads.map(Replica.post, cycle(replicas), paths))
