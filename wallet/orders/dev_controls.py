"""The controls of a dev chain."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from chain.api import wire
from wallet.coins import Coins
from wallet.remote.api import AsyncApi
from wallet.trust.bound_chain import BoundChain


class AsyncDevControls:
    """The controls of a dev chain. On any other chain, each raises `Refused`."""

    def __init__(self, api: AsyncApi, chain: Callable[[], Awaitable[BoundChain]]) -> None:
        self._control = api.dev
        self._chain = chain

    async def pause(self) -> wire.Status:
        """Stops rounds and heartbeats. The node still accepts transactions into its mempool."""
        return await self._control(wire.Status, "pause")

    async def resume(self) -> wire.Status:
        """Ends a pause."""
        return await self._control(wire.Status, "resume")

    async def step(self, count: int = 1) -> wire.Status:
        """Runs exactly `count` rounds, while the node is paused."""
        return await self._control(wire.Status, "step", count=count)

    async def reorg(self) -> wire.Reorg:
        """Replaces the two blocks that are not final with empty ones, and forgets their content."""
        return await self._control(wire.Reorg, "reorg")

    async def time(self, seconds: float | timedelta) -> wire.Status:
        """Moves the chain's clock forward."""
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        return await self._control(wire.Status, "time", seconds=seconds)

    async def faucet(self, to: str, amount: Coins) -> wire.Receipt:
        """Pays coins to an account from the dev chain's faucet."""
        chain = await self._chain()
        address, units = chain.names.address(to), chain.units(amount)
        return await self._control(wire.Receipt, "faucet", to=address, amount=str(units))

    async def snapshot(self) -> int:
        """Saves the blocks, state, mempool and clock, and returns an id for `revert`."""
        return (await self._control(wire.Snapshot, "snapshots")).id

    async def revert(self, snapshot: int) -> wire.Status:
        """Restores the blocks, state, mempool and clock of a snapshot."""
        return await self._control(wire.Status, f"snapshots/{snapshot}/revert")

    async def reset(self) -> wire.Status:
        """Goes back to genesis, with no pause, fault or snapshot left over."""
        return await self._control(wire.Status, "reset")

    async def faults(
        self, kind: wire.FaultKind, count: int = 1, *, seconds: float | None = None
    ) -> dict[str, int]:
        """Makes the next submissions, reads or streams fail. Returns how many of each are left.

        `seconds` is how late a `delay` makes an answer, by default 1.
        """
        length = {} if seconds is None else {"seconds": seconds}
        return await self._control(dict[str, int], "faults", kind=kind, count=count, **length)
