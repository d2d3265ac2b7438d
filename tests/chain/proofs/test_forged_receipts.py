"""Proofs that only the validator could make up, and files that are no proof at all."""

from hashlib import sha256

import pytest
from msgspec.structs import replace

from chain.authority import own_key
from chain.block import parse_header, sign_block
from chain.encoding import Malformed, decode, encode
from chain.genesis import Genesis
from chain.outcome import FREE_FAILURES, Outcome
from chain.proofs.receipts import (
    MAX_PROOF_BYTES,
    check_authority,
    check_changes,
    check_final,
    check_genesis,
    check_receipt,
    check_transaction,
    permanent,
    read_receipt,
)
from tests.chain.proofs.refusals import refusal
from tests.support.memory_chain import MemoryChain
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    approved,
    forged_receipt,
    key_of,
    signed,
    signers,
    transfer,
)

GENESIS = MemoryChain({ALICE: 1}).genesis
CHAIN_ID = GENESIS.chain_id
PAYMENT = signed(CHAIN_ID)
RECEIPT = forged_receipt(GENESIS, PAYMENT)
TO_BOB = approved(CHAIN_ID, 0, signers(1, BOB), [ALICE, BOB])
TO_CAROL = approved(CHAIN_ID, 1, signers(1, CAROL), [BOB, CAROL])
NOT_SIGNERS = "the keys that approve it are not shown to be its account's signers"


def paid_by(key):
    return approved(CHAIN_ID, 2, transfer(), [key])


def test_a_receipt_with_approvals_holds_by_its_account_s_changes_of_signers():
    data = forged_receipt(GENESIS, paid_by(CAROL), [TO_BOB, TO_CAROL])
    proved = check_receipt(data, CHAIN_ID)
    assert (proved.genesis, proved.transaction, proved.fee) == (GENESIS, paid_by(CAROL), 10)


@pytest.mark.parametrize(
    ("transaction", "changes"),
    [
        (paid_by(BOB), []),
        (paid_by(CAROL), [TO_BOB]),
        (paid_by(BOB), [TO_BOB, TO_CAROL]),
    ],
    ids=["no change", "a change is missing", "a former signer"],
)
def test_only_the_last_signers_that_a_receipt_shows_can_approve(transaction, changes):
    data = forged_receipt(GENESIS, transaction, changes)
    assert refusal(check_receipt, data, CHAIN_ID) == NOT_SIGNERS


def test_a_receipt_lists_changes_just_if_its_transaction_has_approvals():
    message = "its format version does not match the form of its transaction"
    for data in (forged_receipt(GENESIS, PAYMENT, []), forged_receipt(GENESIS, paid_by(BOB))):
        assert refusal(check_receipt, data, CHAIN_ID) == message


def test_changes_give_every_set_of_signers_and_any_of_them_may_have_approved():
    sets = check_changes([TO_BOB.raw, TO_CAROL.raw], ALICE.public, CHAIN_ID)
    assert sets == [own_key(ALICE.public), signers(1, BOB), signers(1, CAROL)]
    for transaction in (PAYMENT, paid_by(BOB), paid_by(CAROL)):
        check_authority(transaction, sets)
    assert refusal(check_authority, paid_by(key_of("thief")), sets) == NOT_SIGNERS


@pytest.mark.parametrize(
    "second",
    [paid_by(BOB), approved(CHAIN_ID, 1, signers(1, CAROL), [BOB, CAROL], account=BOB)],
    ids=["a payment", "another account's"],
)
def test_only_the_account_s_own_changes_count(second):
    message = refusal(check_changes, [TO_BOB.raw, second.raw], ALICE.public, CHAIN_ID)
    assert message == "change 2 is no change of this account's signers"


@pytest.mark.parametrize(("nonce", "key"), [(0, BOB), (1, ALICE)], ids=["same nonce", "old key"])
def test_a_change_needs_a_later_nonce_and_the_signers_before_it(nonce, key):
    second = approved(CHAIN_ID, nonce, signers(1, CAROL), [key, CAROL])
    message = refusal(check_changes, [TO_BOB.raw, second.raw], ALICE.public, CHAIN_ID)
    assert message == "change 2 of signers does not follow from the one before it"


def test_a_transaction_must_be_well_formed_for_this_chain_and_signed():
    unsigned = encode([PAYMENT.payload, bytes(64)])
    assert refusal(check_transaction, b"", CHAIN_ID).startswith("the transaction is malformed: ")
    assert refusal(check_transaction, PAYMENT.raw, bytes(32)) == (
        "the transaction is for another chain"
    )
    assert refusal(check_transaction, unsigned, CHAIN_ID) == "the sender's signature is bad"


def test_only_an_outcome_that_uses_the_nonce_can_be_proved():
    for outcome in set(Outcome) - FREE_FAILURES:
        assert permanent(outcome.value) is outcome
    for outcome in FREE_FAILURES:
        message = f"the outcome {outcome} is not permanent, so it proves nothing"
        assert refusal(permanent, outcome.value) == message
    assert refusal(permanent, "paid").startswith("the outcome is malformed: 'paid'")


def test_a_chain_id_must_be_the_hash_of_a_well_formed_genesis_header():
    with pytest.raises(Malformed) as fault:
        decode(b"junk", Genesis)
    message = refusal(check_genesis, b"junk", sha256(b"junk").digest())
    assert message == f"the genesis header is malformed: {fault.value}"
    message = refusal(check_genesis, encode(GENESIS), bytes(32))
    assert message == "the genesis header does not hash to this chain id"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"chain_id": bytes(32)}, "header 3 is from another chain"),
        ({"height": 4}, "a header is not the parent of the next"),
        ({"parent": bytes(32)}, "a header is not the parent of the next"),
    ],
)
def test_the_validator_s_signature_does_not_make_a_stray_header_a_round(fields, message):
    *below, top = read_receipt(RECEIPT).headers
    stray = sign_block(key_of("validator"), replace(parse_header(*top).header, **fields), [])
    assert (
        refusal(check_final, [*below, (stray.raw, stray.signature)], GENESIS, GENESIS.validator)
        == message
    )


def test_a_malformed_header_is_a_bad_proof():
    message = refusal(check_final, [(b"", bytes(64))] * 3, GENESIS, GENESIS.validator)
    assert message.startswith("a block header is malformed: ")


def test_a_file_past_the_limit_is_refused_unread():
    too_large = f"this is not a lull receipt: it has over {MAX_PROOF_BYTES:,} bytes"
    assert refusal(read_receipt, bytes(MAX_PROOF_BYTES + 1)) == too_large
    assert refusal(read_receipt, bytes(MAX_PROOF_BYTES)) != too_large


def test_a_file_of_another_kind_or_a_newer_format_says_so():
    assert refusal(read_receipt, encode(["lull balance", 1])) == (
        "this is not a lull receipt: it has another label"
    )
    assert refusal(read_receipt, encode(["lull receipt", 4])) == (
        "this lull receipt has format version 4, and this Lull reads version 3; "
        "a newer file needs a newer Lull"
    )
