"""The pieces that the wallet's verdicts are made from, and a real ledger to ask."""

from contextlib import asynccontextmanager

from msgspec.structs import replace

from chain.api import wire
from tests.support.ledgers import PAYER, create_ledger
from tests.support.live import live_node
from tests.support.signing import signed, transfer
from wallet import AsyncClient, AsyncWallet
from wallet.send.instruction import instruction_in
from wallet.send.policy import Covers, Policy
from wallet.send.progress import Progress
from wallet.send.states import State

CHAIN = bytes(32)


def attempt(body=None, nonce=0, **options):
    return signed(CHAIN, nonce, body or transfer(key="k"), **{"version": 2} | options)


def sent(transaction, state=State.OPEN, **policy):
    """Returns the progress of a call that has signed and sent this."""
    own = {transaction.hash.hex(): transaction}
    instruction, rules = instruction_in(transaction), {"covers": Covers.JOURNAL} | policy
    return Progress(
        instruction, Policy(**rules), state, attempt=transaction, own=own, attempts=dict(own)
    )


def briefing(**fields):
    empty = wire.Briefing(CHAIN.hex(), 1000, 1000, False, "0", "0", 0, 0, {}, {}, {})
    return replace(empty, **fields)


@asynccontextmanager
async def payer_on_a_ledger(directory):
    """Yields a wallet whose node runs in this process. It is no dev chain, so it needs proofs."""
    async with (
        live_node(create_ledger(directory / "ledger"), dev=False) as node,
        AsyncClient(f"http://127.0.0.1:{node.port}", home=directory / "home") as client,
    ):
        yield AsyncWallet(client, PAYER)
