"""A wallet for a program that a person runs, as `lull-wallet` is."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext
from functools import partial

from chain.address import parse_address
from chain.keys import PrivateKey
from wallet.blocking.client import Client
from wallet.blocking.wallet import Wallet
from wallet.client import AsyncClient
from wallet.errors import NotKnownYet, no_home
from wallet.home.home import NewKey
from wallet.home.names import Names
from wallet.home.signer import Signer
from wallet.home.wording import order_in_words
from wallet.interactive.repeat_guard import RepeatGuard
from wallet.remote.blocking import drive
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS, Deadline
from wallet.review.items import item_of
from wallet.send.instruction import Instruction
from wallet.send.loop import Delivery
from wallet.send.reasons import Stage
from wallet.send.recorded import Unsettled
from wallet.send.report import not_known_yet
from wallet.send.verdict import InDoubt
from wallet.signers.approvals import Keys
from wallet.trust.bound_chain import BoundChain
from wallet.wallet import AsyncWallet


class InteractiveWallet(Wallet):
    """A wallet that asks for its password only when it is about to sign, and says what for.

    So a mistake in an order shows before anyone types a password. `ask_password` is given words
    such as "pay 5 to bob". The time that the person takes does not count against any timeout.

    `name` is any account for which the client's home has a signing key. The wallet finds that key,
    and `key_name` says whose password it is asking for.
    """

    core: "_LockedWallet"

    def __init__(self, client: Client, name: str, ask_password: Callable[[str], str]) -> None:
        self.core = _LockedWallet(client.core, name, ask_password)
        self.client, self.address = client, self.core.address

    @property
    def seconds_unlocked(self) -> float:
        """The time since the signing key was unlocked."""
        return time.perf_counter() - self.core.unlocked_at

    @property
    def key_name(self) -> str:
        """The name of the signing key that it is unlocking, or else that it last unlocked."""
        return self.core.key_name

    def rotate(
        self,
        show: Callable[[NewKey], None],
        *,
        or_sign: bool = False,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bytes | None:
        """Replaces this wallet's stored key with a new one. The account keeps its address.

        It stores the new key, calls `show` with its phrase, and only then signs. The old key stays,
        under another name. If other signers must approve too, it raises `NeedsApprovals` before it
        changes anything, or with `or_sign` returns the bytes for them to approve.
        """
        return drive(self.core.rotate(show, or_sign, timeout))

    @contextmanager
    def guarding(self, again: bool = False) -> Iterator[None]:
        """Protects the person from paying twice. Put it around one payment and its report.

        A payment with no `key` that ends in doubt, or is killed, is remembered for a day. An equal
        one then raises `BadInput`, unless `again` is true. After signing, Ctrl-C raises
        `NotKnownYet`, which has the effect key. A stateless client raises `BadInput`.
        """
        core = self.core
        if core.client.is_stateless:
            raise no_home()
        with ExitStack() as core.guards:
            core.is_repeat_meant, core.delivery = again, None
            try:
                yield
            except KeyboardInterrupt:
                if not core.delivery:
                    raise
                raise _interrupted(core.delivery) from None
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
        self.delivery: Delivery | None = None  # Of the payment that may have been sent.
        self.key_name = self._name = name
        self._unlocked: dict[bytes, PrivateKey] = {}
        self._ask_password = ask_password

    async def unlock(self, purpose: str = "", deadline: Deadline | None = None) -> PrivateKey:
        chain = self.client.known_chain
        names = chain.names if chain else Names(self.client.keystore, is_dev=lambda: True)
        return self._unlock(names, names.signer(self._name), deadline, purpose)

    async def signer(
        self, purpose: str = "", deadline: Deadline | None = None, first: Instruction | None = None
    ) -> Signer:
        chain = await self.client.chain()
        deadline = deadline or chain.deadline(DEFAULT_TIMEOUT_SECONDS)
        key = await self._choose_key(chain, deadline, first)
        return Signer(self.public, self.keys_at_hand(chain, deadline)[key](purpose))

    async def signer_of(self, delivery: Delivery, deadline: Deadline) -> Signer:
        chain, (payment,) = delivery.chain, delivery.instructions
        async with self._guarded(chain, payment, deadline):
            signer = await self.signer(_purpose_of(chain, payment), deadline, payment)
        self.delivery = delivery
        return signer

    async def signer_to_sign(
        self, chain: BoundChain, payment: Instruction, deadline: Deadline
    ) -> Signer:
        async with self._guarded(chain, payment, deadline):
            key = await self._choose_key(chain, deadline, payment, is_alone=False)
            unlock = self.keys_at_hand(chain, deadline)[key]
            return Signer(self.public, unlock(_purpose_of(chain, payment)))

    @asynccontextmanager
    async def _guarded(
        self, chain: BoundChain, payment: Instruction, deadline: Deadline
    ) -> AsyncIterator[None]:
        """Within `guarding`, refuses a repeat before the key is unlocked, and records it after."""
        if not self.guards:
            yield
            return
        guard = RepeatGuard(chain, payment)
        await guard.check(deadline, self.is_repeat_meant)
        yield
        self.guards.enter_context(guard.paying())

    def keys_at_hand(self, chain: BoundChain, deadline: Deadline) -> Keys:
        named = self._name.strip().lower()
        held = sorted(chain.names.held().items(), key=lambda each: (each[1] != named, each[1]))
        return {key: partial(self._unlock, chain.names, name, deadline) for key, name in held}

    async def rotate(
        self, show: Callable[[NewKey], None], or_sign: bool, timeout: float
    ) -> bytes | None:
        from wallet.signers.rotation import rotate  # Its recovery phrases are slow to import.

        def ask_password() -> str:
            self.key_name = name
            return self._ask_password("replace it")

        keystore, name = self.client.keystore, self._name.lower()
        keystore.check_has(name)
        deadline = Deadline(self.client.runtime, timeout)
        chain = await self._connect(deadline)
        return await rotate(
            chain,
            keystore,
            name,
            self.keys_at_hand(chain, deadline),
            ask_password=ask_password,
            show=show,
            or_sign=or_sign,
            deadline=deadline,
        )

    def _approving_keys(self, chain: BoundChain, deadline: Deadline) -> tuple[Keys, set[bytes]]:
        name, keystore = chain.names.signer(self._name), self.client.keystore
        names = [name, *(keystore.replaced_by(name) if name in keystore else ())]
        unlock = partial(self._unlock, chain.names)
        keys = {chain.names.key(each): partial(unlock, each, deadline) for each in names}
        return keys, set(keys) - {chain.names.key(name)}

    def _unlock(
        self, names: Names, name: str, deadline: Deadline | None, purpose: str
    ) -> PrivateKey:
        self.key_name = name
        if (public := names.key(name)) not in self._unlocked:
            with deadline.paused() if deadline else nullcontext():
                ask = partial(self._ask_password, purpose)
                self._unlocked[public] = names.private_key(name, ask)
            self.unlocked_at = time.perf_counter()
        return self._unlocked[public]

    async def _connect(self, deadline: Deadline) -> BoundChain:
        """Audits the node first, so that nobody types a password for a node that fails."""
        await self.client.connect(deadline.left)
        chain = await self.client.chain()
        chain.names.public(self._name)  # Only now is it known whether dev accounts exist.
        return chain


def _interrupted(delivery: Delivery) -> NotKnownYet:
    hashes = [each.hash.hex() for each in delivery.signed()]
    doubt = InDoubt(delivery.instructions[0], Stage.UNSENT, hashes[-1] if hashes else None)
    return not_known_yet(doubt, why="The command was interrupted.")


def _purpose_of(chain: BoundChain, payment: Instruction) -> str:
    def coins(units: str) -> str:
        return f"{chain.coins(units):f}"

    if (item := item_of(Unsettled(payment))).to and item.amount:
        return f"pay {coins(item.amount)} to {chain.names.name(item.to)}"
    return f"sign ({order_in_words(item, coins, chain.names.name)})"
