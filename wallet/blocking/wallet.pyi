# Written by `make stubs`. Edit the module beside it, or the async class.

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Self

from chain.api import wire
from chain.keys import PrivateKey
from chain.transaction import Fence
from wallet.blocking.client import Client
from wallet.blocking.twins import Blocking
from wallet.books.history import HistoryItem
from wallet.coins import Coins
from wallet.errors import LullError
from wallet.orders.leases import AsyncLease
from wallet.remote.deadline import DAY_SECONDS, DEFAULT_TIMEOUT_SECONDS
from wallet.send.preparing import Legs, Order
from wallet.trust.receipts import Holding, Receipt
from wallet.wallet import AsyncWallet, Password

class Lease(Blocking[AsyncLease]):
    """A lease on a named resource. A `with` block releases it at its end.

    No thread renews it, so call `keep` as you work. Pass `fence` to each payment made under it.
    """

    resource: str
    holder: str
    lease_id: str
    token: int
    def __init__(self, core: AsyncLease) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None: ...
    @property
    def expires_ms(self) -> int:
        """The time at which the lease ends, on the chain's clock."""
    @property
    def fence(self) -> Fence:
        """The fence to pass to a payment, which then pays only while this lease is live."""
    def keep(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Renews it once half its time is gone. Raises `LeaseLapsed` or `FencedOut` if lost."""
    def renew(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Makes the lease last its whole `ttl` from now."""
    def release(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Ends the lease now, so that another worker can take it."""

class Wallet(Blocking[AsyncWallet]):
    """A signing key that pays through a client, for blocking code. Threads may share it.

    `account` is the address of the account that the key signs for, by default the key's own.
    """

    client: Client
    address: str
    def __init__(self, client: Client, key: PrivateKey, account: str | None = None) -> None: ...
    @classmethod
    def open(
        cls, client: Client, name: str, password: Password = "", account: str | None = None
    ) -> Wallet:
        """Returns the wallet of a signing key in the client's home, or of a dev account.

        It pays from `account`, by default the one that the key's name stands for.
        """
    @property
    def key(self) -> PrivateKey:
        """The signing key."""
    def lease(
        self,
        resource: str,
        ttl: float = 30,
        *,
        holder: str | None = None,
        wait: bool = True,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Lease:
        """Acquires a lease for `ttl` seconds, or raises `LeaseHeld`. Use it in a `with` block."""
    def balance(self) -> Decimal:
        """Returns this account's final balance."""
    def history(
        self, after: str | None = None, *, before: str | None = None, limit: int | None = None
    ) -> Iterator[HistoryItem]:
        """Yields this account's final transactions, newest first, and at most `limit` of them.

        For the next page, give the last item's `cursor` as `before`. With a cursor as `after`, it
        yields the later ones, oldest first, where "0" means the start.
        """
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
        """Pays `amount` coins to a name or an address, once, and returns the proved receipt.

        `key` is the effect key, or idempotency key. The chain lets each key pay once, so a call
        with the same key is always safe to repeat. With `wait=False`, this returns as soon as the
        node has accepted the payment.

        Raises `NotPaid` only when that is certain, and `NotKnownYet` when it is not. After any
        other `LullError`, nothing was sent. A call that is cancelled may still pay.
        """
    def send_batch(
        self,
        orders: Iterable[Order],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> list[Receipt | LullError]:
        """Pays many orders, and returns for each what `send` would return or raise.

        If any order cannot be signed, as for an unknown name, it raises `BadInput` and sends none.
        """
    def send_all(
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
    def split(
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
    def hold(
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
    def settle(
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
    def return_expired(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[Holding]:
        """Takes back the coins of every expired hold that this account placed, and returns those.

        It raises as `send` does, and is safe to repeat.
        """
    def refund(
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
    def sign(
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
    def approve(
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
    def set_signers(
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
    def sign_signers(
        self,
        signers: Iterable[str | PrivateKey],
        need: int | None = None,
        *,
        expires_in: float = DAY_SECONDS,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bytes:
        """Returns the change that `set_signers` would send, for the other keys to `approve`."""
    def sign_cancel(self, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> bytes:
        """Returns what `cancel` would send, for the account's other signers to `approve`."""
    def check_can_send(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Raises `NotAuthorized` unless this wallet can pay from its account by itself."""
    def payment(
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
    def cancel(self, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> wire.Effect:
        """Makes sure that an effect key never pays, from any machine, unless it already has.

        The `state` of the result is "cancelled", or else says what the key had done, as "paid".
        """
    def renew_lease(
        self,
        resource: str,
        lease_id: str,
        ttl: float = 30,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> wire.Receipt:
        """Renews a lease that another process acquired, by its id. Raises `OperationFailed`."""
    def release_lease(
        self, resource: str, lease_id: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> wire.Receipt:
        """Ends a lease that another process acquired, by its id. Raises `OperationFailed`."""
