"""Runs the service of docs/service.md under gunicorn, as two replicas that can write no home."""

import json
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

import pytest

from tests.end_to_end.test_docs import blocks
from tests.support.commands import SCRIPTS
from tests.support.vectors import ROOT
from wallet import Keychain
from wallet.keys.phrases import new_phrase


class Service:
    def __init__(self, commands):
        self._commands, self._processes, self.ports = commands, [], []

    def start(self, replicas):
        for _ in range(replicas):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                line = (
                    f"gunicorn --preload -w 2 --threads 4 -b fd://{listener.fileno()} service:app"
                )
                process = self._commands.spawn(line, pass_fds=[listener.fileno()], stderr=None)
                self._commands.callback(self.stop)
                self._processes.append(process)
                self.ports.append(listener.getsockname()[1])

    def stop(self):
        while self._processes:
            (process := self._processes.pop()).terminate()
            process.wait()
        self.ports.clear()

    def ask(self, method, path, port=None):
        connection = HTTPConnection("127.0.0.1", port or self.ports[0])
        connection.request(method, f"/customers/{path}")
        answer = connection.getresponse()
        body = json.load(answer)
        connection.close()
        return answer.status, body

    def post_all(self, paths):
        """Returns how often each status came, when the replicas take turns."""
        with ThreadPoolExecutor(30) as threads:
            answers = threads.map(self.ask, cycle(["POST"]), paths, cycle(self.ports))
            return Counter(status for status, _ in answers)

    def balance(self, customer):
        return self.ask("GET", customer)[1]["balance"]


def flask(command):
    return subprocess.run([SCRIPTS / "flask", "--app", "service", command], check=False).returncode


@pytest.fixture
def ledger(commands, lull_factory, monkeypatch):
    lull = lull_factory(dev=False, decimals=2, fees={"transfer": 0}, token="t" * 20)
    lull.treasury.send(Keychain(phrase := new_phrase()).address(0), 1000)
    Path("service.py").write_text(
        "\n\n".join(blocks(ROOT / "docs/service.md", "python service.py"))
    )
    variables = {"LULL_NODE": lull.url, "LULL_TOKEN": lull.token, "DATABASE": "orders.db"}
    variables |= {"LEDGER_PHRASE": phrase, "LEDGER_CHAIN_ID": lull.client.status().chain_id}
    # Not even root can make a directory there.
    variables |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "LULL_HOME"), "/dev/null/home")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return lull


def test_the_service_charges_once_never_overdraws_and_recovers(commands, ledger):
    (service := Service(commands)).start(replicas=2)
    assert service.post_all(["7/top-up/a?amount=100", "8/top-up/a?amount=5"] * 2) == {200: 4}
    twice = [f"7/charge/r{number // 2}?amount=0.25" for number in range(300)]
    assert service.post_all(twice) == {200: 300} and service.balance(7) == "62.5"
    racing = [f"8/charge/r{number}?amount=1" for number in range(30)]
    assert service.post_all(racing) == {200: 5, 402: 25} and service.balance(8) == "0"

    backup = ledger.backup()
    for path, status in [
        ("7/reserve/film?amount=50", 200),
        ("7/capture/film?amount=35", 200),
        ("7/refund/r0?amount=0.1", 200),
        ("7/refund/r0?amount=0.2&part=2", 400),
        ("7/refund/r0?amount=0.15&part=2", 200),
        ("7/charge/r1?amount=9", 402),
    ]:
        assert service.ask("POST", path)[0] == status, path
    _, page = service.ask("GET", "7")
    assert page["balance"] == "27.75"
    assert page["items"][2] == {"key": "job/film", "memo": "film", "change": "15", "taken": "35"}
    assert service.ask("GET", f"7?before={page['before']}")[1]["items"][0] not in page["items"]

    service.stop()
    ledger.restore(backup)
    service.start(replicas=1)
    assert service.ask("POST", "7/charge/late?amount=1") == (503, {"code": "went_back"})
    service.stop()
    assert flask("reconcile") == 1
    assert (flask("recover"), flask("reconcile")) == (0, 0)
    service.start(replicas=1)
    assert service.balance(7) == "26.75"
