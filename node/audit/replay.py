"""Replays a chain from genesis into a temporary store, for `verify`, `rebuild` and `rekey`."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing

import trio
from msgspec import Struct

from chain.block import Block, SignedHeader, claims_of, genesis_block, transactions_tree
from chain.genesis import Genesis
from chain.identity import Identity, identity_of
from chain.tip import BadBlock, Round, Tip
from node.admission.signatures import Check, SignatureChecker, checks_of, verdicts_of
from node.errors import NodeError
from node.store import inspection
from node.store.chain_store import Store
from node.store.damage import RESET, RESTORE, Damaged

Progress = Callable[[int, int], None]
CLAIMS_AHEAD = 6000

_PASSED = Check([])  # Stands for a signature that needs no check.
_PASSED.verdicts = b"\x01"


class BrokenRule(NodeError):
    """Raised for a block that is invalid, although it is just as the validator signed it."""

    def __init__(self, fault: BadBlock, is_dev: bool) -> None:
        remedy = (
            "If a newer Lull made it, upgrade. Otherwise the validator's key was misused or its "
            "node had a bug, and only the earlier blocks can be trusted."
        )
        super().__init__(
            f"The chain breaks the rules at {fault}. The validator signed that block as it stands, "
            f"so it is not damaged. {RESET if is_dev else remedy}"
        )


class Transcript(Struct, frozen=True):
    """Everything needed to replay a chain, read from a store or from an export."""

    genesis: Genesis
    validator: bytes  # The key that is said to sign every block.
    openings: Mapping[bytes, int]
    tip_height: int
    blocks: Iterable[Block]  # From height 1, read as they are needed.

    @property
    def identity(self) -> Identity:
        return identity_of(self.genesis, self.validator)


class Replayer:
    """Verifies blocks that were made earlier, and adds them to a tip and its store."""

    def __init__(self, nursery: trio.Nursery, tip: Tip, store: Store) -> None:
        self._tip = tip
        self._store = store
        self._checked = trio.lowlevel.ParkingLot()
        self._signatures = SignatureChecker(nursery, on_progress=self._checked.unpark)

    async def replay(
        self,
        blocks: Iterable[Block],
        on_added: Callable[[int], None] = lambda height: None,
        signed_from: int = 0,
    ) -> None:
        """Adds the blocks in order, inside `Store.writing`.

        Raises `BadBlock` at one that may be damaged, and `BrokenRule` at any other invalid one.
        A worker process checks the signatures ahead of time. An error in reading a block is raised
        only after the earlier blocks were added, so that the lowest fault is the one reported.

        The validator's signature is checked from the height `signed_from`. That block's signature
        vouches for all earlier headers through their hashes, but cannot say which one is damaged.
        """

        def add(block: Block, verdicts: bytes) -> None:
            parent = self._tip.newest
            try:
                _check_supply(self._tip.replay(block, verdicts))
            except BadBlock as error:
                if verdicts[0] and _is_intact(block, parent):
                    raise BrokenRule(error, bool(self._tip.genesis.dev)) from None
                raise
            self._store.add_blocks([block])
            self._store.finalize(self._tip.newly_final)
            self._tip.forget_final()
            on_added(block.header.height)

        ahead = _ReadAhead(iter(blocks), self._store.validator, signed_from)
        while ahead.fill(self._signatures):
            await trio.lowlevel.checkpoint()  # Lets the task that feeds the worker run.
            while not ahead.visit_checked(add):
                await self._checked.park()
        if ahead.fault:
            raise ahead.fault


@asynccontextmanager
async def replaying(tip: Tip, store: Store) -> AsyncIterator[Replayer]:
    """Yields a replayer, and ends its worker process afterwards."""
    try:
        async with trio.open_nursery() as nursery:
            yield Replayer(nursery, tip, store)
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None


def transcript_of(store: Store) -> Transcript:
    tip_height = store.tip_height()
    blocks = (inspection.read_block(store, height) for height in range(1, tip_height + 1))
    return Transcript(store.genesis, store.validator, store.openings(), tip_height, blocks)


async def verify_transcript(transcript: Transcript, progress: Progress) -> None:
    """Raises `BadBlock` or `BrokenRule` at the first block that is invalid."""
    async with _replayed(transcript, progress):
        pass


def check_identity(expected: Identity, genesis: Genesis, validator: bytes) -> None:
    """Raises `NodeError` unless this is the expected chain, and its key the one that counts."""
    if expected.chain_id != genesis.chain_id:
        raise NodeError(f"This is another chain: its id is {genesis.chain_id.hex()}.")
    if validator == (expected.validator or genesis.validator):
        return
    if expected.validator:
        raise NodeError(
            "This copy of the chain is not signed by the validator's key that you gave. If it is "
            "from before that key was made, it proves nothing now, so get a new one."
        )
    raise NodeError(
        "This copy of the chain is signed by another key than its first. If the operator has "
        "replaced that key, give the full chain id, CHAIN_ID.KEY, which you must get from them."
    )


@asynccontextmanager
async def _replayed(
    transcript: Transcript, progress: Progress, signed_from: int = 0
) -> AsyncIterator[Store]:
    genesis, openings = transcript.genesis, transcript.openings
    is_typed = all((type(who), type(units)) == (bytes, int) for who, units in openings.items())
    if not is_typed or sum(openings.values()) != genesis.supply:
        raise BadBlock(0, "the opening balances do not add up to the supply")
    if min(openings.values(), default=0) < 0:
        raise BadBlock(0, "an opening balance is below zero")
    with closing(Store.at_genesis(genesis, openings, transcript.validator)) as scratch:
        tip = Tip(genesis, [genesis_block(genesis)], scratch, scratch.state_tree(len(openings)))
        async with replaying(tip, scratch) as replayer:
            with scratch.writing():
                end = transcript.tip_height
                await replayer.replay(
                    transcript.blocks, lambda height: progress(height, end), signed_from
                )
        yield scratch


@asynccontextmanager
async def replayed_store(
    store: Store, progress: Progress, signed_from: int = 0
) -> AsyncIterator[Store]:
    """Yields a new store, built by replaying `store`. Raises `Damaged` or `BrokenRule`."""
    async with AsyncExitStack() as stack:
        try:
            inspection.check_top_is_not_cut(store)
            replay = _replayed(transcript_of(store), progress, signed_from)
            scratch = await stack.enter_async_context(replay)
        except BadBlock as error:
            raise Damaged(f"at {error}", RESTORE) from None
        except Damaged as error:
            raise Damaged(error.fault, RESTORE) from None
        yield scratch


def _is_intact(block: Block, parent: SignedHeader) -> bool:
    """Returns whether a block has the parent and the entries that its header names."""
    entries_root = transactions_tree(block.entries).root
    return (block.header.parent, block.header.transactions_root) == (parent.hash, entries_root)


def _check_supply(made: Round) -> None:
    """Raises `BadBlock` if the round created or destroyed coins."""
    gained = 0
    for public, account in made.changes.accounts.items():
        before = made.changes.below.account(public)
        gained += account.balance - (before.balance if before else 0)
    for name, hold in made.changes.holds.items():
        earlier = made.changes.below.hold(name)
        gained += hold.still_held - (earlier.still_held if earlier else 0)
    if gained:
        raise BadBlock(made.block.header.height, f"it changes the supply by {gained} units")


class _ReadAhead:
    """The blocks that have been read and not yet visited, with their signature checks."""

    def __init__(self, blocks: Iterator[Block], validator: bytes, signed_from: int) -> None:
        self.fault: Exception | None = None
        self._blocks = blocks
        self._validator = validator
        self._signed_from = signed_from
        self._waiting: deque[tuple[Block, list[Check]]] = deque()
        self._claims = 0

    def fill(self, signatures: SignatureChecker) -> bool:
        """Reads more blocks and starts their checks. Returns False if none is left to visit."""
        started: list[Check] = []
        while self._claims < CLAIMS_AHEAD and (block := self._read()):
            claims = claims_of(block, self._validator)
            is_vouched_for = block.header.height < self._signed_from
            checks = checks_of(claims[1:] if is_vouched_for else claims)
            self._waiting.append((block, [_PASSED, *checks] if is_vouched_for else checks))
            self._claims += len(claims)
            started += checks
        signatures.start(started)
        return bool(self._waiting)

    def visit_checked(self, visit: Callable[[Block, bytes], None]) -> bool:
        """Visits some blocks whose checks have finished. Returns False if there were none.

        It stops early, so that `fill` runs again before the worker is out of work.
        """
        before = self._claims
        while self._waiting and before - self._claims < CLAIMS_AHEAD // 8:
            if (verdicts := verdicts_of(self._waiting[0][1])) is None:
                break
            self._claims -= len(verdicts)
            visit(self._waiting.popleft()[0], verdicts)
        return self._claims < before

    def _read(self) -> Block | None:
        try:
            return None if self.fault else next(self._blocks, None)
        except Exception as error:
            self.fault = error
            return None
