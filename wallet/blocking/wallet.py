"""The blocking wallet, and the lease that it holds."""

from typing import Self

from chain.keys import PrivateKey
from wallet.blocking.client import Client
from wallet.blocking.twins import Blocking, blocking, twin_of
from wallet.orders.leases import AsyncLease
from wallet.remote.blocking import drive
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS
from wallet.wallet import AsyncWallet, Password


@twin_of(AsyncLease, without=("acquire",))
class Lease(Blocking[AsyncLease]):
    """A lease on a named resource. A `with` block releases it at its end.

    No thread renews it, so call `keep` as you work. Pass `fence` to each payment made under it.
    """

    resource: str
    holder: str
    lease_id: str
    token: int

    def __init__(self, core: AsyncLease) -> None:
        super().__init__(core)
        self.resource, self.holder = core.resource, core.holder
        self.lease_id, self.token = core.lease_id, core.token

    def __enter__(self) -> Self:
        return self

    __exit__ = blocking(AsyncLease.__aexit__)

    @property
    def expires_ms(self) -> int:
        """The time at which the lease ends, on the chain's clock."""
        return self.core.expires_ms


@twin_of(AsyncWallet, without=("unlock", "signer", "signer_of", "signer_to_sign"))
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
