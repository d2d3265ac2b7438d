"""The blocking wallet, and the lease that it holds."""

from typing import Self

from chain.keys import PrivateKey
from chain.transaction import Fence
from wallet.blocking import Blocking, blocking, blocking_each
from wallet.blocking.client import Client
from wallet.orders.lease import AsyncLease
from wallet.remote.blocking import drive
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS
from wallet.wallet import AsyncWallet, Password


class Lease(Blocking[AsyncLease]):
    """A lease on a named resource. A `with` block releases it at its end.

    No thread renews it, so call `keep` as you work. Pass `fence` to each payment made under it.
    """

    resource: str
    holder: str
    lease_id: str
    token: int
    fence: Fence

    def __init__(self, core: AsyncLease) -> None:
        super().__init__(core)
        self.resource, self.holder, self.fence = core.resource, core.holder, core.fence
        self.lease_id, self.token = core.lease_id, core.token

    def __enter__(self) -> Self:
        return self

    __exit__ = blocking(AsyncLease.__aexit__)
    keep = blocking(AsyncLease.keep)
    renew = blocking(AsyncLease.renew)
    release = blocking(AsyncLease.release)

    @property
    def expires_ms(self) -> int:
        """The time at which the lease ends, on the chain's clock."""
        return self.core.expires_ms


class Wallet(Blocking[AsyncWallet]):
    """A signing key that pays through a client, for blocking code. Threads may share it.

    `account` is the address of the account that the key signs for, by default the key's own.
    """

    client: Client
    address: str

    def __init__(self, client: Client, key: PrivateKey, account: str | None = None) -> None:
        super().__init__(AsyncWallet(client.core, key, account))
        self.client, self.address = client, self.core.address

    @classmethod
    def open(
        cls, client: Client, name: str, password: Password = "", account: str | None = None
    ) -> "Wallet":
        """Returns the wallet of a signing key in the client's home, or of a dev account.

        It pays from `account`, by default the one that the key's name stands for.
        """
        opened = drive(AsyncWallet.open(client.core, name, password, account))
        return cls(client, opened.key, opened.address)

    @property
    def key(self) -> PrivateKey:
        """The signing key."""
        return drive(self.core.unlock())

    balance = blocking(AsyncWallet.balance)
    history = blocking_each(AsyncWallet.history)
    send = blocking(AsyncWallet.send)
    send_batch = blocking(AsyncWallet.send_batch)
    send_all = blocking(AsyncWallet.send_all)
    split = blocking(AsyncWallet.split)
    hold = blocking(AsyncWallet.hold)
    settle = blocking(AsyncWallet.settle)
    refund = blocking(AsyncWallet.refund)
    return_expired = blocking(AsyncWallet.return_expired)
    sign = blocking(AsyncWallet.sign)
    approve = blocking(AsyncWallet.approve)
    set_signers = blocking(AsyncWallet.set_signers)
    sign_signers = blocking(AsyncWallet.sign_signers)
    sign_cancel = blocking(AsyncWallet.sign_cancel)
    check_can_send = blocking(AsyncWallet.check_can_send)
    payment = blocking(AsyncWallet.payment)
    cancel = blocking(AsyncWallet.cancel)
    renew_lease = blocking(AsyncWallet.renew_lease)
    release_lease = blocking(AsyncWallet.release_lease)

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
        acquiring = self.core.lease(resource, ttl, holder=holder, wait=wait, timeout=timeout)
        return Lease(drive(acquiring.acquire))
