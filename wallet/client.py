"""The async client: it reads one node, checks the answers, and looks after one home.

Several methods import their code when they are called, so that a command which only reads a
balance starts quickly. Their annotations say `wallet.Name` for the same reason.
"""

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Self, overload

import wallet
from chain.address import parse_address
from chain.api import wire
from chain.genesis import Genesis
from chain.identity import Identity
from chain.proofs.checkpoint import Checkpoint
from chain.proofs.receipts import BadProof, ProvedBalance, check_genesis
from chain.transaction import Transaction, parse_transaction
from wallet.books import deposits, history
from wallet.books.balances import AccountBalance, balances
from wallet.books.deposits import Deposit
from wallet.books.history import HistoryItem
from wallet.books.journal import JournalEntry, journal
from wallet.books.periods import When, Zone, period_of
from wallet.books.statement import StatementLine, statement
from wallet.coins import Coins
from wallet.errors import (
    BadInput,
    CheckFailed,
    LullError,
    NodeChanged,
    checking,
    is_transient,
)
from wallet.home import saved
from wallet.home.contacts import Contact
from wallet.home.home import Home, NewKey, home_path
from wallet.home.names import Names
from wallet.home.saved import Saved, transport_for
from wallet.home.wording import KeyName
from wallet.journal.memory import MemoryJournal
from wallet.journal.on_disk import FileJournal, all_journals
from wallet.journal.protocol import Journal
from wallet.orders.dev_controls import AsyncDevControls
from wallet.remote.api import AsyncApi
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS, Deadline
from wallet.remote.runtime import Runtime
from wallet.remote.transport import Transport, ending_on_close
from wallet.remote.waiting import (
    AttemptReceipt,
    follow_blocks,
    follow_history,
    full_hash,
    settled_receipt,
)
from wallet.trust import proving
from wallet.trust.bound_chain import BoundChain
from wallet.trust.validator import ToldKeys, Validator

_FIRST_CALLER_SECONDS = 0.2


