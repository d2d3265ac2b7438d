"""Delivers payments: record, send, and after any doubt ask the ledger before anything else."""

from collections.abc import Sequence

from chain import wire
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import Transfer, sign_transaction
from wallet.client import Client
from wallet.delivery.errand import Payment
from wallet.delivery.lease import Lease
from wallet.delivery.operations import ATTEMPT_LIFETIME_MS
from wallet.delivery.outbox import Journal
from wallet.delivery.states import (
    ACCEPTED,
    IN_DOUBT,
    NO_ROOM,
    NONCE_RACE,
    REFUSED_FOR_GOOD,
    RETRY_LIMIT,
    TEMPORARY,
    reason_of,
)
from wallet.delivery.verdict import acknowledge, ask_ledger
from wallet.errors import LullError, Unreachable, is_passing
from wallet.remote.patience import Patience
from wallet.remote.transport import NoReply

WINDOW = wire.MAX_BATCH_TRANSACTIONS


class Courier:
    """With a `lease` it pays a run's rows: all fenced, and all dead when the lease ends."""

    def __init__(
        self,
        client: Client,
        key: PrivateKey,
        journal: Journal,
        patience: Patience,
        lease: Lease | None = None,
        wait: bool = True,
    ) -> None:
        self._client = client
        self._key = key
        self._journal = journal
        self._patience = patience
        self._lease = lease
        self._wait = wait
        self.trouble: LullError | None = None  # What last kept the node out of reach.

    def deliver(self, payments: Sequence[Payment]) -> None:
        """Until each of up to `WINDOW` payments is settled or parked, or patience runs out."""
        is_last_round = False
        while waiting := self._waiting(payments):
            try:
                with self._patience.in_force():
                    self._round(waiting, may_send=not is_last_round)
                self.trouble = None
            except LullError as error:
                if not is_passing(error) and error.code != "reverted":
                    raise
                self.trouble = error
            if is_last_round:
                return
            reasons = {payment.reason for payment in self._waiting(waiting)}
            if self.trouble or reasons & TEMPORARY:
                self._patience.back_off()
            elif reasons & (NONCE_RACE | IN_DOUBT):
                self._patience.pause()
            is_last_round = self._patience.is_over

    def _waiting(self, payments: Sequence[Payment]) -> list[Payment]:
        accepted = () if self._wait else ACCEPTED
        return [each for each in payments if each.state == "open" and each.reason not in accepted]

    def _round(self, payments: Sequence[Payment], may_send: bool) -> None:
        status = (
            self._lease.keep(self._patience) if self._lease else self._client.same_chain_status()
        )
        # Read before the look-ups. An attempt that arrives after them then has the nonce that its
        # successor will have, and only one of the two can be charged.
        account = self._client.api.account(payments[0].sender)
        is_any_on_its_way = self._look_up(payments)
        # A run has just compared its new rows with the ledger, under its lease.
        ask_ledger(self._client, [each for each in payments if each.reason or not self._lease])
        ready = []
        for payment in payments:
            if payment.state == "open" and payment.reason not in IN_DOUBT:
                if self._may_try(payment):
                    ready.append(payment)
                else:
                    payment.state = "parked"
        if may_send and not is_any_on_its_way:
            self._send(self._affordable(ready, int(account.balance)), account.next_nonce, status)

    def _look_up(self, payments: Sequence[Payment]) -> bool:
        """Hear of the attempts in doubt. True if one is still on its way, so wait for that."""
        for payment in payments:
            if payment.reason in IN_DOUBT:
                receipt = self._client.api.transaction(payment.attempts[-1].hash, self._long_poll)
                self._note(payment, reason_of(receipt) if receipt else "forgotten", receipt)
                if payment.reason in IN_DOUBT:
                    return True
        return False

    def _may_try(self, payment: Payment) -> bool:
        """A terminal cause, an unknown cause and exhausted retries all end in review."""
        if payment.reason in TEMPORARY:
            return payment.setbacks < RETRY_LIMIT
        return not payment.reason or payment.reason in NONCE_RACE

    def _affordable(self, payments: Sequence[Payment], balance: int) -> list[Payment]:
        """Parks what is sure to fail.

        Bytes that cannot pay their fee would stay alive until they expire. And a run that is short
        of funds must not spend what is left on the fees of its failures.
        """
        fee, affordable = self._client.genesis.fees[Transfer.kind], []
        for payment in payments:
            if balance < fee and self._wait:
                payment.state, payment.reason = "parked", Outcome.FEE_UNAFFORDABLE
            elif balance < fee + payment.amount and self._lease:
                payment.state, payment.reason = "parked", Outcome.INSUFFICIENT_FUNDS
            else:
                affordable.append(payment)
                balance -= fee + (payment.amount if balance >= fee + payment.amount else 0)
        return affordable

    def _send(self, payments: Sequence[Payment], first_nonce: int, status: wire.Status) -> None:
        if not payments:
            return
        chain_id = self._client.genesis.chain_id
        # A row expires with its lease, so that one which comes too late fails for free.
        expires_ms = (
            self._lease.expires_ms - 1 if self._lease else status.time_ms + ATTEMPT_LIFETIME_MS
        )
        for nonce, payment in enumerate(payments, first_nonce):
            signed = sign_transaction(self._key, chain_id, nonce, expires_ms, payment.transfer())
            payment.add_attempt(signed)
        self._journal.record(payments)
        try:
            raws = [payment.attempts[-1].raw for payment in payments]
            answers = self._client.api.submit(raws, self._long_poll)
        except NoReply:
            return
        except Unreachable:
            for payment in payments:
                payment.attempts[-1].copies -= 1
                self._note(payment, "unreachable")
            raise
        for payment, answer in zip(payments, answers, strict=True):
            hear(payment, answer)
            self._count_setback(payment)
        acknowledge(self._client, [each for each in payments if each.reason == Outcome.OK])

    def _note(self, payment: Payment, reason: str, receipt: wire.Receipt | None = None) -> None:
        payment.reason, payment.receipt = reason, receipt
        self._count_setback(payment)

    def _count_setback(self, payment: Payment) -> None:
        # A run waits as a whole for a node that is down or full, and parks no row for that.
        if payment.reason in TEMPORARY and not (self._lease and payment.reason in NO_ROOM):
            payment.setbacks += 1

    @property
    def _long_poll(self) -> float:
        return self._patience.long_poll if self._wait else 0


def hear(payment: Payment, answer: wire.Receipt | wire.Problem) -> None:
    """Takes in the node's answer to a payment's last attempt."""
    payment.reason = reason_of(answer)
    payment.receipt = answer if isinstance(answer, wire.Receipt) else None
    if isinstance(answer, wire.Problem) and answer.code in REFUSED_FOR_GOOD:
        payment.attempts[-1].copies -= 1
        payment.attempts[-1].refusals += 1
