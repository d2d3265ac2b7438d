"""A node, as a program reads it: names for accounts, amounts in coins, and answers checked."""

import os
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Self

import platformdirs
from msgspec import Struct, structs

from chain import wire
from chain.checkpoint import Checkpoint
from chain.genesis import Genesis
from chain.proofs import BadProof, ProvedBalance, check_balance, check_genesis
from chain.transaction import parse_transaction
from wallet.books import deposits, history
from wallet.books.balances import AccountBalance, balances
from wallet.books.deposits import Deposit
from wallet.books.history import HistoryItem
from wallet.books.journal import JournalEntry, journal
from wallet.books.periods import When, Zone, period_of
from wallet.books.statement import StatementLine, statement
from wallet.coins import Coins
from wallet.dev import AsyncDevControls, DevControls
from wallet.errors import CheckFailed, LullError, NodeChanged, checking, is_passing
from wallet.keys.contacts import Contact
from wallet.keys.keystore import Keystore
from wallet.keys.names import Names
from wallet.remote.api import Api, AsyncApi
from wallet.remote.blocking import BLOCKING, Blocking, blocking, blocking_each, drive, drive_each
from wallet.remote.patience import DEFAULT_TIMEOUT_SECONDS, Patience
from wallet.remote.transport import Transport
from wallet.remote.waiting import event_id, follow_blocks, settled_receipt
from wallet.saved import (
    Saved,
    check_chain_id,
    forget_saved,
    keep_certificate,
    read_saved,
    transport_for,
    write_saved,
)
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import check_pinned

if TYPE_CHECKING:
    from wallet.books.preview import Preview
    from wallet.delivery.restores import Losses
    from wallet.keys.naming import ContactChanges, Proposed
    from wallet.trust.receipts import Holding, Receipt

_FIRST_ASKER_SECONDS = 0.2


class NewKey(Struct, frozen=True):
    """The phrase is not stored, and is the only way back to a key whose password is lost."""

    name: str
    address: str
    phrase: str

    def __repr__(self) -> str:
        return f"NewKey(name={self.name!r}, address={self.address!r}, phrase=...)"


