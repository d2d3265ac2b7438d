"""The controls of a dev chain."""

from datetime import timedelta
from typing import TYPE_CHECKING

from chain import wire
from wallet.coins import Coins

if TYPE_CHECKING:
    from wallet.client import Client


class DevControls:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self._control = client.api.dev

    def pause(self) -> wire.Status:
        """Stop rounds and heartbeats. The door stays open."""
        return self._control(wire.Status, "pause")

    def resume(self) -> wire.Status:
        return self._control(wire.Status, "resume")

    def step(self) -> wire.Status:
        """While paused, run exactly one round."""
        return self._control(wire.Status, "step")

    def time(self, seconds: float | timedelta) -> wire.Status:
        """Move the chain's clock forward."""
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        return self._control(wire.Status, "time", seconds=seconds)

    def faucet(self, to: str, amount: Coins) -> wire.Receipt:
        address, units = self._client.names.address(to), self._client.units(amount)
        return self._control(wire.Receipt, "faucet", to=address, amount=str(units))

    def snapshot(self) -> int:
        return self._control(wire.Snapshot, "snapshots").id

    def revert(self, snapshot: int) -> wire.Status:
        """Restore the blocks, state, pool and clock."""
        return self._control(wire.Status, f"snapshots/{snapshot}/revert")

    def reset(self) -> wire.Status:
        """Go back to genesis, with no pause, fault or snapshot left over."""
        return self._control(wire.Status, "reset")

    def faults(self, kind: wire.FaultKind, count: int = 1) -> dict[str, int]:
        """Make the next submissions lose their reply, meet a full pool, or be forgotten."""
        return self._control(dict[str, int], "faults", kind=kind, count=count)
