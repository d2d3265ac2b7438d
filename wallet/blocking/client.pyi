# Written by `make stubs`. Edit the module beside it, or the async class.

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self, overload

import wallet
from chain.api import wire
from chain.genesis import Genesis
from chain.proofs.checkpoint import Checkpoint
from chain.proofs.receipts import ProvedBalance
from wallet.blocking.twins import Blocking
from wallet.books.balances import AccountBalance
from wallet.books.deposits import Deposit
from wallet.books.history import HistoryItem
from wallet.books.journal import JournalEntry
from wallet.books.periods import When, Zone
from wallet.books.statement import StatementLine
from wallet.client import AsyncClient
from wallet.coins import Coins
from wallet.home.contacts import Contact
from wallet.home.home import NewKey
from wallet.home.keystore import Keystore
from wallet.home.names import Names
from wallet.home.saved import Saved
from wallet.home.wording import KeyName
from wallet.orders.dev_controls import AsyncDevControls
from wallet.remote.api import Answer, AsyncApi
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS
from wallet.remote.transport import Transport
from wallet.remote.waiting import AttemptReceipt
from wallet.trust.bound_chain import BoundChain

class Api(Blocking[AsyncApi]):
    """One method for each route of the HTTP API. Amounts are base units. Nothing is proved."""
    def status(self) -> wire.Status:
        """Returns the node's status."""
    def genesis(self) -> wire.Genesis:
        """Returns the chain id, and the header that hashes to it."""
    def block(self, height: int) -> wire.Block:
        """Returns a block with its transactions. It may not be final."""
    def pool(self, limit: int = wire.MAX_PAGE_ITEMS) -> Iterator[wire.Fields]:
        """Yields the transactions that wait in the mempool, in their order."""
    def account(self, address: str) -> wire.Account:
        """Returns an account's final balance and its nonce."""
    def signers(self, address: str) -> wire.AccountSigners:
        """Returns who signs for an account. Unlike `account`, any access token may ask this."""
    def briefing(
        self,
        address: str,
        *,
        keys: Iterable[str] = (),
        hashes: Iterable[str] = (),
        resources: Iterable[str] = (),
        holds: Iterable[str] = (),
        pinned: Sequence[int] = (),
        wait: float = 0,
    ) -> wire.Briefing:
        """Returns all that a sender must know before it signs.

        If that takes several requests, the account is read first and the effect keys last.
        """
    def history(
        self,
        address: str,
        after: str | None = None,
        fees: bool = False,
        limit: int = wire.MAX_PAGE_ITEMS,
        before: str | None = None,
    ) -> Iterator[wire.Entry]:
        """Yields an account's entries newest first or, from the cursor `after`, oldest first."""
    def history_page(self, address: str, after: str, wait: float) -> wire.Page[wire.Entry]:
        """Returns a page of an account's entries after a cursor. It can wait for the first."""
    def moment(self, before_ms: int | None = None) -> wire.Moment:
        """Returns the last final block before a time, with a cursor for its end."""
    def balance(self, address: str, at: str | None = None) -> wire.Balance:
        """Returns an account's balance, now or at a cursor."""
    def balances(self, at: str) -> Iterator[wire.Balance]:
        """Yields every account's balance at a cursor."""
    def entries(self, after: str = "0", before: str | None = None) -> Iterator[wire.Entry]:
        """Yields the chain's final, permanent entries between two cursors, oldest first."""
    def deposits(self, address: str, after: str, wait: float = 0) -> wire.Page[wire.Entry]:
        """Returns a page of what others have paid an account. It can wait for the first."""
    def effects(self, address: str, keys: Sequence[str]) -> dict[str, wire.Effect]:
        """Returns what each of a sender's effect keys has done. A free key is left out."""
    def effects_page(self, address: str, prefix: str, after: str) -> wire.Page[wire.Effect]:
        """Returns a page of a sender's effect keys that begin with a prefix."""
    def holds(
        self, address: str, side: Literal["payer", "payee"], limit: int = wire.MAX_PAGE_ITEMS
    ) -> Iterator[wire.OpenHold]:
        """Yields the unsettled holds that an account has placed, or that are for it."""
    def signer_changes(self, address: str) -> Iterator[wire.Entry]:
        """Yields the transactions that changed an account's signers, newest first."""
    def signs_for(self, address: str) -> Iterator[str]:
        """Yields the accounts that have made the key with this address one of their signers."""
    def leases(
        self, address: str, resource: str | None = None, prefix: str | None = None
    ) -> Iterator[wire.Lease]:
        """Yields the newest lease of each of an account's resources."""
    def lease(self, address: str, resource: str) -> wire.Lease | None:
        """Returns a resource's newest lease, or None if it never had one."""
    def grant(
        self,
        address: str,
        resource: str | None,
        after: int | None,
        before: int | None = None,
        ahead_of: str | None = None,
    ) -> wire.Grant | None:
        """Returns the first lease with a token above `after`, or else the last below `before`.

        With a transaction's hash as `ahead_of`, only leases acquired before that one count.
        """
    def transaction(self, transaction_hash: str, wait: float = 0) -> wire.Receipt | None:
        """Returns a transaction's receipt, or None if the node has no record of it."""
    def hashes(self, prefix: str) -> list[str]:
        """Returns the known hashes that begin with these 12 or more hex digits."""
    def submit(self, raws: Sequence[bytes], wait: float = 0) -> list[Answer]:
        """Sends signed bytes once, and returns an answer for each.

        Raises `NoReply` if they may have arrived.
        """
    def evidence(self, hashes: Sequence[str], pinned: Sequence[int]) -> wire.Evidence:
        """Returns the checkpoint, with proofs that it holds these transactions."""
    def receipt_file(self, transaction_hash: str) -> bytes:
        """Returns a transaction's receipt file, unchecked."""
    def balance_proof(self, address: str) -> bytes:
        """Returns the proof of an account's balance, unchecked."""
    def block_proof(self, height: int, size: int) -> list[bytes]:
        """Returns a block's Merkle path in the log of that size."""
    def checkpoint(self) -> str:
        """Returns the node's newest signed checkpoint."""
    def consistency(self, old_size: int, new_size: int) -> list[bytes]:
        """Returns the proof that the log of `new_size` blocks extends that of `old_size`."""
    def export(self) -> Iterator[bytes]:
        """Yields the chain's export in pieces. If the connection is cut, it just ends early."""
    def events(self, after: str, closings: int | None = None) -> Iterator[wire.Block]:
        """Yields final blocks as they come, until its one connection ends."""

