"""Holding a lease: acquire it, keep it alive, and release it by its own handle."""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

from chain import wire
from chain.address import format_address
from chain.display import format_time
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import MAX_TTL_MS, Acquire, Fence, Release, Renew
from wallet.client import Client
from wallet.delivery.operations import perform
from wallet.errors import BadInput, FencedOut, LeaseHeld, LeaseLapsed, LullError, checking
from wallet.remote.patience import DEFAULT_TIMEOUT_SECONDS, Patience

POLL_SECONDS = 0.2


class Lease:
    """As a context manager, it is released at the end. No thread renews it: call `keep`."""

    lease_id: str
    token: int
    expires_ms: int

    def __init__(
        self, client: Client, key: PrivateKey, resource: str, ttl_ms: int, holder: str | None = None
    ) -> None:
        self._client = client
        self._key = key
        self._address = format_address(key.public)
        self.resource = resource
        self.holder = unique_holder(client) if holder is None else holder
        self._is_holder_unique = holder is None
        self.token = 0
        with checking("The lease"):
            self._acquire = Acquire(resource, self.holder, ttl_ms)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(LullError):  # A lease that cannot be released runs out by itself.
            self.release()

    @property
    def fence(self) -> Fence:
        return Fence(self.resource, self.token)

    def acquire(
        self, patience: Patience, on_held: Callable[[wire.Lease], None] | None = None
    ) -> None:
        """With `on_held`, waits for another holder. It waits by reading, which costs no fee.

        Taking a lapsed lease again raises `FencedOut` if anyone else has held it in between.
        """
        while True:
            with suppress(_Taken):
                receipt = perform(
                    self._client, self._key, self._acquire, patience, self._check_free
                )
                if receipt.token and receipt.time_ms is not None:
                    expires_ms = receipt.time_ms + self._acquire.ttl_ms
                    return self._hold(receipt.hash, receipt.token, expires_ms)
            if (current := patience.retry(self._read)) and current.live:
                if self._is_holder_unique and current.holder == self.holder:
                    return self._hold(current.lease_id, current.token, current.expires_ms)
                self._check_not_taken_over(current)
                if not on_held or patience.is_over:
                    raise LeaseHeld(f"{describe(current)}.")
                on_held(current)
            patience.pause(POLL_SECONDS)

    def keep(self, patience: Patience | None = None) -> wire.Status:
        """Checks that the lease is still held, and renews it once half of its time is gone."""
        status = self._client.same_chain_status()
        self._check_held()
        if self.expires_ms - status.time_ms < self._acquire.ttl_ms / 2:
            self.renew(patience)
        return status

    def renew(self, patience: Patience | None = None) -> None:
        body = Renew(self.resource, bytes.fromhex(self.lease_id), self._acquire.ttl_ms)
        self.expires_ms = self._change(body, patience) + body.ttl_ms

    def release(self, patience: Patience | None = None) -> None:
        body = Release(self.resource, bytes.fromhex(self.lease_id))
        self.expires_ms = self._change(body, patience)

    def _change(self, body: Renew | Release, patience: Patience | None) -> int:
        """Returns the time of its block."""
        patience = patience or self._client.patience(DEFAULT_TIMEOUT_SECONDS)
        receipt = perform(self._client, self._key, body, patience, self._check_held)
        if receipt.outcome != Outcome.OK or receipt.time_ms is None:
            self._check_not_taken_over(patience.retry(self._read))
            raise self._lapsed()
        return receipt.time_ms

    def _hold(self, lease_id: str, token: int, expires_ms: int) -> None:
        self.lease_id, self.token, self.expires_ms = lease_id, token, expires_ms

    def _read(self) -> wire.Lease | None:
        return self._client.api.lease(self._address, self.resource)

    def _check_free(self) -> None:
        self._check_not_taken_over(current := self._read())
        if current and current.live:
            raise _Taken

    def _check_held(self) -> None:
        self._check_not_taken_over(current := self._read())
        if not (current and current.live and current.lease_id == self.lease_id):
            raise self._lapsed()
        self.expires_ms = current.expires_ms

    def _check_not_taken_over(self, current: wire.Lease | None) -> None:
        if current and 0 < self.token < current.token and current.holder != self.holder:
            raise FencedOut(
                f"Fenced out: {current.holder} took over {self.resource} with token "
                f"{current.token}, and this worker's is {self.token}. It stops without retrying."
            )

    def _lapsed(self) -> LeaseLapsed:
        return LeaseLapsed(f"The lease on {self.resource} with token {self.token} has ended.")


class _Taken(Exception):
    pass


def unique_holder(client: Client) -> str:
    """Unique, or two workers could sign the same bytes and both believe that they hold it."""
    return f"{client.timing.process_name()}/{client.timing.unique_name()[-12:]}"


def ttl_ms_of(seconds: float) -> int:
    if not 0.001 <= seconds <= MAX_TTL_MS / 1000:
        raise BadInput("A lease lasts from a millisecond to 30 days.")
    return round(seconds * 1000)


def describe(lease: wire.Lease) -> str:
    verb = "is held by" if lease.live else "was last held by"
    until = format_time(lease.expires_ms)
    return f"{lease.resource} {verb} {lease.holder} with token {lease.token}, until {until}"
