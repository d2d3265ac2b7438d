"""One passage of a transaction through the node. The same bytes may make several."""

from typing import Literal

from msgspec import Struct

from chain import wire
from chain.block import Header
from chain.execution import Result, token_of
from chain.outcome import FREE_FAILURES, Outcome
from chain.transaction import Acquire, Transaction


class Submission(Struct, gc=False):
    """A transaction and how far it has come. The tracker changes it in place, and waiters watch."""

    transaction: Transaction
    state: Literal["pending", "included", "final", "dropped"] = "pending"
    header: Header | None = None
    result: Result | None = None
    reason: str | None = None  # Why it was dropped.
    admitted_at: float | None = None  # By Trio's clock.
    is_forgotten: bool = False  # Nothing more will ever be heard of it.

    @property
    def is_settled(self) -> bool:
        return self.state in ("final", "dropped") or self.is_forgotten

    @property
    def prevents_resubmission(self) -> bool:
        """Whether the same hash is a duplicate: it is on its way, or has used up its nonce."""
        return self.state == "pending" or self.has_used_nonce

    @property
    def has_used_nonce(self) -> bool:
        """One that was dropped has used none, whatever its outcome would have been."""
        return bool(self.header and self.result and self.result.outcome not in FREE_FAILURES)

    def forget(self) -> None:
        """For a dev chain, whose controls and faults can undo it. Any wait for it is over."""
        self.state, self.header, self.result, self.is_forgotten = "pending", None, None, True

    def receipt(self) -> wire.Receipt:
        transaction, result = self.transaction, self.result
        receipt = wire.Receipt(hash=transaction.hash.hex(), state=self.state, reason=self.reason)
        if self.header:
            receipt.height, receipt.time_ms = self.header.height, self.header.time_ms
        if result:
            receipt.outcome = result.outcome
            receipt.permanent = self.has_used_nonce
            receipt.fee = str(result.fee)
            receipt.original = result.original.hex() if result.original else None
            if isinstance(transaction.body, Acquire) and result.outcome is Outcome.OK:
                receipt.lease_id, receipt.token = receipt.hash, token_of(transaction)
        return receipt
