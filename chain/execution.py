"""Executes one transaction: first decides its outcome, and then writes its changes to the state."""

from msgspec import Struct
from msgspec.structs import replace

from chain.authority import is_authorized_in
from chain.genesis import Genesis
from chain.moves import Move, moves_of, received
from chain.outcome import UNCHARGED, Outcome
from chain.state import Account, Changes, HoldName, HoldRecord, LeaseRecord, SignersRecord, State
from chain.transaction import (
    Acquire,
    Cancel,
    Debit,
    Fence,
    Hold,
    Release,
    Renew,
    Settle,
    Signers,
    Split,
    Transaction,
    Transfer,
    is_repeat,
)

OK = Outcome.OK  # Looked up once, since access to an enum's members is slow.

Ruling = tuple[Outcome, bytes | None]  # The hash is of `Result.original`.


class Result(Struct, frozen=True, gc=False):
    """The result of one transaction: its outcome, the fee that it paid, and what it moved."""

    outcome: Outcome
    fee: int = 0
    original: bytes | None = None  # The earlier transaction that used the key or settled the hold.
    moves: tuple[Move, ...] = ()
    key: str = ""  # The effect key that it took.


def execute(transaction: Transaction, state: Changes, genesis: Genesis, time_ms: int) -> Result:
    """Runs a transaction at a block's time, into `state`. Its signature must have been checked."""
    draft = Draft(state)
    result = execute_into(draft, transaction, genesis, time_ms)
    draft.apply()
    return result


def execute_into(
    draft: "Draft", transaction: Transaction, genesis: Genesis, time_ms: int
) -> Result:
    """Runs a transaction into a draft. The state changes only if the caller then applies that."""
    state, body, nonce_key = draft.state, transaction.body, transaction.nonce_key
    if failure := _first_checks(transaction, state, time_ms):
        return Result(failure)

    known = state.account(transaction.sender)
    sender = known or Account(state.size, transaction.sender, 0, 0)
    fee, hold, key = genesis.fee(body.kind), None, ""
    left = sender.balance - fee
    if isinstance(body, Debit):
        outcome, original = _judge_payment(body, sender, left, state, time_ms)
        key = body.key
    elif isinstance(body, Cancel):
        outcome, original = _judge_cancel(body, sender, state)
        key = body.key
    elif isinstance(body, Settle):
        hold = state.hold(HoldName(body.payer, body.key))
        outcome, original = judge_settle(body, hold, sender.public, time_ms)
    elif isinstance(body, Signers):
        outcome, original = OK, None
    else:
        outcome, original = _judge_lease(body, state.lease(sender.public, body.resource), time_ms)
    moves, key = (moves_of(transaction, hold), key) if outcome is OK else ((), "")
    # A settle may pay its fee out of the coins that it collects.
    if left < 0 and left + received(moves, sender.public) < 0:
        if not (nonce_key and known):
            return Result(Outcome.FEE_UNAFFORDABLE)
        # Use up the nonce anyway. Otherwise anyone could submit the transaction again once the
        # account has funds, and its sender could never treat the payment as failed.
        draft.used_nonce = transaction
        return Result(Outcome.FEE_UNPAID)

    nonce = sender.nonce if nonce_key else sender.nonce + 1
    draft.size += not known
    draft.accounts[sender.public] = Account(sender.slot, sender.public, left, nonce)
    for move in moves:
        if isinstance(move.source, bytes):
            draft.credit(move.source, -move.amount)
        if isinstance(move.target, bytes):
            draft.credit(move.target, move.amount)
    draft.record = _record_after(transaction, hold, draft, time_ms) if outcome is OK else None
    if fee and genesis.fee_account:
        draft.credit(genesis.fee_account, fee)
    draft.used_nonce, draft.key = transaction, key
    return Result(outcome, fee, original, moves, key)


def check_nonce(transaction: Transaction, state: State) -> Outcome | None:
    """Returns the failure of a transaction whose nonce is not the next one.

    This comes before the fee. Otherwise anyone could drain an account by replaying its transaction.
    """
    expected = expected_nonce(transaction, state)
    if transaction.nonce < expected:
        return Outcome.NONCE_TOO_LOW
    if transaction.nonce > expected:
        return Outcome.NONCE_TOO_HIGH
    return None


def expected_nonce(transaction: Transaction, state: State) -> int:
    """Returns the nonce that a transaction must have: its effect key's, or else its account's."""
    if transaction.nonce_key:
        return state.key_nonce(transaction.nonce_key)
    account = state.account(transaction.sender)
    return account.nonce if account else 0


def judge_settle(settle: Settle, hold: HoldRecord | None, sender: bytes, time_ms: int) -> Ruling:
    """Returns a settle's outcome, ignoring nonce and fee. The wallet calls this before it signs."""
    if hold is None:
        return Outcome.NO_HOLD, None
    if hold.taken is not None:
        return Outcome.HOLD_SETTLED, hold.settled_by
    if time_ms >= hold.end_ms:
        return Outcome.HOLD_EXPIRED if settle.amount else OK, None
    if sender != hold.to:
        return Outcome.NOT_PAYEE, None
    return Outcome.OVER_HOLD if settle.amount > hold.amount else OK, None


def fee_charged(transaction: Transaction, outcome: Outcome, genesis: Genesis) -> int:
    """Returns the fee that a transaction paid, given its outcome."""
    return 0 if outcome in UNCHARGED else genesis.fee(transaction.body.kind)