class DevControls(Blocking[AsyncDevControls]):
    """The controls of a dev chain. On any other chain, each raises `Refused`."""
    def pause(self) -> wire.Status:
        """Stops rounds and heartbeats. The node still accepts transactions into its mempool."""
    def resume(self) -> wire.Status:
        """Ends a pause."""
    def step(self, count: int = 1) -> wire.Status:
        """Runs exactly `count` rounds, while the node is paused."""
    def reorg(self) -> wire.Reorg:
        """Replaces the two blocks that are not final with empty ones, and forgets their content."""
    def time(self, seconds: float | timedelta) -> wire.Status:
        """Moves the chain's clock forward."""
    def faucet(self, to: str, amount: Coins) -> wire.Receipt:
        """Pays coins to an account from the dev chain's faucet."""
    def snapshot(self) -> int:
        """Saves the blocks, state, mempool and clock, and returns an id for `revert`."""
    def revert(self, snapshot: int) -> wire.Status:
        """Restores the blocks, state, mempool and clock of a snapshot."""
    def reset(self) -> wire.Status:
        """Goes back to genesis, with no pause, fault or snapshot left over."""
    def faults(
        self, kind: wire.FaultKind, count: int = 1, *, seconds: float | None = None
    ) -> dict[str, int]:
        """Makes the next submissions, reads or streams fail. Returns how many of each are left.

        `seconds` is how late a `delay` makes an answer, by default 1.
        """

