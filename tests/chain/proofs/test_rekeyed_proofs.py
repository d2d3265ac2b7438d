"""Once the validator's key has been replaced, a proof holds only under the key that was given."""

import pytest
from msgspec.structs import replace

from chain.encoding import decode, encode
from chain.identity import parse_identity
from chain.proofs.receipts import (
    OtherValidator,
    RekeyedBalanceProof,
    check_balance,
    check_receipt,
    named_validator,
    read_receipt,
)
from tests.chain.proofs.refusals import refusal
from tests.support.memory_chain import MemoryChain
from tests.support.signing import ALICE, BOB, approved, forged_receipt, key_of, signed, signers
from tests.support.vectors import SAMPLES

GENESIS = MemoryChain({ALICE: 1}).genesis
CHAIN_ID = GENESIS.chain_id
FIRST, NEW, OTHER = key_of("validator"), key_of("new validator"), key_of("other validator")
PAYMENT = signed(CHAIN_ID)
TO_BOB = approved(CHAIN_ID, 0, signers(1, BOB), [ALICE, BOB])
BY_BOB = approved(CHAIN_ID, 1, PAYMENT.body, [BOB])
ASK_FOR_THE_ID = (
    "it is signed by another key than the chain's first. If the operator has replaced that key, "
    "check it against the full chain id, CHAIN_ID.KEY, which you must get from them"
)
FETCH_AGAIN = (
    "it is not signed by the validator's key that you were given. If it is from before the key was "
    "replaced, it proves nothing now, so fetch it again"
)


def receipt(transaction=PAYMENT, changes=(), signer=NEW, named=NEW):
    """Returns a receipt of version 3."""
    label, _, *rest = decode(forged_receipt(GENESIS, transaction, changes, signer), list)
    return encode([label, 3, *rest, named.public])


@pytest.mark.parametrize(("transaction", "changes"), [(PAYMENT, []), (BY_BOB, [TO_BOB])])
def test_a_rekeyed_receipt_takes_either_form_of_transaction(transaction, changes):
    data = receipt(transaction, changes)
    assert check_receipt(data, CHAIN_ID, NEW.public).transaction == transaction
    assert named_validator(read_receipt(data)) == NEW.public


def test_a_transaction_of_the_first_form_carries_no_changes_of_signers():
    message = refusal(check_receipt, receipt(PAYMENT, [TO_BOB]), CHAIN_ID, NEW.public)
    assert message == "its format version does not match the form of its transaction"


@pytest.mark.parametrize(
    ("data", "trusted", "advice"),
    [
        (receipt(), None, ASK_FOR_THE_ID),
        (receipt(), FIRST.public, ASK_FOR_THE_ID),
        (receipt(), OTHER.public, FETCH_AGAIN),
        (forged_receipt(GENESIS, PAYMENT), NEW.public, FETCH_AGAIN),
    ],
    ids=["bare id", "first key", "later key", "receipt from before"],
)
def test_the_key_that_a_receipt_names_never_counts_by_itself(data, trusted, advice):
    with pytest.raises(OtherValidator) as raised:
        check_receipt(data, CHAIN_ID, trusted)
    assert str(raised.value) == advice


def test_the_leaked_key_cannot_sign_in_the_name_of_the_new_one():
    message = refusal(check_receipt, receipt(signer=FIRST), CHAIN_ID, NEW.public)
    assert message == "the validator's signature on header 1 is bad"


def test_a_receipt_under_the_first_key_has_only_its_old_version():
    message = refusal(check_receipt, receipt(signer=FIRST, named=FIRST), CHAIN_ID)
    assert message == "its format version is for a replaced key, but it names the first one"


def test_a_rekeyed_balance_proof_holds_only_under_the_key_that_signed_it():
    data = (SAMPLES / "4" / "balance.proof").read_bytes()
    chain = parse_identity((SAMPLES / "4" / "chain-id").read_text())
    assert check_balance(data, chain.chain_id, chain.validator).account.balance == 1_250_000_000
    for trusted in (None, OTHER.public):
        with pytest.raises(OtherValidator):
            check_balance(data, chain.chain_id, trusted)
    renamed = encode(replace(decode(data, RekeyedBalanceProof), validator=OTHER.public))
    assert "signature on header 1" in refusal(check_balance, renamed, chain.chain_id, OTHER.public)
