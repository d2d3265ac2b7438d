"""The simulation's own books, kept from the final blocks by the protocol's rules."""

from collections import Counter
from dataclasses import dataclass

from chain.finality import final_height
from chain.refunds import is_refund_key, refund_key, split_part
from chain.transaction import (
    Acquire,
    Cancel,
    Hold,
    Release,
    Renew,
    Settle,
    Signers,
    Split,
    Transaction,
    Transfer,
)

FEE = 1

_FREE = ("expired", "not_authorized", "nonce_too_low", "nonce_too_high", "fee_unaffordable")


@dataclass(frozen=True)
class Effect:
    """The transaction that took a key or settled a hold, and its block."""

    transaction: Transaction
    height: int
    time_ms: int

    @property
    def body(self):
        return self.transaction.body

    @property
    def place(self):
        return self.transaction.hash.hex(), self.height, self.time_ms


@dataclass(frozen=True)
class Moment:
    """The state after one block. `leases` has the token and the end of each newest lease."""

    time_ms: int
    balances: dict
    leases: dict


def slot_of(sender, body):
    """Returns the name of what takes effect only once: a sender's key, or a hold's settling."""
    if isinstance(body, Settle):
        return "hold", body.payer, body.key
    return "key", sender, getattr(body, "key", "")


def legs_of(body):
    if isinstance(body, Split):
        return {leg.to: leg.amount for leg in body.legs}
    return {body.to: body.amount}


def is_same_order(one, other):
    if type(one) is not type(other):
        return False
    if isinstance(one, Settle):
        return one.amount == other.amount
    return isinstance(one, Cancel) or legs_of(one) == legs_of(other)


def _counter_of(transaction):
    """Returns the name of the nonce that a transaction must match."""
    if transaction.version == 1:
        return transaction.sender
    return transaction.sender, slot_of(transaction.sender, transaction.body)


