"""A wallet for a program that a person runs, as `lull-wallet` is."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from chain.address import parse_address
from chain.keys import PrivateKey
from wallet.blocking.client import Client
from wallet.blocking.wallet import Wallet
from wallet.client import AsyncClient
from wallet.delivery.payment import Payment
from wallet.delivery.report import not_known_yet
from wallet.delivery.review import item_of
from wallet.keys.names import Names
from wallet.orders.repeat_guard import RepeatGuard
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain
from wallet.wallet import AsyncWallet
from wallet.wording import order_in_words


class InteractiveWallet(Wallet):
    """A wallet that asks for its password only when it is about to sign, and says what for.

    So a mistake in an order shows before anyone types a password. `ask_password` is given words
    such as "pay 5 to bob". The time that the person takes does not count against any timeout.
    """

    core: "_LockedWallet"

    def __init__(self, client: Client, name: str, ask_password: Callable[[str], str]) -> None:
        self.core = _LockedWallet(client.core, name, ask_password)
        self.client, self.address = client, self.core.address

    @property
    def seconds_unlocked(self) -> float:
        """The time since the signing key was unlocked."""
        return time.perf_counter() - self.core.unlocked_at

    @contextmanager
    def guarding(self, again: bool = False) -> Iterator[None]:
        """Protects the person from paying twice. Put it around one payment and its report.

        A payment with no `key` that ends in doubt, or is killed, is remembered for a day. An equal
        one then raises `BadInput`, unless `again` is true. After signing, Ctrl-C raises
        `NotKnownYet`, which has the effect key.
        """
        core = self.core
        with ExitStack() as core.guards:
            core.is_repeat_meant, core.signed = again, None
            try:
                yield
            except KeyboardInterrupt:
                if not core.signed:
                    raise
                raise not_known_yet(core.signed, why="The command was interrupted.") from None
            finally:
                core.guards = None


class _LockedWallet(AsyncWallet):
    def __init__(self, client: AsyncClient, name: str, ask_password: Callable[[str], str]) -> None:
        self.client = client
        self.address = client.address_offline(name)
        self.public = parse_address(self.address)
        self.unlocked_at = 0.0
        self.guards: ExitStack | None = None
        self.is_repeat_meant = False
        self.signed: Payment | None = None  # The one that may have been sent.
        self._name = name
        self._ask_password = ask_password

    async def unlock(self, purpose: str = "", deadline: Deadline | None = None) -> PrivateKey:
        if not self.unlocked_at:
            chain = self.client.known_chain
            names = chain.names if chain else Names(self.client.keystore, is_dev=lambda: True)
            with deadline.paused() if deadline else nullcontext():
                self.key = names.private_key(self._name, lambda: self._ask_password(purpose))
            self.unlocked_at = time.perf_counter()
        return self.key

    async def key_for(self, chain: BoundChain, payment: Payment, deadline: Deadline) -> PrivateKey:
        guard = RepeatGuard(chain, payment)
        if self.guards:
            await guard.check(deadline, self.is_repeat_meant)
        key = await self.unlock(_purpose_of(chain, payment), deadline)
        if self.guards:
            self.guards.enter_context(guard.paying())
        self.signed = payment
        return key

    async def _connect(self, deadline: Deadline) -> BoundChain:
        """Audits the node first, so that nobody types a password for a node that fails."""
        await self.client.connect(deadline.left)
        chain = await self.client.chain()
        chain.names.public(self._name)  # Only now is it known whether dev accounts exist.
        return chain


def _purpose_of(chain: BoundChain, payment: Payment) -> str:
    def coins(units: str) -> str:
        return f"{chain.coins(units):f}"

    if (item := item_of(payment)).to and item.amount:
        return f"pay {coins(item.amount)} to {chain.names.name(item.to)}"
    return f"sign ({order_in_words(item, coins, chain.names.name)})"
