"""What a home learns while a request is on its way counts for that request's answer.

A node decides how long it takes to answer, so reading the home only beforehand would not do.
"""

import pytest

from chain.proofs.checkpoint import sign_checkpoint
from node.store.directory import DataDirectory
from tests.support.signing import key_of, stranger
from wallet import AsyncClient, LullError, NodeChanged, NotKnownYet
from wallet.journal.lines import line_of
from wallet.journal.records import PIN, Pin
from wallet.trust.validator import ToldKeys


@pytest.fixture
async def during(payer, chain, monkeypatch):
    """Has `act` run once, after the node has answered a request and before the wallet sees that."""
    await payer.send(stranger(1), 1)

    def arrange(request, act):
        async def ask_and_act(*arguments, **options):
            monkeypatch.setattr(chain.api, request, ask)
            answer = await ask(*arguments, **options)
            await act()
            return answer

        ask = getattr(chain.api, request)
        monkeypatch.setattr(chain.api, request, ask_and_act)

    return arrange


@pytest.fixture
async def replace_the_key(chain):
    async def act():
        ToldKeys(chain.home, chain.id).save(key_of("the new validator").public)

    return act


async def test_a_key_that_is_replaced_during_the_briefing_gets_nothing(
    payer, during, replace_the_key
):
    during("briefing", replace_the_key)
    with pytest.raises(NodeChanged) as raised:
        await payer.send(stranger(2), 1)
    assert (raised.value.code, await payer.client.balance(stranger(2))) == ("other_validator", 0)


async def test_a_key_that_is_replaced_during_the_submission_proves_and_pins_nothing(
    payer, during, replace_the_key
):
    during("submit_for_evidence", replace_the_key)
    pinned = payer.client.checkpoint
    with pytest.raises(NotKnownYet):
        await payer.send(stranger(2), 1)
    assert payer.client.checkpoint == pinned


async def test_a_key_that_is_replaced_during_an_audit_fails_it(chain, during, replace_the_key):
    during("evidence", replace_the_key)
    with pytest.raises(NodeChanged) as raised:
        await chain.audit()
    assert raised.value.code == "other_validator"


async def test_a_cancel_that_is_queued_during_the_briefing_stops_the_payment(payer, chain, during):
    async def accept_in_another_client():
        async with AsyncClient(chain.url, home=chain.home) as other:
            await other.accept()

    await payer.sign_cancel("rent")
    during("briefing", accept_in_another_client)
    with pytest.raises(LullError) as raised:
        await payer.send(stranger(2), 1, key="rent")
    assert (raised.value.code, await payer.client.balance(stranger(2))) == ("cancel_undone", 0)


async def test_a_pin_that_is_stored_during_the_briefing_binds_the_proof(payer, chain, during):
    async def pin_a_history_that_the_node_lacks():
        key = DataDirectory(chain.home.with_name("ledger")).validator_key(chain.genesis.validator)
        note = sign_checkpoint(key, chain.id, 2, bytes(32))
        chain.journal.append([line_of(PIN, "2-00", Pin(note))])

    during("briefing", pin_a_history_that_the_node_lacks)
    with pytest.raises(NotKnownYet, match="has forked"):
        await payer.send(stranger(2), 1)
