"""A node that lies to one process. Like a proxy on the way, it mostly lacks the validator's key."""

import json
from dataclasses import dataclass
from urllib.parse import parse_qs

from msgspec.structs import replace

from chain.address import format_address
from chain.block import entry_leaf, sign_block
from chain.merkle import consistency_proof, inclusion_proof, leaf_hash, tree_of
from chain.proofs.checkpoint import sign_checkpoint
from tests.simulation.cast import VALIDATOR
from tests.support.signing import key_of

FORGER = key_of("forger")
FORGER.public = VALIDATOR.public  # Its checkpoints name the true key, so only a check tells.


@dataclass
class Answer:
    """An honest answer, whose `fields` a lie may edit."""

    target: str
    fields: dict
    receipts: list  # Each receipt in it of this process's own attempts, with that attempt.

    @property
    def effects(self):
        """What it says that keys have done, wherever it says so."""
        listed = self.fields["items"] if "/effects" in self.target else []
        return [*self.fields.get("effects", {}).values(), *self.holds, *listed]

    @property
    def holds(self):
        return self.fields.get("holds", {}).values()

    @property
    def asked_keys(self):
        return parse_qs(self.target.partition("?")[2]).get("key", [])


class Liar:
    """Tells one kind of lie, wherever it fits. `key` signs the blocks that it makes up."""

    def __init__(self, world, process, lie, forges_checkpoints=False, key=FORGER):
        self.world, self.process, self.chance = world, process, world.chance
        self.real_hashes = {}  # By the false ones that it has told.
        self.has_lied = False
        self._lie, self._forges_checkpoints, self._key = lie, forges_checkpoints, key
        self._forged = {}  # What stands behind each invented receipt.

    async def serve(self, method, target, *content):
        for false, real in self.real_hashes.items():
            target = target.replace(false, real)
        served = await self.world.serve(method, target, *content)
        if not served or served[0] >= 300 or target == "/v1/checkpoint" or not self.world.app:
            return served
        fields = json.loads(served[1])
        if target.startswith("/v1/evidence"):
            self._forge_evidence(fields, parse_qs(target.partition("?")[2]))
        else:
            honest = json.dumps(fields)
            self._lie(self, Answer(target, fields, self._own_receipts(method, fields)))
            if json.dumps(fields) != honest:
                self.has_lied = True
                self.world.note(f"lie: {self._lie.__name__.replace('_', ' ')}")
                fields.pop("evidence", None)
        return served[0], json.dumps(fields).encode()

    def forge(self, attempt, outcome, changes=()):
        """Returns the facts of a block that would be the next to become final.

        `changes` are the changes of signers that its proof will carry.
        """
        header = replace(
            (final := self.world.parts.ledger.final.header),
            height=final.height + 1,
            transaction_count=1,
            transactions_root=leaf_hash(entry_leaf(attempt.raw, outcome)),
        )
        self._forged[at := attempt.hash.hex()] = attempt, outcome, header, changes
        return {"hash": at, "outcome": outcome, "height": header.height, "time_ms": header.time_ms}

    def _own_receipts(self, method, fields):
        is_submission = method == "POST"
        told = (
            fields.get("results", [fields])
            if is_submission
            else fields.get("receipts", {}).values()
        )
        sent = {at: each for call in self.process.calls for at, each in call.sent.items()}
        return [(each, sent[each["hash"]]) for each in told if each.get("hash") in sent]

    def _forge_evidence(self, evidence, query):
        false_hashes = {real: false for false, real in self.real_hashes.items()}
        for entry in (entry for block in evidence["blocks"] for entry in block["entries"]):
            entry["hash"] = false_hashes.get(entry["hash"], entry["hash"])
        if not (found := [self._forged[at] for at in query.get("hash", ()) if at in self._forged]):
            return
        (attempt, outcome, header, changes), store = found[0], self.world.parts.ledger.store
        block = sign_block(self._key, header, [])
        log = tree_of([*(store.header(at).hash for at in range(header.height)), block.hash])
        entry = {"hash": attempt.hash.hex(), "index": 0, "outcome": outcome}
        evidence["changes"] = {format_address(attempt.sender): [at.raw.hex() for at in changes]}
        evidence["blocks"] = [
            {
                "headers": [[block.raw.hex(), block.signature.hex()]],
                "entries": [entry | {"transaction": attempt.raw.hex()}],
                "others": [],
                "log_path": _hex(inclusion_proof(log.subtree, header.height, log.size)),
            }
        ]
        if self._forges_checkpoints:
            sizes = [size for size in map(int, query["pinned"]) if 0 < size <= log.size]
            evidence["head"] = {
                "checkpoint": sign_checkpoint(self._key, header.chain_id, log.size, log.root),
                "consistency": {
                    str(size): _hex(consistency_proof(log.subtree, size, log.size))
                    for size in sizes
                },
            }


def _hex(nodes):
    return [node.hex() for node in nodes]
