"""Builds the proofs that `chain.proofs.receipts` and `chain.proofs.checkpoint` check."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any

from msgspec.structs import asdict

from chain.address import format_address
from chain.api import wire
from chain.api.cursors import POSITIONS_PER_BLOCK
from chain.block import Header, entry_leaf
from chain.encoding import MAX_UINT, encode
from chain.finality import ROUNDS_TO_FINALITY
from chain.keys import PrivateKey
from chain.merkle import (
    Subtrees,
    Tree,
    consistency_proof,
    inclusion_proof,
    range_root,
    subset_proof,
    tree_of,
    with_leaves,
)
from chain.outcome import FREE_FAILURES
from chain.proofs.checkpoint import sign_checkpoint
from chain.proofs.receipts import (
    APPROVED_VERSION,
    BALANCE_LABEL,
    FORMAT_VERSION,
    MAX_PROOF_BYTES,
    RECEIPT_LABEL,
    REKEYED_VERSION,
    ApprovedReceiptProof,
    BalanceProof,
    Proof,
    ReceiptProof,
    RekeyedBalanceProof,
    RekeyedReceiptProof,
)
from chain.state import StateRecord
from node.errors import Refusal
from node.store import queries
from node.store.damage import Damaged
from node.store.ledger import Ledger
from node.tracking.submission import Submission

MAX_CACHED_TREES = 8
MAX_CACHED_PATHS = 32
SMALL_BLOCK_TRANSACTIONS = 64

# A block's transactions tree, and the index in it of each pair of a transaction and its outcome.
_IndexedTree = tuple[Tree, dict[tuple[bytes, str], int]]


class Prover:
    """Builds proofs about final blocks. It raises `Refusal` for what it cannot prove."""

    def __init__(self, ledger: Ledger, key: PrivateKey) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._key = key
        self._trees: dict[bytes, _IndexedTree] = {}  # By their roots.
        self._checkpoint = b"", ""  # The hash of a final block, and the note that ends at it.
        # Many wallets ask for the same paths. The cache is keyed by the newest final block's hash,
        # which determines the whole log.
        self._path = lru_cache(maxsize=MAX_CACHED_PATHS)(self._path_to)

    @property
    def log_size(self) -> int:
        return self._ledger.final.header.height + 1

    def is_cheap_to_prove(self, header: Header) -> bool:
        """Returns whether this block is small, or its Merkle tree is already cached."""
        is_small = header.transaction_count <= SMALL_BLOCK_TRANSACTIONS
        return is_small or header.transactions_root in self._trees

    def receipt(self, submission: Submission) -> tuple[int, bytes]:
        """Returns the height of a submission's block, and its receipt file."""
        if not submission.is_settled:
            raise Refusal(
                "not_final", f"The transaction is {submission.state}. Ask again once it is final."
            )
        header, result = submission.header, submission.result
        if not header or not result or result.outcome in FREE_FAILURES:
            detail = "The transaction did not use its nonce, so its outcome is not permanent."
            raise Refusal("not_permanent", detail)
        height, transaction = header.height, submission.transaction
        tree, indexes = self._transactions_tree(header)
        index = indexes[transaction.raw, result.outcome]
        proof = ReceiptProof(
            label=RECEIPT_LABEL,
            version=FORMAT_VERSION,
            genesis=encode(self._ledger.genesis),
            headers=self._headers_from(height),
            index=index,
            path=inclusion_proof(tree.subtree, index, tree.size),
            transaction=transaction.raw,
            outcome=str(result.outcome),
        )
        position = height * POSITIONS_PER_BLOCK + index
        changes = self._changes(transaction.sender, position) if transaction.approvals else []
        if validator := self._store.identity.validator:
            fields = _fields_of(proof, REKEYED_VERSION)
            proof = RekeyedReceiptProof(**fields, changes=changes, validator=validator)
        elif transaction.approvals:
            proof = ApprovedReceiptProof(**_fields_of(proof, APPROVED_VERSION), changes=changes)
        if len(data := encode(proof)) > MAX_PROOF_BYTES:
            detail = "This account has changed its signers more often than a receipt can hold."
            raise Refusal("too_large", detail)
        return height, data

    def balance(self, public: bytes) -> tuple[int, bytes]:
        """Returns the final height, and the proof of an account there."""
        if not (account := self._store.account(public)):
            detail = "This address has no account, and the node cannot prove an absence."
            raise Refusal("unknown", detail)
        height = self._ledger.final.header.height
        proof = BalanceProof(
            label=BALANCE_LABEL,
            version=FORMAT_VERSION,
            genesis=encode(self._ledger.genesis),
            headers=self._headers_from(height) if height else [],
            index=account.slot,
            path=self._final_state_path(account.slot),
            public=public,
            balance=account.balance,
            nonce=account.nonce,
        )
        if validator := self._store.identity.validator:
            proof = RekeyedBalanceProof(**_fields_of(proof, REKEYED_VERSION), validator=validator)
        return height, encode(proof)

    def entries(
        self, header: Header, submissions: Sequence[Submission], whole: bool
    ) -> wire.BlockEvidence:
        """Returns the proof that one final block holds these submissions.

        `evidence` adds the block's path in the log. With `whole`, each entry includes the
        transaction's bytes, for a client that does not have them.
        """
        tree, indexes = self._transactions_tree(header)
        entries = []
        for each in submissions:
            raw, outcome = each.transaction.raw, each.result.outcome if each.result else ""
            entries.append(
                wire.Inclusion(
                    hash=each.transaction.hash.hex(),
                    index=indexes[raw, outcome],
                    outcome=outcome,
                    transaction=raw.hex() if whole else None,
                )
            )
        others = _hex(subset_proof(tree.subtree, [entry.index for entry in entries], tree.size))
        signed = self._headers_from(header.height)
        headers = [(raw.hex(), signature.hex()) for raw, signature in signed]
        return wire.BlockEvidence(headers=headers, entries=entries, others=others, log_path=[])

    def evidence(
        self, blocks: Mapping[int, wire.BlockEvidence], pinned: Sequence[int]
    ) -> wire.Evidence:
        """Returns the results of `entries`, by height, with paths to the newest checkpoint."""
        for height, block in blocks.items():
            block.log_path = self._path(self._ledger.final.hash, inclusion_proof, height)
        chain_id, head = self._ledger.chain_id.hex(), self.head(pinned)
        return wire.Evidence(chain_id=chain_id, head=head, blocks=list(blocks.values()))

    def changes_behind(
        self, header: Header, submissions: Sequence[Submission]
    ) -> dict[str, list[str]]:
        """Returns `Evidence.changes` for these entries of one final block."""
        senders = {each.transaction.sender for each in submissions if each.transaction.approvals}
        end = (header.height + 1) * POSITIONS_PER_BLOCK
        return {format_address(sender): _hex(self._changes(sender, end)) for sender in senders}

    def head(self, pinned: Sequence[int]) -> wire.LogHead:
        """Returns the newest checkpoint, with a consistency proof from each `pinned` log size."""
        final, log_size, proofs = self._ledger.final.hash, self.log_size, {}
        for size in pinned:
            if 0 < size <= log_size:
                proofs[str(size)] = self._path(final, consistency_proof, size)
        return wire.LogHead(checkpoint=self.checkpoint(), consistency=proofs)

    def checkpoint(self) -> str:
        """Returns the signed checkpoint of the log, up to the newest final block."""
        if self._checkpoint[0] != (final := self._ledger.final.hash):
            root = range_root(self._store.log_subtree, 0, self.log_size)
            note = sign_checkpoint(self._key, self._ledger.chain_id, self.log_size, root)
            self._checkpoint = final, note
        return self._checkpoint[1]

    def consistency(self, old_size: int, new_size: int) -> list[bytes]:
        self._check_sizes(old_size, new_size)
        return consistency_proof(self._store.log_subtree, old_size, new_size)

    def block_in_log(self, height: int, size: int) -> list[bytes]:
        self._check_sizes(height + 1, size)
        return inclusion_proof(self._store.log_subtree, height, size)

    def _changes(self, account: bytes, before: int) -> list[bytes]:
        """Returns the transactions that changed an account's signers before a position."""
        found = queries.signer_changes(self._store, account, queries.Span(0, before, MAX_UINT))
        return [placed.entry.transaction.raw for placed in found]

    def _path_to(
        self, final: bytes, proof: Callable[[Subtrees, int, int], list[bytes]], place: int
    ) -> list[str]:
        """Returns a proof in the current log. `final` serves only as the cache's key."""
        return _hex(proof(self._store.log_subtree, place, self.log_size))

    def _transactions_tree(self, header: Header) -> _IndexedTree:
        """Returns a block's Merkle tree. It is cached, since each sender in a block may ask."""
        if (root := header.transactions_root) not in self._trees:
            finalized, tree = self._ledger.last_finalized
            if tree.root == root:
                entries = [(each.transaction.raw, str(each.outcome)) for each in finalized]
            else:
                entries = self._store.raw_entries(header.height)
                tree = tree_of(starmap(entry_leaf, entries))
            if tree.root != root:
                raise Damaged(f"at height {header.height}: the block differs from its header")
            if len(self._trees) >= MAX_CACHED_TREES:
                del self._trees[next(iter(self._trees))]
            self._trees[root] = tree, {entry: index for index, entry in enumerate(entries)}
        return self._trees[root]

    def _check_sizes(self, smaller: int, larger: int) -> None:
        if max(smaller, larger) > self.log_size:
            raise Refusal("unknown", f"The log has only {self.log_size:,} final blocks.")
        if smaller > larger:
            raise Refusal("malformed", f"A log of {larger:,} blocks cannot hold {smaller:,}.")

    def _headers_from(self, height: int) -> list[tuple[bytes, bytes]]:
        if height == self._ledger.final.header.height:  # As for most payments.
            headers = [self._ledger.final, *(each.block for each in self._ledger.unfinal)]
        else:
            headers = [*map(self._store.header, range(height, height + ROUNDS_TO_FINALITY + 1))]
        return [(signed.raw, signed.signature) for signed in headers]

    def _final_state_path(self, slot: int) -> list[bytes]:
        """Returns a slot's Merkle path in the final state.

        The tree in memory is the tip's, so the changes that are not final are undone in a view.
        """
        at_final: list[StateRecord | None] = []
        for unfinal in self._ledger.unfinal:
            at_final += [self._store.account(public) for public in unfinal.changes.accounts]
            at_final += [self._store.lease(*resource) for resource in unfinal.changes.leases]
            at_final += [self._store.hold(name) for name in unfinal.changes.holds]
            at_final += [self._store.signers(account) for account in unfinal.changes.new_signers]
        leaves = {record.slot: record.leaf() for record in at_final if record}
        subtrees = with_leaves(self._ledger.tip.tree.subtree, leaves)
        return inclusion_proof(subtrees, slot, self._ledger.final.header.state_size)


def provable_by_block(submissions: Iterable[Submission]) -> dict[Header, list[Submission]]:
    """Returns the final submissions that used their nonce, grouped by their block."""
    blocks: dict[int, tuple[Header, dict[bytes, Submission]]] = {}
    for each in submissions:
        if each.state == "final" and each.header and each.prevents_resubmission:
            _, by_hash = blocks.setdefault(each.header.height, (each.header, {}))
            by_hash[each.transaction.hash] = each
    return {header: list(by_hash.values()) for header, by_hash in blocks.values()}


def _fields_of(proof: Proof, version: int) -> dict[str, Any]:
    return asdict(proof) | {"version": version}


def _hex(nodes: Iterable[bytes]) -> list[str]:
    return [*map(bytes.hex, nodes)]