def token_of(acquire: Transaction) -> int:
    """Returns the fencing token that a successful acquire grants.

    Each nonce is used once and they only grow, so no two leases of an account share a token.
    """
    return acquire.nonce + 1


def _first_checks(transaction: Transaction, state: State, time_ms: int) -> Outcome | None:
    """Returns the failure of the expiry, the approvals or the nonce, if there is one."""
    if time_ms > transaction.expires_ms:
        return Outcome.EXPIRED
    if not is_authorized_in(state, transaction):
        return Outcome.NOT_AUTHORIZED
    return check_nonce(transaction, state)


def _judge_payment(
    payment: Debit, sender: Account, left: int, state: Changes, time_ms: int
) -> Ruling:
    if payment.fence and (failure := _fence_failure(payment.fence, sender, state, time_ms)):
        return failure, None
    if payment.key and (original := state.effect(sender, payment.key)):
        if isinstance(original.body, Cancel):
            return Outcome.KEY_CANCELLED, original.hash
        is_same = is_repeat(payment, original.body)
        return Outcome.ALREADY_APPLIED if is_same else Outcome.KEY_CONFLICT, original.hash
    return Outcome.INSUFFICIENT_FUNDS if left < payment.amount else OK, None


def _fence_failure(fence: Fence, sender: Account, state: Changes, time_ms: int) -> Outcome | None:
    lease = state.lease(sender.public, fence.resource)
    if lease is None:
        return Outcome.NO_LEASE
    if fence.token < lease.token:
        return Outcome.STALE_TOKEN
    if fence.token > lease.token:
        return Outcome.UNKNOWN_TOKEN
    if not lease.is_live(time_ms):
        return Outcome.LEASE_ENDED
    return None


def _judge_cancel(cancel: Cancel, sender: Account, state: Changes) -> Ruling:
    if not (original := state.effect(sender, cancel.key)):
        return OK, None
    was_cancelled = isinstance(original.body, Cancel)
    return Outcome.KEY_CANCELLED if was_cancelled else Outcome.ALREADY_APPLIED, original.hash


def _judge_lease(
    body: Acquire | Renew | Release, lease: LeaseRecord | None, time_ms: int
) -> Ruling:
    if isinstance(body, Acquire):
        return Outcome.LEASE_HELD if lease and lease.is_live(time_ms) else OK, None
    if lease is None or lease.lease_id != body.lease_id:
        return Outcome.NOT_HOLDER, None
    return OK if lease.is_live(time_ms) else Outcome.LEASE_ENDED, None


def _record_after(
    transaction: Transaction, hold: HoldRecord | None, draft: "Draft", time_ms: int
) -> LeaseRecord | HoldRecord | SignersRecord | None:
    """Returns the lease, hold or signers that an `ok` transaction makes or changes."""
    sender, body = transaction.sender, transaction.body
    if isinstance(body, (Transfer, Split, Cancel)):
        return None
    if isinstance(body, Hold):
        end_ms = time_ms + body.ttl_ms
        return HoldRecord(draft.new_slot(), sender, body.key, body.to, body.amount, end_ms)
    if isinstance(body, Settle):
        return hold and replace(hold, taken=body.amount, settled_by=transaction.hash)
    if isinstance(body, Signers):
        before = draft.state.signers(sender)
        return SignersRecord(before.slot if before else draft.new_slot(), sender, body)
    lease = draft.state.lease(sender, body.resource)
    end_ms = time_ms + (0 if isinstance(body, Release) else body.ttl_ms)
    if isinstance(body, Acquire):
        slot = lease.slot if lease else draft.new_slot()
        grant = body.resource, body.holder, transaction.hash, token_of(transaction)
        return LeaseRecord(slot, sender, *grant, end_ms)
    return lease and replace(lease, expires_ms=end_ms)


class Draft:
    """One transaction's writes, kept apart from the state until `apply` is called.

    A transaction that raises halfway, or that the proposer drops, therefore changes nothing.
    """

    __slots__ = ("accounts", "key", "record", "size", "state", "used_nonce")

    def __init__(self, state: Changes) -> None:
        self.state = state
        self.size = state.size
        self.accounts: dict[bytes, Account] = {}
        self.record: LeaseRecord | HoldRecord | SignersRecord | None = None
        self.used_nonce: Transaction | None = None  # None if it failed without using its nonce.
        self.key = ""  # The effect key that it took.

    def credit(self, public: bytes, amount: int) -> None:
        if known := self.accounts.get(public) or self.state.account(public):
            self.accounts[public] = Account(known.slot, public, known.balance + amount, known.nonce)
        else:
            self.accounts[public] = Account(self.new_slot(), public, amount, 0)

    def new_slot(self) -> int:
        self.size += 1
        return self.size - 1

    def apply(self) -> None:
        if not (transaction := self.used_nonce):
            return
        state, record = self.state, self.record
        state.size = self.size
        state.accounts.update(self.accounts)
        if transaction.nonce_key:
            state.key_nonces[transaction.nonce_key] = transaction.nonce + 1
        if self.key:
            state.effects[self.accounts[transaction.sender].slot, self.key] = transaction
        if not record:
            return
        if isinstance(record, LeaseRecord):
            state.leases[record.sender, record.resource] = record
        elif isinstance(record, HoldRecord):
            state.holds[record.name] = record
        else:
            state.new_signers[record.account] = record
