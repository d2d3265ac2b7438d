import logging

import pytest

from node.mirror import database, standby, waits
from tests.node.mirror.nodes import A, B, back_up
from tests.support.ledgers import create_ledger
from tests.support.postgres import INITDB, PASSWORD, running_postgres


@pytest.fixture(scope="session")
def _postgres():
    if not INITDB:
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(_postgres, monkeypatch):
    """An empty database, which LULL_MIRROR names."""
    _postgres.wipe()
    monkeypatch.setenv("LULL_MIRROR", _postgres.url)
    return _postgres


@pytest.fixture
def a_chain_and_its_backup(postgres, commands, monkeypatch, caplog):
    """The directories `A` and `B`, for nodes in this process. They hardly wait for each other."""
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(standby, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(waits, "OBJECT_SECONDS", 0.02)
    monkeypatch.setattr(waits, "FIRST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(database.Database, "reconnect_seconds", 0)
    back_up(create_ledger(A), B)
    yield
    assert not any(PASSWORD in each.getMessage() for each in caplog.get_records("call"))
