"""`BoundChain`, which bundles what the wallet needs to work on one chain at one URL."""

from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from chain.api import wire
from chain.genesis import Genesis
from chain.identity import Identity, identity_of
from chain.proofs.checkpoint import Checkpoint
from wallet.coins import Coins, to_coins, to_units
from wallet.errors import NodeChanged, no_home
from wallet.home.keystore import Keystore
from wallet.home.names import Names
from wallet.journal.protocol import Journal
from wallet.remote.api import AsyncApi
from wallet.remote.deadline import Deadline
from wallet.trust.pins import Pins
from wallet.trust.validator import Validator


class ChainReplaced(NodeChanged):
    """The node answers for another chain than the one on which this work began."""

    code = "other_chain"


class BoundChain:
    """A chain's API, journal, pins and names, tied to its chain id.

    If another chain appears at the URL, work in progress raises `ChainReplaced`.
    """

    def __init__(
        self,
        api: AsyncApi,
        genesis: Genesis,
        validator: Validator,
        journal: Journal,
        keystore: Keystore,
        home: Path | None,
    ) -> None:
        self.api = api
        self.url = api.transport.url
        self.runtime = api.transport.runtime
        self.genesis = genesis
        self.id = genesis.chain_id
        self.validator = validator
        self.journal = journal
        self.pins = Pins(journal, api, genesis, validator, home)
        self.is_stateless = home is None
        self._home = home
        self.names = Names(keystore, lambda: bool(genesis.dev))

    @property
    def home(self) -> Path:
        """The home directory. A stateless client has none, and raises `BadInput`."""
        if not self._home:
            raise no_home()
        return self._home

    @property
    def identity(self) -> Identity:
        """The chain id, with the validator's key that this client trusts."""
        return identity_of(self.genesis, self.validator.key())

    def coins(self, units: int | str) -> Decimal:
        return to_coins(units, self.genesis.decimals)

    def units(self, amount: Coins) -> int:
        return to_units(amount, self.genesis.decimals)

    def deadline(self, seconds: float) -> Deadline:
        return Deadline(self.runtime, seconds)

    def has_identity(self, given: Identity) -> bool:
        """Returns whether this is the given chain, under the given key if one is named."""
        return given.chain_id == self.id and given.validator in (None, self.validator.key())

    def check_id(self, chain_id: str) -> None:
        if chain_id != self.id.hex():
            raise ChainReplaced(f"The node at {self.url} has become another chain.")

    async def audit(self, must_store: bool = False) -> Checkpoint | None:
        """Checks the node against the pins, and returns the new pin, or None on a dev chain.

        A home that cannot be written keeps its older pins. That is an error only with `must_store`.
        """
        pinned = await self.pins.read(afresh=True)
        evidence = await self.api.evidence([], pinned.sizes)
        self.check_id(evidence.chain_id)
        if self.genesis.dev:
            return None
        return await self.pins.advance(pinned, evidence.head, must_store)

    async def briefing(
        self, address: str, *, wait: float = 0, moves_pins: bool = True, **about: Iterable[str]
    ) -> wire.Briefing:
        """Returns what `AsyncApi.briefing` does, after checking that answer against the pins.

        A caller that is about to get a newer checkpoint need not move the pins to this one.
        """
        pinned = await self.pins.read()
        briefing = await self.api.briefing(address, pinned=pinned.sizes, wait=wait, **about)
        self.check_id(briefing.chain_id)
        if self.genesis.dev:
            return briefing
        if moves_pins or not pinned.checkpoints:
            await self.pins.advance(pinned, briefing.head)
        else:
            self.pins.check(pinned, briefing.head)
        return briefing
