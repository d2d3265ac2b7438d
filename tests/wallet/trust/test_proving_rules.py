"""Each proof is checked against what was asked, and a refusal says what is false."""

import pytest
from msgspec.structs import replace

from chain.api import wire
from tests.support.ledgers import PAYER
from tests.support.signing import address, signed, stranger, transfer
from wallet import CheckFailed
from wallet.trust.proving import Claim, claims_of, prove, proved_balance, proved_receipt_file


async def paid(payer, key):
    return await payer.client.api.transaction((await payer.send(stranger(1), 1, key=key)).hash)


def always_answer(monkeypatch, chain, question, answer):
    async def answered(*arguments):
        return answer

    monkeypatch.setattr(chain.api, question, answered)


async def test_an_effect_stands_for_the_receipt_that_the_node_gave_its_sender(payer, chain):
    receipt = await paid(payer, "k")
    effects = await chain.api.effects(address(PAYER), ["k"])
    (claim,) = claims_of(chain, address(PAYER), effects["k"])
    assert claim.receipt == replace(receipt, transaction=None, context=None)


async def test_a_hold_that_is_called_settled_needs_a_settlement(chain):
    hold = wire.Effect("h", "settled", "", 1, 1, None, "1", "", None, stranger(1), "5", 9)
    with pytest.raises(CheckFailed, match=r"malformed: its state does not fit its other fields\."):
        claims_of(chain, address(PAYER), hold)


async def test_another_payment_s_receipt_file_proves_nothing(payer, chain, monkeypatch):
    asked, other = await paid(payer, "asked"), await paid(payer, "other")
    always_answer(monkeypatch, chain, "receipt_file", await chain.api.receipt_file(other.hash))
    with pytest.raises(CheckFailed, match="The node gave the receipt of another transaction"):
        await proved_receipt_file(chain, asked)


async def test_a_true_proof_under_another_hash_proves_nothing(payer, chain, monkeypatch):
    receipt = await paid(payer, "k")
    evidence = await chain.api.evidence([receipt.hash], (await chain.pins.read()).sizes)
    receipt.hash = evidence.blocks[0].entries[0].hash = "ab" * 32
    always_answer(monkeypatch, chain, "evidence", evidence)
    with pytest.raises(CheckFailed, match="it is that of another transaction"):
        await prove(chain, [Claim(receipt)])


async def test_a_balance_s_proof_that_cannot_be_read_is_false(chain, monkeypatch):
    always_answer(monkeypatch, chain, "balance_proof", b"nonsense")
    with pytest.raises(CheckFailed, match="The node's proof is false"):
        await proved_balance(chain, PAYER.public)


async def test_a_balance_is_proved_although_the_chain_grows_meanwhile(payer, chain, monkeypatch):
    await paid(payer, "before")
    balance, ask = await payer.balance(), chain.api.block_proof

    async def pay_and_ask(*arguments):
        await paid(payer, "meanwhile")
        return await ask(*arguments)

    monkeypatch.setattr(chain.api, "block_proof", pay_and_ask)
    assert (await proved_balance(chain, PAYER.public)).account.balance == balance


async def test_a_proof_moves_an_older_pin_up_to_the_node_s_checkpoint(payer, chain):
    await paid(payer, "pinned")
    later = signed(chain.id, 0, transfer(key="later"), PAYER, version=2)
    (receipt,) = await chain.api.submit([later.raw], wait=60)
    await prove(chain, [Claim(receipt)])
    assert chain.pins.newest.note == await chain.api.checkpoint()