class Client(Blocking[AsyncClient]):
    """A client of one node, for blocking code. Threads may share it, also across a `fork`.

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

    url: str
    keystore: Keystore
    names: Names
    api: Api
    dev: DevControls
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
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def close(self) -> None:
        """Ends every stream, syncs the journal and closes the connections. It stays usable."""
    @property
    def genesis(self) -> Genesis:
        """The chain's fixed facts, such as its name, decimals and fees."""
    def events(self, after: int | str | None = None) -> Iterator[wire.Block]:
        """Yields each final block after a height or a `HEIGHT:HASH`, by default from this call on.

        It reconnects until the client is closed. It raises `Refused` if the chain no longer holds
        a block that it has yielded.
        """
    @property
    def home(self) -> Path:
        """The home directory. A stateless client has none, and raises `BadInput`."""
    @property
    def checkpoint(self) -> str | None:
        """The newest pinned checkpoint as text, for a later client's `checkpoint=`, or None.

        It asks the node nothing. Each payment and each `audit` moves it forward.
        """
    def chain(self) -> BoundChain:
        """Returns the chain that the node had when it was first asked, or at its last audit."""
    def connect(self, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> float:
        """Waits for a node that is restarting or busy, and audits it. Returns the seconds left.

        If it has to wait, it first calls the client's `on_wait` with the timeout.
        """
    def audit(self, checkpoint: str | None = None) -> Checkpoint | None:
        """Checks that the node's history extends the pinned one, and pins its newest checkpoint.

        Returns that checkpoint, or None on a dev chain. Raises `NodeChanged` after a restore.

        `checkpoint` is the text of one that another client has seen, such as the `note` of what its
        `audit` returned. It is pinned first, so the node's history must extend that one too.
        """
    def accept(self) -> wallet.Losses:
        """Trusts the node as it is now, after a restore. Returns what it lacks of this home's work.

        That goes to the review queue, from which it can be made again. This sends nothing, and
        never accepts another validator's key: only `use` does.
        """
    def full_chain_id(self, chain_id: str | None = None) -> str:
        """Returns the id to give `verify_receipt`, with the validator's key if that was replaced.

        It is that of the node's chain. Given a `chain_id`, it asks no node, and completes that id
        with the key that this client has been told for it, if any.
        """
    def coins(self, units: int | str) -> Decimal:
        """Converts base units, which the HTTP API uses, to coins."""
    def units(self, amount: Coins) -> int:
        """Converts coins to base units. Raises `BadInput` if that would round the amount."""
    def status(self) -> wire.Status:
        """Returns the node's status: its chain id, heights, clock and the size of its mempool."""
    def balance(self, who: str) -> Decimal:
        """Returns the final balance of an address, or of a name that the wallet knows."""
    def prove_balance(self, who: str) -> ProvedBalance:
        """Returns an account as a signed and pinned block shows it, or raises `CheckFailed`."""
    def signers(self, who: str) -> wire.Signers:
        """Returns the keys that sign for an account, and how many of them must approve."""
    def signs_for(self, who: str) -> list[str]:
        """Returns the addresses of the accounts that have made a key one of their signers."""
    def history(
        self,
        who: str,
        after: str | None = None,
        *,
        before: str | None = None,
        limit: int | None = None,
    ) -> Iterator[HistoryItem]:
        """Yields an account's final transactions, newest first, and at most `limit` of them.

        For the next page, give the last item's `cursor` as `before`. With a cursor as `after`, it
        yields the later ones, oldest first, where "0" means the start.
        """
    def deposits(self, who: str, after: str | None = None) -> Iterator[Deposit]:
        """Yields what others have paid an account, oldest first, from the start or a cursor.

        These are the node's word. To credit deposits, use `follow_deposits`, which proves them.
        """
    def follow_deposits(self, who: str, after: str | None = None) -> Iterator[Deposit]:
        """Yields the same as `deposits`, and then each new one, until the client is closed.

        Each is proved first, with its payer, amount, memo, key and cursor. It outlives restarts of
        the node. It raises `CheckFailed` for a false deposit, and `NodeChanged` after a restore.
        """
    def follow_history(self, who: str, after: int | None = None) -> Iterator[wire.Entry]:
        """Yields an account's entries as they become final, after a height or else from now on.

        Unlike `events`, it works with a limited access token. Nothing is proved.
        """
    def holds(self, who: str) -> Iterator[wallet.Holding]:
        """Yields an account's unsettled holds: those that it placed, then those placed for it."""
    def statement(
        self, who: str, since: When = None, until: When = None, timezone: Zone = "UTC"
    ) -> Iterator[StatementLine]:
        """Yields an opening balance, and each change to it. A date as `until` includes that day."""
    def balances(self, at: When = None, timezone: Zone = "UTC") -> Iterator[AccountBalance]:
        """Yields every account, now or at a time, and then checks their sum against the supply."""
    def journal(
        self,
        since: When = None,
        until: When = None,
        timezone: Zone = "UTC",
        *,
        opening: bool = True,
    ) -> Iterator[JournalEntry]:
        """Yields the whole ledger as double entries, from the balances that the period opens with.

        `opening=False` leaves those out, so that this continues the journal of the period before.
        """
    def payment(
        self,
        sender: str,
        key: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        to: str | None = None,
        amount: Coins | None = None,
    ) -> wallet.Receipt:
        """Returns the receipt of the payment under a sender's effect key, and pays nothing.

        It raises `NotPaid` or `NotKnownYet`, as `Wallet.send` does. A sender can pay anything under
        any key, so a payee should give itself as `to`, and the `amount` that it expects.
        """
    @overload
    def submit(
        self, signed: bytes, *, timeout: float = ..., wait: bool = ...
    ) -> wallet.SubmitResult:
        """Sends bytes from `Wallet.sign` once, with no retry, and returns how they ended.

        A list enters the mempool in its order, and gives a list of results. A refusal or a failure
        is a result too, and raises nothing: read its `code`.

        Copies of one transaction that different officers approved are merged and sent as one. Each
        copy then has that same result.
        """
    @overload
    def submit(
        self, signed: Sequence[bytes], *, timeout: float = ..., wait: bool = ...
    ) -> list[wallet.SubmitResult]:
        """Sends bytes from `Wallet.sign` once, with no retry, and returns how they ended.

        A list enters the mempool in its order, and gives a list of results. A refusal or a failure
        is a result too, and raises nothing: read its `code`.

        Copies of one transaction that different officers approved are merged and sent as one. Each
        copy then has that same result.
        """
    def preview(self, signed: Sequence[bytes]) -> list[wallet.Preview]:
        """Returns what signed transactions would do if they were submitted now, in this order."""
    def approvals(
        self,
        signed: bytes,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        *,
        chain_id: str | None = None,
    ) -> wallet.Approvals:
        """Returns what signed bytes would do, who has approved them, and who must yet.

        Raises `BadInput` if they have expired, have a bad signature or are for another chain.
        Given a `chain_id`, it asks no node, and lists what it could not check in `unchecked`.
        """
    def key_names(self, keys: Sequence[str], account: str) -> dict[str, KeyName]:
        """Returns what to call each of the keys that sign for an account, or approve for it.

        A key goes by an account's name only while it signs for that account. Show keys with this,
        and never with `names`, which would call a leaked key by its owner's name.
        """
    def wait(
        self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> AttemptReceipt:
        """Returns one transaction's receipt, once it is final or dropped. Read its `outcome`.

        The first 12 digits of the hash are enough. Raises `NotKnownYet` if the time runs out.
        """
    def explain(self, receipt: AttemptReceipt) -> wallet.Explanation:
        """Returns why a transaction ended as it did. It takes a receipt from `wait`."""
    def receipt_file(
        self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bytes:
        """Returns a proof of a final transaction, which `verify_receipt` checks with no node."""
    def export(self, path: str | Path) -> wallet.Export:
        """Saves the whole chain to a new file, which `lull-node verify` checks with no node.

        The file is whole or absent. If the download is cut short, this raises `Unreachable`.
        """
    def create_key(
        self, name: str, password: str, phrase: str | None = None, account: str | None = None
    ) -> NewKey:
        """Stores a new signing key, or restores one from its `phrase`. It never overwrites one.

        Its name stands for `account`, by default the key's own. Give that for a rotated key.
        """
    def change_password(self, name: str, old: str, new: str) -> None:
        """Encrypts a signing key anew. A copy of its old file still opens with the old password."""
    def check_key_is_unused(self, name: str) -> None:
        """Raises `BadInput`, with the code `key_in_use`, if removing a key could lose funds."""
    def remove_key(self, name: str, *, force: bool = False) -> None:
        """Deletes a signing key's file. Without `force`, `check_key_is_unused` must pass first."""
    def contacts(self) -> list[Contact]:
        """Returns this home's contacts, in the order of their names."""
    def add_contact(
        self, name: str, address: str, *, replace: bool = False
    ) -> wallet.ContactChanges:
        """Saves an address under a name. Changing an existing contact needs `replace=True`."""
    def import_contacts(
        self,
        path: str | Path,
        *,
        replace: bool = False,
        name_column: str | None = None,
        address_column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> wallet.ContactChanges:
        """Adds every row of a table of names and addresses, or raises `BadInput` and adds none."""
    def remove_contact(self, name: str) -> Contact:
        """Removes a contact, and returns it. Raises `BadInput` if there is none of that name."""
    @property
    def saved(self) -> Saved | None:
        """The settings that `use` has saved in this home."""
    def use(self, *, chain_id: str | None = None, sender: str | None = None) -> Saved:
        """Audits the node, and saves it as the home's default, with the token and certificate.

        `sender` is the signing key that commands use unless they are given another. If the node's
        chain is not `chain_id`, this raises `CheckFailed`, and nothing is pinned or saved.

        With a full `CHAIN_ID.KEY`, the home from then on trusts only that key as the chain's
        validator, at any URL. The key alone is saved first, whatever the node then says, since the
        node may be a thief's. Neither a bare id nor an earlier full one brings back a replaced key.
        """
    def forget_saved(self) -> bool:
        """Undoes `use` for later clients, and returns whether anything was saved. Pins stay."""
