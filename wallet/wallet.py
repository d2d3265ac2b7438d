"""The async wallet: one signing key that pays, cancels and holds leases."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import aclosing, suppress
from decimal import Decimal
from typing import Any, Self, TypeVar

from chain.address import format_address, parse_address
from chain.api import wire
from chain.api.described import shown_signers
from chain.identity import Identity
from chain.keys import PrivateKey
from chain.refunds import REFUND_PREFIX
from chain.text.display import counted
from chain.transaction import Fence, Release, Renew, Settle
from wallet.books.history import HistoryItem
from wallet.client import AsyncClient, parse_signed
from wallet.coins import Coins
from wallet.errors import BadInput, LullError, Unreachable, checking
from wallet.home.saved import parse_chain_id
from wallet.home.signer import Signer
from wallet.orders import by_key
from wallet.orders.leases import AsyncLease
from wallet.orders.refunds import prepare_refund, return_holds
from wallet.orders.signing import sign_offline, sign_online
from wallet.remote.deadline import DAY_SECONDS, DEFAULT_TIMEOUT_SECONDS, Deadline
from wallet.send.authority import not_a_signer, refusal_of, signers_in
from wallet.send.instruction import Instruction, instruction_for, is_safeguard
from wallet.send.loop import Delivery
from wallet.send.past import doubt_or
from wallet.send.policy import Guard
from wallet.send.preparing import (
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
    ttl_ms_of,
)
from wallet.send.reading import briefing_on
from wallet.send.results import holding_of, receipt_of
from wallet.send.sending import deliver, deliver_all, delivery_of, perform
from wallet.send.verdict import Success
from wallet.send.vetoes import check_account_may_pay, check_is_allowed
from wallet.signers import approvals
from wallet.signers.approvals import Keys
from wallet.signers.changes import (
    change_of,
    change_signers,
    prepare_change,
    sign_for_approval,
    unlocked,
)
from wallet.signers.offline import approve_offline
from wallet.trust.bound_chain import BoundChain, ChainReplaced
from wallet.trust.receipts import Holding, Receipt, parse_hash

Password = str | Callable[[], str]
T = TypeVar("T")


class AsyncWallet:
    """A signing key that pays through a client, for Trio or asyncio. Tasks may share it.

    `account` is the address of the account that the key signs for, by default the key's own.
    """

    def __init__(self, client: AsyncClient, key: PrivateKey, account: str | None = None) -> None:
        if not isinstance(key, PrivateKey):  # It may be a phrase, so the message leaves it out.
            raise BadInput("A wallet takes a `PrivateKey`, such as `keychain[0]`.")
        self.client = client
        self.key = key
        owner = None if account is None else parse_address(client.address_offline(account))
        self.public = owner or key.public
        self.address = format_address(self.public)
        self._signer = Signer(self.public, key)

    @classmethod
    async def open(
        cls, client: AsyncClient, name: str, password: Password = "", account: str | None = None
    ) -> Self:
        """Returns the wallet of a signing key in the client's home, or of a dev account.

        It pays from `account`, by default the one that the key's name stands for.
        """
        ask = password if callable(password) else lambda: password
        if name in client.keystore:
            account = client.keystore.address(name) if account is None else account
            current = await _key_in_force(client, name, account)
            key = await client.runtime.offload(lambda: client.keystore.unlock(current, ask()))
            return cls(client, key, account)
        return cls(client, (await client.chain()).names.private_key(name, ask), account)

    async def balance(self) -> Decimal:
        """Returns this account's final balance."""
        return await self.client.balance(self.address)

    def history(
        self, after: str | None = None, *, before: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[HistoryItem, None]:
        """Yields this account's final transactions, newest first, and at most `limit` of them.

        For the next page, give the last item's `cursor` as `before`. With a cursor as `after`, it
        yields the later ones, oldest first, where "0" means the start.
        """
        return self.client.history(self.address, after, before=before, limit=limit)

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
        """Pays `amount` coins to a name or an address, once, and returns the proved receipt.

        `key` is the effect key, or idempotency key. The chain lets each key pay once, so a call
        with the same key is always safe to repeat. With `wait=False`, this returns as soon as the
        node has accepted the payment.

        Raises `NotPaid` only when that is certain, and `NotKnownYet` when it is not. After any
        other `LullError`, nothing was sent. A call that is cancelled may still pay.
        """

        async def prepare(chain: BoundChain, deadline: Deadline) -> Instruction:
            return prepare_transfer(chain, self.public, Order(to, amount, memo, key, fence))

        return await self._pay(prepare, receipt_of, key, timeout, wait)

    async def send_batch(
        self,
        orders: Iterable[Order],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> list[Receipt | LullError]:
        """Pays many orders, and returns for each what `send` would return or raise.

        If any order cannot be signed, as for an unknown name, it raises `BadInput` and sends none.
        """
        orders = list_of(orders)

        async def pay(chain: BoundChain, deadline: Deadline) -> list[Receipt | LullError]:
            payments = [prepare_transfer(chain, self.public, order) for order in orders]
            await check_keys(chain, payments, deadline)
            signer = await self.signer(f"pay {len(payments):,} orders", deadline)
            results = await deliver_all(delivery_of(chain, payments, wait=wait), signer, deadline)
            general = [each for each in results if isinstance(each, LullError) and not each.key]
            if general and len(general) == len(results):
                raise general[0]  # It stopped them all, unsent.
            return [
                each if isinstance(each, LullError) else receipt_of(chain, each) for each in results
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
        """Empties the account: it pays the balance, less the fee. Otherwise it is like `send`.

        A repeat with the same `key` is the same payment, even if the balance has changed since.
        """

        async def prepare(chain: BoundChain, deadline: Deadline) -> Instruction:
            order = Order(to, 0, memo, key, fence)
            return await deadline.retry(lambda: prepare_all(chain, self.public, order))

        return await self._pay(prepare, receipt_of, key, timeout, wait)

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
        """Pays 2 to 16 recipients, all of them or none, for one fee. It raises as `send` does."""
        pairs = pairs_of(legs)

        async def prepare(chain: BoundChain, deadline: Deadline) -> Instruction:
            return prepare_split(chain, self.public, pairs, memo, key, fence)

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

        async def prepare(chain: BoundChain, deadline: Deadline) -> Instruction:
            return prepare_hold(chain, self.public, Order(to, amount, memo, key, fence), ttl)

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

        async def prepare(chain: BoundChain, deadline: Deadline) -> Instruction:
            return prepare_settle(chain, self.public, payer, key, amount)

        return await self._pay(prepare, receipt_of, key, timeout, wait)

    async def return_expired(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[Holding]:
        """Takes back the coins of every expired hold that this account placed, and returns those.

        It raises as `send` does, and is safe to repeat.
        """

        async def take_back(chain: BoundChain, deadline: Deadline) -> list[Holding]:
            if not (holds := await deadline.retry(self._expired_holds)):
                return []
            first = instruction_for(chain.id, self.public, Settle(self.public, holds[0].key, 0))
            signer = await self.signer(f"take back {counted(len(holds), 'hold')}", deadline, first)
            return await return_holds(chain, signer, holds, deadline)

        return await self._on_chain(take_back, timeout)

    async def refund(
        self,
        transaction_hash: str,
        amount: Coins | None = None,
        *,
        part: int = 1,
        memo: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Receipt:
        """Pays back `amount` of what a transaction brought this account, by default all the rest.

        The effect key follows from that transaction and `part`, so each part is paid once, from
        whatever machine. To refund more, give the next `part`. The parts can never add up to more
        than the payment. It raises as `send` does.
        """

        async def pay(chain: BoundChain, deadline: Deadline) -> Receipt:
            refund, guard = await prepare_refund(
                chain, self.public, transaction_hash, amount, part, memo, deadline
            )
            return receipt_of(chain, await self._deliver(chain, refund, deadline, guard=guard))

        return await self._on_chain(pay, timeout, [REFUND_PREFIX])

    async def sign(
        self,
        to: str,
        amount: Coins | None,
        *,
        nonce: int | None = None,
        memo: str = "",
        key: str | None = None,
        fence: Fence | None = None,
        expires_in: float = DAY_SECONDS,
        chain_id: str | None = None,
        decimals: int | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bytes:
        """Returns a signed transfer for `Client.submit`, and sends nothing.

        It uses the account's nonce: the next one, unless you give `nonce`. With `nonce`, `chain_id`
        and `decimals`, it needs no node. An `amount` of None means the balance, less the fee.

        If the account needs several approvals, the others add theirs with `approve`. The transfer
        then uses its effect key's nonce, so that several can wait for approval at once.
        """
        order = Order(to, 0 if amount is None else amount, memo, key, fence)
        expected = None if chain_id is None else parse_chain_id(chain_id)
        client = self.client
        if expected and nonce is not None and decimals is not None:
            journal, terms = (
                client.journal_of(expected.chain_id),
                (order, decimals, nonce, expires_in),
            )
            return await sign_offline(journal, client.keystore, self.unlock, self.public, *terms)

        async def sign(chain: BoundChain, deadline: Deadline) -> bytes:
            _check_is_the_given_chain(chain, expected, decimals)
            if amount is None:
                payment = await deadline.retry(lambda: prepare_all(chain, self.public, order))
            else:
                payment = prepare_transfer(chain, self.public, order)
            await check_keys(chain, [payment], deadline)
            signer = await self.signer_to_sign(chain, payment, deadline)
            now = await deadline.retry(lambda: briefing_on(chain, payment))
            check_is_allowed(chain, payment, now)
            return await sign_online(chain, signer, payment, now, expires_in, nonce)

        return await self._on_chain(sign, timeout)

    async def approve(
        self,
        signed: bytes,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        chain_id: str | None = None,
        decimals: int | None = None,
    ) -> bytes:
        """Returns signed bytes with this wallet's approval added, and sends nothing.

        It approves whatever it is given, so first read that with `Client.approvals`. Raises
        `NotAuthorized` if this key's approval would not count, or if the bytes would give an
        account to a replaced key.

        With `chain_id` and `decimals` it asks no node, so it cannot tell if that would count.
        """
        (transaction,), client = parse_signed([signed]), self.client
        expected = None if chain_id is None else parse_chain_id(chain_id)
        if expected and decimals is not None:
            journal = client.journal_of(expected.chain_id)
            return (await approve_offline(journal, client.keystore, self.unlock, transaction)).raw

        async def add(chain: BoundChain, deadline: Deadline) -> bytes:
            _check_is_the_given_chain(chain, expected, decimals)
            keys, replaced = self._approving_keys(chain, deadline)
            return (await approvals.approve(chain, transaction, keys, replaced, deadline)).raw

        return await self._on_chain(add, timeout)

    async def set_signers(
        self,
        signers: Iterable[str | PrivateKey],
        need: int | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> wire.Signers:
        """Makes 1 to 7 keys the account's only signers, of which `need` must approve a payment.

        The present signers must approve the change, and so must every new key. Give a new key as a
        `PrivateKey` to have it approve. If any approval is missing, this raises `NeedsApprovals`
        and sends nothing: use `sign_signers` then. After `NotKnownYet`, read `Client.signers`.

        Raises `NotAuthorized`, with the code `replaced_key`, for a key that has been replaced.
        """

        async def change(chain: BoundChain, deadline: Deadline) -> wire.Signers:
            held = self.keys_at_hand(chain, deadline)
            now = await deadline.retry(lambda: chain.briefing(self.address))
            body, keys = await prepare_change(
                chain, self.public, signers, need, held, now, deadline
            )
            await change_signers(chain, change_of(chain, self.public, body), keys, now, deadline)
            return shown_signers(body)

        return await self._on_chain(change, timeout)

    async def sign_signers(
        self,
        signers: Iterable[str | PrivateKey],
        need: int | None = None,
        *,
        expires_in: float = DAY_SECONDS,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bytes:
        """Returns the change that `set_signers` would send, for the other keys to `approve`."""

        async def sign(chain: BoundChain, deadline: Deadline) -> bytes:
            held = self.keys_at_hand(chain, deadline)
            now = await deadline.retry(lambda: chain.briefing(self.address))
            body, keys = await prepare_change(
                chain, self.public, signers, need, held, now, deadline
            )
            change = change_of(chain, self.public, body)
            return await sign_for_approval(chain, change, keys, now, expires_in)

        return await self._on_chain(sign, timeout)

    async def sign_cancel(self, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> bytes:
        """Returns what `cancel` would send, for the account's other signers to `approve`."""

        async def sign(chain: BoundChain, deadline: Deadline) -> bytes:
            cancel = by_key.cancel_of(chain, self.address, key)
            now = await deadline.retry(lambda: briefing_on(chain, cancel))
            keys = self.keys_at_hand(chain, deadline)
            return await sign_for_approval(chain, cancel, keys, now, DAY_SECONDS)

        return await self._on_chain(sign, timeout)

    async def check_can_send(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Raises `NotAuthorized` unless this wallet can pay from its account by itself."""
        await self._on_chain(self._choose_key, timeout)

    async def payment(
        self,
        key: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        to: str | None = None,
        amount: Coins | None = None,
    ) -> Receipt:
        """Returns the receipt of this account's payment under an effect key, and pays nothing.

        It raises `NotPaid` or `NotKnownYet`, as `send` does.
        """
        return await self.client.payment(self.address, key, timeout, to=to, amount=amount)

    async def cancel(self, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> wire.Effect:
        """Makes sure that an effect key never pays, from any machine, unless it already has.

        The `state` of the result is "cancelled", or else says what the key had done, as "paid".
        """

        async def cancel(chain: BoundChain, deadline: Deadline) -> wire.Effect:
            order = by_key.cancel_of(chain, self.address, key)
            signer = await self.signer(f"cancel {key}", deadline, order)
            return await by_key.cancel(chain, signer, order, deadline)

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
        """Acquires a lease for `ttl` seconds, or raises `LeaseHeld`. Use it in `async with`."""

        async def acquire(chain: BoundChain, deadline: Deadline) -> AsyncLease:
            signer = await self.signer(f"acquire {resource}", deadline)
            lease = AsyncLease(chain, signer, resource, ttl_ms_of(ttl), holder)
            await lease.acquire(deadline, on_held=(lambda current: None) if wait else None)
            return lease

        return Acquiring(self._on_chain(acquire, timeout))

    async def renew_lease(
        self,
        resource: str,
        lease_id: str,
        ttl: float = 30,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> wire.Receipt:
        """Renews a lease that another process acquired, by its id. Raises `OperationFailed`."""
        with checking("The lease"):
            body = Renew(resource, parse_hash(lease_id), ttl_ms_of(ttl))
        return await self._change_lease(body, timeout)

    async def release_lease(
        self, resource: str, lease_id: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> wire.Receipt:
        """Ends a lease that another process acquired, by its id. Raises `OperationFailed`."""
        with checking("The lease"):
            body = Release(resource, parse_hash(lease_id))
        return await self._change_lease(body, timeout)

    # `InteractiveWallet` overrides what follows, to find keys and ask for their passwords.

    async def unlock(self, purpose: str = "", deadline: Deadline | None = None) -> PrivateKey:
        """Returns the signing key, which is about to be used for `purpose`."""
        return self.key

    async def signer(
        self, purpose: str = "", deadline: Deadline | None = None, first: Instruction | None = None
    ) -> Signer:
        """Returns the account and its signing key, which is about to be used for `purpose`.

        `first` is the first instruction that it will send, if that is known.
        """
        return self._signer

    async def signer_of(self, delivery: Delivery, deadline: Deadline) -> Signer:
        """Returns the signer of a single payment that has passed its checks."""
        return self._signer

    async def signer_to_sign(
        self, chain: BoundChain, payment: Instruction, deadline: Deadline
    ) -> Signer:
        """Returns the signer of a payment that goes into a file, where others may approve it."""
        return self._signer

    def keys_at_hand(self, chain: BoundChain, deadline: Deadline) -> Keys:
        """Returns every key that this wallet can sign with."""
        return unlocked([self.key])

    def _approving_keys(self, chain: BoundChain, deadline: Deadline) -> tuple[Keys, set[bytes]]:
        """Returns the keys that `approve` may use, and which of them a rotation has replaced."""
        return unlocked([self.key]), set()

    async def _connect(self, deadline: Deadline) -> BoundChain:
        return self.client.known_chain or await deadline.retry(self.client.chain)

    async def _choose_key(
        self,
        chain: BoundChain,
        deadline: Deadline,
        instruction: Instruction | None = None,
        is_alone: bool = True,
    ) -> bytes:
        """Returns a key at hand that may sign for the account now. Raises `NotAuthorized`."""
        now = await deadline.retry(lambda: chain.api.briefing(self.address))
        chain.check_id(now.chain_id)
        body = instruction.body if instruction else None
        if not (body and is_safeguard(body)):
            check_account_may_pay(chain, self.address, now)
        signers = signers_in(now, self.public)
        if not (ours := [key for key in self.keys_at_hand(chain, deadline) if key in signers.keys]):
            raise not_a_signer(chain, self.public, signers)
        if is_alone and (refusal := refusal_of(chain, self.public, signers, ours[:1], body)):
            raise refusal
        return ours[0]

    async def _expired_holds(self) -> list[Holding]:
        expired = {}
        async with aclosing(self.client.holds(self.address)) as holds:
            async for hold in holds:  # Its own come first, in the order of their ends.
                if hold.payer != self.address or hold.state != "expired":
                    break
                expired[hold.key] = hold
        return [*expired.values()]

    async def _change_lease(self, body: Renew | Release, timeout: float) -> wire.Receipt:
        async def change(chain: BoundChain, deadline: Deadline) -> wire.Receipt:
            operation = instruction_for(chain.id, self.public, body)
            return await perform(chain, await self.signer("", deadline), operation, deadline)

        return await self._on_chain(change, timeout)

    def _pay(
        self,
        prepare: Callable[[BoundChain, Deadline], Awaitable[Instruction]],
        result: Callable[[BoundChain, Success], T],
        key: str | None,
        timeout: float,
        wait: bool,
    ) -> Awaitable[T]:
        async def pay(chain: BoundChain, deadline: Deadline) -> T:
            payment = await prepare(chain, deadline)
            return result(chain, await self._deliver(chain, payment, deadline, wait))

        return self._on_chain(pay, timeout, [key])

    async def _deliver(
        self,
        chain: BoundChain,
        payment: Instruction,
        deadline: Deadline,
        wait: bool = True,
        guard: Guard | None = None,
    ) -> Success:
        await check_keys(chain, [payment], deadline)
        delivery = delivery_of(chain, [payment], wait=wait, guard=guard)
        return await deliver(delivery, await self.signer_of(delivery, deadline), deadline)

    async def _on_chain(
        self,
        work: Callable[[BoundChain, Deadline], Awaitable[T]],
        timeout: float,
        keys: Iterable[str | None] = (),
    ) -> T:
        """Runs `work`. It starts again if another chain appears and the pins allow that."""
        client = self.client
        deadline = Deadline(client.runtime, timeout)
        try:
            began = await self._connect(deadline)
            try:
                return await work(began, deadline)
            except ChainReplaced:
                if began.genesis.dev and not (await deadline.retry(client.status)).dev:
                    raise  # What was meant as a test must not move real coins.
                await client.connect(deadline.left)
            return await work(await client.chain(), deadline)
        except LullError as error:
            raise doubt_or(error, client.journals(), self.address, keys) from None


def _check_is_the_given_chain(
    chain: BoundChain, given: Identity | None, decimals: int | None
) -> None:
    if (given and not chain.has_identity(given)) or decimals not in (None, chain.genesis.decimals):
        raise BadInput("The node's chain has another id or other decimals than those given.")


async def _key_in_force(client: AsyncClient, name: str, account: str) -> str:
    """Returns `name`, unless its rotation is unfinished or undone and an older key must sign."""
    if older := client.keystore.replaced_by(name):
        with suppress(Unreachable):
            keys = (await client.signers(account)).keys
            signers = (at for at in (name, *older) if client.keystore.key_address(at) in keys)
            return next(signers, name)
    return name


class Acquiring:
    """What `AsyncWallet.lease` returns. It gives the lease when it is awaited or entered."""

    def __init__(self, acquire: Coroutine[Any, Any, AsyncLease]) -> None:
        self.acquire = acquire

    def __await__(self) -> Generator[Any, None, AsyncLease]:
        return self.acquire.__await__()

    async def __aenter__(self) -> AsyncLease:
        self._lease = await self.acquire
        return self._lease

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        await self._lease.__aexit__(kind)
