"""One submission of a transaction. The same transaction may be submitted several times."""

from typing import Literal

from msgspec import Struct

from chain.api import wire
from chain.block import Header
from chain.execution import Result, token_of
from chain.outcome import FREE_FAILURES, Outcome
from chain.transaction import Acquire, Transaction


class Submission(Struct, gc=False):
    """A transaction and its progress. The tracker updates it in place."""

    transaction: Transaction
    state: Literal["pending", "included", "final", "dropped"] = "pending"
    header: Header | None = None
    result: Result | None = None
    reason: str | None = None  # Why it was dropped.
    admitted_at: float | None = None  # By Trio's clock.
    is_forgotten: bool = False  # A dev control or fault has discarded it.

    @property
    def is_settled(self) -> bool:
        """Returns whether its state can no longer change."""
        return self.state in ("final", "dropped") or self.is_forgotten

    @property
    def prevents_resubmission(self) -> bool:
        """Returns whether the same hash would be a duplicate: it is queued, or used its nonce."""
        return self.state == "pending" or self.has_used_nonce

    @property
    def has_used_nonce(self) -> bool:
        """Returns whether it is in a block with an outcome that uses up its nonce."""
        return bool(self.header and self.result and self.result.outcome not in FREE_FAILURES)

    def forget(self) -> None:
        """Marks it as discarded by a dev control or a fault, which ends any wait for it."""
        self.state, self.header, self.result, self.is_forgotten = "pending", None, None, True

    def receipt(self) -> wire.Receipt:
        transaction, header, result = self.transaction, self.header, self.result
        receipt = wire.Receipt(hash=transaction.hash.hex(), state=self.state, reason=self.reason)
        if header:
            receipt.height, receipt.time_ms = header.height, header.time_ms
        if result:
            receipt.outcome = result.outcome
            receipt.permanent = self.has_used_nonce
            receipt.fee = str(result.fee)
            receipt.original = result.original.hex() if result.original else None
            if type(transaction.body) is Acquire and result.outcome is Outcome.OK:
                receipt.lease_id, receipt.token = receipt.hash, token_of(transaction)
        return receipt
