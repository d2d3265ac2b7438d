"""The controls of a dev chain."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from chain import wire
from wallet.coins import Coins
from wallet.remote.api import AsyncApi
from wallet.remote.blocking import Blocking, blocking
from wallet.trust.bound_chain import BoundChain


class AsyncDevControls:
    """Each raises `Refused` unless the chain is a dev chain."""

    def __init__(self, api: AsyncApi, chain: Callable[[], Awaitable[BoundChain]]) -> None:
        self._control = api.dev
        self._chain = chain

    async def pause(self) -> wire.Status:
        """Stop rounds and heartbeats. The door stays open."""
        return await self._control(wire.Status, "pause")

    async def resume(self) -> wire.Status:
        return await self._control(wire.Status, "resume")

    async def step(self, count: int = 1) -> wire.Status:
        """While paused, run exactly so many rounds."""
        return await self._control(wire.Status, "step", count=count)

    async def reorg(self) -> wire.Reorg:
        """Replace the two blocks that are not final with empty ones, and forget what they held."""
        return await self._control(wire.Reorg, "reorg")

    async def time(self, seconds: float | timedelta) -> wire.Status:
        """Move the chain's clock forward."""
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        return await self._control(wire.Status, "time", seconds=seconds)

    async def faucet(self, to: str, amount: Coins) -> wire.Receipt:
        chain = await self._chain()
        address, units = chain.names.address(to), chain.units(amount)
        return await self._control(wire.Receipt, "faucet", to=address, amount=str(units))

    async def snapshot(self) -> int:
        return (await self._control(wire.Snapshot, "snapshots")).id

    async def revert(self, snapshot: int) -> wire.Status:
        """Restore the blocks, state, pool and clock."""
        return await self._control(wire.Status, f"snapshots/{snapshot}/revert")

    async def reset(self) -> wire.Status:
        """Go back to genesis, with no pause, fault or snapshot left over."""
        return await self._control(wire.Status, "reset")

    async def faults(
        self, kind: wire.FaultKind, count: int = 1, *, seconds: float | None = None
    ) -> dict[str, int]:
        """Make the next submissions, reads or streams fail. Returns what is left of each kind.

        `seconds` is how late a `delay` makes an answer, by default 1.
        """
        length = {} if seconds is None else {"seconds": seconds}
        return await self._control(dict[str, int], "faults", kind=kind, count=count, **length)


class DevControls(Blocking[AsyncDevControls]):
    """`AsyncDevControls` for blocking code."""

    pause = blocking(AsyncDevControls.pause)
    resume = blocking(AsyncDevControls.resume)
    step = blocking(AsyncDevControls.step)
    reorg = blocking(AsyncDevControls.reorg)
    time = blocking(AsyncDevControls.time)
    faucet = blocking(AsyncDevControls.faucet)
    snapshot = blocking(AsyncDevControls.snapshot)
    revert = blocking(AsyncDevControls.revert)
    reset = blocking(AsyncDevControls.reset)
    faults = blocking(AsyncDevControls.faults)
