"""A key on a chain: it pays, cancels and holds leases."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Self

from msgspec import Struct

from chain import wire
from chain.address import format_address
from chain.keys import PrivateKey
from chain.transaction import Cancel, Fence, check_memo, check_text
from wallet.client import Client
from wallet.coins import Coins
from wallet.delivery.errand import Payment, payment_id
from wallet.delivery.lease import Lease, ttl_ms_of
from wallet.delivery.operations import perform
from wallet.delivery.outbox import Journal, Outbox
from wallet.delivery.report import report
from wallet.delivery.sender import WINDOW, Courier
from wallet.delivery.states import IN_DOUBT
from wallet.delivery.verdict import judge
from wallet.errors import BadInput, LullError, checking
from wallet.remote.patience import DEFAULT_TIMEOUT_SECONDS, Patience
from wallet.trust.receipts import Receipt


class Order(Struct, frozen=True):
    """One payment to make. Name a `key` of your own to make repeating it safe."""

    to: str
    amount: Coins
    memo: str = ""
    key: str | None = None
    fence: Fence | None = None


class Wallet:
    def __init__(self, client: Client, key: PrivateKey) -> None:
        self.client = client
        self.key = key
        self.address = format_address(key.public)

    @classmethod
    def open(cls, client: Client, name: str, password: str | Callable[[], str] = "") -> Self:
        """A key of the client's home or, on a dev chain, a dev account."""
        ask = password if callable(password) else lambda: password
        return cls(client, client.names.private_key(name, ask))

    @property
    def outbox(self) -> Outbox:
        return Outbox(self.client.home, self.client.genesis.chain_id)

    def balance(self) -> Decimal:
        return self.client.balance(self.address)

    def send(
        self,
        to: str,
        amount: Coins,
        *,
        memo: str = "",
        key: str | None = None,
        fence: Fence | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> Receipt:
        """Pays once, through lost replies, nonce races and restarts.

        Raises `NotPaid` only when that is certain, and `NotKnownYet` when it is not. After any
        other `LullError`, nothing was sent.
        """
        (result,) = self.send_batch(
            [Order(to, amount, memo, key, fence)], timeout=timeout, wait=wait
        )
        if isinstance(result, LullError):
            raise result
        return result

    def send_batch(
        self,
        orders: Sequence[Order],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> list[Receipt | LullError]:
        """For each order, what `send` would return or raise. One bad order stops all, unsent."""
        patience = self.client.patience(timeout)
        patience.retry(self.client.audit)
        payments = [prepare(self.client, self.key.public, order) for order in orders]
        if len({payment.key for payment in payments}) < len(payments):
            raise BadInput("Two orders have the same key, so only one of them could pay.")
        return self.deliver(payments, patience, wait)

    def deliver(
        self, payments: Sequence[Payment], patience: Patience, wait: bool = True
    ) -> list[Receipt | LullError]:
        journal = self.outbox.journal_of(payments)
        patience.retry(lambda: _resume(self.client, payments, journal))
        courier = Courier(self.client, self.key, journal, patience, wait=wait)
        try:
            for at in range(0, len(payments), WINDOW):
                courier.deliver(payments[at : at + WINDOW])
                if patience.is_over:
                    break
                patience.renew()
            trouble: Exception | None = courier.trouble
            if not trouble and (wait or any(each.state == "parked" for each in payments)):
                with patience.in_force():
                    judge(self.client, payments)
        except (LullError, OSError) as error:
            if not any(payment.attempts or payment.is_settled for payment in payments):
                raise
            trouble = error
        with suppress(OSError):  # What was sent is on record, and the caller must hear of it.
            self.outbox.file_away(payments, journal)
        return [report(self.client, payment, trouble, wait) for payment in payments]

    def cancel(self, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> wire.Effect:
        """Makes sure that a key never pays, unless it has. Read the answer's `state`."""
        with checking("The key"):
            body = Cancel(key)
        patience = self.client.patience(timeout)
        patience.retry(self.client.audit)
        while not (effects := patience.retry(lambda: self.client.api.effects(self.address, [key]))):
            perform(self.client, self.key, body, patience)
        patience.retry(self.client.audit)
        return effects[key]

    def lease(
        self,
        resource: str,
        ttl: float = 30,
        *,
        holder: str | None = None,
        wait: bool = True,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Lease:
        """Acquires a lease for `ttl` seconds, or raises `LeaseHeld`. Use it in a `with`."""
        lease = Lease(self.client, self.key, resource, ttl_ms_of(ttl), holder)
        patience = self.client.patience(timeout)
        patience.retry(self.client.audit)
        lease.acquire(patience, on_held=(lambda current: None) if wait else None)
        return lease


def prepare(client: Client, sender: bytes, order: Order) -> Payment:
    """Checks an order. It needs no private key, so a mistake shows before any password is asked."""
    to, amount = client.names.recipient(order.to), client.units(order.amount)
    key = client.timing.unique_name() if order.key is None else order.key
    with checking("The payment"):
        check_text("key", key)
        check_memo(order.memo)
    identity = payment_id(client.genesis.chain_id, sender, key)
    return Payment(identity, format_address(sender), key, to, amount, order.memo, order.fence)


def _resume(client: Client, payments: Sequence[Payment], journal: Journal) -> None:
    """An earlier call may have left attempts that are still on their way."""
    recorded = journal.payments()
    for payment in payments:
        if not (earlier := recorded.get(payment.id)):
            continue
        if (earlier.to, earlier.amount) != (payment.to, payment.amount):
            judge(client, [earlier])
            if not earlier.is_settled:
                other = f"{client.coins(earlier.amount):f} to {format_address(earlier.to)}"
                raise BadInput(
                    f"The key {payment.key} belongs to a payment of {other}, which is not known "
                    "yet. Use a new key."
                )
        payment.learn_attempts(earlier.attempts)
        if earlier.reason in IN_DOUBT and earlier.transfer() == payment.transfer():
            payment.reason = "reply_lost"
