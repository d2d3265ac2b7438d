"""Nodes of the last release, beside today's and on the same mirror."""

import pytest

from tests.node.mirror import last_release
from tests.node.mirror.cluster import Cluster
from tests.node.mirror.nodes import lose_blocks_above
from tests.node.mirror.proxy import HAPROXY
from tests.support.ledgers import PAYER, SHOP, create_ledger
from tests.support.postgres import wait_for
from tests.support.signing import address
from wallet import Client, Wallet

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not HAPROXY, reason="HAProxy is not installed"),
    pytest.mark.skipif(not last_release.is_in_git(), reason=last_release.ABSENT),
]


@pytest.fixture
def cluster(postgres, tmp_path):
    """Two nodes of the last release, on a mirror that they have made and paid through."""
    create_ledger(tmp_path / "a")
    with Cluster(tmp_path, postgres) as cluster:
        for member in cluster.members:
            member.is_old = True
        cluster.start()
        pay(cluster, "first")
        assert postgres.run("SELECT to_regproc('lull_guard')") == [(None,)]
        yield cluster


def pay(cluster, key):
    with Client(cluster.url) as client:
        return Wallet(client, PAYER).send(address(SHOP), 1, key=key, timeout=60).height


def upgrade(member):
    member.is_old = False
    member.restart()


def test_the_manual_s_upgrade_needs_no_wait_and_can_be_taken_back(cluster):
    active, standby = cluster.active_and_standby()
    upgrade(standby)
    wait_for(lambda: standby.says("0 blocks behind. It follows"), "the standby")
    pay(cluster, "old active, new standby")
    assert active.log.read_text().count("Active") == 1
    active.restart()
    pay(cluster, "new active, old standby")
    assert standby.role() == "active" and "It waits" not in standby.log.read_text()
    standby.stop()
    assert pay(cluster, "old again") == 10


def test_a_halt_holds_for_the_last_release_too_and_its_log_gives_the_id(cluster, postgres):
    old, new = cluster.active_and_standby()
    upgrade(new)
    old.stop(cleanly=True)
    pay(cluster, "only the new node has this")
    lose_blocks_above(postgres, 3)
    halt = wait_for(lambda: new.says("it has lost blocks"), "the halt")
    new.stop(cleanly=True)
    old.start("--promote")
    halt_id = halt.partition("(halt ")[2].partition(")")[0]
    wait_for(lambda: old.says(f"halted (halt {halt_id}), because it has lost"), "the old node")
    new.start("--promote")
    assert pay(cluster, "after the halt") == 7
