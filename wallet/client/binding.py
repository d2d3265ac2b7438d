"""Ties a home to a node, and to the chain that it finds there."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Self

import platformdirs

from chain.checkpoint import Checkpoint
from chain.proofs import BadProof, check_genesis
from wallet.client.saved import transport_for
from wallet.dev import AsyncDevControls
from wallet.errors import CheckFailed, NodeChanged
from wallet.keys.keystore import Keystore
from wallet.keys.names import Names
from wallet.remote.api import AsyncApi
from wallet.remote.transport import Transport
from wallet.trust.bound_chain import BoundChain

if TYPE_CHECKING:
    from wallet.orders.restores import Losses

_FIRST_ASKER_SECONDS = 0.2


class Binding:
    """The part of a client that knows its node, its home and its chain."""

    def __init__(
        self,
        url: str | None = None,
        *,
        home: str | Path | None = None,
        token: str | None = None,
        ca_file: str | Path | None = None,
        transport: Transport | None = None,
    ) -> None:
        if not transport:
            from wallet.remote.evented import EventedRuntime  # A blocking program needs none of it.

            transport = transport_for(EventedRuntime(), home_path(home), url, token, ca_file)
        self.known_chain: BoundChain | None = None
        self.transport, self.runtime, self.url = transport, transport.runtime, transport.url
        self.home = home_path(home)
        self.api = AsyncApi(transport)
        self.keystore = Keystore(self.home / "keys")
        self.dev = AsyncDevControls(self.api, self.chain)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Ends every stream, syncs the journal and closes the connections. It stays usable."""
        try:
            if self.known_chain:
                await self.runtime.offload(self.known_chain.journal.close)
        finally:
            await self.transport.close()

    def close(self) -> None:
        """Ends every stream. Unlike `aclose`, it may be called from another thread."""
        self.transport.end_waits()

    async def chain(self) -> BoundChain:
        """The chain that the node had when it was first asked, or last passed an audit."""
        if self.known_chain:
            return self.known_chain
        # A crowd that starts together waits a moment for the first of it, and asks only once.
        shared, signal = self.runtime.shared(), self.runtime.signal()
        if (crowd := shared.setdefault(self, mine := [signal])) is not mine:
            crowd.append(signal)
            await signal.wait(_FIRST_ASKER_SECONDS)
        try:
            found = self.known_chain or await self._ask_chain()
            self.known_chain = self.known_chain or found
        finally:
            for each in shared.pop(self) if crowd is mine else ():
                each.set()
        for _ in range(2 if len(mine) > 1 else 0):
            await self.runtime.sleep(0)  # So that the first does not pay alone, ahead of the rest.
        return self.known_chain

    async def audit(self, accept: bool = False) -> Checkpoint | None:
        """Checks the node against its pins, and moves them forward. None on a dev chain.

        With `accept`, it first does what `accept` does.
        """
        if accept:
            await self.accept()
        return await self.connect(must_store=True)

    async def connect(self, must_store: bool = False) -> Checkpoint | None:
        """Audits the node before a payment, which a home that cannot be written must not stop."""
        known, chain = self.known_chain, await self._ask_chain()
        is_strange = chain.pins.pinned_chain() is None
        if known and known.id != chain.id and not known.genesis.dev and is_strange:
            raise NodeChanged(
                f"The node at {self.url} has become another chain.", code="other_chain"
            )
        pin = await chain.audit(must_store)
        self.known_chain = chain
        return pin

    async def accept(self) -> "Losses":
        """Trusts the node as it is now, and queues for review what it has lost of this home's."""
        from wallet.orders.restores import accept_node  # Reads start sooner without it.

        losses = await accept_node(chain := await self._ask_chain())
        self.known_chain = chain
        return losses

    def doubting(self, sender: str, key: str | None) -> AbstractContextManager[None]:
        """Within this, an error becomes `NotKnownYet` if the sender's key may have paid before."""
        from wallet.delivery.past import doubting  # Reads start sooner without it.

        address = Names(self.keystore, is_dev=lambda: True).address(sender)  # With no node to ask.
        return doubting(self.home, self.runtime, address, [key])

    async def _ask_chain(self) -> BoundChain:
        answer = await self.api.genesis()
        try:
            genesis = check_genesis(bytes.fromhex(answer.header), bytes.fromhex(answer.chain_id))
        except (BadProof, ValueError) as error:
            raise CheckFailed(f"The node's genesis is false: {error}.") from None
        if (known := self.known_chain) and known.id == genesis.chain_id:
            return known
        return BoundChain(self.api, self.home, genesis)


def home_path(home: str | Path | None) -> Path:
    home = home or os.environ.get("LULL_HOME") or platformdirs.user_data_path("lull") / "wallet"
    return Path(os.path.expanduser(home)).absolute()
