"""Whose approvals let a transaction act for an account."""

import pytest

from chain.authority import is_authorized
from chain.encoding import MAX_UINT, Malformed, encode
from chain.execution import execute
from chain.merkle import leaf_hash
from chain.transaction import (
    MAX_APPROVED_BYTES,
    Signers,
    approved_by,
    has_good_signature,
    parse_transaction,
)
from tests.support.memory_chain import FEE_KEY, MemoryChain
from tests.support.signing import ALICE, BOB, approved, key_of, signers, split, transfer

ANA, BEN, CARA, THIEF = map(key_of, ("ana", "ben", "cara", "thief"))
CHAIN_ID = bytes(32)
VAULT = key_of("vault")


def run(chain, body, keys, nonce=None, **options):
    nonce = chain.nonce(ALICE) if nonce is None else nonce
    transaction = approved(chain.genesis.chain_id, nonce, body, keys, **options)
    return execute(transaction, chain.state, chain.genesis, chain.time_ms).outcome


@pytest.fixture
def vault():
    chain = MemoryChain({ALICE: 1000})
    assert run(chain, signers(2, ANA, BEN, CARA), [ALICE, ANA, BEN, CARA]) == "ok"
    return chain


@pytest.mark.parametrize(
    ("body", "keys", "outcome"),
    [
        (transfer(), [ANA, BEN], "ok"),
        (transfer(), [ANA, BEN, CARA], "ok"),
        (transfer(), [ANA], "not_authorized"),
        (transfer(), [ALICE], "not_authorized"),
        (transfer(), [ALICE, ANA], "not_authorized"),
        (transfer(), [ANA, BEN, THIEF], "not_authorized"),
        (signers(1, BOB), [ANA, BEN, BOB], "ok"),
        (signers(1, ANA), [ANA, BEN], "ok"),
        (signers(1, BOB), [ANA, BEN], "not_authorized"),
        (signers(1, ANA), [ANA], "not_authorized"),
        (signers(1, THIEF, BOB), [ANA, THIEF, BOB], "not_authorized"),
        (signers(1, BOB), [ANA, BEN, BOB, THIEF], "not_authorized"),
    ],
)
def test_enough_signers_must_approve_and_every_new_key_and_nobody_else(vault, body, keys, outcome):
    before = vault.state.leaves()
    assert run(vault, body, keys) == outcome
    assert (vault.state.leaves() == before) == (outcome != "ok")


def test_an_account_with_no_signers_needs_its_own_key():
    chain = MemoryChain({ALICE: 1000})
    assert run(chain, transfer(), [THIEF]) == "not_authorized"
    assert run(chain, signers(1, THIEF), [THIEF]) == "not_authorized"
    assert run(chain, signers(1, BOB), [ALICE]) == "not_authorized"
    assert run(chain, signers(1, ALICE), [ALICE]) == run(chain, transfer(), [ALICE]) == "ok"


def test_it_is_checked_after_the_expiry_and_before_the_nonce(vault):
    assert run(vault, transfer(), [ANA], nonce=9, expires_ms=1) == "expired"
    assert run(vault, transfer(), [ANA], nonce=9) == "not_authorized"
    assert run(vault, transfer(), [ANA, BEN], nonce=9) == "nonce_too_high"


def test_the_leaf_comes_before_the_fee_account_and_later_changes_reuse_it(vault):
    assert (vault.balance(ALICE), vault.state.account(FEE_KEY.public).slot) == (990, 2)
    assert run(vault, signers(1, BOB), [ANA, BEN, BOB]) == "ok"
    assert vault.state.size == 3
    assert vault.state.leaves()[1] == leaf_hash(encode([3, ALICE.public, 1, [BOB.public]]))


def test_approvals_come_in_any_order_and_leave_the_hash_alone():
    first = approved(CHAIN_ID, 0, transfer(), [ANA])
    both = approved_by([BEN], first)
    assert both == approved(CHAIN_ID, 0, transfer(), [BEN, ANA]) and has_good_signature(both)
    assert both.hash == first.hash == approved(CHAIN_ID, 0, transfer(), [ALICE]).hash


def test_the_largest_change_fits():
    keys = [key_of(number) for number in range(14)]
    change = approved(CHAIN_ID, MAX_UINT, signers(7, *keys[:7]), keys)
    assert len(change.approvals) == 14 and len(change.raw) <= MAX_APPROVED_BYTES


@pytest.mark.parametrize(
    "keys", [[], [b"b", b"a"], [b"a", b"a"], [bytes([n]) for n in range(15)]], ids=len
)
def test_keys_are_few_and_strictly_ascending(keys):
    payload, keys = approved(CHAIN_ID, 0, transfer(), [ANA]).payload, [each * 32 for each in keys]
    with pytest.raises(Malformed):
        parse_transaction(encode([payload, [[key, bytes(64)] for key in keys]]))
    with pytest.raises(Malformed):
        Signers(1, tuple(keys[:8]))


def test_a_change_needs_a_number_of_its_keys_and_the_account_s_nonce():
    for need in (0, 3):
        with pytest.raises(Malformed, match="1 to 2"):
            signers(need, ANA, BEN)
    with pytest.raises(Malformed, match="version 2"):
        approved(CHAIN_ID, 0, signers(1, ANA), [ANA], version=2)


def test_a_payload_must_fit_the_first_form():
    body = split({key_of(n): 2**40 for n in range(16)}, memo="m" * 256)
    payload = encode([1, CHAIN_ID, ALICE.public, 0, 0, body.kind, body])
    with pytest.raises(Malformed, match="1,024"):
        parse_transaction(encode([payload, [[ANA.public, bytes(64)]]]))


@pytest.mark.parametrize(
    ("need", "present_approvers", "is_enough"),
    [(1, [], False), (1, [ANA], True), (2, [], False), (2, [ANA], False), (2, [ANA, BEN], True)],
)
def test_new_keys_do_not_count_towards_what_a_change_needs(need, present_approvers, is_enough):
    new = [THIEF, key_of("friend")]
    change = approved(bytes(32), 0, signers(1, *new), [*new, *present_approvers], VAULT)
    assert is_authorized(change, signers(need, ANA, BEN, CARA)) == is_enough
