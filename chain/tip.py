"""The tip of a chain, where the same code makes new blocks and checks replayed ones."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from chain.block import (
    MAX_BLOCK_TRANSACTIONS,
    Block,
    Entry,
    Header,
    Reason,
    SignedHeader,
    sign_block,
    transactions_tree,
)
from chain.execution import Result, execute
from chain.finality import ROUNDS_TO_FINALITY
from chain.genesis import Genesis
from chain.keys import PrivateKey
from chain.merkle import Tree
from chain.state import Changes, State
from chain.transaction import verdict_of_each


class BadBlock(Exception):
    """Raised when a block is not a valid successor of its parent."""

    def __init__(self, height: int, fault: str) -> None:
        super().__init__(f"height {height}: {fault}")


class Round(Struct, frozen=True):
    """A block, with what it changed and the result of each of its entries."""

    block: Block
    changes: Changes
    results: Sequence[Result]
    transactions_tree: Tree


def state_after(rounds: Sequence[Round], final_state: State) -> State:
    """Returns the newest state. It skips empty rounds, whose layers would slow each look-up."""
    for each in reversed(rounds):
        if each.block.entries:
            return each.changes
    return final_state


class Tip:
    """The final state, and the rounds above it that have not been written into it yet."""

    def __init__(
        self, genesis: Genesis, last_final: Sequence[SignedHeader], state: State, tree: Tree
    ) -> None:
        """Starts from `last_final`, which is the newest two final headers, or genesis alone.

        Raises `BadBlock` unless `tree` has the root that the last of them names.
        """
        final = last_final[-1].header
        if (tree.size, tree.root) != (final.state_size, final.state_root):
            fault = "the accounts, leases, holds and signers do not match the state root"
            raise BadBlock(final.height, fault)
        self.genesis = genesis
        self.rounds: list[Round] = []
        self.tree = tree  # Of the state after the newest block.
        self._recent = deque(last_final, maxlen=ROUNDS_TO_FINALITY)
        self._final_state = state

    @property
    def newest(self) -> SignedHeader:
        return self._recent[-1]

    @property
    def state(self) -> State:
        return state_after(self.rounds, self._final_state)

    @property
    def unfinal(self) -> list[Block]:
        return [each.block for each in self.rounds[-ROUNDS_TO_FINALITY:]]

    @property
    def newly_final(self) -> list[Round]:
        """Returns the rounds that have become final since the last `forget_final`."""
        return self.rounds[:-ROUNDS_TO_FINALITY]

    def open_round(self) -> Changes:
        """Returns an empty layer over the newest state, to `execute` into and then to `seal`."""
        return Changes(self.state, self.tree.size)

    def seal(
        self,
        key: PrivateKey,
        time_ms: int,
        changes: Changes,
        entries: Sequence[Entry],
        results: Sequence[Result],
    ) -> Round:
        """Signs the open round as the next block, and makes that the newest."""
        tree = transactions_tree(entries)
        block = sign_block(key, self._header_after(time_ms, changes, tree), entries)
        return self._append(Round(block, changes, results, tree))

    def replay(self, block: Block, verdicts: Sequence[int]) -> Round:
        """Executes an existing block. Raises `BadBlock` if it is invalid, which spoils this tip.

        `verdicts` says which signatures in `claims_of(block)` are valid. The caller checks those,
        so that it can use other cores.
        """
        height, time_ms = self.newest.header.height + 1, block.header.time_ms
        if not verdicts[0]:
            raise BadBlock(height, "the validator did not sign this header")
        if height == 1 and block.header.chain_id != self.newest.hash:
            raise BadBlock(0, "the genesis header is not the one that the blocks name")
        if time_ms < self.newest.header.time_ms:
            raise BadBlock(height, "its time is before its parent's")
        if len(block.entries) > MAX_BLOCK_TRANSACTIONS:
            raise BadBlock(height, f"it has over {MAX_BLOCK_TRANSACTIONS:,} transactions")

        changes, results = self.open_round(), []
        is_signed = verdict_of_each([each.transaction for each in block.entries], verdicts[1:])
        for index, entry in enumerate(block.entries):
            if entry.transaction.chain_id != self.newest.header.chain_id:
                raise BadBlock(height, f"transaction {index} is for another chain")
            if not is_signed[index]:
                raise BadBlock(height, f"transaction {index} has a bad signature")
            result = execute(entry.transaction, changes, self.genesis, time_ms)
            if result.outcome != entry.outcome:
                fault = f"transaction {index} gives {result.outcome}, not {entry.outcome}"
                raise BadBlock(height, fault)
            results.append(result)

        tree = transactions_tree(block.entries)
        expected = self._header_after(time_ms, changes, tree)
        for field in Header.__struct_fields__:
            if getattr(block.header, field) != getattr(expected, field):
                raise BadBlock(height, f"its {field} does not follow from the blocks")
        return self._append(Round(block, changes, results, tree))

    def forget_final(self) -> None:
        """Drops the `newly_final` rounds. Call it once their changes are in the final state."""
        del self.rounds[:-ROUNDS_TO_FINALITY]
        for at, each in enumerate(self.rounds):
            each.changes.below = state_after(self.rounds[:at], self._final_state)

    def _header_after(self, time_ms: int, changes: Changes, transactions: Tree) -> Header:
        """Returns the next block's header, after applying `changes` to the state tree."""
        if count := transactions.size:
            self.tree.update(changes.leaves(), changes.size)
        parent = self.newest
        return Header(
            version=self.genesis.version,
            chain_id=parent.header.chain_id,
            height=parent.header.height + 1,
            parent=parent.hash,
            time_ms=time_ms,
            reason="transactions" if count else self._reason_if_empty(),
            transaction_count=count,
            transactions_root=transactions.root,
            state_size=self.tree.size,
            state_root=self.tree.root,
        )

    def _reason_if_empty(self) -> Reason:
        is_needed = any(each.header.transaction_count for each in self._recent)
        return "finality" if is_needed else "heartbeat"

    def _append(self, made: Round) -> Round:
        self.rounds.append(made)
        self._recent.append(made.block)
        return made
