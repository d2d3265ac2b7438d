"""A key on a chain: it pays, cancels and holds leases."""

from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Sequence,
)
from decimal import Decimal
from typing import Any, Self, TypeVar

from chain import wire
from chain.address import format_address
from chain.keys import PrivateKey
from chain.refunds import REFUND_PREFIX
from chain.transaction import Fence
from wallet.books.history import HistoryItem
from wallet.client import AsyncClient, Client
from wallet.coins import Coins
from wallet.delivery.deliver import deliver, deliver_all
from wallet.delivery.past import doubting
from wallet.delivery.payment import Payment
from wallet.errors import LullError
from wallet.orders import by_key
from wallet.orders.lease import AsyncLease, Lease, ttl_ms_of
from wallet.orders.preparing import (
    Legs,
    Order,
    check_keys,
    list_of,
    pairs_of,
    prepare_all,
    prepare_hold,
    prepare_settle,
    prepare_split,
    prepare_transfer,
)
from wallet.orders.refunds import prepare_refund
from wallet.orders.results import holding_of, receipt_of
from wallet.remote.blocking import Blocking, blocking, blocking_each, drive
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS, Deadline
from wallet.trust.bound_chain import BoundChain, ChainReplaced
from wallet.trust.receipts import Holding, Receipt, parse_hash

Password = str | Callable[[], str]
T = TypeVar("T")


