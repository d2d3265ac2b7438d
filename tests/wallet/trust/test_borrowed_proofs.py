"""What is true of one account proves nothing about another."""

import json

import pytest
from msgspec import to_builtins

from chain.genesis import KINDS_WITH_FEES, create_genesis
from tests.support.signing import approved, forged_receipt, key_of, signers, stranger, transfer
from tests.support.stand_ins import hurried_client
from wallet import CheckFailed, NotKnownYet, Wallet, verify_receipt

VALIDATOR, VICTIM, THIEF = map(key_of, ("validator", "victim", "thief"))


def test_a_key_is_not_called_paid_on_the_proof_of_another_sender_s_payment(lull_factory):
    ledger = lull_factory(dev=False)
    ledger.bob.send(stranger(1), 5, key="rent")
    bob_s = to_builtins(ledger.client.api.effects(ledger.bob.address, ["rent"]))
    client, transport = hurried_client(ledger.url)

    def lie(path, answer):
        is_about_keys = "/briefing" in path
        return (
            json.dumps(json.loads(answer) | {"effects": bob_s}).encode()
            if is_about_keys
            else answer
        )

    transport.on_answer = lie
    alice = Wallet(client, ledger.alice.key)
    for ask in (lambda: alice.send(stranger(1), 5, key="rent"), lambda: alice.payment("rent")):
        with pytest.raises(NotKnownYet, match="does not show the payment"):
            ask()


def test_a_receipt_cannot_use_another_account_s_change_of_signers_that_the_victim_approved():
    """The victim has only agreed to become one of the signers of the thief's account."""
    genesis = create_genesis(
        name="forged",
        validator=VALIDATOR.public,
        dev=False,
        decimals=0,
        fees=[0] * len(KINDS_WITH_FEES),
        fee_account=None,
        time_ms=1000,
        balances={VICTIM.public: 10},
    )
    chain_id = genesis.chain_id
    theft = approved(chain_id, 1, transfer(THIEF, 10), [THIEF], VICTIM)

    def receipt_with_a_change_of(account):
        change = approved(chain_id, 0, signers(1, VICTIM, THIEF), [THIEF, VICTIM], account)
        return forged_receipt(genesis, theft, [change], VALIDATOR)

    assert verify_receipt(receipt_with_a_change_of(VICTIM), chain_id).amount == 10
    with pytest.raises(CheckFailed, match="no change of this account's signers"):
        verify_receipt(receipt_with_a_change_of(THIEF), chain_id)
