"""Acquires, renews and releases leases, which are locks on the chain that expire."""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

from chain.address import format_address
from chain.api import wire
from chain.execution import token_of
from chain.outcome import Outcome
from chain.transaction import Acquire, Body, Fence, Release, Renew
from wallet.errors import (
    FencedOut,
    LeaseHeld,
    LeaseLapsed,
    LullError,
    checking,
)
from wallet.home.signer import Signer
from wallet.home.wording import lease_in_words
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS, Deadline
from wallet.send.instruction import instruction_for
from wallet.send.policy import Guard
from wallet.send.sending import deliver, delivery_of
from wallet.trust.bound_chain import BoundChain

POLL_SECONDS = 0.2


class AsyncLease:
    """A lease on a named resource. An `async with` block releases it at its end.

    Nothing renews it, so call `keep` as you work. If its task is cancelled, it tries to release
    itself on asyncio, and on Trio is left to run out.
    """

    def __init__(
        self,
        chain: BoundChain,
        signer: Signer,
        resource: str,
        ttl_ms: int,
        holder: str | None = None,
    ) -> None:
        self._chain = chain
        self._signer = signer
        self._is_holder_unique = holder is None
        self._seen: wire.Lease | None = None
        self._tokens: dict[str, int] = {}  # Of each acquire that it signed. No proof has a token.
        self.resource = resource
        runtime = chain.runtime  # Unique, or two workers could both believe that they hold it.
        self.holder = (
            f"{runtime.process_name()}/{runtime.unique_name()[-12:]}" if holder is None else holder
        )
        self.ttl_ms = ttl_ms
        self.lease_id, self.token, self.expires_ms = "", 0, 0
        with checking("The lease"):
            Acquire(resource, self.holder, ttl_ms)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        is_hurried = kind and not issubclass(kind, Exception)  # Cancelled, or interrupted.
        with suppress(LullError):  # A lease that cannot be released runs out by itself.
            await self.release(0 if is_hurried else DEFAULT_TIMEOUT_SECONDS)

    @property
    def fence(self) -> Fence:
        """The fence to pass to a payment, which then pays only while this lease is live."""
        return Fence(self.resource, self.token)

    async def acquire(
        self, deadline: Deadline, on_held: Callable[[wire.Lease], None] | None = None
    ) -> None:
        """Acquires the lease. If it is taken, raises `LeaseHeld`, or waits if given `on_held`.

        Waiting only reads, which costs no fee. Acquiring a lapsed lease again raises `FencedOut` if
        anyone else has held it in between.
        """
        while True:
            try:
                body = Acquire(self.resource, self.holder, self.ttl_ms)
                receipt = await self._perform(body, deadline, self._check_free)
                if receipt.outcome == Outcome.OK and receipt.time_ms is not None:
                    return self._hold(receipt.hash, receipt.time_ms + body.ttl_ms)
            except LeaseHeld:
                seen = self._seen
                if seen and self._is_holder_unique and seen.lease_id in self._tokens:
                    return self._hold(seen.lease_id, seen.expires_ms)
                if not (seen and on_held) or deadline.is_over:
                    raise
                on_held(seen)
                await self._chain.runtime.sleep(deadline.jittered(POLL_SECONDS))

    async def keep(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Renews it once half its time is gone. Raises `LeaseLapsed` or `FencedOut` if lost."""
        deadline = self._chain.deadline(timeout)
        self.check_held(briefing := await deadline.retry(self._briefing))
        if self.is_half_gone(briefing):
            await self.renew(deadline.left)

    async def renew(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Makes the lease last its whole `ttl` from now."""
        body = Renew(self.resource, bytes.fromhex(self.lease_id), self.ttl_ms)
        self.expires_ms = await self._change(body, timeout) + body.ttl_ms

    async def release(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Ends the lease now, so that another worker can take it."""
        body = Release(self.resource, bytes.fromhex(self.lease_id))
        self.expires_ms = await self._change(body, timeout)

    def check_held(self, briefing: wire.Briefing) -> None:
        """Raises `LeaseLapsed` or `FencedOut` unless the briefing shows this lease as live."""
        current = self._current_lease(briefing)
        if not (current and current.live and current.lease_id == self.lease_id):
            raise self._lapsed()
        self.expires_ms = current.expires_ms

    def is_half_gone(self, briefing: wire.Briefing) -> bool:
        """Returns whether less than half of its time is left."""
        return self.expires_ms - briefing.time_ms < self.ttl_ms / 2

    async def _change(self, body: Renew | Release, timeout: float) -> int:
        """Sends a renew or a release, and returns the time of its block."""
        deadline = self._chain.deadline(timeout)
        receipt = await self._perform(body, deadline, self.check_held)
        if receipt.outcome != Outcome.OK or receipt.time_ms is None:
            self._current_lease(await deadline.retry(self._briefing))
            raise self._lapsed()
        return receipt.time_ms

    async def _perform(
        self, body: Body, deadline: Deadline, check: Callable[[wire.Briefing], None]
    ) -> wire.Receipt:
        operation = instruction_for(self._chain.id, self._signer.account, body)
        delivery = delivery_of(self._chain, [operation], guard=Guard(check))
        try:
            return (await deliver(delivery, self._signer, deadline)).receipt
        finally:
            if isinstance(body, Acquire):
                self._tokens |= {each.hash.hex(): token_of(each) for each in delivery.signed()}

    def _hold(self, lease_id: str, expires_ms: int) -> None:
        self.lease_id, self.token, self.expires_ms = lease_id, self._tokens[lease_id], expires_ms

    async def _briefing(self) -> wire.Briefing:
        address = format_address(self._signer.account)
        return await self._chain.briefing(address, resources=[self.resource])

    def _check_free(self, briefing: wire.Briefing) -> None:
        if (current := self._current_lease(briefing)) and current.live:
            raise LeaseHeld(f"{lease_in_words(current)}.")

    def _current_lease(self, briefing: wire.Briefing) -> wire.Lease | None:
        """Returns the resource's newest lease. Raises `FencedOut` if another took over."""
        self._seen = current = briefing.leases.get(self.resource)
        if current and 0 < self.token < current.token and current.holder != self.holder:
            raise FencedOut(
                f"Fenced out: {current.holder} took over {self.resource} with token "
                f"{current.token}, and this worker's is {self.token}. It stops without retrying."
            )
        return current

    def _lapsed(self) -> LeaseLapsed:
        return LeaseLapsed(f"The lease on {self.resource} with token {self.token} has ended.")
