"""What must hold throughout. It keeps books of its own, from the blocks and the answers."""

import json
from collections import Counter

from chain.finality import final_height
from chain.outcome import FREE_FAILURES
from chain.transaction import Acquire, Cancel, Hold, Release, Renew, Settle, Split, Transfer


class Oracle:
    def __init__(self, genesis, balances):
        self._genesis = genesis
        self._balances = Counter(balances)
        self._block_hashes = {}
        self._permanent = {}
        self._leases = {}
        self._checked_height = 0
        self._time_ms = 0
        self._told_not_paid = set()
        self.paid = {}
        self.cancelled = set()
        self.holds = {}
        self.taken = {}
        self.outcomes = Counter()

    def see_commit(self, store):
        held = store.db.execute("SELECT sum(amount) FROM holds WHERE taken IS NULL").get or 0
        balances = dict(store.db.execute("SELECT public, balance FROM accounts"))
        assert sum(balances.values()) + held == self._genesis.supply, "the supply changed"
        tip = store.tip_height()
        for height in range(max(0, tip - 5), tip + 1):
            self._see_block_hash(height, store.header(height).hash.hex())
        for height in range(self._checked_height + 1, final_height(tip) + 1):
            block = store.block(height)
            assert block.header.time_ms >= self._time_ms, "time ran backwards"
            self._checked_height, self._time_ms = height, block.header.time_ms
            for entry in block.entries:
                self._see_entry(entry.transaction, entry.outcome, height)
        assert Counter(balances) == self._balances, "a balance is not what whole payments make it"

    def see_answer(self, path, status, body):
        told_of = ("/v1/transactions", "/v1/batches", "/v1/blocks")
        if status >= 300 or not (path.startswith(told_of) or path.endswith("/briefing")):
            return
        answer = json.loads(body)
        if path.startswith("/v1/blocks"):
            self._see_block_hash(answer["height"], answer["hash"])
        for receipt in answer.get("results") or answer.get("receipts", {"": answer}).values():
            if receipt.get("permanent"):
                self._see_permanent(receipt["hash"], receipt["outcome"], receipt["height"])
            if receipt.get("state") == "final":
                assert receipt["height"] <= self._checked_height, "final before it was stored"

    def told_paid(self, sender, key):
        assert (sender, key) in self.paid, f"{key} was reported as paid, and is not"

    def told_not_paid(self, sender, key):
        assert (sender, key) not in self.paid, f"{key} was reported as not paid, and is"
        self._told_not_paid.add((sender, key))

    def told_not_settled(self, sender, key, amount):
        assert self.taken.get(key) != amount, f"{key} was reported as not settled, and is"
        self._told_not_paid.add((sender, key, amount))

    def _see_payment(self, sender, body, legs):
        key, fence = body.key, body.fence
        assert (sender, key) not in self.paid, f"{key} paid twice"
        assert (sender, key) not in self.cancelled, f"{key} paid after it was cancelled"
        assert (sender, key) not in self._told_not_paid, f"{key} paid after `not paid`"
        if fence:
            token, ends_ms = self._leases[sender, fence.resource]
            assert fence.token == token and self._time_ms < ends_ms, "a stale token wrote"
        for to, amount in legs.items():
            self._move(sender, to, amount)
        self.paid[sender, key] = legs

    def _move(self, source, target, amount):
        self._balances[source] -= amount
        self._balances[target] += amount

    def _see_block_hash(self, height, block_hash):
        known = self._block_hashes.setdefault(height, block_hash)
        assert known == block_hash, f"two blocks were shown for height {height}"

    def _see_permanent(self, transaction_hash, outcome, height):
        known = self._permanent.setdefault(transaction_hash, (outcome, height))
        assert known == (outcome, height), "a permanent outcome changed"

    def _see_entry(self, transaction, outcome, height):
        self.outcomes[str(outcome)] += 1
        if outcome not in FREE_FAILURES:
            self._see_permanent(transaction.hash.hex(), outcome, height)
            self._move(transaction.sender, self._genesis.fee_account, self._genesis.fees[0])
        if outcome != "ok":
            return
        sender = transaction.sender
        match transaction.body:
            case Transfer(to, amount) as body:
                self._see_payment(sender, body, {to: amount})
            case Split(legs) as body:
                self._see_payment(sender, body, {leg.to: leg.amount for leg in legs})
            case Hold(to, amount, key=key, ttl_ms=ttl_ms) as body:
                self._see_payment(sender, body, {})
                self._balances[sender] -= amount
                self.holds[key] = (to, amount, self._time_ms + ttl_ms)
            case Settle(payer, key, taken):
                to, amount, ends_ms = self.holds[key]
                is_live = self._time_ms < ends_ms
                assert key not in self.taken, f"{key} was settled twice"
                assert sender == to and taken <= amount if is_live else not taken, "a bad settle"
                assert (sender, key, taken) not in self._told_not_paid, "settled after `not paid`"
                self._balances[payer] += amount
                self._move(payer, to, taken)
                self.taken[key] = taken
            case Cancel(key):
                assert (sender, key) not in self.paid, f"{key} was cancelled after it paid"
                self.cancelled.add((sender, key))
            case Acquire(resource, _, ttl_ms):
                _, ends_ms = self._leases.get((sender, resource), (0, 0))
                assert ends_ms <= self._time_ms, "two leases were live at once"
                self._leases[sender, resource] = (transaction.nonce + 1, self._time_ms + ttl_ms)
            case Renew(resource) | Release(resource) as change:
                ends_ms = self._time_ms + getattr(change, "ttl_ms", 0)
                self._leases[sender, resource] = (self._leases[sender, resource][0], ends_ms)