class AsyncClient:
    """A client of one node, for Trio or asyncio. The tasks of one event loop may share it.

    `url` defaults to `LULL_NODE`, then to the node that `use` saved, then to one on this machine.
    `home` is the directory with the signing keys, contacts, journal and pins. It defaults to the
    one that `lull-wallet` uses. `token` is the node's access token, and `ca_file` a certificate
    to trust. `timeout` bounds each read, in seconds.

    With `stateless=True` the client has no home, and reads and writes no file. It then needs the
    `chain_id` to expect, and a `key` for every payment. `checkpoint` is an earlier value of
    `client.checkpoint`, which the node's history must extend.

    If the validator's key has been replaced, `chain_id` is the full `CHAIN_ID.KEY`. A client with a
    home needs none once `use` has saved that key.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        home: str | Path | None = None,
        token: str | None = None,
        ca_file: str | Path | None = None,
        stateless: bool = False,
        chain_id: str | None = None,
        checkpoint: str | None = None,
        timeout: float | None = None,
        transport: Transport | None = None,
    ) -> None:
        if stateless and (home or chain_id is None):
            raise BadInput("A stateless client takes a `chain_id`, and no `home`.")
        _check_is_checkpoint(checkpoint)
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout <= 86_400):
            raise BadInput("A client's timeout is a number of seconds, above 0 and up to a day.")
        path = None if stateless else home_path(home)
        self.is_stateless = stateless
        self._identity = None if chain_id is None else saved.parse_chain_id(chain_id)
        self._first_checkpoint = checkpoint or None
        self._memory: dict[bytes, Journal] = {}  # A stateless client's journals, by chain id.
        transport = transport or transport_for(self._new_runtime(), path, url, token, ca_file)
        self.transport, self.runtime, self.url = transport, transport.runtime, transport.url
        transport.timeout = timeout
        self.api = AsyncApi(transport)
        self._home = Home(path, self.runtime, self.genesis)
        self.keystore = self._home.keystore
        self.dev = AsyncDevControls(self.api, self.chain)
        self.known_chain: BoundChain | None = None
        self.on_wait: Callable[[float], None] = lambda seconds: None  # See `connect`.

    @property
    def home(self) -> Path:
        """The home directory. A stateless client has none, and raises `BadInput`."""
        return self._home.directory

    @property
    def checkpoint(self) -> str | None:
        """The newest pinned checkpoint as text, for a later client's `checkpoint=`, or None.

        It asks the node nothing. Each payment and each `audit` moves it forward.
        """
        newest = self.known_chain.pins.newest if self.known_chain else None
        return newest.note if newest else self._first_checkpoint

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

    # The node and its chain

    async def chain(self) -> BoundChain:
        """Returns the chain that the node had when it was first asked, or at its last audit."""
        if self.known_chain:
            return self.known_chain
        # Callers that start together wait a moment for the first, so that only one of them asks.
        shared, signal = self.runtime.shared(), self.runtime.signal()
        if (callers := shared.setdefault(self, mine := [signal])) is not mine:
            callers.append(signal)
            await signal.wait(_FIRST_CALLER_SECONDS)
        try:
            found = self.known_chain or await self._ask_chain()
            self.known_chain = self.known_chain or found
        finally:
            for each in shared.pop(self) if callers is mine else ():
                each.set()
        for _ in range(2 if len(mine) > 1 else 0):
            await self.runtime.sleep(0)  # So that the first does not pay alone, ahead of the rest.
        return self.known_chain

    async def connect(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> float:
        """Waits for a node that is restarting or busy, and audits it. Returns the seconds left.

        If it has to wait, it first calls the client's `on_wait` with the timeout.
        """
        deadline = Deadline(self.runtime, timeout)
        try:
            with deadline.in_force():
                await self._audit(must_store=False)
        except LullError as error:
            if not is_transient(error) or deadline.is_over:
                raise
            self.on_wait(timeout)
            await deadline.retry(lambda: self._audit(must_store=False))
        return deadline.left

    async def audit(self, checkpoint: str | None = None) -> Checkpoint | None:
        """Checks that the node's history extends the pinned one, and pins its newest checkpoint.

        Returns that checkpoint, or None on a dev chain. Raises `NodeChanged` after a restore.

        `checkpoint` is the text of one that another client has seen, such as the `note` of what its
        `audit` returned. It is pinned first, so the node's history must extend that one too.
        """
        _check_is_checkpoint(checkpoint)
        return await self._audit(must_store=True, checkpoint=checkpoint)

    async def accept(self) -> "wallet.Losses":
        """Trusts the node as it is now, after a restore. Returns what it lacks of this home's work.

        That goes to the review queue, from which it can be made again. This sends nothing, and
        never accepts another validator's key: only `use` does.
        """
        from wallet.review.restores import accept_node

        losses = await accept_node(chain := await self._ask_chain())
        self.known_chain = chain
        return losses

    async def genesis(self) -> Genesis:
        """Returns the chain's fixed facts, such as its name, decimals and fees."""
        return (await self.chain()).genesis

    async def full_chain_id(self, chain_id: str | None = None) -> str:
        """Returns the id to give `verify_receipt`, with the validator's key if that was replaced.

        It is that of the node's chain. Given a `chain_id`, it asks no node, and completes that id
        with the key that this client has been told for it, if any.
        """
        if chain_id is None:
            return str((await self.chain()).identity)
        given = saved.parse_chain_id(chain_id)
        key = given.validator or self._given_key(given.chain_id)
        return str(Identity(given.chain_id, ToldKeys(self._home.path, given.chain_id).trusted(key)))

    async def names(self) -> Names:
        """Returns the object that turns names into addresses, and addresses into names."""
        return (await self.chain()).names

    async def coins(self, units: int | str) -> Decimal:
        """Converts base units, which the HTTP API uses, to coins."""
        return (await self.chain()).coins(units)

    async def units(self, amount: Coins) -> int:
        """Converts coins to base units. Raises `BadInput` if that would round the amount."""
        return (await self.chain()).units(amount)

    async def status(self) -> wire.Status:
        """Returns the node's status: its chain id, heights, clock and the size of its mempool."""
        return await self.api.status()

    def events(self, after: int | str | None = None) -> AsyncGenerator[wire.Block, None]:
        """Yields each final block after a height or a `HEIGHT:HASH`, by default from now on.

        It reconnects until the client is closed. It raises `Refused` if the chain no longer holds
        a block that it has yielded.
        """
        return follow_blocks(self.api, after, self.transport.closings)

    # Accounts

    async def balance(self, who: str) -> Decimal:
        """Returns the final balance of an address, or of a name that the wallet knows."""
        chain = await self.chain()
        return chain.coins((await self.api.account(chain.names.address(who))).balance)

    async def prove_balance(self, who: str) -> ProvedBalance:
        """Returns an account as a signed and pinned block shows it, or raises `CheckFailed`."""
        chain = await self.chain()
        return await proving.proved_balance(chain, chain.names.public(who))

    async def signers(self, who: str) -> wire.Signers:
        """Returns the keys that sign for an account, and how many of them must approve."""
        address = (await self.chain()).names.address(who)
        return (await self.api.signers(address)).signers or wire.Signers(need=1, keys=[address])

    async def signs_for(self, who: str) -> list[str]:
        """Returns the addresses of the accounts that have made a key one of their signers."""
        names = (await self.chain()).names
        key = self.keystore.key_address(who) if who in self.keystore else names.address(who)
        return [each async for each in self.api.signs_for(key)]

    async def history(
        self,
        who: str,
        after: str | None = None,
        *,
        before: str | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[HistoryItem, None]:
        """Yields an account's final transactions, newest first, and at most `limit` of them.

        For the next page, give the last item's `cursor` as `before`. With a cursor as `after`, it
        yields the later ones, oldest first, where "0" means the start.
        """
        chain = await self.chain()
        async for item in history.history(chain, chain.names.address(who), after, before, limit):
            yield item

    async def deposits(self, who: str, after: str | None = None) -> AsyncGenerator[Deposit, None]:
        """Yields what others have paid an account, oldest first, from the start or a cursor.

        These are the node's word. To credit deposits, use `follow_deposits`, which proves them.
        """
        chain = await self.chain()
        async for deposit in deposits.deposits(chain, chain.names.address(who), after or "0"):
            yield deposit

    def follow_deposits(self, who: str, after: str | None = None) -> AsyncGenerator[Deposit, None]:
        """Yields the same as `deposits`, and then each new one, until the client is closed.

        Each is proved first, with its payer, amount, memo, key and cursor. It outlives restarts of
        the node. It raises `CheckFailed` for a false deposit, and `NodeChanged` after a restore.
        """
        return self._follow_deposits(who, after or "0", self.transport.closings)

    async def follow_history(
        self, who: str, after: int | None = None
    ) -> AsyncGenerator[wire.Entry, None]:
        """Yields an account's entries as they become final, after a height or else from now on.

        Unlike `events`, it works with a limited access token. Nothing is proved.
        """
        closings, chain = self.transport.closings, await self.chain()
        async for entry in follow_history(self.api, chain.names.address(who), after, closings):
            yield entry

    async def holds(self, who: str) -> AsyncGenerator["wallet.Holding", None]:
        """Yields an account's unsettled holds: those that it placed, then those placed for it."""
        from wallet.books.balances import open_holds

        chain = await self.chain()
        async for hold in open_holds(chain, chain.names.address(who)):
            yield hold

    async def statement(
        self, who: str, since: When = None, until: When = None, timezone: Zone = "UTC"
    ) -> AsyncGenerator[StatementLine, None]:
        """Yields an opening balance, and each change to it. A date as `until` includes that day."""
        chain, period = await self.chain(), period_of(since, until, timezone)
        async for line in statement(chain, chain.names.address(who), period):
            yield line

    async def balances(
        self, at: When = None, timezone: Zone = "UTC"
    ) -> AsyncGenerator[AccountBalance, None]:
        """Yields every account, now or at a time, and then checks their sum against the supply."""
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

    # Payments and transactions

    async def payment(
        self,
        sender: str,
        key: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        to: str | None = None,
        amount: Coins | None = None,
    ) -> "wallet.Receipt":
        """Returns the receipt of the payment under a sender's effect key, and pays nothing.

        It raises `NotPaid` or `NotKnownYet`, as `Wallet.send` does. A sender can pay anything under
        any key, so a payee should give itself as `to`, and the `amount` that it expects.
        """
        from wallet.orders import by_key
        from wallet.send import past, results

        deadline = Deadline(self.runtime, timeout)
        address = self.address_offline(sender)
        try:
            chain = await deadline.retry(self.chain)
            found = await deadline.retry(
                lambda: by_key.look_up_key(chain, chain.names.address(sender), key)
            )
        except LullError as error:
            raise past.doubt_or(error, self.journals(), address, [key]) from None
        return results.answer(chain, found, to, amount)

    @overload
    async def submit(
        self, signed: bytes, *, timeout: float = ..., wait: bool = ...
    ) -> "wallet.SubmitResult": ...

    @overload
    async def submit(
        self, signed: Sequence[bytes], *, timeout: float = ..., wait: bool = ...
    ) -> "list[wallet.SubmitResult]": ...

    async def submit(
        self,
        signed: bytes | Sequence[bytes],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        wait: bool = True,
    ) -> "wallet.SubmitResult | list[wallet.SubmitResult]":
        """Sends bytes from `Wallet.sign` once, with no retry, and returns how they ended.

        A list enters the mempool in its order, and gives a list of results. A refusal or a failure
        is a result too, and raises nothing: read its `code`.

        Copies of one transaction that different officers approved are merged and sent as one. Each
        copy then has that same result.
        """
        from wallet.orders.submitting import submit_once

        transactions = parse_signed([signed] if isinstance(signed, bytes) else signed)
        deadline = Deadline(self.runtime, await self.connect(timeout))
        results = await submit_once(await self.chain(), transactions, deadline, wait)
        return results[0] if isinstance(signed, bytes) else results

    async def preview(self, signed: Sequence[bytes]) -> "list[wallet.Preview]":
        """Returns what signed transactions would do if they were submitted now, in this order."""
        from wallet.books.preview import preview

        return await preview(await self.chain(), parse_signed(signed))

    async def approvals(
        self,
        signed: bytes,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        chain_id: str | None = None,
    ) -> "wallet.Approvals":
        """Returns what signed bytes would do, who has approved them, and who must yet.

        Raises `BadInput` if they have expired, have a bad signature or are for another chain.
        Given a `chain_id`, it asks no node, and lists what it could not check in `unchecked`.
        """
        from wallet.signers.approvals import approvals_of, briefing_for
        from wallet.signers.offline import approvals_offline

        (transaction,), deadline = parse_signed([signed]), Deadline(self.runtime, timeout)
        if chain_id is not None:
            expected = saved.parse_chain_id(chain_id).chain_id
            return approvals_offline(transaction, expected, self.runtime.wall_ms())
        chain = await deadline.retry(self.chain)
        return approvals_of(transaction, await briefing_for(chain, transaction, deadline))

    async def key_names(self, keys: Sequence[str], account: str) -> dict[str, KeyName]:
        """Returns what to call each of the keys that sign for an account, or approve for it.

        A key goes by an account's name only while it signs for that account. Show keys with this,
        and never with `names`, which would call a leaked key by its owner's name.
        """
        from wallet.signers.key_names import name_keys

        chain = await self.chain()
        return await name_keys(chain, keys, chain.names.address(account))

    async def wait(
        self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> AttemptReceipt:
        """Returns one transaction's receipt, once it is final or dropped. Read its `outcome`.

        The first 12 digits of the hash are enough. Raises `NotKnownYet` if the time runs out.
        """
        deadline = Deadline(self.runtime, timeout)
        wanted = await full_hash(self.api, transaction_hash, deadline)
        return await settled_receipt(self.api, wanted, deadline)

    async def explain(self, receipt: AttemptReceipt) -> "wallet.Explanation":
        """Returns why a transaction ended as it did. It takes a receipt from `wait`."""
        from wallet.books.explain import explain

        return await explain(await self.chain(), receipt)

    async def receipt_file(
        self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bytes:
        """Returns a proof of a final transaction, which `verify_receipt` checks with no node."""
        receipt = await self.wait(transaction_hash, timeout)
        return (await proving.proved_receipt_file(await self.chain(), receipt))[0]

    async def export(self, path: str | Path) -> "wallet.Export":
        """Saves the whole chain to a new file, which `lull-node verify` checks with no node.

        The file is whole or absent. If the download is cut short, this raises `Unreachable`.
        """
        from wallet.books.export import save_export

        return await save_export(self.api, Path(path), self._validator_of)

    # The home

    async def create_key(
        self, name: str, password: str, phrase: str | None = None, account: str | None = None
    ) -> NewKey:
        """Stores a new signing key, or restores one from its `phrase`. It never overwrites one.

        Its name stands for `account`, by default the key's own. Give that for a rotated key.
        """
        return await self._home.create_key(name, password, phrase, account)

    async def change_password(self, name: str, old: str, new: str) -> None:
        """Encrypts a signing key anew. A copy of its old file still opens with the old password."""
        await self._home.change_password(name, old, new)

    async def check_key_is_unused(self, name: str) -> None:
        """Raises `BadInput`, with the code `key_in_use`, if removing a key could lose funds."""
        from wallet.signers.keys_in_use import check_is_unused

        addresses = self.keystore.address(name), self.keystore.key_address(name)
        await check_is_unused(await self.chain(), name.lower(), *addresses)

    async def remove_key(self, name: str, *, force: bool = False) -> None:
        """Deletes a signing key's file. Without `force`, `check_key_is_unused` must pass first."""
        if not force:
            await self.check_key_is_unused(name)
        await self._home.remove_key(name)

    async def contacts(self) -> list[Contact]:
        """Returns this home's contacts, in the order of their names."""
        return await self._home.contacts()

    async def add_contact(
        self, name: str, address: str, *, replace: bool = False
    ) -> "wallet.ContactChanges":
        """Saves an address under a name. Changing an existing contact needs `replace=True`."""
        return await self._home.add_contact(name, address, replace)

    async def import_contacts(
        self,
        path: str | Path,
        *,
        replace: bool = False,
        name_column: str | None = None,
        address_column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> "wallet.ContactChanges":
        """Adds every row of a table of names and addresses, or raises `BadInput` and adds none."""
        return await self._home.import_contacts(
            Path(path), replace, name_column, address_column, encoding, sheet
        )

    async def remove_contact(self, name: str) -> Contact:
        """Removes a contact, and returns it. Raises `BadInput` if there is none of that name."""
        return await self._home.remove_contact(name)

    @property
    def saved(self) -> Saved | None:
        """The settings that `use` has saved in this home."""
        return self._home.saved

    async def use(self, *, chain_id: str | None = None, sender: str | None = None) -> Saved:
        """Audits the node, and saves it as the home's default, with the token and certificate.

        `sender` is the signing key that commands use unless they are given another. If the node's
        chain is not `chain_id`, this raises `CheckFailed`, and nothing is pinned or saved.

        With a full `CHAIN_ID.KEY`, the home from then on trusts only that key as the chain's
        validator, at any URL. The key alone is saved first, whatever the node then says, since the
        node may be a thief's. Neither a bare id nor an earlier full one brings back a replaced key.
        """
        expected = self._identity if chain_id is None else saved.parse_chain_id(chain_id)
        key = expected and (expected.validator or self._given_key(expected.chain_id))
        if expected and key:
            await self.runtime.offload(partial(ToldKeys(self.home, expected.chain_id).save, key))
        genesis, claimed = await self._ask_genesis()
        if expected and expected.chain_id != genesis.chain_id:
            kept = "Only the validator's key was saved." if key else "Nothing was pinned or saved."
            raise CheckFailed(
                f"The node at {self.url} has the chain {genesis.chain_id.hex()}, and not "
                f"{expected.chain_id.hex()}. {kept}",
                code="wrong_chain",
            )
        chain = self._bind(genesis, claimed)
        if key and key == chain.validator.key():
            told = ToldKeys(self.home, chain.id)
            await self.runtime.offload(partial(told.confirm, key, genesis.validator))
        if sender is None:
            sender = self._home.sender_saved_for(self.url)
        else:
            sender = await _sender_name(chain, sender)
        await chain.audit()
        self.known_chain = chain
        return await self._home.save(self.transport, chain.genesis, sender)

    async def forget_saved(self) -> bool:
        """Undoes `use` for later clients, and returns whether anything was saved. Pins stay."""
        return await self._home.forget_saved()

    # For the rest of the library

    def address_offline(self, who: str) -> str:
        """Returns a name's address without asking the node whether its chain has dev accounts."""
        return self._home.address_offline(who)

    def journal_of(self, chain_id: bytes) -> Journal:
        """Returns this client's journal of a chain: in its home, or else in memory."""
        if self._home.path:
            return FileJournal(self._home.path, chain_id, self.runtime)
        return self._memory.setdefault(chain_id, MemoryJournal(chain_id, self.runtime))

    def journals(self) -> Iterator[Journal]:
        """Yields the journal of each chain that this client's home has used."""
        path = self._home.path
        yield from all_journals(path, self.runtime) if path else [*self._memory.values()]

    def _new_runtime(self) -> Runtime:
        from wallet.remote.evented import EventedRuntime  # A blocking program needs none of it.

        return EventedRuntime()

    async def _audit(self, must_store: bool, checkpoint: str | None = None) -> Checkpoint | None:
        known, chain = self.known_chain, await self._ask_chain()
        is_unpinned = chain.pins.pinned_chain() is None
        if known and known.id != chain.id and not known.genesis.dev and is_unpinned:
            raise NodeChanged(
                f"The node at {self.url} has become another chain.", code="other_chain"
            )
        if checkpoint and not chain.genesis.dev:
            chain.pins.start_from(checkpoint)
        pin = await chain.audit(must_store)
        self.known_chain = chain
        return pin

    async def _ask_chain(self) -> BoundChain:
        return self._bind(*await self._ask_genesis())

    async def _ask_genesis(self) -> tuple[Genesis, bytes | None]:
        """Returns the node's genesis, and the key that it says has replaced the one in there."""
        answer = await self.api.genesis()
        try:
            genesis = check_genesis(bytes.fromhex(answer.header), bytes.fromhex(answer.chain_id))
            claimed = bytes.fromhex(answer.validator) if answer.validator else None
        except (BadProof, ValueError) as error:
            raise CheckFailed(f"The node's genesis is false: {error}.") from None
        if self._identity and self._identity.chain_id != (found := genesis.chain_id):
            words = f"The node at {self.url} has the chain {found.hex()}, and not the given one."
            raise NodeChanged(words, code="other_chain")
        return genesis, claimed

    def _given_key(self, chain_id: bytes) -> bytes | None:
        given = self._identity
        return given.validator if given and given.chain_id == chain_id else None

    def _validator_of(self, genesis: Genesis) -> Validator:
        return Validator(genesis, self.url, self._home.path, self._given_key(genesis.chain_id))

    def _bind(self, genesis: Genesis, claimed: bytes | None) -> BoundChain:
        validator = self._validator_of(genesis)
        validator.check_claim(claimed)
        if (known := self.known_chain) and known.id == genesis.chain_id:
            return known
        journal = self.journal_of(genesis.chain_id)
        chain = BoundChain(self.api, genesis, validator, journal, self.keystore, self._home.path)
        if self._first_checkpoint and not genesis.dev:
            chain.pins.start_from(self._first_checkpoint)
        return chain

    async def _follow_deposits(
        self, who: str, after: str, closings: int
    ) -> AsyncGenerator[Deposit, None]:
        deadline = Deadline(self.runtime, float("inf"))
        while not self.known_chain and self.transport.closings == closings:
            try:
                with ending_on_close(closings):
                    await self.chain()
            except LullError as error:
                if not is_transient(error):
                    raise
                await self.transport.pause(deadline.backoff(error), closings)
        if chain := self.known_chain:
            address = chain.names.address(who)
            async with aclosing(deposits.follow_deposits(chain, address, after, closings)) as each:
                async for deposit in each:
                    yield deposit


def _check_is_checkpoint(text: str | None) -> None:
    if text and not (isinstance(text, str) and text.strip().startswith("lull/")):
        raise BadInput("A checkpoint is the text that `client.checkpoint` gave.")


async def _sender_name(chain: BoundChain, who: str) -> str:
    """Returns a name for an account that this home has a key for. Raises `BadInput`."""
    address = chain.names.address(who)
    signers = (
        None if who in chain.names.keys.values() else (await chain.api.signers(address)).signers
    )
    if signers and any(parse_address(key) in chain.names.held() for key in signers.keys):
        return chain.names.name(address)
    return chain.names.signer(who)


def parse_signed(signed: Sequence[bytes]) -> list[Transaction]:
    """Returns the transactions in signed bytes. Raises `BadInput`."""
    if not (isinstance(signed, Sequence) and all(isinstance(each, bytes) for each in signed)):
        raise BadInput("A signed transaction is bytes, such as `Wallet.sign` returns.")
    if not 1 <= len(signed) <= wire.MAX_BATCH_TRANSACTIONS:
        raise BadInput(f"Give 1 to {wire.MAX_BATCH_TRANSACTIONS:,} signed transactions at once.")
    with checking("A signed transaction"):
        return [*map(parse_transaction, signed)]
