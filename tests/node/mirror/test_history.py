"""A directory is compared with its mirror by its blocks, and by the mark of those it has lost."""

from contextlib import closing

import pytest

from node.errors import NodeError
from node.mirror.database import Database
from node.mirror.history import check_same_history, mirror_makes_good, page_of
from node.mirror.lease import Lease
from node.mirror.tables import Tables
from node.store.directory import DataDirectory
from node.store.mark import Mark
from tests.node.mirror.nodes import A, B
from tests.support.ledgers import create_ledger, pay
from tests.support.live import live_node


@pytest.fixture
async def tables(a_chain_and_its_backup, postgres, monkeypatch):
    """A mirror of the three blocks that `A` has made since `B` was copied from it."""
    monkeypatch.delenv("LULL_MIRROR")
    async with live_node(A, dev=False) as node:
        await pay(node, [0])
    with closing(Database(postgres.url)) as database, DataDirectory(A).reading() as store:
        lease = Lease(tables := Tables(database))
        tables.read_row()
        tables.install()
        assert lease.take(tables.read_row(), store.header(3))
        lease.write([*page_of(store, [1, 2, 3]).values()])
        yield tables


async def test_a_lost_block_must_be_the_one_that_the_mirror_has_at_its_height(tables):
    with DataDirectory(A).reading() as store:
        lost = Mark(2, store.header(2).hash)
    with DataDirectory(B).reading() as store:
        check_same_history(tables, tables.read_row(), store, lost)
        with pytest.raises(NodeError, match=r"another history .* at height 2\."):
            check_same_history(tables, tables.read_row(), store, Mark(2, bytes(32)))


async def test_another_chain_s_directory_is_told_what_to_check(tables, tmp_path):
    words = r"another chain: .* Check the mirror's URL, and --data"
    other = DataDirectory(create_ledger(tmp_path / "other"))
    with other.reading() as store, pytest.raises(NodeError, match=words):
        check_same_history(tables, tables.read_row(), store, None)


async def test_a_store_with_bad_checksums_still_halts_a_mirror_that_lacks_its_mark(tables):
    directory, lost = DataDirectory(B), Mark(9, bytes(32))
    with directory.reading() as store:
        size = store.db.pragma("page_size")
    pages = bytearray(directory.database.read_bytes())
    for end in range(2 * size, len(pages) + 1, size):
        pages[end - 1] ^= 1  # A page ends with its checksum.
    directory.database.write_bytes(pages)
    assert not mirror_makes_good(tables, directory, lost)
    assert tables.read_row().missing == (lost,)
