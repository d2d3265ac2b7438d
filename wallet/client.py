"""A node, as a program reads it: names for accounts, amounts in coins, and answers checked."""

import os
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Self

import platformdirs
from msgspec import Struct

from chain import wire
from chain.checkpoint import Checkpoint
from chain.genesis import Genesis
from chain.proofs import BadProof, ProvedBalance, check_balance, check_genesis
from wallet.coins import Coins, to_coins, to_units
from wallet.dev import DevControls
from wallet.errors import CheckFailed, LullError, NodeChanged, NotKnownYet, is_passing
from wallet.keys.keystore import Keystore
from wallet.keys.names import Names
from wallet.remote.api import Api
from wallet.remote.patience import DEFAULT_TIMEOUT_SECONDS, Patience, Timing
from wallet.remote.transport import Transport
from wallet.trust.pins import Pins

DEFAULT_URL = f"http://{wire.DEFAULT_ADDRESS}"


class Deposit(Struct, frozen=True):
    """A final transfer from someone else. Store `cursor` together with what you credit."""

    cursor: str
    hash: str
    sender: str
    amount: Decimal
    memo: str
    time_ms: int


class Client:
    """Blocking, and safe to share between threads.

    `home` holds the keys, the outbox and the pins. By default it is the wallet command's.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        home: str | Path | None = None,
        token: str | None = None,
        ca_file: str | Path | None = None,
        transport: Transport | None = None,
        timing: Timing | None = None,
    ) -> None:
        self._transport = transport or Transport(url, token, Path(ca_file) if ca_file else None)
        self._genesis: Genesis | None = None
        self.url = self._transport.url
        self.home = Path(os.path.expanduser(home or os.environ.get("LULL_HOME") or default_home()))
        self.timing = timing or Timing()
        self.api = Api(self._transport)
        self.keystore = Keystore(self.home / "keys")
        self.names = Names(self.keystore, lambda: bool(self.genesis.dev))
        self.pins = Pins(self.home, self.url, self.api)
        self.dev = DevControls(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    @property
    def genesis(self) -> Genesis:
        """The chain's fixed facts, from the header that hashes to its id."""
        return self._genesis or self._fetch_genesis()

    def coins(self, units: int | str) -> Decimal:
        return to_coins(units, self.genesis.decimals)

    def units(self, amount: Coins) -> int:
        return to_units(amount, self.genesis.decimals)

    def patience(self, seconds: float) -> Patience:
        return Patience(self.timing, seconds)

    def status(self) -> wire.Status:
        return self.api.status()

    def same_chain_status(self) -> wire.Status:
        """For work in progress, whose answers must all be about one chain."""
        status = self.api.status()
        if status.chain_id != self.genesis.chain_id.hex():
            raise NodeChanged(
                f"The node at {self.url} has become another chain.", code="other_chain"
            )
        return status

    def balance(self, who: str) -> Decimal:
        return self.coins(self.api.account(self.names.address(who)).balance)

    def prove_balance(self, who: str) -> ProvedBalance:
        public, genesis = self.names.public(who), self.genesis
        try:
            proved = check_balance(
                self.api.balance_proof(self.names.address(who)), genesis.chain_id
            )
        except BadProof as error:
            raise CheckFailed(f"The node's proof is false: {error}.") from None
        if proved.account.public != public:
            raise CheckFailed("The node gave the proof of another account.")
        self.pins.check_holds(genesis, proved.block.header.height, proved.block.hash)
        return proved

    def deposits(self, who: str, after: str = "0") -> Iterator[Deposit]:
        """Those since a cursor, oldest first."""
        address = self.names.address(who)
        for entry in self.api.history(address, after):
            if entry.amount and entry.outcome == "ok" and entry.to == address != entry.sender:
                amount, memo = self.coins(entry.amount), entry.memo or ""
                yield Deposit(entry.cursor, entry.hash, entry.sender, amount, memo, entry.time_ms)

    def wait(self, transaction_hash: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> wire.Receipt:
        """One attempt's receipt, once it is final or dropped. Read its `outcome`."""
        patience = self.patience(timeout)
        while True:
            receipt = patience.retry(
                lambda: self.api.transaction(transaction_hash, patience.long_poll)
            )
            if receipt is None:
                raise NotKnownYet(
                    f"The node has no record of {transaction_hash}. It never arrived, or a restart "
                    "forgot it. Until it expires it could still arrive.",
                    code="unknown",
                    transaction=transaction_hash,
                )
            if receipt.is_settled:
                return receipt
            if patience.is_over:
                raise NotKnownYet(f"{transaction_hash} is still {receipt.state}.", receipt=receipt)

    def events(self, after: int | str | None = None) -> Iterator[wire.Block]:
        """Every final block after a height or `HEIGHT:HASH`, by default from this call on.

        It reconnects for ever, and raises `Refused` if the chain no longer holds what it has given.
        """
        if not isinstance(after, str):
            start = self.api.block(self.status().final_height if after is None else after)
            after = f"{start.height}:{start.hash}"
        return self._follow(after)

    def audit(self, accept: bool = False) -> Checkpoint | None:
        """Checks the node against its pins and moves them forward. None on a dev chain."""
        genesis = self._fetch_genesis()
        return self.pins.accept(genesis) if accept else self.pins.check(genesis)

    def _follow(self, after: str) -> Iterator[wire.Block]:
        patience = self.patience(float("inf"))
        while True:
            try:
                for block in self.api.events(after):
                    after = f"{block.height}:{block.hash}"
                    patience.renew()
                    yield block
            except LullError as error:
                if not is_passing(error):
                    raise
            patience.back_off()

    def _fetch_genesis(self) -> Genesis:
        answer = self.api.genesis()
        try:
            genesis = check_genesis(bytes.fromhex(answer.header), bytes.fromhex(answer.chain_id))
        except (BadProof, ValueError) as error:
            raise CheckFailed(f"The node's genesis is false: {error}.") from None
        self._genesis = genesis
        return genesis


def default_home() -> Path:
    return platformdirs.user_data_path("lull") / "wallet"
