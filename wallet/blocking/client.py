"""The blocking client, with its raw API and its dev controls."""

from collections.abc import Iterator
from functools import wraps
from typing import Any, Self

from chain.api import wire
from chain.genesis import Genesis
from wallet.blocking.twins import Blocking, blocking, twin_of
from wallet.client import AsyncClient
from wallet.home.keystore import Keystore
from wallet.home.names import Names
from wallet.orders.dev_controls import AsyncDevControls
from wallet.remote.api import AsyncApi
from wallet.remote.blocking import BLOCKING, drive, drive_each
from wallet.remote.runtime import Runtime
from wallet.remote.waiting import event_id


@twin_of(AsyncApi, without=("submit_for_evidence", "dev"))
class Api(Blocking[AsyncApi]):
    """One method for each route of the HTTP API. Amounts are base units. Nothing is proved."""


@twin_of(AsyncDevControls)
class DevControls(Blocking[AsyncDevControls]):
    """The controls of a dev chain. On any other chain, each raises `Refused`."""


class _Core(AsyncClient):
    def _new_runtime(self) -> Runtime:
        return BLOCKING


@twin_of(AsyncClient, without=("aclose",))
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

    @wraps(AsyncClient.__init__)  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(core := _Core(*arguments, **options))
        self.url, self.keystore = core.url, core.keystore
        self.api = Api(core.api)
        self.names = Names(core.keystore, lambda: bool(self.genesis.dev))
        self.dev = DevControls(core.dev)

    def __enter__(self) -> Self:
        return self

    __exit__ = blocking(AsyncClient.__aexit__)
    close = blocking(AsyncClient.aclose)

    @property
    def genesis(self) -> Genesis:
        """The chain's fixed facts, such as its name, decimals and fees."""
        return drive(self.core.genesis())

    def events(self, after: int | str | None = None) -> Iterator[wire.Block]:
        """Yields each final block after a height or a `HEIGHT:HASH`, by default from this call on.

        It reconnects until the client is closed. It raises `Refused` if the chain no longer holds
        a block that it has yielded.
        """
        return drive_each(self.core.events(drive(event_id(self.core.api, after))))
