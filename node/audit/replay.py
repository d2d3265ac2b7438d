"""Runs a chain again from genesis, into a scratch store. `verify` and `rebuild` rest on this."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing

from msgspec import Struct

from chain.block import Block, genesis_block
from chain.genesis import Genesis
from chain.tip import BadBlock, Round, Tip
from node.audit.read_ahead import for_each_checked
from node.store import inspection
from node.store.chain_store import Store
from node.store.damage import RESTORE, Damaged

Progress = Callable[[int, int], None]


class Transcript(Struct, frozen=True):
    """All that a chain follows from, wherever it is kept."""

    genesis: Genesis
    openings: Mapping[bytes, int]
    tip_height: int
    blocks: Iterable[Block]  # From height 1, read as they are needed.


def transcript_of(store: Store) -> Transcript:
    tip_height = store.tip_height()
    blocks = (inspection.read_block(store, height) for height in range(1, tip_height + 1))
    return Transcript(store.genesis, store.openings(), tip_height, blocks)


async def verify_transcript(transcript: Transcript, progress: Progress) -> None:
    """Raises `BadBlock` at the first block that does not follow."""
    async with _replayed(transcript, progress):
        pass


@asynccontextmanager
async def _replayed(transcript: Transcript, progress: Progress) -> AsyncIterator[Store]:
    def replay(block: Block, verdicts: bytes) -> None:
        _check_supply(tip.replay(block, verdicts))
        scratch.add_blocks([block])
        scratch.finalize(tip.newly_final)
        tip.forget_final()
        progress(block.header.height, transcript.tip_height)

    genesis, openings = transcript.genesis, transcript.openings
    is_typed = all((type(who), type(units)) == (bytes, int) for who, units in openings.items())
    if not is_typed or sum(openings.values()) != genesis.supply:
        raise BadBlock(0, "the opening balances do not add up to the supply")
    if min(openings.values(), default=0) < 0:
        raise BadBlock(0, "an opening balance is below zero")
    with closing(Store.at_genesis(genesis, openings)) as scratch:
        tip = Tip(genesis, [genesis_block(genesis)], scratch, scratch.state_tree(len(openings)))
        with scratch.writing():
            await for_each_checked(transcript.blocks, genesis, replay)
        yield scratch


@asynccontextmanager
async def replayed_store(store: Store, progress: Progress) -> AsyncIterator[Store]:
    """The store as its blocks make it, in today's format. Raises `Damaged` if they are bad."""
    async with AsyncExitStack() as stack:
        try:
            inspection.check_top_is_not_cut(store)
            scratch = await stack.enter_async_context(_replayed(transcript_of(store), progress))
        except BadBlock as error:
            raise Damaged(f"at {error}", RESTORE) from None
        except Damaged as error:
            raise Damaged(error.fault, RESTORE) from None
        yield scratch


def _check_supply(made: Round) -> None:
    gained = 0
    for public, account in made.changes.accounts.items():
        before = made.changes.below.account(public)
        gained += account.balance - (before.balance if before else 0)
    for name, hold in made.changes.holds.items():
        earlier = made.changes.below.hold(name)
        gained += hold.still_held - (earlier.still_held if earlier else 0)
    if gained:
        raise BadBlock(made.block.header.height, f"it changes the supply by {gained} units")
