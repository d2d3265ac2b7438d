"""An error in connecting names its real cause, and never the password."""

from contextlib import closing

import pytest

from node.mirror.database import Database, MirrorError
from tests.support.postgres import PASSWORD, free_port
from tests.support.tls import write_certificate


def failure_of(url):
    with closing(Database(url)) as database, pytest.raises(MirrorError) as raised:
        database.run("SELECT 1")
    assert PASSWORD not in str(raised.value) and str(raised.value).isprintable()
    return str(raised.value)


@pytest.mark.parametrize("order", [1, -1])
def test_a_wrong_password_is_not_hidden_by_a_host_that_is_down(postgres, order):
    hosts = ",".join(f"127.0.0.1:{port}" for port in [postgres.port, free_port()][::order])
    failure = failure_of(f"postgresql://lull:{PASSWORD}x@{hosts}/postgres")
    assert "password authentication failed" in failure and "Connection refused" in failure


def test_verify_full_says_that_it_needs_a_root_certificate_and_works_with_one(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    write_certificate()
    url = f"{postgres.url}?sslmode=verify-full"
    with postgres.speaking_tls(tmp_path / "cert.pem", tmp_path / "key.pem"):
        assert "Either provide the file" in failure_of(url)
        with closing(Database(f"{url}&sslrootcert=cert.pem")) as database:
            assert database.run("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [
                (True,)
            ]