class AsyncClient:
    """For Trio or asyncio, and safe to share between the tasks of one loop.

    `url` is by default `LULL_NODE`, else the node that `use` saved, else one on this machine.
    `home` holds the keys, contacts, outbox and pins, and by default is the wallet command's.
    """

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
        """Ends every stream, and closes its connections. A later call opens a new one."""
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
        return self.known_chain

    async def coins(self, units: int | str) -> Decimal:
        return (await self.chain()).coins(units)

    async def units(self, amount: Coins) -> int:
        return (await self.chain()).units(amount)

    async def status(self) -> wire.Status:
        return await self.api.status()

    async def balance(self, who: str) -> Decimal:
        """The final balance of an address, or of a name that the wallet knows."""
        chain = await self.chain()
        return chain.coins((await self.api.account(chain.names.address(who))).balance)

    async def prove_balance(self, who: str) -> ProvedBalance:
        """Raises `CheckFailed` unless a signed, pinned block shows it."""
        chain = await self.chain()
        try:
            proved = check_balance(await self.api.balance_proof(chain.names.address(who)), chain.id)
        except BadProof as error:
            raise CheckFailed(f"The node's proof is false: {error}.") from None
        if proved.account.public != chain.names.public(who):
            raise CheckFailed("The node gave the proof of another account.")
        if pin := await chain.audit():
            height = proved.block.header.height
            path = await self.api.block_proof(height, pin.size) if height < pin.size else []
            check_pinned(pin, height, proved.block.hash, path)
        return proved

    async def history(
        self, who: str, after: str | None = None
    ) -> AsyncGenerator[HistoryItem, None]:
        """Newest first or, from the cursor `after`, oldest first. "0" is the start."""
        chain = await self.chain()
        async for item in history.history(chain, chain.names.address(who), after):
            yield item

    async def deposits(self, who: str, after: str | None = None) -> AsyncGenerator[Deposit, None]:
        """Those since a cursor, or with none all of them, oldest first."""
        chain = await self.chain()
        async for deposit in deposits.deposits(chain, chain.names.address(who), after or "0"):
            yield deposit

    def follow_deposits(self, who: str, after: str | None = None) -> AsyncGenerator[Deposit, None]:
        """As `deposits`, and then each new one as it becomes final, until the client is closed.

        It outlives restarts of the node, and raises `NodeChanged` if that goes back on a pin.
        """
        return self._follow_deposits(who, after or "0", self.transport.closings)

    async def holds(self, who: str) -> AsyncGenerator["Holding", None]:
        """Those that are not settled: first what an account placed, then what is held for it."""
        from wallet.books.holds import open_holds  # Other reads start sooner without it.

        chain = await self.chain()
        async for hold in open_holds(chain, chain.names.address(who)):
            yield hold

    async def payment(
        self,
        sender: str,
        key: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        to: str | None = None,
        amount: Coins | None = None,
    ) -> "Receipt":
        """How a sender's key stands. It raises as `send` does.

        Anyone can pay anything under any key, so a payee should name itself and the amount.
        """
        from wallet.delivery import paying, report, results  # Other reads start sooner without.

        patience = Patience(self.runtime, timeout)
        address = Names(self.keystore, is_dev=lambda: True).address(sender)  # With no node to ask.
        with report.doubting(self.home, self.runtime, address, [key]):
            chain = await patience.retry(self.chain)
            found = await patience.retry(
                lambda: paying.look_up(chain, chain.names.address(sender), key)
            )
        return results.answer(chain, found, to, amount)

    async def preview(self, signed: Sequence[bytes]) -> list["Preview"]:
        """What signed transactions would do if they were submitted now, in this order."""
        from wallet.books.preview import preview

        with checking("A signed transaction"):
            transactions = [*map(parse_transaction, signed)]
        return await preview(await self.chain(), transactions)

    async def statement(
        self, who: str, since: When = None, until: When = None, timezone: Zone = "UTC"
    ) -> AsyncGenerator[StatementLine, None]:
        """An opening balance, and each change to it. A date as `until` includes that day."""
        chain, period = await self.chain(), period_of(since, until, timezone)
        async for line in statement(chain, chain.names.address(who), period):
            yield line

    async def balances(
        self, at: When = None, timezone: Zone = "UTC"
    ) -> AsyncGenerator[AccountBalance, None]:
        """Every account, now or at a time. After the last, it checks them against the supply."""
        moment = await self.api.moment(period_of(None, at, timezone).until_ms)
        async for account in balances(await self.chain(), moment.cursor):
            yield account

    async def journal(
        self, since: When = None, until: When = None, timezone: Zone = "UTC"
    ) -> AsyncGenerator[JournalEntry, None]:
        """The whole ledger as double entries, from the balances that the period opens with."""
        async for entry in journal(await self.chain(), period_of(since, until, timezone)):
            yield entry

    async def wait(
        self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> wire.Receipt:
        """One attempt's receipt, once it is final or dropped. Read its `outcome`."""
        return await settled_receipt(self.api, transaction_hash, Patience(self.runtime, timeout))

    def events(self, after: int | str | None = None) -> AsyncGenerator[wire.Block, None]:
        """Every final block after a height or `HEIGHT:HASH`, by default from its first step on.

        It reconnects until the client is closed, and raises `Refused` if the chain no longer holds
        what it has given.
        """
        return follow_blocks(self.api, after, self.transport.closings)

    async def audit(self, accept: bool = False) -> Checkpoint | None:
        """Checks the node against its pins, and moves them forward. None on a dev chain.

        With `accept`, it first does what `accept` does.
        """
        if accept:
            await self.accept()
        known, chain = self.known_chain, await self._ask_chain()
        is_strange = chain.pins.pinned_chain() is None
        if known and known.id != chain.id and not known.genesis.dev and is_strange:
            raise NodeChanged(
                f"The node at {self.url} has become another chain.", code="other_chain"
            )
        pin = await chain.audit()
        self.known_chain = chain
        return pin

    async def accept(self) -> "Losses":
        """Trusts the node as it is now, and queues for review what it has lost of this home's."""
        from wallet.delivery.restores import queue_losses  # Reads start sooner without it.

        losses = await queue_losses(chain := await self._ask_chain())
        await chain.pins.accept()
        self.known_chain = chain
        return losses

    async def create_key(self, name: str, password: str, phrase: str | None = None) -> NewKey:
        """Makes a key in the home, or restores one from its `phrase`. It never overwrites one."""
        from wallet.keys.phrases import (  # Slow to import, and seldom needed.
            key_seed_of,
            new_phrase,
        )

        words = new_phrase() if phrase is None else phrase
        address = await self.runtime.offload(
            lambda: self.keystore.add(name, key_seed_of(words), password)
        )
        return NewKey(name.lower(), address, words)

    async def change_password(self, name: str, old: str, new: str) -> None:
        """Encrypts a key anew. A copy of its old file still opens with the old password."""
        await self.runtime.offload(lambda: self.keystore.change_password(name, old, new))

    async def check_key_is_unused(self, name: str) -> None:
        """Raises `BadInput`, with the code `key_in_use`, if to remove it could lose funds."""
        from wallet.keys_in_use import check_is_unused

        address = self.keystore.address(name)
        await check_is_unused(await self.chain(), name.lower(), address)

    async def remove_key(self, name: str, *, force: bool = False) -> None:
        """Deletes a key's file. Unless forced, only after `check_key_is_unused` has passed."""
        if not force:
            await self.check_key_is_unused(name)
        saved = self.saved
        await self.runtime.offload(lambda: self.keystore.remove(name))
        if saved and saved.sender == name.lower():  # A later key of that name is another account.
            without = structs.replace(saved, sender=None)
            await self.runtime.offload(lambda: write_saved(self.home, without))

    async def contacts(self) -> list[Contact]:
        """This home's contacts, in the order of their names."""
        found = await self.runtime.offload(self.keystore.contacts.by_folded_name)
        return [found[name] for name in sorted(found)]

    async def add_contact(
        self, name: str, address: str, *, replace: bool = False
    ) -> "ContactChanges":
        """Raises `BadInput` if the name means another account. `replace` moves a contact's."""
        from wallet.keys.naming import Proposed

        return await self._add_contacts([Proposed(name, address)], replace)

    async def import_contacts(
        self,
        path: str | Path,
        *,
        replace: bool = False,
        name_column: str | None = None,
        address_column: str | None = None,
        encoding: str | None = None,
    ) -> "ContactChanges":
        """Adds every row of a table of names and addresses, or raises `BadInput` and adds none."""
        from wallet.keys.contact_tables import read_contacts

        rows, passed_over = await self.runtime.offload(
            lambda: read_contacts(Path(path), name_column, address_column, encoding)
        )
        return structs.replace(await self._add_contacts(rows, replace), passed_over=passed_over)

    async def remove_contact(self, name: str) -> Contact:
        """Returns what was removed. Raises `BadInput` if there is no such contact."""
        from wallet.keys.naming import remove_contact

        return await self.runtime.offload(lambda: remove_contact(self.keystore, name))

    @property
    def saved(self) -> Saved | None:
        """What `use` has saved in this home."""
        return read_saved(self.home)

    async def use(self, *, chain_id: str | None = None, sender: str | None = None) -> Saved:
        """Checks and pins the node, and saves it with this client's token and certificate.

        `sender` is the key that commands sign with unless told another. For the node that is
        saved already, it stays if none is given. A node whose chain is not `chain_id` raises
        `CheckFailed`, and nothing is pinned or saved.
        """
        chain, before = await self._ask_chain(), self.saved
        if chain_id is not None:
            check_chain_id(self.url, chain_id, chain.id)
        kept = before.sender if before and before.url == self.url else None
        sender = kept if sender is None else chain.names.signer(sender)
        await chain.audit()
        self.known_chain, (_, token, ca_file) = chain, self.transport.identity

        def save() -> Saved:
            ca_name = keep_certificate(self.home, ca_file) if ca_file else None
            name = chain.genesis.name
            saved = Saved(self.url, name, chain.id.hex(), token or None, ca_name, sender)
            write_saved(self.home, saved)
            return saved

        return await self.runtime.offload(save)

    async def forget_saved(self) -> bool:
        """Undoes `use` for later clients, and says whether anything was saved. The pins stay."""
        return await self.runtime.offload(lambda: forget_saved(self.home))

    async def _add_contacts(self, proposed: "list[Proposed]", replace: bool) -> "ContactChanges":
        from wallet.keys.naming import add_contacts, has_dev_name

        is_dev = False
        if has_dev_name(proposed):
            with suppress(LullError):  # Contacts need no node.
                is_dev = bool((await self.chain()).genesis.dev)
        return await self.runtime.offload(
            lambda: add_contacts(self.keystore, proposed, replace, is_dev)
        )

    async def _follow_deposits(
        self, who: str, after: str, closings: int
    ) -> AsyncGenerator[Deposit, None]:
        patience = Patience(self.runtime, float("inf"))
        while not self.known_chain and self.transport.closings == closings:
            try:
                await self.chain()
            except LullError as error:
                if not is_passing(error):
                    raise
                await self.runtime.sleep(patience.backoff())
        if chain := self.known_chain:
            address = chain.names.address(who)
            async with aclosing(deposits.follow_deposits(chain, address, after, closings)) as each:
                async for deposit in each:
                    yield deposit

    async def _ask_chain(self) -> BoundChain:
        answer = await self.api.genesis()
        try:
            genesis = check_genesis(bytes.fromhex(answer.header), bytes.fromhex(answer.chain_id))
        except (BadProof, ValueError) as error:
            raise CheckFailed(f"The node's genesis is false: {error}.") from None
        return BoundChain(self.api, self.home, genesis)


class Client(Blocking[AsyncClient]):
    """`AsyncClient` for blocking code. It is safe to share between threads, and across a `fork`."""

    chain = blocking(AsyncClient.chain)
    coins = blocking(AsyncClient.coins)
    units = blocking(AsyncClient.units)
    status = blocking(AsyncClient.status)
    balance = blocking(AsyncClient.balance)
    prove_balance = blocking(AsyncClient.prove_balance)
    history = blocking_each(AsyncClient.history)
    deposits = blocking_each(AsyncClient.deposits)
    follow_deposits = blocking_each(AsyncClient.follow_deposits)
    holds = blocking_each(AsyncClient.holds)
    payment = blocking(AsyncClient.payment)
    preview = blocking(AsyncClient.preview)
    statement = blocking_each(AsyncClient.statement)
    balances = blocking_each(AsyncClient.balances)
    journal = blocking_each(AsyncClient.journal)
    wait = blocking(AsyncClient.wait)
    audit = blocking(AsyncClient.audit)
    accept = blocking(AsyncClient.accept)
    create_key = blocking(AsyncClient.create_key)
    change_password = blocking(AsyncClient.change_password)
    check_key_is_unused = blocking(AsyncClient.check_key_is_unused)
    remove_key = blocking(AsyncClient.remove_key)
    contacts = blocking(AsyncClient.contacts)
    add_contact = blocking(AsyncClient.add_contact)
    import_contacts = blocking(AsyncClient.import_contacts)
    remove_contact = blocking(AsyncClient.remove_contact)
    use = blocking(AsyncClient.use)
    forget_saved = blocking(AsyncClient.forget_saved)
    close = blocking(AsyncClient.aclose)
    __exit__ = blocking(AsyncClient.__aexit__)

    def __init__(
        self,
        url: str | None = None,
        *,
        home: str | Path | None = None,
        token: str | None = None,
        ca_file: str | Path | None = None,
        transport: Transport | None = None,
    ) -> None:
        transport = transport or transport_for(BLOCKING, home_path(home), url, token, ca_file)
        super().__init__(core := AsyncClient(home=home, transport=transport))
        self.url, self.home, self.keystore = core.url, core.home, core.keystore
        self.api = Api(core.api)
        self.names = Names(core.keystore, lambda: bool(self.genesis.dev))
        self.dev = DevControls(core.dev)

    def __enter__(self) -> Self:
        return self

    @property
    def saved(self) -> Saved | None:
        """What `use` has saved in this home."""
        return self.core.saved

    @property
    def genesis(self) -> Genesis:
        """The chain's fixed facts, from the header that hashes to its id."""
        return self.chain().genesis

    def events(self, after: int | str | None = None) -> Iterator[wire.Block]:
        """As `AsyncClient.events`, but by default from this very call on."""
        return drive_each(self.core.events(drive(event_id(self.core.api, after))))


def home_path(home: str | Path | None) -> Path:
    return Path(os.path.expanduser(home or default_home())).absolute()


def default_home() -> Path:
    return Path(os.environ.get("LULL_HOME") or platformdirs.user_data_path("lull") / "wallet")
