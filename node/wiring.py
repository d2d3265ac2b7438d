"""This module creates the parts of a running node, connects them, and starts their tasks."""

from dataclasses import dataclass
from pathlib import Path

import trio

from chain.keys import PrivateKey
from node.admission.admitter import Admitter
from node.admission.mempool import Mempool
from node.audit.prover import Prover
from node.consensus.clock import Clock
from node.consensus.heartbeat import Heartbeat
from node.consensus.loop import Consensus
from node.consensus.proposer import Proposer
from node.consensus.wakeup import Wakeup
from node.dev.controls import DevChain
from node.dev.faults import FaultyAdmitter
from node.dev.snapshots import Snapshots
from node.metrics import Reporter
from node.mirror.role import Role
from node.mirror.standby import Standby
from node.names import PublishedNames
from node.store.chain_store import Store
from node.store.ledger import Ledger
from node.tracking.tracker import Tracker
from node.tracking.waiters import Waiters


@dataclass(frozen=True)
class Parts:
    """These are the parts of a running node that the HTTP routes may use."""

    admitter: Admitter | FaultyAdmitter
    pool: Mempool
    tracker: Tracker
    ledger: Ledger
    prover: Prover
    clock: Clock
    heartbeat: Heartbeat
    waiters: Waiters
    reporter: Reporter
    dev: DevChain | None
    names: PublishedNames
    role: Role | None  # None on a node that has no mirror.


def start_parts(
    nursery: trio.Nursery,
    store: Store,
    key: PrivateKey,
    clock: Clock,
    heartbeat_seconds: float,
    snapshots: Path,
    names: PublishedNames | None = None,
    standby: Standby | None = None,
) -> Parts:
    """Starts the parts in `nursery`, to run until it is cancelled or the store fails.

    `standby` is given if the node has a mirror, and has just taken its lease.
    """
    ledger = standby.ledger if standby else Ledger(store)
    clock.restart(ledger.newest.header.time_ms, store.clock_offset_ms(), not store.genesis.dev)
    pool, wakeup, waiters = Mempool(), Wakeup(), Waiters()
    tracker = Tracker(ledger)
    heartbeat = Heartbeat(heartbeat_seconds, ledger, clock, wakeup)
    reporter = Reporter(ledger, pool, wakeup, clock, data_directory=snapshots.parent)
    admitter = Admitter(nursery, ledger.chain_id, pool, tracker, lambda: wakeup.signal("submit"))
    proposer, report = Proposer(key, clock), reporter.committed
    consensus = Consensus(pool, ledger, proposer, tracker, heartbeat, wakeup, waiters, report)
    dev = DevChain(consensus, admitter, clock, Snapshots(snapshots)) if store.genesis.dev else None

    nursery.start_soon(ledger.run)
    nursery.start_soon(admitter.run)
    nursery.start_soon(reporter.run)
    nursery.start_soon(heartbeat.run)
    nursery.start_soon(dev.run if dev else consensus.run)
    return Parts(
        admitter=dev.admitter if dev else admitter,
        pool=pool,
        tracker=tracker,
        ledger=ledger,
        prover=Prover(ledger, key),
        clock=clock,
        heartbeat=heartbeat,
        waiters=waiters,
        reporter=reporter,
        dev=dev,
        names=names or PublishedNames(),
        role=standby.role if standby else None,
    )
