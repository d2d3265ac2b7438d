"""A node that lies to one process. It lacks the validator's key, as a proxy on the way would.

It never hides a payment or misstates a nonce. Nothing proves those, so no wallet could tell.
"""

import json
from hashlib import sha256
from urllib.parse import parse_qs

from msgspec import to_builtins
from msgspec.structs import replace

from chain import described
from chain.block import entry_leaf, sign_block
from chain.checkpoint import sign_checkpoint
from chain.merkle import consistency_proof, inclusion_proof, leaf_hash, tree_of
from chain.transaction import Debit
from tests.support.signing import key_of, signed, stranger

FORGER = key_of("forger")


class Liar:
    """Tells one kind of lie, wherever it fits."""

    def __init__(self, world, process, lie, forges_checkpoints):
        self._world, self._process, self._chance = world, process, world.chance
        self._lie, self._forges_checkpoints = lie, forges_checkpoints
        self._forged = {}  # The transaction, outcome and header behind each invented receipt.
        self._real_hashes = {}

    @classmethod
    def at_random(cls, world, process):
        lies = (
            cls.invent_success,
            cls.invent_failure,
            cls.invent_free_failure,
            cls.invent_effect,
            cls.change_block,
            cls.change_hash,
            cls.change_details,
            cls.show_another_receipt,
        )
        return cls(world, process, world.chance.choice(lies), world.chance.random() < 0.5)

    async def serve(self, attempts, method, target, *content):
        for false, real in self._real_hashes.items():
            target = target.replace(false, real)
        query = parse_qs(target.partition("?")[2])
        served = await self._world.serve(method, target, *content)
        if not served or served[0] >= 300 or target == "/v1/checkpoint" or not self._world.app:
            return served
        answer = json.loads(served[1])
        if target.startswith("/v1/evidence"):
            answer = self._evidence(answer, query)
        elif attempts or "/briefing" in target:
            receipts = answer.get("results", [answer]) if attempts else answer["receipts"].values()
            known = {at: each for call in self._process.calls for at, each in call.signed.items()}
            honest = json.dumps(answer)
            self._lie(self, answer, [(at, known[at["hash"]]) for at in receipts if "hash" in at])
            if json.dumps(answer) != honest:
                self._world.note(f"lie: {self._lie.__name__.replace('_', ' ')}")
                answer.pop("evidence", None)
        return served[0], json.dumps(answer).encode()

    def invent_success(self, answer, receipts):
        for receipt, attempt in receipts:
            if receipt.get("outcome") != "ok":
                receipt.update(self._forge(attempt, "ok"), permanent=True, state="final")

    def invent_failure(self, answer, receipts):
        for receipt, attempt in receipts:
            receipt.update(
                self._forge(attempt, "insufficient_funds"), permanent=True, state="final"
            )

    def invent_free_failure(self, answer, receipts):
        for receipt, _ in receipts:
            outcome = self._chance.choice(["nonce_too_low", "expired", "fee_unaffordable"])
            state = self._chance.choice(["final", "dropped"])
            receipt.update(state=state, outcome=outcome, permanent=False)

    def invent_effect(self, answer, receipts):
        """Says that each order has paid. It names a true payment where it has one at hand."""
        process, true = self._process, dict(answer.get("effects", {}))
        for call in process.calls if "effects" in answer else ():
            if isinstance(call.order, Debit):
                attempt = signed(self._world.genesis.chain_id, 0, call.order, process.key)
                real = true.get(call.order.key) or next(iter(true.values()), None)
                place = real or self._forge(attempt, "ok")
                effect = described.effect_of(attempt, place["height"], place["time_ms"])
                answer["effects"][call.order.key] = to_builtins(replace(effect, hash=place["hash"]))

    def change_block(self, answer, receipts):
        for told in [*(each for each, _ in receipts), *answer.get("effects", {}).values()]:
            if "height" in told:
                told[self._chance.choice(["height", "time_ms"])] += 1

    def change_hash(self, answer, receipts):
        """It holds a new attempt's receipt back, so that the wallet must ask for that."""
        if "effects" not in answer:
            for receipt, _ in receipts:
                receipt.update(state="pending", outcome=None, permanent=None)
            return
        for receipt, attempt in receipts:
            has_paid = receipt.get("outcome") == "ok"  # Another attempt's effect must stay.
            if has_paid and answer["effects"].pop(getattr(attempt.body, "key", ""), None):
                receipt["hash"] = sha256(attempt.hash).hexdigest()
                self._real_hashes[receipt["hash"]] = attempt.hash.hex()

    def change_details(self, answer, receipts):
        for hold in answer.get("holds", {}).values():
            hold["payee"] = stranger(0)
        for receipt, attempt in receipts:
            receipt["transaction"] = to_builtins(replace(described.decoded(attempt), memo="false"))

    def show_another_receipt(self, answer, receipts):
        """Answers with the true receipt of some other payment."""
        for receipt, _ in receipts:
            if effects := list(self._world.books.effects.values()):
                place = zip(("hash", "height", "time_ms"), effects[0].place, strict=True)
                receipt.update(place, state="final", outcome="ok", permanent=True)

    def _forge(self, attempt, outcome):
        """Returns the facts of a block that would be the next to become final."""
        header = replace(
            (final := self._world.parts.ledger.final.header),
            height=final.height + 1,
            transaction_count=1,
            transactions_root=leaf_hash(entry_leaf(attempt.raw, outcome)),
        )
        self._forged[at := attempt.hash.hex()] = attempt, outcome, header
        return {"hash": at, "outcome": outcome, "height": header.height, "time_ms": header.time_ms}

    def _evidence(self, honest, query):
        false_hashes = {real: false for false, real in self._real_hashes.items()}
        for entry in (entry for block in honest["blocks"] for entry in block["entries"]):
            entry["hash"] = false_hashes.get(entry["hash"], entry["hash"])
        if not (found := [self._forged[at] for at in query.get("hash", ()) if at in self._forged]):
            return honest
        (attempt, outcome, header), store = found[0], self._world.parts.ledger.store
        block = sign_block(FORGER, header, [])
        log = tree_of([*(store.header(at).hash for at in range(header.height)), block.hash])
        entry = {"hash": attempt.hash.hex(), "index": 0, "outcome": outcome}
        honest["blocks"] = [
            {
                "headers": [[block.raw.hex(), block.signature.hex()]],
                "entries": [entry | {"transaction": attempt.raw.hex()}],
                "others": [],
                "log_path": _hex(inclusion_proof(log.subtree, header.height, log.size)),
            }
        ]
        if self._forges_checkpoints:
            sizes = [size for size in map(int, query["pinned"]) if 0 < size <= log.size]
            honest["head"] = {
                "checkpoint": sign_checkpoint(FORGER, header.chain_id, log.size, log.root),
                "consistency": {
                    str(size): _hex(consistency_proof(log.subtree, size, log.size))
                    for size in sizes
                },
            }
        return honest


def _hex(nodes):
    return [node.hex() for node in nodes]
