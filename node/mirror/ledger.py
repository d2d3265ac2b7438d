"""This module puts the mirror's commit in front of the local one, unseen by the consensus loop."""

from collections.abc import Iterator
from contextlib import contextmanager

from chain.transaction import Transaction
from node.audit.export import encode_block
from node.mirror.lease import Lease
from node.mirror.tables import BlockRow
from node.store.chain_store import Store
from node.store.ledger import Ledger


class MirroredLedger(Ledger):
    """This is a ledger that commits new blocks to the mirror before it stores or shows them."""

    def __init__(self, store: Store, lease: Lease) -> None:
        super().__init__(store)
        self._lease = lease

    @contextmanager
    def committing(self) -> Iterator[list[tuple[Transaction, str]]]:
        """Commits as `Ledger` does. After `MirrorError`, nothing is stored: call `reload`."""
        with super().committing() as poison:
            yield poison
            blocks = [made.block for made in self.tip.rounds[len(self.unfinal) :]]
            self._lease.write([BlockRow(each.hash, encode_block(each)) for each in blocks])
