"""The rounds' faults that an operator brings about, and the remedies that the nodes' logs advise.

Each takes the cluster, its active node and its standby, the traffic, and a source of chance.
"""

import re
import time
from contextlib import closing
from functools import partial

from node.mirror.database import STATEMENT_SECONDS
from tests.node.mirror.relay import Relay

HALTED = "mirror is halted"


def fail_over_in_step(cluster, active, standby, traffic, chance):
    """A synchronous replica is promoted. The nodes go on with no help."""
    postgres = cluster.postgres
    with postgres.replica() as replica:
        postgres.set("synchronous_standby_names", "*")
        is_in_step = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        traffic.wait_for(lambda: postgres.run(is_in_step), "the replica to be synchronous")
        traffic.wait_for_payments(chance.randint(5, 10))
        postgres.fail_over_to(replica)
        for member in chance.sample(cluster.members, 2):
            cluster.route(member)
            time.sleep(cluster.time_scale * chance.uniform(0, 1))


def fail_over_lagging(cluster, active, standby, traffic, chance):
    """A replica that lacks final payments is promoted, and the standby may find it first."""
    active, standby = _with_new_node_active(cluster, active, standby, traffic)
    postgres = cluster.postgres
    with closing(Relay(postgres.port)) as feed, postgres.replica(feed.port) as replica:
        _maybe_cut(standby, traffic, chance)
        feed.cut()
        traffic.wait_for_payments(chance.randint(5, 30))
        postgres.fail_over_to(replica)
    cluster.route(standby)
    if not standby.is_old:  # The last release does not wait for another node to object.
        standby.link.mend()
        time.sleep(cluster.time_scale * chance.uniform(0, STATEMENT_SECONDS))
    cluster.route(active)
    _follow_advice(_halted(cluster, traffic), traffic)


def load_older_dump(cluster, active, standby, traffic, chance):
    active, standby = _with_new_node_active(cluster, active, standby, traffic)
    _maybe_cut(standby, traffic, chance)
    dump = cluster.postgres.dump(active.database)
    traffic.wait_for_payments(chance.randint(5, 30))
    cluster.postgres.load(dump, active.database)
    _follow_advice(_halted(cluster, traffic), traffic)


def copy(cluster, active, standby, traffic, chance):
    """One node is given a copy's URL. The operator then takes that back, or moves both there."""
    active, standby = _with_new_node_active(cluster, active, standby, traffic)
    postgres = cluster.postgres
    standby.database = postgres.new_database()
    postgres.load(postgres.dump(active.database), standby.database)
    standby.restart("--promote")  # Which must not help.
    traffic.wait_for(lambda: standby.says(HALTED), "the copy to be halted")
    traffic.wait_for_payments(5)
    assert standby.role() == "standby"
    if chance.random() < 0.5:
        standby.database = active.database
        standby.restart()
    else:
        active.database = standby.database
        active.restart()
        _follow_advice(_halted(cluster, traffic), traffic)


def move(cluster, active, standby, traffic, chance):
    """The manual's steps for moving the mirror, but the standby comes back too soon."""
    active, standby = _with_new_node_active(cluster, active, standby, traffic)
    standby.stop(cleanly=True)
    active.restart("--leave-mirror")
    traffic.wait_for(lambda: "tip_height" in active.status(), "the node to serve alone")
    standby.start()
    traffic.wait_for(lambda: standby.says("retired"), "the standby to find the mirror retired")
    traffic.wait_for_payments(5)
    assert standby.role() == "standby"
    active.database = standby.database = cluster.postgres.new_database()
    active.restart()
    standby.restart()


def switch_pgbouncer(cluster, active, standby, traffic, chance):
    """The rounds that follow run behind PgBouncer, until this comes up again."""
    cluster.switch_pooler()


def switch_release(cluster, active, standby, traffic, chance):
    """One node goes back to the last release and takes over, or is upgraded from it again."""
    member = active if active.is_old else standby
    member.is_old = not member.is_old
    member.restart()
    if member.is_old:
        _hand_over(active, standby, traffic)


def _with_new_node_active(cluster, active, standby, traffic):
    """The last release can neither halt a mirror nor retire one."""
    if not active.is_old:
        return active, standby
    _hand_over(active, standby, traffic)
    return standby, active


def _hand_over(active, standby, traffic):
    active.stop(cleanly=True)
    traffic.wait_for(lambda: standby.role() == "active", "the standby to take over")
    active.start()


def _maybe_cut(standby, traffic, chance):
    if standby.is_old or chance.random() < 0.7:
        standby.link.cut()
        traffic.wait_for(lambda: standby.says("cannot use"), "the standby to be cut off")


def _halted(cluster, traffic):
    """Waits until both nodes say that the mirror is halted. Returns the one with most blocks."""
    new_first = sorted(cluster.members, key=lambda member: member.is_old)
    for member in new_first:
        member.link.mend()
        traffic.wait_for(partial(_holds_back, member), "a node to report the halt")
    assert [member.role() for member in new_first] == ["standby", "standby"]
    return max(new_first, key=lambda member: member.height())


def _holds_back(member):
    """The last release learns of a halt by trying the lease, which it does not if it saw a loss."""
    return member.says(HALTED) or (member.is_old and member.says("but this node has seen"))


def _follow_advice(member, traffic):
    advice = traffic.wait_for(lambda: member.says(HALTED), "the node's advice")
    assert "give up" not in advice, advice
    member.restart(*" ".join(re.findall(r"--clear-halt \w+|--promote", advice)).split())
