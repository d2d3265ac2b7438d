"""This module creates the parts of a running node, connects them, and starts their tasks."""

from pathlib import Path

import trio

from chain.keys import PrivateKey
from node.admission.admitter import Admitter
from node.audit.prover import Prover
from node.consensus.clock import Clock
from node.consensus.heartbeat import Heartbeat
from node.consensus.loop import Consensus
from node.consensus.proposer import Proposer
from node.consensus.wakeup import Wakeup
from node.dev.controls import DevChain
from node.dev.snapshots import Snapshots
from node.explorer.names import PublishedNames
from node.mempool import Mempool
from node.metrics import Reporter
from node.mirror.standby import Standby
from node.store.chain_store import Store
from node.store.ledger import Ledger
from node.tracking.tracker import Tracker
from node.tracking.waiters import Waiters


class Parts:
    """These are the parts of a running node that the HTTP routes may use."""

    def __init__(
        self,
        nursery: trio.Nursery,
        store: Store,
        key: PrivateKey,
        clock: Clock,
        heartbeat_seconds: float,
        snapshots: Path,
        names: PublishedNames | None = None,
        standby: Standby | None = None,
    ) -> None:
        """Starts the parts in `nursery`, to run until it is cancelled or the store fails.

        `standby` is given if the node has a mirror, and has just taken its lease.
        """
        self.ledger = ledger = standby.ledger if standby else Ledger(store)
        self.role = standby.role if standby else None
        self.names = names or PublishedNames()
        self.prover = Prover(ledger, key)
        self.clock = clock
        clock.restart(ledger.newest.header.time_ms, store.clock_offset_ms(), not store.genesis.dev)

        wakeup = Wakeup()
        self.pool = pool = Mempool()
        self.waiters = waiters = Waiters()
        self.tracker = tracker = Tracker(ledger)
        self.heartbeat = heartbeat = Heartbeat(heartbeat_seconds, ledger, clock, wakeup)
        self.reporter = Reporter(ledger, pool, wakeup, clock, data_directory=snapshots.parent)
        admitter = Admitter(
            nursery, ledger.chain_id, pool, tracker, lambda: wakeup.signal("submit")
        )
        proposer, report = Proposer(key, clock), self.reporter.committed
        consensus = Consensus(pool, ledger, proposer, tracker, heartbeat, wakeup, waiters, report)
        is_dev = store.genesis.dev
        self.dev = DevChain(consensus, admitter, clock, Snapshots(snapshots)) if is_dev else None
        self.admitter = self.dev.admitter if self.dev else admitter

        for part in ledger, admitter, self.reporter, heartbeat, self.dev or consensus:
            nursery.start_soon(part.run)