class Books:
    """Checks each block as it becomes final, and then says how things stood at any height."""

    def __init__(self, genesis, balances):
        self._genesis = genesis
        self.supply = genesis.supply
        self._balances = dict(balances)
        self._nonces = Counter()
        self._leases = {}
        self._signers = {}
        self._refundable = Counter()  # By the recipient, the payer and the key of the first part.
        self.tokens = {}  # By the hash of each acquire that succeeded.
        self.changes = []  # The body of each change of signers that was made.
        self.change_heights = []
        self._nonce_used_at = {}
        self._block_hashes = {}
        self.moments = [Moment(genesis.time_ms, dict(balances), {})]
        self.effects = {}  # By slot.
        self.permanent = {}  # The outcome and the height of each hash that has used its nonce.
        self.outcomes = Counter()

    @property
    def height(self):
        return len(self.moments) - 1

    def signers_of(self, account):
        return self._signers.get(account, (1, {account}))

    def effect_at(self, slot, height):
        effect = self.effects.get(slot)
        return effect if effect and effect.height <= height else None

    def paid_under(self, sender, keys):
        """Returns what a sender has paid under these keys. A cancelled one has paid nothing."""
        effects = filter(None, (self.effects.get(("key", sender, key)) for key in keys))
        return sum(getattr(each.body, "amount", 0) for each in effects)

    def can_pay_after(self, attempt, height):
        """Whether signed bytes could still take effect in a block above this height."""
        now, body = self.moments[height], attempt.body
        if self._nonce_used_at.get((_counter_of(attempt), attempt.nonce), height + 1) <= height:
            return False
        if fence := getattr(body, "fence", None):
            token, end_ms = now.leases.get((attempt.sender, fence.resource), (0, 0))
            if fence.token < token or (fence.token == token and end_ms <= now.time_ms):
                return False
        is_taken = self.effect_at(slot_of(attempt.sender, body), height)
        return attempt.expires_ms >= now.time_ms and not is_taken

    def see_commit(self, store):
        tip = store.tip_height()
        for height in range(max(0, min(self.height, tip - 2)), tip + 1):
            block_hash = store.header(height).hash
            known = self._block_hashes.setdefault(height, block_hash)
            assert known == block_hash, f"two blocks were stored at height {height}"
        for height in range(self.height + 1, final_height(tip) + 1):
            block = store.block(height)
            time_ms = block.header.time_ms
            assert time_ms >= self.moments[-1].time_ms, "time went back"
            for entry in block.entries:
                self._see_entry(entry.transaction, str(entry.outcome), height, time_ms)
            self.moments.append(Moment(time_ms, dict(self._balances), dict(self._leases)))
        held = store.db.execute("SELECT sum(amount) FROM holds WHERE taken IS NULL").get or 0
        balances = dict(store.db.execute("SELECT public, balance FROM accounts"))
        assert sum(balances.values()) + held == self.supply, "the supply changed"
        assert Counter(balances) == Counter(self._balances), "a balance is not what the rules give"

    def see_receipt(self, receipt):
        """Checks what the node itself says of a transaction."""
        if receipt.get("state") == "final":
            assert receipt["height"] <= self.height, "it was called final before it was stored"
            if receipt["permanent"]:
                told = receipt["outcome"], receipt["height"]
                assert told == self.permanent.get(receipt["hash"]), "a receipt is not its block's"

    def _see_entry(self, transaction, outcome, height, time_ms):
        self.outcomes[outcome] += 1
        sender, counter = transaction.sender, _counter_of(transaction)
        due = None
        if time_ms > transaction.expires_ms:
            due = "expired"
        elif not self._is_authorized(transaction):
            due = "not_authorized"
        elif transaction.nonce != self._nonces[counter]:
            due = "nonce_too_low" if transaction.nonce < self._nonces[counter] else "nonce_too_high"
        elif outcome in ("fee_unaffordable", "fee_unpaid"):
            assert self._balances.get(sender, 0) < FEE, f"{outcome}, though the fee was there"
            uses_nonce = transaction.version == 2 and sender in self._balances
            due = "fee_unpaid" if uses_nonce else "fee_unaffordable"
        assert outcome == due if due else outcome not in _FREE, f"{outcome}, where {due} was due"
        if outcome in _FREE:
            return
        self._nonce_used_at[counter, transaction.nonce] = height
        self._nonces[counter] += 1
        self.permanent[transaction.hash.hex()] = outcome, height
        if outcome != "fee_unpaid":
            self._move(sender, self._genesis.fee_account, FEE)
        if outcome == "ok":
            self._see_success(Effect(transaction, height, time_ms))
        assert min(self._balances.values()) >= 0, "an account is overdrawn"

    def _is_authorized(self, transaction):
        need, keys = self.signers_of(transaction.sender)
        approvers = {each.key for each in transaction.approvals} or {transaction.sender}
        new = set(getattr(transaction.body, "keys", ()))
        return len(approvers & keys) >= need and not (new - approvers or approvers - keys - new)

    def _see_success(self, effect):
        sender, body, time_ms = effect.transaction.sender, effect.body, effect.time_ms
        if isinstance(body, Signers):
            self._signers[sender] = body.need, set(body.keys)
            self.changes.append(body)
            self.change_heights.append(effect.height)
            return
        if isinstance(body, Acquire | Renew | Release):
            token, end_ms = self._leases.get(name := (sender, body.resource), (0, 0))
            if isinstance(body, Acquire):
                assert end_ms <= time_ms, "two leases were live at once"
                token = self.tokens[effect.transaction.hash.hex()] = effect.transaction.nonce + 1
            self._leases[name] = token, time_ms + getattr(body, "ttl_ms", 0)
            return
        slot = slot_of(sender, body)
        assert slot not in self.effects, f"{body.key} took effect twice"
        self.effects[slot] = effect
        if fence := getattr(body, "fence", None):
            token, end_ms = self._leases[sender, fence.resource]
            assert fence.token == token and time_ms < end_ms, "a stale fencing token wrote"
        if isinstance(body, Transfer | Split):
            for to, amount in legs_of(body).items():
                self._move(sender, to, amount)
                self._count_refunds(effect.transaction, to, amount)
        elif isinstance(body, Hold):
            self._balances[sender] -= body.amount
        elif isinstance(body, Settle):
            placed = self.effects["key", body.payer, body.key]
            hold, is_live = placed.body, time_ms < placed.time_ms + placed.body.ttl_ms
            may_take = sender == hold.to and body.amount <= hold.amount
            assert may_take if is_live else not body.amount, "a settle broke its hold's terms"
            self._balances[body.payer] += hold.amount
            if body.amount:
                self._move(body.payer, hold.to, body.amount)

    def _count_refunds(self, payment, to, amount):
        """The chain itself lets anyone pay under a refund's key, so this checks the wallets."""
        sender, key = payment.sender, payment.body.key
        if is_refund_key(key):
            self._refundable[name := (sender, to, split_part(key)[0])] -= amount
            assert self._refundable[name] >= 0, "more was refunded than had been paid"
        else:
            self._refundable[to, sender, refund_key(sender, key, payment.hash)] += amount

    def _move(self, source, target, amount):
        self._balances[source] = self._balances.get(source, 0) - amount
        self._balances[target] = self._balances.get(target, 0) + amount
