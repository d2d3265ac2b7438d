from base64 import b64decode

import pytest

from chain.checkpoint import check_checkpoint, origin, parse_checkpoint, sign_checkpoint
from chain.keys import PrivateKey
from chain.notes import open_note, sign_note, verifier_key
from chain.proofs import BadProof
from tests.support.memory_chain import MemoryChain
from tests.support.signing import ALICE, key_of
from tests.support.vectors import vectors


def test_published_notes_verify_and_altered_ones_do_not():
    for case in vectors("signed_notes"):
        for published in case["verifier_keys"]:
            name, _, encoded = published.split("+", 2)
            public = b64decode(encoded)[1:]
            assert verifier_key(name, public) == published
            text = open_note(case["note"], name, public)
            if case["is_checkpoint"]:
                assert parse_checkpoint(text)[1] == int(text.split("\n")[1])
            with pytest.raises(BadProof):
                open_note("x" + case["note"], name, public)


def test_signing_matches_go_byte_for_byte():
    (case,) = [case for case in vectors("signed_notes") if "signer_key" in case]
    _, _, name, _, encoded = case["signer_key"].split("+", 4)
    text = case["note"].rpartition("\n\n")[0] + "\n"
    assert sign_note(text, name, PrivateKey(b64decode(encoded)[1:])) == case["note"]


def test_a_checkpoint_needs_its_own_chain_s_key_and_origin():
    genesis, validator = MemoryChain({ALICE: 1}).genesis, key_of("validator")
    note = sign_checkpoint(validator, genesis.chain_id, 5, bytes(32))
    assert check_checkpoint(note, genesis).size == 5
    other_log = "other\n" + note.rpartition("\n\n")[0].partition("\n")[2] + "\n"
    for false in (
        sign_checkpoint(ALICE, genesis.chain_id, 5, bytes(32)),
        sign_note(other_log, origin(genesis.chain_id), validator),
        note.replace("\n5\n", "\n6\n"),
    ):
        with pytest.raises(BadProof):
            check_checkpoint(false, genesis)
