"""The lease and the mirror's tables, against the traps that a real PostgreSQL sets."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from msgspec.structs import replace

from chain.block import MAX_BLOCK_TRANSACTIONS, genesis_block
from chain.transaction import MAX_APPROVED_BYTES
from node.config import DEV_CONFIG, plan_genesis
from node.consensus.loop import ROUNDS_PER_COMMIT
from node.errors import NodeError
from node.mirror import database
from node.mirror.database import Database, MirrorError
from node.mirror.halts import Halt, halt_of
from node.mirror.lease import HOLDER_SECONDS, LEASE_SECONDS, Lease
from node.mirror.tables import PAGE_BYTES, BlockRow, Grant, Tables
from node.store.mark import Mark
from tests.node.mirror.relay import Relay
from tests.support.postgres import PASSWORD, wait_for
from tests.support.vectors import ROOT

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
        if (row := self.tables.read_row()).place is None:
            self.tables.install()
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
    assert nodes[1].tables.read_page(0) == blocks[:2]
    assert nodes[1].tables.read_page(2) == blocks[2:]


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


def test_a_halt_bars_the_holder_and_every_taker_whatever_they_check(nodes, postgres):
    holder, other = nodes
    holder.lease.write([block(1)])
    postgres.run("UPDATE lull_lease SET missing = '{2 ff}'")
    halt_id = other.tables.read_row().halt_id
    with pytest.raises(MirrorError, match=rf"halted \(halt {halt_id}\), because it has lost"):
        holder.lease.write([])
    with pytest.raises(psycopg.Error, match="halted"):
        postgres.run("UPDATE lull_lease SET epoch = epoch + 1, holder = 'another'")


def test_an_objection_defeats_a_takeover_that_was_decided_before_it(nodes):
    holder, other = nodes
    holder.lease.release()
    row = other.tables.read_row()
    assert holder.tables.set_halts(replace(row, missing=(Mark(2, b"x"),)))
    assert not other.lease.take(row, GENESIS)
    assert not other.tables.set_halts(row)
    assert other.tables.read_row().missing == (Mark(2, b"x"),)


def test_a_lease_from_before_a_restart_is_no_good_and_may_have_been_lost(nodes, postgres):
    holder, other = nodes
    holder.seconds = LEASE_SECONDS
    before = holder.tables.read_row()
    assert holder.lease.was_never_lost(before) and not other.lease.was_never_lost(before)
    postgres.stop(cleanly=True)
    postgres.start()
    for node in nodes:
        node.tables.database.close()  # As behind a pooler, no error tells of the restart.
    with pytest.raises(MirrorError, match="restarted or failed over"):
        holder.lease.write([])
    assert not other.lease.take(before, GENESIS)
    assert not holder.lease.was_never_lost(row := holder.tables.read_row())
    holder.seconds = LEASE_SECONDS - 0.01
    assert holder.lease.was_never_lost(row) and holder.try_to_take()


@pytest.mark.slow
def test_retries_behind_a_stalled_commit_leave_no_more_connections(postgres, nodes):
    def write_until_one_stalls():
        for _ in range(10_000):  # The server takes a moment to read its new setting.
            nodes[0].lease.write([])

    try:
        postgres.set("synchronous_standby_names", "absent")
        with pytest.raises(MirrorError, match="no answer came"):
            write_until_one_stalls()
        for node in nodes * 2:
            with pytest.raises(MirrorError, match="lock timeout"):
                node.lease.take(node.tables.read_row(), GENESIS)
        ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'lull'"
        wait_for(lambda: postgres.run(ours) == [(1,)], "all but the stalled commit to end", 10)
    finally:
        postgres.set("synchronous_standby_names", "")
    wait_for(lambda: postgres.run(ours) == [(0,)], "the commit to end")
    assert nodes[0].try_to_take()


@pytest.mark.slow
def test_the_largest_commit_fits_the_least_link_that_the_manual_states(nodes, postgres):
    manual = (ROOT / "docs/mirror.md").read_text()
    size = MAX_BLOCK_TRANSACTIONS * (MAX_APPROVED_BYTES + 32)  # With each one's outcome.
    nodes[0].lease.release()
    with (
        closing(Relay(postgres.port)) as link,
        closing(Database(postgres.url_at(link.port))) as far,
    ):
        link.bits_per_second = 10**6 * int(re.search(r"at least (\d+) Mbit/s", manual)[1])
        node = Node(Tables(far))
        assert node.try_to_take()
        node.lease.write([block(height, size) for height in range(1, ROUNDS_PER_COMMIT + 1)])
        assert node.tables.read_page(0) == [block(1, size)]
        link.bits_per_second = 2 * 10**6
        with pytest.raises(MirrorError, match=r"4\.2 MB of blocks .* link may be too slow"):
            node.lease.write([block(4, size)])


@pytest.mark.parametrize("hides_cluster", [False, True])
def test_an_ordinary_role_can_tell_a_copy(postgres, hides_cluster):
    name = postgres.new_database()
    postgres.run(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    postgres.run(f"ALTER DATABASE {name} OWNER TO {name}")
    if hides_cluster:
        postgres.run("REVOKE ALL ON FUNCTION pg_control_system FROM public", database=name)
    url = postgres.url_at(postgres.port, name).replace("lull:", f"{name}:")
    with closing(Database(url)) as original:
        node = Node(Tables(original))
        assert node.try_to_take()
        row = node.tables.read_row()
    assert halt_of(row) is None and row.home.startswith("/") == hides_cluster
    postgres.run(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    with closing(Database(f"{url}_copy")) as copy:
        assert halt_of(Tables(copy).read_row()) is Halt.COPY
