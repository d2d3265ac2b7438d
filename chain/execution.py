"""What one transaction does to the state."""

from msgspec import Struct
from msgspec.structs import replace

from chain.genesis import Genesis
from chain.outcome import FREE_FAILURES, Outcome
from chain.state import Account, Changes, LeaseRecord
from chain.transaction import Acquire, Cancel, Fence, Release, Renew, Transaction, Transfer


class Result(Struct, frozen=True, gc=False):
    outcome: Outcome
    fee: int = 0
    original: bytes | None = None  # The transaction that had already taken the effect key.


def execute(transaction: Transaction, state: Changes, genesis: Genesis, time_ms: int) -> Result:
    """Writes come last, so a transaction that makes this raise has changed nothing."""
    draft = _Draft(state)
    sender = draft.account(transaction.sender)
    fee = genesis.fees[transaction.body.kind]
    if failure := _free_failure(transaction, sender, fee, time_ms):
        return Result(failure)

    sender = draft.put(Account(sender.slot, sender.public, sender.balance - fee, sender.nonce + 1))
    original = None
    match transaction.body:
        case Transfer() as transfer:
            outcome, original = _transfer(transaction, transfer, sender, draft, time_ms)
        case Cancel() as cancel:
            outcome, original = _cancel(transaction, cancel, sender, draft)
        case Acquire() as acquire:
            outcome = _acquire(transaction, acquire, draft, time_ms)
        case Renew() | Release() as change:
            outcome = _renew_or_release(change, sender, draft, time_ms)
    if fee and genesis.fee_account:
        draft.credit(genesis.fee_account, fee)
    draft.apply()
    return Result(outcome, fee, original.hash if original else None)


def fee_charged(transaction: Transaction, outcome: Outcome, genesis: Genesis) -> int:
    return 0 if outcome in FREE_FAILURES else genesis.fees[transaction.body.kind]


def token_of(acquire: Transaction) -> int:
    """Nonces only grow and are used once, so a token is never valid for two resources."""
    return acquire.nonce + 1


def _free_failure(
    transaction: Transaction, sender: Account, fee: int, time_ms: int
) -> Outcome | None:
    if time_ms > transaction.expires_ms:
        return Outcome.EXPIRED
    if transaction.nonce < sender.nonce:
        return Outcome.NONCE_TOO_LOW
    if transaction.nonce > sender.nonce:
        return Outcome.NONCE_TOO_HIGH
    if sender.balance < fee:
        return Outcome.FEE_UNAFFORDABLE
    return None


def _transfer(
    transaction: Transaction, transfer: Transfer, sender: Account, draft: "_Draft", time_ms: int
) -> tuple[Outcome, Transaction | None]:
    if transfer.fence and (failure := _fence_failure(transfer.fence, sender, draft, time_ms)):
        return failure, None
    if transfer.key and (original := draft.state.effect(sender, transfer.key)):
        if not isinstance(paid := original.body, Transfer):
            return Outcome.KEY_CANCELLED, original
        is_same = (paid.to, paid.amount) == (transfer.to, transfer.amount)
        return Outcome.ALREADY_APPLIED if is_same else Outcome.KEY_CONFLICT, original
    if sender.balance < transfer.amount:
        return Outcome.INSUFFICIENT_FUNDS, None
    draft.credit(sender.public, -transfer.amount)
    draft.credit(transfer.to, transfer.amount)
    if transfer.key:
        draft.effects[sender.slot, transfer.key] = transaction
    return Outcome.OK, None


def _fence_failure(fence: Fence, sender: Account, draft: "_Draft", time_ms: int) -> Outcome | None:
    lease = draft.state.lease(sender.public, fence.resource)
    if lease is None:
        return Outcome.NO_LEASE
    if fence.token < lease.token:
        return Outcome.STALE_TOKEN
    if fence.token > lease.token:
        return Outcome.UNKNOWN_TOKEN
    if not lease.is_live(time_ms):
        return Outcome.LEASE_ENDED
    return None


def _cancel(
    transaction: Transaction, cancel: Cancel, sender: Account, draft: "_Draft"
) -> tuple[Outcome, Transaction | None]:
    if original := draft.state.effect(sender, cancel.key):
        has_paid = isinstance(original.body, Transfer)
        return Outcome.ALREADY_APPLIED if has_paid else Outcome.KEY_CANCELLED, original
    draft.effects[sender.slot, cancel.key] = transaction
    return Outcome.OK, None


def _acquire(transaction: Transaction, acquire: Acquire, draft: "_Draft", time_ms: int) -> Outcome:
    previous = draft.state.lease(transaction.sender, acquire.resource)
    if previous and previous.is_live(time_ms):
        return Outcome.LEASE_HELD
    draft.lease = LeaseRecord(
        slot=previous.slot if previous else draft.new_slot(),
        sender=transaction.sender,
        resource=acquire.resource,
        holder=acquire.holder,
        lease_id=transaction.hash,
        token=token_of(transaction),
        expires_ms=time_ms + acquire.ttl_ms,
    )
    return Outcome.OK


def _renew_or_release(
    change: Renew | Release, sender: Account, draft: "_Draft", time_ms: int
) -> Outcome:
    lease = draft.state.lease(sender.public, change.resource)
    if lease is None or lease.lease_id != change.lease_id:
        return Outcome.NOT_HOLDER
    if not lease.is_live(time_ms):
        return Outcome.LEASE_ENDED
    ttl_ms = change.ttl_ms if isinstance(change, Renew) else 0
    draft.lease = replace(lease, expires_ms=time_ms + ttl_ms)
    return Outcome.OK


class _Draft:
    """One transaction's writes, held apart until it has run to its end."""

    __slots__ = ("accounts", "effects", "lease", "size", "state")

    def __init__(self, state: Changes) -> None:
        self.state = state
        self.size = state.size
        self.accounts: dict[bytes, Account] = {}
        self.effects: dict[tuple[int, str], Transaction] = {}
        self.lease: LeaseRecord | None = None

    def account(self, public: bytes) -> Account:
        known = self.accounts.get(public) or self.state.account(public)
        return known or Account(self.new_slot(), public, 0, 0)

    def put(self, account: Account) -> Account:
        self.accounts[account.public] = account
        return account

    def credit(self, public: bytes, amount: int) -> None:
        account = self.account(public)
        self.accounts[public] = Account(
            account.slot, public, account.balance + amount, account.nonce
        )

    def new_slot(self) -> int:
        self.size += 1
        return self.size - 1

    def apply(self) -> None:
        self.state.size = self.size
        self.state.accounts.update(self.accounts)
        self.state.effects.update(self.effects)
        if self.lease:
            self.state.leases[self.lease.sender, self.lease.resource] = self.lease
