"""The lease and the mirror's tables, against the traps that a real PostgreSQL sets."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from chain.block import genesis_block
from node.config import DEV_CONFIG, plan_genesis
from node.errors import BadInput, NodeError
from node.mirror import database
from node.mirror.database import Database, MirrorError
from node.mirror.lease import HOLDER_SECONDS, LEASE_SECONDS, Lease
from node.mirror.tables import PAGE_BYTES, BlockRow, Grant, Tables
from tests.support.postgres import wait_for

GENESIS = genesis_block(plan_genesis(DEV_CONFIG.chain, bytes(32), 0)[0])


def block(height, size=1):
    return BlockRow(bytes([height]) * 32, bytes([height]) * size)


class Node:
    """A lease on its own connection, with a clock that the test moves."""

    def __init__(self, tables):
        self.seconds = 0.0
        self.tables = tables
        self.lease = Lease(tables, lambda: self.seconds)

    def try_to_take(self):
        row = self.tables.read_row()
        return self.lease.observe(row) and self.lease.take(row, GENESIS)

    def take_after_waiting(self):
        assert not self.try_to_take()
        self.seconds += LEASE_SECONDS
        assert self.try_to_take()


@pytest.fixture
def nodes(postgres):
    """The holder of the lease, and another node."""
    with ExitStack() as stack:
        pair = [Node(Tables(stack.enter_context(closing(Database(postgres.url))))) for _ in "ab"]
        assert pair[0].try_to_take()
        yield pair


def test_the_holder_falls_silent_before_another_may_take_over(nodes):
    holder, other = nodes
    assert not other.try_to_take()
    holder.seconds = other.seconds = HOLDER_SECONDS - 0.01
    assert holder.lease.is_held()
    holder.seconds = other.seconds = HOLDER_SECONDS
    assert not holder.lease.is_held() and not other.try_to_take()
    other.seconds = LEASE_SECONDS
    assert other.try_to_take()


def test_the_holder_counts_from_before_its_write(nodes, monkeypatch):
    holder, append = nodes[0], Tables.append

    def slowly(*arguments):
        holder.seconds += HOLDER_SECONDS
        return append(*arguments)

    monkeypatch.setattr(Tables, "append", slowly)
    holder.lease.write([])
    assert not holder.lease.is_held()


def test_a_renewal_defeats_a_takeover_that_was_decided_before_it(nodes):
    holder, other = nodes
    other.lease.observe(row := other.tables.read_row())
    other.seconds += LEASE_SECONDS
    assert other.lease.observe(row)
    holder.lease.write([])
    assert not other.lease.take(row, GENESIS)
    assert not other.try_to_take()


@pytest.mark.parametrize("blocks", [[], [block(1)]], ids=["renewal", "block"])
def test_a_deposed_node_can_neither_write_nor_release(nodes, postgres, blocks):
    deposed, other = nodes
    other.take_after_waiting()
    with pytest.raises(MirrorError, match="another node"):
        deposed.lease.write(blocks)
    assert not deposed.lease.is_held()
    deposed.lease.release()
    assert postgres.run("SELECT * FROM lull_blocks") == []
    other.lease.write([block(1)])


def test_a_release_frees_the_lease_at_once_and_bars_late_writes(nodes):
    holder, other = nodes
    row = holder.tables.read_row()
    holder.lease.release()
    with pytest.raises(MirrorError):
        holder.tables.append(Grant(row.epoch, row.holder), GENESIS.hash, [block(1)])
    assert not holder.lease.is_held() and other.try_to_take()


def test_a_block_is_written_only_onto_its_parent(nodes, postgres):
    nodes[0].lease.write([block(1)])
    postgres.run("UPDATE lull_lease SET height = 0, hash = chain_id; TRUNCATE lull_blocks")
    with pytest.raises(MirrorError, match="lost blocks"):
        nodes[0].lease.write([block(2)])
    assert postgres.run("SELECT * FROM lull_blocks") == []


def test_a_page_of_blocks_is_bounded_in_bytes(nodes):
    blocks = [block(height, PAGE_BYTES // 2) for height in (1, 2, 3)]
    nodes[0].lease.write(blocks)
    assert nodes[1].tables.read_page(0) == [each.block for each in blocks[:2]]
    assert nodes[1].tables.read_page(2) == [blocks[2].block]


def test_a_commit_that_no_replica_has_is_not_a_success(postgres, nodes):
    """It must wait although the role says not to, and its warning must count although hidden."""
    holder = nodes[0]
    postgres.run("ALTER ROLE lull SET synchronous_commit = off")
    postgres.run("ALTER ROLE lull SET client_min_messages = error")
    holder.tables.database.close()
    waiting = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

    def write_until_one_waits():
        for _ in range(10_000):  # The server takes a moment to read its new setting.
            holder.lease.write([])

    try:
        postgres.run("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        postgres.run("SELECT pg_reload_conf()")
        with ThreadPoolExecutor() as threads:
            writing = threads.submit(write_until_one_waits)
            wait_for(lambda: postgres.run(waiting) or writing.done(), "a commit to wait")
        with pytest.raises(MirrorError, match="PostgreSQL warned"):
            writing.result()
    finally:
        postgres.run("ALTER SYSTEM RESET ALL")
        postgres.run("SELECT pg_reload_conf()")
    assert not holder.lease.is_held()


def test_a_frozen_database_ends_a_write_at_its_deadline(nodes, postgres, monkeypatch):
    monkeypatch.setattr(database, "STATEMENT_SECONDS", 0.3)
    nodes[0].tables.database.close()
    nodes[0].lease.write([])  # A new connection has the new deadline.
    with postgres.frozen(), pytest.raises(MirrorError, match="no answer came"):
        nodes[0].lease.write([block(1)])
    assert not nodes[0].lease.is_held()


def test_tables_of_a_newer_format_are_refused(nodes, postgres):
    postgres.run("UPDATE lull_lease SET format = 2")
    with pytest.raises(NodeError, match="newer Lull"):
        nodes[1].try_to_take()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://lull:hunter@2hunter@127.0.0.1/lull",
        "postgresql://lull:hunter/2@127.0.0.1/lull",
        "postgresql://lull:hunter%2x@127.0.0.1/lull",
        "postgresql://lull:hunter%ff@127.0.0.1/lull",
        "postgresql://lull:hunter/lull",
        "postgresql://127.0.0.1/lull?password=a&hunter",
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
