import os
import socketserver
import threading

import pytest
from hypothesis import HealthCheck, settings

from tests.support.commands import Commands
from tests.support.live import live_node
from tests.support.office import Office
from wallet.home import keystore

pytest_plugins = ["wallet.testing", "pytester", "tests.support.browser"]

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="how often each crash test kills")


@pytest.fixture(autouse=True)
def nobody_s_home(tmp_path, monkeypatch):
    """No test may reach the real wallet or chain of whoever runs it."""
    for name in [name for name in os.environ if name.startswith("LULL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    monkeypatch.setenv("LULL_HOME", str(tmp_path / "home"))


@pytest.fixture
def quick_passwords(monkeypatch):
    """Keys are still encrypted, with the least work that a key's file may ask for."""

    class Quick(keystore._Argon2id):
        iterations: int = 1
        memory_kib: int = 1024

    monkeypatch.setattr(keystore, "_Argon2id", Quick)


@pytest.fixture
def commands(tmp_path, monkeypatch, capsys):
    """The two commands, in a directory of their own."""
    monkeypatch.chdir(tmp_path)
    with Commands(monkeypatch, capsys) as commands:
        yield commands


@pytest.fixture
def cli(lull, commands, monkeypatch):
    """`lull-wallet`, against the node of the `lull` fixture."""
    monkeypatch.setenv("LULL_NODE", lull.url)
    return commands.wallet


@pytest.fixture
def office(commands):
    return Office(commands)


@pytest.fixture
async def node(tmp_path):
    """A node in this process, on a real socket. A test that takes `mock_clock` freezes its time."""
    async with live_node(tmp_path / "chain") as running:
        yield running


@pytest.fixture
def until():
    """Asks until another process has got somewhere. The test's timeout bounds it."""

    def ask(condition):
        while not (value := condition()):
            os.sched_yield()
        return value

    return ask


@pytest.fixture
def serve(commands):
    """Starts a server that calls `handle(connection)` for each client, and gives its address."""

    def start(handle):
        server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), lambda client, *_: handle(client)
        )
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        commands.callback(server.server_close)
        commands.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_address[1]}"

    return start
