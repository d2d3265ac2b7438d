"""The blocking client, with its raw API and its dev controls."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from chain import wire
from chain.genesis import Genesis
from wallet.blocking import Blocking, blocking, blocking_each
from wallet.client import AsyncClient, home_path
from wallet.client.saved import Saved, transport_for
from wallet.dev import AsyncDevControls
from wallet.keys.keystore import Keystore
from wallet.keys.names import Names
from wallet.remote.api import AsyncApi
from wallet.remote.blocking import BLOCKING, drive, drive_each
from wallet.remote.transport import Transport
from wallet.remote.waiting import event_id


class Api(Blocking[AsyncApi]):
    """One method for each route of the HTTP API. Amounts are base units. Nothing is proved."""

    status = blocking(AsyncApi.status)
    genesis = blocking(AsyncApi.genesis)
    block = blocking(AsyncApi.block)
    pool = blocking_each(AsyncApi.pool)
    account = blocking(AsyncApi.account)
    briefing = blocking(AsyncApi.briefing)
    history = blocking_each(AsyncApi.history)
    moment = blocking(AsyncApi.moment)
    balance = blocking(AsyncApi.balance)
    balances = blocking_each(AsyncApi.balances)
    entries = blocking_each(AsyncApi.entries)
    deposits = blocking(AsyncApi.deposits)
    effects = blocking(AsyncApi.effects)
    effects_page = blocking(AsyncApi.effects_page)
    holds = blocking_each(AsyncApi.holds)
    signer_changes = blocking_each(AsyncApi.signer_changes)
    signs_for = blocking_each(AsyncApi.signs_for)
    leases = blocking_each(AsyncApi.leases)
    lease = blocking(AsyncApi.lease)
    grant = blocking(AsyncApi.grant)
    transaction = blocking(AsyncApi.transaction)
    hashes = blocking(AsyncApi.hashes)
    submit = blocking(AsyncApi.submit)
    evidence = blocking(AsyncApi.evidence)
    receipt_file = blocking(AsyncApi.receipt_file)
    balance_proof = blocking(AsyncApi.balance_proof)
    block_proof = blocking(AsyncApi.block_proof)
    checkpoint = blocking(AsyncApi.checkpoint)
    consistency = blocking(AsyncApi.consistency)
    export = blocking_each(AsyncApi.export)
    events = blocking_each(AsyncApi.events)


class DevControls(Blocking[AsyncDevControls]):
    """The controls of a dev chain. On any other chain, each raises `Refused`."""

    pause = blocking(AsyncDevControls.pause)
    resume = blocking(AsyncDevControls.resume)
    step = blocking(AsyncDevControls.step)
    reorg = blocking(AsyncDevControls.reorg)
    time = blocking(AsyncDevControls.time)
    faucet = blocking(AsyncDevControls.faucet)
    snapshot = blocking(AsyncDevControls.snapshot)
    revert = blocking(AsyncDevControls.revert)
    reset = blocking(AsyncDevControls.reset)
    faults = blocking(AsyncDevControls.faults)


class Client(Blocking[AsyncClient]):
    """A client of one node, for blocking code. Threads may share it, also across a `fork`.

    `url` defaults to `LULL_NODE`, then to the node that `use` saved, then to one on this machine.
    `home` is the directory with the signing keys, contacts, journal and pins. It defaults to the
    one that `lull-wallet` uses. `token` is the node's access token, and `ca_file` a certificate
    to trust. `timeout` bounds each read, in seconds.

    With `stateless=True` the client has no home, and reads and writes no file. It then needs the
    `chain_id` to expect, and a `key` for every payment. `checkpoint` is an earlier value of
    `client.checkpoint`, which the node's history must extend.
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
    ) -> None:
        used = None if stateless else home_path(home)
        core = AsyncClient(
            home=home,
            stateless=stateless,
            chain_id=chain_id,
            checkpoint=checkpoint,
            timeout=timeout,
            transport=transport or transport_for(BLOCKING, used, url, token, ca_file),
        )
        super().__init__(core)
        self.url, self.keystore = core.url, core.keystore
        self.api = Api(core.api)
        self.names = Names(core.keystore, lambda: bool(self.genesis.dev))
        self.dev = DevControls(core.dev)

    def __enter__(self) -> Self:
        return self

    __exit__ = blocking(AsyncClient.__aexit__)
    close = blocking(AsyncClient.aclose)
    chain = blocking(AsyncClient.chain)
    connect = blocking(AsyncClient.connect)
    audit = blocking(AsyncClient.audit)
    accept = blocking(AsyncClient.accept)
    coins = blocking(AsyncClient.coins)
    units = blocking(AsyncClient.units)
    status = blocking(AsyncClient.status)
    balance = blocking(AsyncClient.balance)
    prove_balance = blocking(AsyncClient.prove_balance)
    signers = blocking(AsyncClient.signers)
    signs_for = blocking(AsyncClient.signs_for)
    approvals = blocking(AsyncClient.approvals)
    history = blocking_each(AsyncClient.history)
    deposits = blocking_each(AsyncClient.deposits)
    follow_deposits = blocking_each(AsyncClient.follow_deposits)
    holds = blocking_each(AsyncClient.holds)
    statement = blocking_each(AsyncClient.statement)
    balances = blocking_each(AsyncClient.balances)
    journal = blocking_each(AsyncClient.journal)
    payment = blocking(AsyncClient.payment)
    submit = blocking(AsyncClient.submit)
    preview = blocking(AsyncClient.preview)
    wait = blocking(AsyncClient.wait)
    explain = blocking(AsyncClient.explain)
    receipt_file = blocking(AsyncClient.receipt_file)
    export = blocking(AsyncClient.export)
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

    @property
    def home(self) -> Path:
        """The home directory. A stateless client has none, and raises `BadInput`."""
        return self.core.home

    @property
    def checkpoint(self) -> str | None:
        """The newest pinned checkpoint as text, for a later client's `checkpoint=`, or None.

        It asks the node nothing. Each payment and each `audit` moves it forward.
        """
        return self.core.checkpoint

    @property
    def saved(self) -> Saved | None:
        """The settings that `use` has saved in this home."""
        return self.core.saved

    @property
    def genesis(self) -> Genesis:
        """The chain's fixed facts, such as its name, decimals and fees."""
        return self.chain().genesis

    def events(self, after: int | str | None = None) -> Iterator[wire.Block]:
        """Yields each final block after a height or a `HEIGHT:HASH`, by default from this call on.

        It reconnects until the client is closed. It raises `Refused` if the chain no longer holds
        a block that it has yielded.
        """
        return drive_each(self.core.events(drive(event_id(self.core.api, after))))
