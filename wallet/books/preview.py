"""Predicts what signed transactions would do, by running the chain's rules on a local copy."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct

from chain.address import format_address
from chain.api import described, wire
from chain.execution import execute
from chain.state import Account, Changes, HoldName, HoldRecord, LeaseRecord, SignersRecord
from chain.transaction import NonceKey, Settle, Transaction, has_good_signature
from wallet.orders.merging import merge_copies
from wallet.remote.deadline import DEFAULT_TIMEOUT_SECONDS
from wallet.send.authority import signers_in
from wallet.trust.bound_chain import BoundChain

_FIRST_NEW_SLOT = 1 << 32


class Preview(Struct, frozen=True):
    """A transaction's predicted result. `outcome` may also be the node's reason to refuse it."""

    transaction: wire.Fields
    outcome: str
    fee: Decimal
    balance: Decimal | None = None  # The sender's, afterwards.


async def preview(chain: BoundChain, given: Sequence[Transaction]) -> list[Preview]:
    """Returns what each would do if they were submitted now, in order. Nothing is sent.

    Copies that `submit` would merge share one result.
    """
    transactions, indexes = await merge_copies(
        chain, given, chain.deadline(DEFAULT_TIMEOUT_SECONDS)
    )
    state, time_ms = _PartialState(), 0
    for sender in dict.fromkeys(each.sender for each in transactions):
        bodies = [each.body for each in transactions if each.sender == sender]
        fields = [*map(described.body_fields, bodies)]
        holds = [HoldName(each.payer, each.key) for each in bodies if isinstance(each, Settle)]
        briefing = await chain.api.briefing(
            format_address(sender),
            keys={key for each in fields if (key := each.get("key")) and "payer" not in each},
            resources={name for each in fields if (name := _resource_of(each))},
            holds=map(described.format_place, holds),
        )
        chain.check_id(briefing.chain_id)
        state.learn(sender, briefing)
        time_ms = briefing.time_ms
    changes = Changes(state, _FIRST_NEW_SLOT)
    previews = [_run(chain, each, changes, time_ms) for each in transactions]
    return [previews[index] for index in indexes]


def _resource_of(fields: dict[str, Any]) -> str | None:
    return fence.resource if (fence := fields.get("fence")) else fields.get("resource")


def _run(chain: BoundChain, transaction: Transaction, changes: Changes, time_ms: int) -> Preview:
    fields = described.decoded(transaction)
    if transaction.chain_id != chain.id:
        return Preview(fields, "wrong_chain", Decimal(0))
    if not has_good_signature(transaction):
        return Preview(fields, "bad_signature", Decimal(0))
    result = execute(transaction, changes, chain.genesis, time_ms)
    sender = changes.account(transaction.sender)
    sums = chain.coins(result.fee), chain.coins(sender.balance if sender else 0)
    return Preview(fields, result.outcome.value, *sums)


class _PartialState:
    """The part of the state that the briefings have shown."""

    def __init__(self) -> None:
        self._accounts: dict[bytes, Account] = {}
        self._briefings: dict[bytes, wire.Briefing] = {}
        self._holds: dict[str, wire.Effect] = {}

    def learn(self, sender: bytes, briefing: wire.Briefing) -> None:
        if briefing.has_account:
            slot = len(self._accounts)
            self._accounts[sender] = Account(slot, sender, int(briefing.balance), briefing.nonce)
        self._briefings[sender] = briefing
        self._holds |= briefing.holds

    def account(self, public: bytes) -> Account | None:
        return self._accounts.get(public)

    def lease(self, sender: bytes, resource: str) -> LeaseRecord | None:
        if not (shown := self._briefings[sender].leases.get(resource)):
            return None
        grant = shown.holder, bytes.fromhex(shown.lease_id), shown.token
        return LeaseRecord(0, sender, resource, *grant, shown.expires_ms)

    def hold(self, name: HoldName) -> HoldRecord | None:
        effect = self._holds.get(described.format_place(name))
        return described.hold_of(name.payer, effect) if effect else None

    def signers(self, account: bytes) -> SignersRecord | None:
        return SignersRecord(0, account, signers_in(self._briefings[account], account))

    def key_nonce(self, name: NonceKey) -> int:
        return self._briefings[name[0]].key_nonces.get(described.nonce_name(name), 0)

    def effect(self, sender: Account, key: str) -> Transaction | None:
        if not (effect := self._briefings[sender.public].effects.get(key)):
            return None
        taken_by, body = bytes.fromhex(effect.hash), described.body_of(effect)
        return Transaction(b"", b"", b"", taken_by, b"", sender.public, 0, 0, body)
