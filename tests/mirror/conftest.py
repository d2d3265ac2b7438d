import pytest

from tests.support.postgres import INITDB, running_postgres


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
