"""One read answers for each instruction of a batch, and calls nothing made without a proof."""

import pytest

from chain.api import wire
from chain.transaction import Acquire, Fence
from tests.support.ledgers import PAYER, SHOP
from tests.support.sending import payer_on_a_ledger, sent
from tests.support.signing import signed, signers, transfer
from wallet import CheckFailed
from wallet.send.policy import Guard
from wallet.send.reading import act_on_receipts, read
from wallet.send.reasons import Stage
from wallet.send.states import State


@pytest.fixture
async def chain(tmp_path):
    async with payer_on_a_ledger(tmp_path) as payer:
        yield await payer.client.chain()


def unheard_of(chain, body, state=State.OPEN, **policy):
    return sent(signed(chain.id, 0, body, PAYER, version=1), state, **policy)


async def landed(chain, body, **policy):
    """Returns the progress of an attempt that is final, though its reply was lost."""
    progress = unheard_of(chain, body, **policy)
    (receipt,) = await chain.api.submit([progress.attempt.raw], wait=60)
    assert receipt.outcome == "ok"
    return progress


async def test_a_guard_s_keys_are_asked_about_beside_the_batch_s_own(chain):
    guard = Guard(lambda briefing: None, keys=["other"])
    progress = await landed(chain, transfer(SHOP, key="k"), guard=guard)
    assert [*(await read(chain, [progress])).effects] == ["k"]
    assert progress.state is State.MADE


async def test_a_read_covers_the_lease_that_a_payment_is_fenced_by(chain):
    await landed(chain, Acquire("job", "runner", 60_000))
    fenced = unheard_of(chain, transfer(SHOP, key="k", fence=Fence("job", 1)))
    assert [*(await read(chain, [fenced])).leases] == ["job"]


async def test_a_forgotten_attempt_is_noticed_behind_one_that_is_not_signed_yet(chain):
    unsigned = unheard_of(chain, transfer(SHOP, key="first"))
    unsigned.attempt = None
    forgotten = unheard_of(chain, transfer(SHOP, key="second"), State.ACCEPTED)
    await read(chain, [unsigned, forgotten])
    assert (forgotten.state, forgotten.reason) == (State.OPEN, Stage.FORGOTTEN)


async def test_a_final_receipt_makes_a_payment_once_it_is_proved(chain):
    progress = await landed(chain, transfer(SHOP, key="k"))
    receipt = await chain.api.transaction(progress.attempt.hash.hex())
    await act_on_receipts(chain, {progress: receipt})
    assert progress.state is State.MADE


async def test_a_change_of_signers_is_not_made_on_the_node_s_word(chain, monkeypatch):
    change, ask = unheard_of(chain, signers(1, SHOP)), chain.api.briefing

    async def claim_success(*arguments, **options):
        told, name = await ask(*arguments, **options), change.attempt.hash.hex()
        told.receipts[name] = wire.Receipt(name, "final", 1, 1, "ok", permanent=True)
        return told

    monkeypatch.setattr(chain.api, "briefing", claim_success)
    with pytest.raises(CheckFailed, match="no receipt"):
        await read(chain, [change])
    assert change.state is State.OPEN


async def test_a_change_of_signers_is_made_if_an_earlier_call_s_attempt_succeeded(chain):
    change = await landed(chain, signers(1, PAYER))
    earlier, change.attempt, change.own = change.attempt, None, {}
    await read(chain, [change])
    assert (change.state, change.receipt.hash) == (State.MADE, earlier.hash.hex())