class AsyncWallet:
    """For Trio or asyncio. A loop's wallets for one key and home share their requests."""

    def __init__(self, client: AsyncClient, key: PrivateKey) -> None:
        self.client = client
        self.key = key
        self.address = format_address(key.public)

    @classmethod
    async def open(cls, client: AsyncClient, name: str, password: Password = "") -> Self:
        """A key of the client's home or, on a dev chain, a dev account."""
        ask = password if callable(password) else lambda: password
        if name in client.keystore:
            key = await client.runtime.offload(lambda: client.keystore.unlock(name, ask()))
            return cls(client, key)
        return cls(client, (await client.chain()).names.private_key(name, ask))

    async def balance(self) -> Decimal:
        return await self.client.balance(self.address)

    def history(self, after: str | None = None) -> AsyncGenerator[HistoryItem, None]:
        """Newest first or, from the cursor `after`, oldest first. "0" is the start."""
        return self.client.history(self.address, after)

    async def send(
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
        """Pays once, through lost replies and restarts.

        Raises `NotPaid` only when that is certain, and `NotKnownYet` when it is not. After any
        other `LullError`, nothing was sent. If it is cancelled, it may still pay: whatever was
        signed is on record, and sending the same `key` again settles it.
        """

        def prepare(chain: BoundChain) -> Payment:
            return prepare_transfer(chain, self.key.public, Order(to, amount, memo, key, fence))

        return await self._pay(prepare, receipt_of, key, timeout, wait)

    async def send_batch(
        self,
        orders: Iterable[Order],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> list[Receipt | LullError]:
        """For each order, what `send` would return or raise. One bad order stops all, unsent."""
        orders = list_of(orders)

        async def pay(chain: BoundChain, deadline: Deadline) -> list[Receipt | LullError]:
            payments = [prepare_transfer(chain, self.key.public, order) for order in orders]
            await check_keys(chain, payments, deadline)
            failures = await deliver_all(chain, self.key, payments, deadline, wait)
            if len({*failures}) == 1 and (general := failures[0]) and not general.key:
                raise general  # It stopped them all, unsent.
            return [
                failure or receipt_of(chain, payment)
                for payment, failure in zip(payments, failures, strict=True)
            ]

        return await self._on_chain(pay, timeout, [order.key for order in orders])

    async def send_all(
        self,
        to: str,
        *,
        memo: str = "",
        key: str | None = None,
        fence: Fence | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> Receipt:
        """Pays all that the fee leaves. Repeated with its `key`, it is the same payment."""

        async def pay(chain: BoundChain, deadline: Deadline) -> Receipt:
            order = Order(to, 0, memo, key, fence)
            payment = await deadline.retry(lambda: prepare_all(chain, self.key.public, order))
            await check_keys(chain, [payment], deadline)
            await deliver(chain, self.key, payment, deadline, wait)
            return receipt_of(chain, payment)

        return await self._on_chain(pay, timeout, [key])

    async def split(
        self,
        legs: Legs,
        *,
        memo: str = "",
        key: str | None = None,
        fence: Fence | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> Receipt:
        """Pays 2 to 16 recipients their amounts, all or none, for one fee. Otherwise as `send`."""
        pairs = pairs_of(legs)

        def prepare(chain: BoundChain) -> Payment:
            return prepare_split(chain, self.key.public, pairs, memo, key, fence)

        return await self._pay(prepare, receipt_of, key, timeout, wait)

    async def hold(
        self,
        to: str,
        amount: Coins,
        *,
        ttl: float,
        key: str,
        memo: str = "",
        fence: Fence | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> Holding:
        """Sets an amount aside, from which `to` may take for `ttl` seconds. Raises as `send` does.

        A repeat places nothing, and the hold may have ended by then: read its `state`.
        """

        def prepare(chain: BoundChain) -> Payment:
            return prepare_hold(chain, self.key.public, Order(to, amount, memo, key, fence), ttl)

        return await self._pay(prepare, holding_of, key, timeout, wait)

    async def settle(
        self,
        payer: str,
        key: str,
        amount: Coins,
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> Receipt:
        """Ends a hold: `amount` goes to its payee, and the rest back to its payer.

        It returns only if the hold is settled for just that amount, and raises as `send` does.
        """

        def prepare(chain: BoundChain) -> Payment:
            return prepare_settle(chain, self.key.public, payer, key, amount)

        return await self._pay(prepare, receipt_of, key, timeout, wait)

    async def refund(
        self,
        transaction_hash: str,
        amount: Coins | None = None,
        *,
        memo: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Receipt:
        """Pays back what a transaction brought this account, or a part of that. Raises as `send`.

        Each payment is refunded once, from whatever machine and however often this is called.
        """
        wanted = parse_hash(transaction_hash).hex()
        deadline = Deadline(self.client.runtime, timeout)
        with doubting(self.client.home, self.client.runtime, self.address, [REFUND_PREFIX]):
            chain = await deadline.retry(self.client.chain)
            refund = await prepare_refund(chain, self.key.public, wanted, amount, memo, deadline)
        await deliver(chain, self.key, refund, deadline)
        return receipt_of(chain, refund)

    async def payment(
        self,
        key: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        to: str | None = None,
        amount: Coins | None = None,
    ) -> Receipt:
        """Asks how a key stands, and pays nothing. See the client's `payment`."""
        return await self.client.payment(self.address, key, timeout, to=to, amount=amount)

    async def cancel(self, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> wire.Effect:
        """Makes sure that a key never pays, unless it has. Read the answer's `state`."""

        async def cancel(chain: BoundChain, deadline: Deadline) -> wire.Effect:
            return await by_key.cancel(chain, self.key, self.address, key, deadline)

        return await self._on_chain(cancel, timeout)

    def lease(
        self,
        resource: str,
        ttl: float = 30,
        *,
        holder: str | None = None,
        wait: bool = True,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> "Acquiring":
        """A lease for `ttl` seconds, or `LeaseHeld`. Await it, or use it in an `async with`."""

        async def acquire(chain: BoundChain, deadline: Deadline) -> AsyncLease:
            lease = AsyncLease(chain, self.key, resource, ttl_ms_of(ttl), holder)
            await lease.acquire(deadline, on_held=(lambda current: None) if wait else None)
            return lease

        return Acquiring(self._on_chain(acquire, timeout))

    async def _pay(
        self,
        prepare: Callable[[BoundChain], Payment],
        result: Callable[[BoundChain, Payment], T],
        key: str | None,
        timeout: float,
        wait: bool,
    ) -> T:
        async def pay(chain: BoundChain, deadline: Deadline) -> T:
            await check_keys(chain, [payment := prepare(chain)], deadline)
            await deliver(chain, self.key, payment, deadline, wait)
            return result(chain, payment)

        return await self._on_chain(pay, timeout, [key])

    async def _on_chain(
        self,
        work: Callable[[BoundChain, Deadline], Awaitable[T]],
        timeout: float,
        keys: Sequence[str | None] = (),
    ) -> T:
        """Work that meets another chain before it has signed begins again, if the pins allow."""
        client = self.client
        deadline = Deadline(client.runtime, timeout)
        with doubting(client.home, client.runtime, self.address, keys):
            began = client.known_chain or await deadline.retry(client.chain)
            try:
                return await work(began, deadline)
            except ChainReplaced:
                if began.genesis.dev and not (await deadline.retry(client.status)).dev:
                    raise  # What was meant as a test must not move real coins.
                await deadline.retry(client.connect)
            return await work(await client.chain(), deadline)


class Acquiring:
    """A lease on its way."""

    def __init__(self, acquire: Coroutine[Any, Any, AsyncLease]) -> None:
        self.acquire = acquire

    def __await__(self) -> Generator[Any, None, AsyncLease]:
        return self.acquire.__await__()

    async def __aenter__(self) -> AsyncLease:
        self._lease = await self.acquire
        return self._lease

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        await self._lease.__aexit__(kind)


class Wallet(Blocking[AsyncWallet]):
    """`AsyncWallet` for blocking code. A process's wallets for one key share their requests."""

    balance = blocking(AsyncWallet.balance)
    history = blocking_each(AsyncWallet.history)
    send = blocking(AsyncWallet.send)
    send_batch = blocking(AsyncWallet.send_batch)
    send_all = blocking(AsyncWallet.send_all)
    split = blocking(AsyncWallet.split)
    hold = blocking(AsyncWallet.hold)
    settle = blocking(AsyncWallet.settle)
    refund = blocking(AsyncWallet.refund)
    payment = blocking(AsyncWallet.payment)
    cancel = blocking(AsyncWallet.cancel)

    def __init__(self, client: Client, key: PrivateKey) -> None:
        super().__init__(AsyncWallet(client.core, key))
        self.client, self.key, self.address = client, key, self.core.address

    @classmethod
    def open(cls, client: Client, name: str, password: Password = "") -> Self:
        """A key of the client's home or, on a dev chain, a dev account."""
        return cls(client, drive(AsyncWallet.open(client.core, name, password)).key)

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
        acquiring = self.core.lease(resource, ttl, holder=holder, wait=wait, timeout=timeout)
        return Lease(drive(acquiring.acquire))
