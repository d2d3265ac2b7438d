"""A node, as a program reads it: names for accounts, amounts in coins, and answers checked."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Self

from chain import wire
from chain.genesis import Genesis
from chain.proofs import BadProof, ProvedBalance, check_balance
from chain.transaction import parse_transaction
from wallet.books import deposits, history
from wallet.books.balances import AccountBalance, balances
from wallet.books.deposits import Deposit
from wallet.books.history import HistoryItem
from wallet.books.journal import JournalEntry, journal
from wallet.books.periods import When, Zone, period_of
from wallet.books.statement import StatementLine, statement
from wallet.client.saved import (
    Saved,
    transport_for,
)
from wallet.coins import Coins
from wallet.dev import DevControls
from wallet.errors import CheckFailed, LullError, checking, is_passing
from wallet.keys.names import Names
from wallet.remote.api import Api
from wallet.remote.blocking import BLOCKING, Blocking, blocking, blocking_each, drive, drive_each
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS, Deadline
from wallet.remote.transport import Transport, ending_on_close
from wallet.remote.waiting import AttemptReceipt, event_id, follow_blocks, settled_receipt
from wallet.trust.proving import check_pinned

if TYPE_CHECKING:
    from wallet.books.preview import Preview
    from wallet.trust.receipts import Holding, Receipt

from wallet.client.binding import home_path
from wallet.client.housekeeping import Housekeeping


class AsyncClient(Housekeeping):
    """For Trio or asyncio, and safe to share between the tasks of one loop.

    `url` is by default `LULL_NODE`, else the node that `use` saved, else one on this machine.
    `home` holds the keys, contacts, journal and pins, and by default is the wallet command's.
    """

    async def genesis(self) -> Genesis:
        """The chain's fixed facts, from the header that hashes to its id."""
        return (await self.chain()).genesis

    async def names(self) -> Names:
        """Turns names into addresses, and back."""
        return (await self.chain()).names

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
        from wallet.orders import by_key, results  # Other reads start sooner without them.

        deadline = Deadline(self.runtime, timeout)
        with self.doubting(sender, key):
            chain = await deadline.retry(self.chain)
            found = await deadline.retry(
                lambda: by_key.look_up(chain, chain.names.address(sender), key)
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
        self,
        since: When = None,
        until: When = None,
        timezone: Zone = "UTC",
        *,
        opening: bool = True,
    ) -> AsyncGenerator[JournalEntry, None]:
        """Yields the whole ledger as double entries, from the balances that the period opens with.

        `opening=False` leaves those out, so that this continues the journal of the period before.
        """
        async for entry in journal(await self.chain(), period_of(since, until, timezone), opening):
            yield entry

    async def wait(
        self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> AttemptReceipt:
        """One attempt's receipt, once it is final or dropped. Read its `outcome`."""
        return await settled_receipt(self.api, transaction_hash, Deadline(self.runtime, timeout))

    def events(self, after: int | str | None = None) -> AsyncGenerator[wire.Block, None]:
        """Every final block after a height or `HEIGHT:HASH`, by default from its first step on.

        It reconnects until the client is closed, and raises `Refused` if the chain no longer holds
        what it has given.
        """
        return follow_blocks(self.api, after, self.transport.closings)

    async def _follow_deposits(
        self, who: str, after: str, closings: int
    ) -> AsyncGenerator[Deposit, None]:
        deadline = Deadline(self.runtime, float("inf"))
        while not self.known_chain and self.transport.closings == closings:
            try:
                with ending_on_close(closings):
                    await self.chain()
            except LullError as error:
                if not is_passing(error):
                    raise
                await self.transport.pause(deadline.backoff(error), closings)
        if chain := self.known_chain:
            address = chain.names.address(who)
            async with aclosing(deposits.follow_deposits(chain, address, after, closings)) as each:
                async for deposit in each:
                    yield deposit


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
