"""What one term of the lease allows does not carry over to the next."""

from contextlib import closing

import pytest

from chain.block import genesis_block
from node.config import DEV_CONFIG, plan_genesis
from node.mirror.database import Database, MirrorError
from node.mirror.lease import Lease
from node.mirror.tables import Tables

GENESIS = genesis_block(plan_genesis(DEV_CONFIG.chain, bytes(32), 0)[0])


@pytest.fixture
def tables(postgres):
    with closing(Database(postgres.url)) as database:
        (tables := Tables(database)).read_row()
        tables.install()
        yield tables


def test_each_term_has_a_name_of_its_own_since_a_restored_database_repeats_epochs(tables):
    lease, holders = Lease(tables), set()
    for _ in range(3):
        assert lease.take(tables.read_row(), GENESIS)
        holders.add(tables.read_row().holder)
    assert len(holders) == 3


def test_a_node_that_has_released_the_lease_cannot_retire_the_mirror(tables):
    lease = Lease(tables)
    assert lease.take(tables.read_row(), GENESIS)
    lease.release()
    with pytest.raises(MirrorError, match="does not hold the lease"):
        lease.retire("ticket")
    assert tables.read_row().retired_by is None


def test_a_term_records_the_key_that_has_replaced_the_validator_s_first(tables):
    key = bytes(range(32))
    assert Lease(tables).take(tables.read_row(), GENESIS, key)
    assert tables.read_row().validator == key
