"""The one row of `lull_lease`, from which a node learns all that its decisions rest on."""

from msgspec import Struct

from node.store.mark import Mark


class LeaseRow(Struct, frozen=True, kw_only=True):
    """The row, and facts about the server that it was read from. The defaults are an empty one."""

    chain_id: bytes | None = None  # None while the mirror is empty.
    validator: bytes | None = None  # None unless it has replaced the key in genesis.
    epoch: int = 0
    holder: str | None = None  # None once the lease is released.
    writes: int = 0  # This counts up with every write, so a standby sees that the holder is alive.
    height: int = 0
    hash: bytes | None = None
    upload_height: int = 0  # The newest block of the node that last took the lease, when it did.
    upload_hash: bytes | None = None

    home: str | None = None  # The cluster, database and table in which the mirror belongs.
    leased_on: str | None = None  # The `server` on which the lease was last taken.
    missing: tuple[Mark, ...] = ()  # Blocks that nodes have seen and it lacks, the highest first.
    given_up: tuple[Mark, ...] = ()  # Those that were missing when an operator cleared a halt.
    retired_by: str | None = None  # The ticket of the node that left the mirror.

    place: str | None = None  # Where the mirror is now. None until it has its trigger.
    halt_id: str | None = None
    server: str  # When PostgreSQL started, which tells a promoted replica from its primary.
    clock_seconds: float

    @property
    def is_complete(self) -> bool:
        """Returns whether the node that last took the lease has uploaded all that it had."""
        return self.chain_id is not None and self.height >= self.upload_height
