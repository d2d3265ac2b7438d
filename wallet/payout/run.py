"""Pays what is due, under the run's lease. One task assigns every nonce, renewals included."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from chain import wire
from chain.outcome import Outcome
from wallet.delivery.errand import Payment, Source, payment_id
from wallet.delivery.lease import Lease
from wallet.delivery.sender import WINDOW, Courier
from wallet.delivery.states import RETRY_LIMIT
from wallet.errors import FencedOut, LeaseLapsed, LullError, NotKnownYet, OperationFailed
from wallet.payout.plan import Plan, compare
from wallet.payout.rows import PayoutFile, Row, lease_resource
from wallet.wallet import Wallet

LEASE_TTL_MS = 8000  # The longest that a dead runner delays the next.
RELEASE_SECONDS = 2
DEFAULT_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class RowResult:
    state: str  # paid, cancelled or parked
    reason: str = ""
    hash: str | None = None
    height: int | None = None
    is_new: bool = False


def results_so_far(plan: Plan) -> dict[str, RowResult]:
    results = {key: _result_of(payment) for key, payment in plan.parked.items()}
    for key, effect in plan.taken.items():
        results[key] = RowResult(effect.state, "", effect.hash, effect.height)
    return results


def _result_of(payment: Payment) -> RowResult:
    if payment.state == "paid" and payment.receipt:
        return RowResult("paid", "", payment.receipt.hash, payment.receipt.height, is_new=True)
    return RowResult(payment.state, payment.reason, payment.last_hash)


class Run:
    """`results` lacks the rows whose end is not known yet."""

    def __init__(
        self,
        wallet: Wallet,
        file: PayoutFile,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        released: Collection[str] = (),
        on_progress: Callable[[int], None] = lambda rows_done: None,
        on_held: Callable[[wire.Lease], None] = lambda lease: None,
    ) -> None:
        """`timeout` is how long it may go without progress."""
        self._wallet = wallet
        self._client = wallet.client
        self._chain_id = wallet.client.genesis.chain_id
        self._file = file
        self._released = set(released)
        self._on_progress = on_progress
        self._on_held = on_held
        self._patience = wallet.client.patience(timeout)
        self._journal = wallet.outbox.journal_of_run(wallet.address, file.run)
        self._lease = Lease(wallet.client, wallet.key, lease_resource(file.run), LEASE_TTL_MS)
        self._held_until_ms = 0
        self.results: dict[str, RowResult] = {}
        self.has_rows_in_doubt = False
        self.takeover: FencedOut | None = None  # One that came when nothing was left to do.

    def pay(self, plan: Plan) -> None:
        """`plan` is what the user was shown. It is made again once the lease is held."""
        self._patience.retry(self._client.audit)
        self._take_stock(plan)
        try:
            if plan.due or plan.corrected:
                self._pay_under_lease()
        except OperationFailed as error:
            if error.code != Outcome.FEE_UNAFFORDABLE:
                raise
            self._park_the_rest(plan)
        self._journal.delete_if_empty()

    def _pay_under_lease(self) -> None:
        lapses = 0
        try:
            while lapses < RETRY_LIMIT:
                done = len(self.results)
                with suppress(LeaseLapsed):  # The node was down or full, and nobody took over.
                    self._lease.acquire(self._patience, self._wait_for)
                    self._patience.renew()
                    return self._pay_what_is_due()
                lapses = 0 if len(self.results) > done else lapses + 1
            raise NotKnownYet("The run's lease keeps ending before any row is paid.")
        finally:
            self._release()

    def _pay_what_is_due(self) -> None:
        # The new token has killed every earlier attempt, so what the ledger lacks now is unpaid.
        keep = partial(self._lease.keep, self._patience)
        sender = self._wallet.address
        plan = compare(self._client, sender, self._file, self._patience, self._released, keep)
        self._take_stock(plan)
        self._drop_corrected(plan)
        courier = Courier(
            self._client, self._wallet.key, self._journal, self._patience, self._lease
        )
        for at in range(0, len(plan.due), WINDOW):
            payments = [self._payment(row, plan) for row in plan.due[at : at + WINDOW]]
            try:
                courier.deliver(payments)
            finally:
                self._file_away(payments)
            if any(payment.state == "open" for payment in payments):
                raise NotKnownYet(str(courier.trouble or "The node stopped taking payments."))
            self._patience.renew()

    def _take_stock(self, plan: Plan) -> None:
        if paid := [effect for effect in plan.taken.values() if effect.state == "paid"]:
            self._prove(max(paid, key=lambda effect: effect.height))
        paid_now = {key: result for key, result in self.results.items() if result.is_new}
        self.results = {
            key: paid_now.get(key, result) for key, result in results_so_far(plan).items()
        }
        self._journal.close([plan.recorded[key] for key in plan.recorded if key in plan.taken])
        self._follow_moved_rows(plan)
        self._on_progress(len(self.results))

    def _drop_corrected(self, plan: Plan) -> None:
        parked = [payment for payment in plan.corrected if payment.state == "parked"]
        self._wallet.outbox.decide(parked, "corrected")
        self._journal.close(plan.corrected)

    def _prove(self, newest: wire.Effect) -> None:
        if not self._client.genesis.dev:
            self._patience.retry(lambda: self._client.pins.prove(self._client.genesis, newest.hash))

    def _follow_moved_rows(self, plan: Plan) -> None:
        """A replay reads the file that a parked row names, so that must be today's."""
        moved = []
        for row in self._file.rows if plan.parked else ():
            if (payment := plan.parked.get(row.key)) and payment.source != self._source(row):
                payment.source = self._source(row)
                moved.append(payment)
        self._journal.record(moved)

    def _payment(self, row: Row, plan: Plan) -> Payment:
        earlier = plan.recorded.get(row.key)
        return Payment(
            id=payment_id(self._chain_id, self._wallet.key.public, row.key),
            sender=self._wallet.address,
            key=row.key,
            to=row.to,
            amount=row.amount,
            memo=row.memo,
            fence=self._lease.fence if self._lease.token else None,
            source=self._source(row),
            attempts=list(earlier.attempts) if earlier else [],
        )

    def _source(self, row: Row) -> Source:
        file = self._file
        told = file.decimal_mark, file.encoding, file.to_column, file.amount_column
        return Source(file.run, str(file.path), row.line, *told)

    def _file_away(self, payments: Sequence[Payment]) -> None:
        for payment in payments:
            if payment.state == "conflict":
                payment.state = "parked"
            if payment.state != "open":
                self.results[payment.key] = _result_of(payment)
                self._released.discard(payment.id)
        self.has_rows_in_doubt = any(each.state == "open" and each.times_sent for each in payments)
        self._journal.record([payment for payment in payments if payment.state == "parked"])
        self._journal.close([payment for payment in payments if payment.is_settled])
        self._on_progress(len(self.results))

    def _park_the_rest(self, plan: Plan) -> None:
        """The sender cannot even pay for the lease."""
        self._drop_corrected(plan)
        rest = [self._payment(row, plan) for row in self._file.rows if row.key not in self.results]
        for payment in rest:
            payment.state, payment.reason = "parked", Outcome.FEE_UNAFFORDABLE
        self._file_away(rest)

    def _wait_for(self, holder: wire.Lease) -> None:
        if holder.expires_ms != self._held_until_ms:  # It is renewing, so it is getting on.
            self._held_until_ms = holder.expires_ms
            self._patience.renew()
        self._on_held(holder)

    def _release(self) -> None:
        """Only by its own handle, and only while that is live. Failing that, it runs out."""
        if self._lease.token:
            try:
                self._lease.release(self._client.patience(RELEASE_SECONDS))
            except FencedOut as takeover:
                self.takeover = takeover
            except LullError:
                pass
