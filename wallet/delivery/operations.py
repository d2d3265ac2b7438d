"""Gets a lease operation or a cancellation through to a permanent outcome."""

from collections.abc import Callable

from chain import wire
from chain.address import format_address
from chain.amounts import format_coins
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import KINDS, Body, sign_transaction
from wallet.client import Client
from wallet.delivery.states import IN_DOUBT, NONCE_RACE, REFUSED_FOR_GOOD, TEMPORARY, reason_of
from wallet.errors import LullError, NotKnownYet, OperationFailed, Unreachable, is_passing
from wallet.remote.patience import Patience
from wallet.remote.transport import NoReply

ATTEMPT_LIFETIME_MS = 10 * 60 * 1000


def perform(
    client: Client,
    key: PrivateKey,
    body: Body,
    patience: Patience,
    precondition: Callable[[], object] = lambda: None,
) -> wire.Receipt:
    """The final receipt, whatever its outcome. `precondition` may raise before each signing."""
    operation = _Operation(client, key, body, patience, precondition)
    while True:
        try:
            with patience.in_force():
                if receipt := operation.try_once():
                    return receipt
        except LullError as error:
            if not (is_passing(error) or isinstance(error, NoReply) or error.code == "reverted"):
                raise
            if patience.is_over and not operation.alive:
                raise
        if patience.is_over:
            raise operation.timed_out()
        if operation.reason in NONCE_RACE:
            patience.pause()
        else:
            patience.back_off()


class _Operation:
    def __init__(
        self,
        client: Client,
        key: PrivateKey,
        body: Body,
        patience: Patience,
        precondition: Callable[[], object],
    ) -> None:
        self._client = client
        self._key = key
        self._body = body
        self._patience = patience
        self._precondition = precondition
        self.alive: list[str] = []  # The attempts that may yet succeed.
        self.reason = ""

    def try_once(self) -> wire.Receipt | None:
        api, genesis = self._client.api, self._client.genesis
        time_ms = self._client.same_chain_status().time_ms
        account = api.account(format_address(self._key.public))
        for earlier in self.alive:
            receipt = api.transaction(earlier, self._patience.long_poll)
            if receipt and not receipt.is_settled:
                return None
            if receipt and receipt.permanent:
                return receipt
        # After the nonce was read: whatever changes its answer from here on also takes that nonce.
        self._precondition()
        if int(account.balance) < (fee := genesis.fees[self._body.kind]):
            needed = format_coins(fee, genesis.decimals)
            raise self._failed(Outcome.FEE_UNAFFORDABLE, f"the sender lacks its fee of {needed}")

        expires_ms = time_ms + ATTEMPT_LIFETIME_MS
        signed = sign_transaction(
            self._key, genesis.chain_id, account.next_nonce, expires_ms, self._body
        )
        self.alive.append(signed.hash.hex())
        try:
            (answer,) = api.submit([signed.raw], self._patience.long_poll)
        except Unreachable:
            self.alive.pop()
            raise
        self.reason = reason_of(answer)
        if isinstance(answer, wire.Receipt) and answer.is_settled and answer.permanent:
            return answer
        # Bytes that were already there are an earlier attempt's, or else another worker's.
        if self.reason in REFUSED_FOR_GOOD or self.reason == "duplicate":
            self.alive.pop()
        if self.reason not in IN_DOUBT | TEMPORARY | NONCE_RACE:
            raise self._failed(self.reason, f"the node answered {self.reason}")
        return None

    def timed_out(self) -> LullError:
        if not self.alive:
            return self._failed(self.reason, f"the node kept answering {self.reason}")
        return NotKnownYet(
            f"It is not known yet whether the {KINDS[self._body.kind]} went through. "
            f"Find out with `lull-wallet tx {self.alive[-1]} --wait`.",
            transaction=self.alive[-1],
        )

    def _failed(self, code: str, why: str) -> OperationFailed:
        return OperationFailed(f"The {KINDS[self._body.kind]} was not made: {why}.", code=code)
