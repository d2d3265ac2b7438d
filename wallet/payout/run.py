"""Pays a payout's due rows while holding the run's lease, so that only one runner pays."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import assert_never

from msgspec.structs import replace

from chain.address import format_address
from chain.api import wire
from chain.outcome import FENCE_FAILURES, Outcome
from wallet.errors import (
    BadInput,
    FencedOut,
    LeaseLapsed,
    LullError,
    NotKnownYet,
    OperationFailed,
    is_transient,
)
from wallet.home.signer import Signer
from wallet.journal.lines import UNREADABLE, line_of
from wallet.journal.records import CHECKED
from wallet.orders.leases import AsyncLease
from wallet.payout.plan import Plan, compare, origin_of, payment_of, run_id
from wallet.payout.reader.rows import PayoutFile, Row, lease_resource
from wallet.send.endings import closed_lines, decision_lines, parked_line, record_taken
from wallet.send.instruction import Instruction, key_of
from wallet.send.loop import Delivery
from wallet.send.policy import Covers, Guard, Policy, Retries
from wallet.send.recorded import Parked
from wallet.send.trip import TRIP_PAYMENTS
from wallet.send.verdict import Accepted, Failed, InDoubt, Made, Taken, Unsent, Verdict
from wallet.send.vetoes import CANCEL_UNDONE, queue_veto
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import claims_of, prove

WINDOW = TRIP_PAYMENTS
SHORTEST_LEASE_MS = 8000  # On a fast network, a crashed runner delays the next this long.
LONGEST_LEASE_MS = 600_000
REQUESTS_PER_LEASE = 16
RELEASE_SECONDS = 2
DEFAULT_TIMEOUT_SECONDS = 60.0

# After a fence has failed, the next read shows what became of the lease. A full node parks no row.
_RETRIES = Retries(Retries().outcomes | FENCE_FAILURES, waits_for_room=True)


@dataclass(frozen=True, slots=True)
class RowResult:
    """How a row has ended. `is_new` says that this runner paid it."""

    state: str  # paid, cancelled or parked
    reason: str = ""
    hash: str | None = None
    height: int | None = None
    time_ms: int | None = None
    is_new: bool = False


def results_so_far(plan: Plan) -> dict[str, RowResult]:
    """Returns the result of each row that is already paid, cancelled or parked, by effect key."""
    results = {key: RowResult("parked", CANCEL_UNDONE) for key in plan.held_back}
    for key, entry in plan.parked.items():
        why = entry.parked.why if entry.parked else entry.reason
        results[key] = RowResult("parked", str(why), entry.last_hash)
    for key, effect in plan.taken.items():
        results[key] = RowResult(effect.state, "", effect.hash, effect.height, effect.time_ms)
    return results


def _result_of(verdict: Verdict) -> RowResult:
    """Returns how a row has ended. Whatever is neither paid nor cancelled is parked."""
    match verdict:
        case Made(receipt=paid):
            return RowResult("paid", "", paid.hash, paid.height, paid.time_ms, is_new=True)
        case Taken(effect=cancel) if cancel.state == "cancelled":
            return RowResult("cancelled", "", cancel.hash, cancel.height, cancel.time_ms)
        case Taken() | Failed() | InDoubt():
            return RowResult("parked", str(verdict.reason), verdict.hash)
        case Unsent():
            return RowResult("parked", str(verdict.reason))
        case Accepted():
            raise RuntimeError("A payout waits until each row is final.")
        case _:
            assert_never(verdict)


class StoppedHalfway(LullError):
    """A run sent rows, and then met what `BadInput` would report as "nothing was sent"."""

    def __init__(self, cause: BadInput) -> None:
        reasons = (re.sub("(?<=othing) was", " more was", line) for line in cause.lines)
        super().__init__("The run stopped after it had sent some rows.", *reasons, code=cause.code)


class _RenewalDue(LullError):
    """Interrupts delivery, so that the lease can be renewed."""


class Run:
    """One attempt to pay a file. `results` omits the rows whose outcome is not known yet."""

    def __init__(
        self,
        chain: BoundChain,
        signer: Signer,
        file: PayoutFile,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        released: Collection[str] = (),
    ) -> None:
        """Prepares a run that may go `timeout` seconds without progress, leases aside."""
        self._chain = chain
        self._signer = signer
        self._sender = format_address(signer.account)
        self._file = file
        self._timeout = timeout
        self._released = set(released)
        self.on_progress: Callable[[int], None] = lambda rows_done: None
        self.on_held: Callable[[str], None] = lambda holder: None
        self._deadline = chain.deadline(timeout)
        self._journal = chain.journal
        self._lease = AsyncLease(chain, signer, lease_resource(file.run), SHORTEST_LEASE_MS)
        self._renewed_at = self._request_seconds = 0.0
        self._held_until_ms = 0
        self._has_compared = self._is_just_renewed = False
        self.rows = file.rows
        self.results: dict[str, RowResult] = {}
        self.has_rows_in_doubt = self._has_sent_rows = False
        self.takeover: FencedOut | None = None  # Another runner took over after the last row.

    async def pay(self, plan: Plan) -> None:
        """Pays the due rows. `plan` is what the user saw, and is recomputed under the lease."""
        try:
            await self._pay(plan)
        except BadInput as error:
            if self._has_sent_rows:
                raise StoppedHalfway(error) from error
            raise

    async def _pay(self, plan: Plan) -> None:
        await self._deadline.retry(self._timed_audit)
        await self._adopt_plan(plan)
        released = [
            each for each in plan.recorded.values() if each.instruction.id in self._released
        ]
        self._journal.append(decision_lines(self._journal, released, "replayed"))
        try:
            if plan.due or plan.corrected:
                await self._pay_under_lease()
        except OperationFailed as error:
            if error.code != Outcome.FEE_UNAFFORDABLE:
                raise
            self._park_the_rest(plan)
        finally:
            self._journal.save_indexes()

    async def _timed_audit(self) -> None:
        """Audits the node, and measures the time of a request to choose the lease's length.

        A slow result is measured again, since a long lease delays the next runner after a crash.
        """
        self._request_seconds = await self._seconds_to_audit()
        if self._fitting_ttl_ms() > SHORTEST_LEASE_MS:
            self._request_seconds = min(self._request_seconds, await self._seconds_to_audit())

    async def _seconds_to_audit(self) -> float:
        began = self._chain.runtime.now()
        await self._chain.audit()
        return self._chain.runtime.now() - began

    def _fitting_ttl_ms(self) -> int:
        return max(SHORTEST_LEASE_MS, round(1000 * REQUESTS_PER_LEASE * self._request_seconds))

    async def _pay_under_lease(self) -> None:
        ttl_ms = self._fitting_ttl_ms()
        try:
            while True:
                self._lease.ttl_ms = min(ttl_ms, LONGEST_LEASE_MS)
                await self._lease.acquire(self._deadline, self._wait_for)
                self._renewed_at = self._chain.runtime.now()
                try:
                    return await self._pay_what_is_due()
                except LeaseLapsed:  # The node was down, full or slow, and nobody took over.
                    ttl_ms *= 2
                if self._deadline.is_over:
                    raise NotKnownYet("The run's lease ended, and its time ran out.")
        finally:
            await self._release()

    async def _pay_what_is_due(self) -> None:
        # The new fencing token stops every earlier attempt, so a row not on the chain is unpaid.
        chain, sender, file = self._chain, self._sender, self._file
        plan = await compare(chain, sender, file, self._timeout, self._released, self._renew_if_due)
        if not self._has_compared:  # The first comparison does not count against the timeout.
            self._has_compared = True
            self._deadline.renew()
        await self._adopt_plan(plan)
        self._drop_corrected(plan)
        for at in range(0, len(plan.due), WINDOW):
            await self._deliver([self._payment(row, plan) for row in plan.due[at : at + WINDOW]])
            self._deadline.renew()

    async def _deliver(self, rows: Sequence[Instruction]) -> None:
        policy = Policy(
            Covers.NOTHING,  # A row that does not pay waits for a person, dead or not.
            queue_veto,
            Guard(self._guard),
            # A row expires with its lease, so that a late attempt fails without a fee.
            expires_ms=lambda: self._lease.expires_ms - 1,
            retries=_RETRIES,
        )
        delivery = Delivery(self._chain, rows, policy)
        try:
            trouble = await delivery.run(self._signer, self._deadline)
            while isinstance(trouble, _RenewalDue):
                await self._renew()
                trouble = await delivery.run(self._signer, self._deadline)
        finally:
            ended = self._park_and_count(delivery)
        vetoes = (each.trouble for each in ended if isinstance(each, InDoubt | Unsent))
        trouble = trouble or next(filter(None, vetoes), None)
        if trouble and not is_transient(trouble):
            raise trouble
        if len(ended) < len(rows):
            raise NotKnownYet(str(trouble or "The node stopped taking payments."))

    def _park_and_count(self, delivery: Delivery) -> list[Verdict]:
        """Parks each row that the loop has given up on, and returns all that it has ended."""
        ended, lines = delivery.final_verdicts(), []
        for verdict in ended:
            if isinstance(verdict, InDoubt | Unsent) and verdict.trouble:
                continue  # A veto, which stops the run.
            row, result = verdict.instruction, _result_of(verdict)
            if result.state == "parked" and not isinstance(verdict, Made | Accepted):
                lines.append(parked_line(row, Parked(verdict.reason)))
            self.results[row.key] = result
            self._released.discard(row.id)
        with suppress(BadInput):  # A rerun then tries those rows again.
            self._journal.append(lines)
        signed = {key_of(each.body) for each in delivery.signed()}
        self._has_sent_rows |= bool(signed)
        self.has_rows_in_doubt = not signed <= self.results.keys()
        self.on_progress(len(self.results))
        return ended

    def _guard(self, briefing: wire.Briefing) -> None:
        self._lease.check_held(briefing)
        is_just_renewed, self._is_just_renewed = self._is_just_renewed, False
        if self._lease.is_half_gone(briefing) and not is_just_renewed:
            raise _RenewalDue

    async def _renew_if_due(self) -> None:
        if self._chain.runtime.now() - self._renewed_at > self._lease.ttl_ms / 1000 / 3:
            await self._renew()

    async def _renew(self) -> None:
        await self._lease.renew(self._timeout)
        self._renewed_at, self._is_just_renewed = self._chain.runtime.now(), True

    async def _adopt_plan(self, plan: Plan) -> None:
        """Proves the plan's newest payment, and brings `results` and the journal up to date."""
        if paid := [effect for effect in plan.taken.values() if effect.state != "cancelled"]:
            newest = max(paid, key=lambda effect: effect.height)
            claims = claims_of(self._chain, self._sender, newest)
            await self._deadline.retry(lambda: prove(self._chain, claims))
        paid_now = {key: result for key, result in self.results.items() if result.is_new}
        self.rows = plan.rows
        self.results = {
            key: paid_now.get(key, result) for key, result in results_so_far(plan).items()
        }
        self.on_progress(len(self.results))
        taken = plan.recorded.keys() & plan.taken.keys()
        record_taken(self._journal, {plan.recorded[at].instruction: plan.taken[at] for at in taken})
        lines = []
        for row in (each for each in plan.rows if each.key in plan.parked):
            # A replay reads the file that a parked row names, so record the current path.
            entry, origin = plan.parked[row.key], origin_of(self._file, row)
            is_new = entry is not plan.recorded.get(row.key)
            if entry.parked and (is_new or entry.is_damaged or entry.instruction.origin != origin):
                lines.append(parked_line(replace(entry.instruction, origin=origin), entry.parked))
        if UNREADABLE in self._journal.unsettled():  # Any rows that the damage hid are now parked.
            lines.append(line_of(CHECKED, run_id(self._chain, self._sender, self._file.run)))
        self._journal.append(lines)

    def _drop_corrected(self, plan: Plan) -> None:
        parked = [row for row in plan.corrected if row.parked]
        decisions = decision_lines(self._journal, parked, "corrected")
        self._journal.append([*decisions, *closed_lines(plan.corrected)])

    def _payment(self, row: Row, plan: Plan) -> Instruction:
        fence = self._lease.fence if self._lease.token else None
        # It has just been compared with the ledger, but an earlier failure may have used a nonce.
        is_key_new = row.key not in plan.recorded
        return payment_of(self._chain, self._sender, self._file, row, fence, is_key_new)

    def _park_the_rest(self, plan: Plan) -> None:
        """Parks every remaining row, because the sender cannot even pay the lease's fee."""
        self._drop_corrected(plan)
        rest = [self._payment(row, plan) for row in self.rows if row.key not in self.results]
        self._journal.append([parked_line(row, Parked(Outcome.FEE_UNAFFORDABLE)) for row in rest])
        self.results |= {
            row.key: RowResult("parked", Outcome.FEE_UNAFFORDABLE.value) for row in rest
        }
        self.on_progress(len(self.results))

    def _wait_for(self, lease: wire.Lease) -> None:
        if lease.expires_ms != self._held_until_ms:  # The holder renewed, so it is making progress.
            self._held_until_ms = lease.expires_ms
            self._deadline.renew()
        self.on_held(lease.holder)

    async def _release(self) -> None:
        """Releases this runner's own lease. If that fails, the lease expires by itself."""
        if self._lease.token:
            try:
                await self._lease.release(RELEASE_SECONDS + 2 * self._request_seconds)
            except FencedOut as takeover:
                self.takeover = takeover
            except LullError:
                pass
