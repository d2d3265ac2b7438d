"""The review queue: the payments of a home that need a person's decision, for blocking code."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from chain.transaction import Hold
from wallet.blocking.client import Client
from wallet.blocking.wallet import Wallet
from wallet.errors import BadInput, LullError
from wallet.interactive.payout import Payout
from wallet.journal.protocol import Journal
from wallet.journal.records import Decision, Loss
from wallet.payout.reader.rows import run_name
from wallet.remote.blocking import drive
from wallet.review import queue
from wallet.review.items import ReviewItem, item_of
from wallet.review.replay import make_again
from wallet.send.endings import decision_lines
from wallet.send.recorded import Unsettled, damaged_ids
from wallet.send.report import code_of
from wallet.send.results import holding_of, receipt_of
from wallet.send.sending import deliver, delivery_of
from wallet.send.verdict import Failed, Made, Taken
from wallet.trust.receipts import Holding, Receipt

_MADE = {
    "signers": "the signers are as they were set",
    "cancel": "cancelled",
    "hold": "placed",
    "settle": "the hold is settled for that",
}


class Listing(Struct):
    """The review queue, after it was checked against the chain."""

    items: list[ReviewItem]
    settled: dict[str, str]  # What became of each that has just left the queue, by its id.
    damaged_file: Path | None  # The journal, if damage in it may hide further items.


class ReviewQueue:
    """A home's parked rows, its payments that are not known yet, and what a restore has undone.

    To rule a payment out for good, call `Wallet.cancel` with its key.
    """

    def __init__(self, client: Client) -> None:
        self._client, _ = client, client.home  # A stateless client has no queue, and raises here.

    def refresh(self) -> Listing:
        """Asks the node about each item. Those that the chain has settled leave the queue."""
        self._client.connect(timeout=0)
        chain, journal = self._client.chain(), self._journal
        before, refreshed = queue.queued(journal), drive(queue.refresh(chain))
        items = {}
        for entry in queue.queued(journal):
            identity, now = entry.instruction.id, refreshed.briefings.get(entry.instruction.sender)
            if identity not in refreshed.settled or entry.loss is Loss.OWED:
                command = queue.command_if_unsignable(chain, entry, now) if entry.parked else None
                items[identity] = item_of(entry, command)
        left = [item_of(each) for each in before if each.instruction.id not in items]
        return Listing(
            [*items.values()],
            {each.id: _ending_of(each, refreshed.settled.get(each.id)) for each in left},
            Path(journal.name) if damaged_ids(journal) else None,
        )

    def unchecked(self) -> list[ReviewItem]:
        """Returns the items of every chain as the home has recorded them. It needs no node."""
        journals = self._client.core.journals()
        return [item_of(each) for journal in journals for each in queue.queued(journal)]

    def find(self, identity: str) -> ReviewItem:
        """Returns the item with this id, or whose id begins so. Raises `BadInput`."""
        return item_of(queue.find(self._journal, identity))

    def lost(self) -> list[ReviewItem]:
        """Returns the items that this home saw succeed, and that a restore has undone."""
        return [item_of(each) for each in queue.queued(self._journal) if each.loss is Loss.LOST]

    def may_have_been_made(self) -> list[ReviewItem]:
        """Returns the items that the ledger lacks, and whose end this home never learnt."""
        queued = queue.queued(self._journal)
        return [item_of(each) for each in queued if each.loss is Loss.MAY_HAVE_BEEN_MADE]

    def parked_rows(self, run: str) -> list[ReviewItem]:
        """Returns a payout's parked rows. Raises `BadInput` if there are none."""
        run = run_name(run)
        rows = [item for item in map(item_of, queue.queued(self._journal)) if item.run == run]
        if not rows:
            raise BadInput(
                f"This wallet has no parked row of run {run}. Rerun `payout` to finish it."
            )
        if len({row.sender for row in rows}) > 1:
            raise BadInput(f"Several senders have a run named {run}. Replay its rows by their ids.")
        return rows

    def decisions(self) -> list[Decision]:
        """Returns what became of each item that was not made, oldest first."""
        return list(queue.decisions(self._journal))

    def drop(self, item: ReviewItem) -> str:
        """Takes an item off the queue, sends nothing, and returns words on what remains possible.

        The item must be a cancel, a change of signers, a settle whose attempts are dead, or a
        payment that this home cannot sign. Any other raises `BadInput`, and should be cancelled.
        """
        return drive(queue.drop(self._client.chain(), *self._entries([item])))

    def make_again(
        self, items: Sequence[ReviewItem], wallet_of: Callable[[str], Wallet], timeout: float
    ) -> list[LullError]:
        """Makes what the ledger lacks, in its order. Returns an error for each that is not made.

        `wallet_of` returns the wallet for a sender's address. What other signers must approve is
        signed into a file, which its error names.
        """
        chain, senders = self._client.chain(), dict.fromkeys(item.sender for item in items)
        deadline = chain.deadline(timeout)
        keys = {each: wallet_of(each).core.keys_at_hand(chain, deadline) for each in senders}
        return drive(make_again(chain, keys, self._entries(items), timeout))

    def replay_rows(self, rows: Sequence[ReviewItem], wallet: Wallet, timeout: float) -> Payout:
        """Returns a payout that reads the rows' file as it now stands, and tries them again."""
        if not (origin := self._entries(rows)[0].instruction.origin):
            raise BadInput(f"{rows[0].id} is not a row of a payout.")
        ids, path, run = {row.id for row in rows}, origin.path, origin.run
        return Payout(
            wallet, path, run, again=True, timeout=timeout, released=ids, **origin.options
        )

    def resend(self, item: ReviewItem, wallet: Wallet, timeout: float) -> Receipt | Holding:
        """Sends a single payment again under its effect key. It raises as `Wallet.send` does."""
        chain, (entry,) = self._client.chain(), self._entries([item])
        payment, deadline = replace(entry.instruction, origin=None), chain.deadline(timeout)
        delivery = delivery_of(chain, [payment])
        signer = drive(wallet.core.signer_of(delivery, deadline))
        chain.journal.append(decision_lines(chain.journal, [entry], "replayed"))
        success = drive(deliver(delivery, signer, deadline))
        return (holding_of if isinstance(payment.body, Hold) else receipt_of)(chain, success)

    @property
    def _journal(self) -> Journal:
        return self._client.chain().journal

    def _entries(self, items: Sequence[ReviewItem]) -> list[Unsettled]:
        queued = {each.instruction.id: each for each in queue.queued(self._journal)}
        if gone := [item.id for item in items if item.id not in queued]:
            raise BadInput(f"{gone[0]} has left the queue meanwhile.")
        return [queued[item.id] for item in items]


def _ending_of(item: ReviewItem, verdict: Made | Taken | Failed | None) -> str:
    if verdict is None or isinstance(verdict, Made):
        return _MADE.get(item.kind, "paid")
    return "paid" if item.kind == "cancel" else f"not paid ({code_of(verdict)})"
