"""What the mirror's URL may be, and what an error shows of it."""

import sys

import pytest

from node.errors import BadInput, NodeError
from node.mirror.database import Database


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://lull:hunter@2hunter@127.0.0.1/lull",
        "postgresql://lull:hunter/2@127.0.0.1/lull",
        "postgresql://lull:hunter%2x@127.0.0.1/lull",
        "postgresql://lull:hunter%ff@127.0.0.1/lull",
        "postgresql://lull:hunter/lull",
        "postgresql://127.0.0.1/lull?password=a&hunter",
        "postgresql://127.0.0.1/lull?password=a&hunter=2",
        "postgresql://lull:a/b?hunter=2@127.0.0.1/lull",
        "mysql://lull:hunter@127.0.0.1/lull",
        "host=127.0.0.1 password=hunter",
    ],
)
def test_a_bad_url_is_refused_and_no_part_of_it_is_shown(url):
    with pytest.raises(BadInput, match="URL cannot be used") as refusal:
        Database(url)
    assert "hunter" not in str(refusal.value) and not refusal.value.__context__


def test_without_psycopg_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(NodeError, match=r"extra `postgres`.*pip install 'psycopg\[binary\]"):
        Database("postgresql://127.0.0.1/lull")


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("pgbouncer=true", "does not know the option 'pgbouncer'. Remove it."),
        ("sslmode=require&schema=public", "the option 'schema'"),
        ("connect_timeout=soon", "connect_timeout is a whole number"),
    ],
)
def test_a_bad_option_is_named(query, words):
    with pytest.raises(BadInput, match=words):
        Database(f"postgresql://lull:hunter@127.0.0.1/lull?{query}")


@pytest.mark.parametrize(
    ("rest", "seconds"),
    [("127.0.0.1/x", 6), ("127.0.0.1,localhost/x", 9), ("127.0.0.1/x?connect_timeout=10", 13)],
)
def test_the_time_to_reconnect_allows_for_each_host(rest, seconds):
    assert Database(f"postgresql://{rest}").reconnect_seconds == seconds
