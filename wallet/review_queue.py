"""The review queue: the payments of a home that need a person's decision, for blocking code."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from chain.display import counted
from chain.transaction import Hold
from wallet.blocking.client import Client
from wallet.blocking.wallet import Wallet
from wallet.delivery import review
from wallet.delivery.endings import decision_lines
from wallet.delivery.loop import deliver
from wallet.delivery.payment import Payment, State
from wallet.delivery.recorded import damaged_ids
from wallet.delivery.report import code_of
from wallet.delivery.review import ReviewItem, item_of
from wallet.errors import BadInput, LullError, NotAuthorized, OperationFailed
from wallet.journal.on_disk import Journal
from wallet.journal.records import LOST, Decision
from wallet.keys.keystore import WrongPassword
from wallet.keys.signer import Signer
from wallet.orders.results import holding_of, receipt_of
from wallet.orders.signers import redo_change
from wallet.payout.rows import run_name
from wallet.payouts import Payout
from wallet.remote.blocking import drive
from wallet.review.replay import leave_queued, make_again
from wallet.trust.bound_chain import BoundChain
from wallet.trust.receipts import Holding, Receipt
from wallet.wallet import AsyncWallet

_DONE = {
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

    To rule an item out for good, call `Wallet.cancel` with its key.
    """

    def __init__(self, client: Client) -> None:
        self._client, _ = client, client.home  # A stateless client has no queue, and raises here.

    def refresh(self) -> Listing:
        """Asks the node about each item. Those that the chain has settled leave the queue."""
        self._client.connect(timeout=0)
        journal = self._journal
        drive(review.settle(self._client.chain(), payments := review.queued(journal)))
        return Listing(
            [item_of(each) for each in payments if not each.is_settled],
            {each.id: _ending_of(each) for each in payments if each.is_settled},
            Path(journal.log.path) if damaged_ids(journal) else None,
        )

    def unchecked(self) -> list[ReviewItem]:
        """Returns the items of every chain as the home has recorded them. It needs no node."""
        journals = self._client.core.journals()
        return [item_of(each) for journal in journals for each in review.queued(journal)]

    def find(self, identity: str) -> ReviewItem:
        """Returns the item with this id, or whose id begins so. Raises `BadInput`."""
        return item_of(review.find(self._journal, identity))

    def lost(self) -> list[ReviewItem]:
        """Returns the items that had paid until a restore undid them."""
        return [item_of(each) for each in review.queued(self._journal) if each.reason == LOST]

    def parked_rows(self, run: str) -> list[ReviewItem]:
        """Returns a payout's parked rows. Raises `BadInput` if there are none."""
        run = run_name(run)
        rows = [item for item in map(item_of, review.queued(self._journal)) if item.run == run]
        if not rows:
            raise BadInput(
                f"This wallet has no parked row of run {run}. Rerun `payout` to finish it."
            )
        if len({row.sender for row in rows}) > 1:
            raise BadInput(f"Several senders have a run named {run}. Replay its rows by their ids.")
        return rows

    def decisions(self) -> list[Decision]:
        """Returns what became of each payment that did not pay, oldest first."""
        return list(review.decisions(self._journal))

    def give_up(self, item: ReviewItem) -> None:
        """Removes a change of signers, or a settle whose attempts are dead. Neither has a key."""
        drive(review.give_up(self._client.chain(), *self._payments([item])))

    def make_again(
        self, items: Sequence[ReviewItem], wallet_of: Callable[[str], Wallet], timeout: float
    ) -> list[LullError]:
        """Repeats what a restore undid, in its order. Returns an error for each that is not made.

        `wallet_of` returns the wallet for a sender's address. A change of signers comes first. What
        other signers must approve is signed into a file, which its error names.
        """
        chain, queues = self._client.chain(), review.by_sender(self._payments(items))
        wallets = {sender: wallet_of(sender).core for sender in queues}
        errors: list[LullError] = []
        while True:
            signers, blocked = {}, {}
            for sender, own in queues.items():
                try:
                    signers[sender] = drive(_signer_for(chain, wallets[sender], own, timeout))
                except (NotAuthorized, OperationFailed, WrongPassword) as error:
                    blocked[sender] = error
            ready = [each for at in signers for each in queues[at] if each.key]
            errors += drive(
                make_again(chain, {at: it for at, it in signers.items() if it}, ready, timeout)
            )
            queues = {sender: queues[sender] for sender in blocked}
            if not (ready and blocked):  # Else those payments may have brought a change's fee.
                break
        for sender, cause in blocked.items():
            keys = wallets[sender].keys_at_hand(chain, deadline := chain.deadline(timeout))
            errors += drive(leave_queued(chain, queues[sender], cause, keys, deadline))
        return errors

    def replay_rows(self, rows: Sequence[ReviewItem], wallet: Wallet, timeout: float) -> Payout:
        """Returns a payout that reads the rows' file as it now stands, and tries them again."""
        if not (origin := self._payments(rows)[0].origin):
            raise BadInput(f"{rows[0].id} is not a row of a payout.")
        ids, path, run = {row.id for row in rows}, origin.path, origin.run
        return Payout(
            wallet, path, run, again=True, timeout=timeout, released=ids, **origin.options
        )

    def resend(self, item: ReviewItem, wallet: Wallet, timeout: float) -> Receipt | Holding:
        """Sends a single payment again under its effect key. It raises as `Wallet.send` does."""
        chain, (recorded,) = self._client.chain(), self._payments([item])
        payment = Payment(item.id, item.sender, recorded.body, is_all=recorded.is_all)
        signer = drive(wallet.core.key_for(chain, payment, deadline := chain.deadline(timeout)))
        chain.journal.append(decision_lines(chain.journal, [recorded], "replayed"))
        drive(deliver(chain, signer, payment, deadline))
        return (holding_of if isinstance(payment.body, Hold) else receipt_of)(chain, payment)

    @property
    def _journal(self) -> Journal:
        return self._client.chain().journal

    def _payments(self, items: Sequence[ReviewItem]) -> list[Payment]:
        queued = {payment.id: payment for payment in review.queued(self._journal)}
        if gone := [item.id for item in items if item.id not in queued]:
            raise BadInput(f"{gone[0]} has left the queue meanwhile.")
        return [queued[item.id] for item in items]


async def _signer_for(
    chain: BoundChain, wallet: AsyncWallet, lost: Sequence[Payment], timeout: float
) -> Signer | None:
    """Makes any lost change of signers again, and returns who signs the rest, if there is any."""
    deadline = chain.deadline(timeout)
    await redo_change(chain, wallet.public, wallet.keys_at_hand(chain, deadline), deadline)
    if not (count := sum(bool(each.key) for each in lost)):
        return None
    await wallet.check_can_send(timeout)
    return await wallet.signer(f"do {counted(count, 'thing')} again")


def _ending_of(payment: Payment) -> str:
    if payment.state is State.DONE:
        return _DONE.get(item_of(payment).kind, "paid")
    return f"not paid ({code_of(payment)})" if payment.moves_coins else "paid"
