from base64 import b64encode

import pytest

from chain.proofs.checkpoint import (
    Checkpoint,
    check_checkpoint,
    check_kept_checkpoint,
    claims_signer,
    origin,
    parse_checkpoint,
    sign_checkpoint,
)
from chain.proofs.notes import sign_note
from tests.chain.proofs.refusals import refusal
from tests.support.memory_chain import MemoryChain
from tests.support.signing import ALICE, key_of

GENESIS, VALIDATOR = MemoryChain({ALICE: 1}).genesis, key_of("validator")
ORIGIN = f"lull/{GENESIS.chain_id.hex()}"
BETWEEN, PRESENT = key_of("second validator"), key_of("third validator")
ROOT = bytes(range(32))
ENCODED = b64encode(ROOT).decode()


def note_by(key):
    return sign_checkpoint(key, GENESIS.chain_id, 5, ROOT)


def resized(note):
    return note.replace("\n5\n", "\n6\n")


def test_a_checkpoint_states_its_origin_size_and_root():
    note = sign_checkpoint(VALIDATOR, GENESIS.chain_id, 5, ROOT)
    assert note == sign_note(f"{ORIGIN}\n5\n{ENCODED}\n", ORIGIN, VALIDATOR)
    assert check_checkpoint(note, GENESIS) == Checkpoint(5, ROOT, note)


def test_a_checkpoint_needs_its_own_chain_s_key_and_origin():
    for false in (resized(note_by(VALIDATOR)), note_by(ALICE)):
        assert refusal(check_checkpoint, false, GENESIS) == f"the note is not signed by {ORIGIN}"
    other_log = sign_note(f"other\n5\n{ENCODED}\n", origin(GENESIS.chain_id), VALIDATOR)
    assert refusal(check_checkpoint, other_log, GENESIS) == "the checkpoint is of another log"


def test_after_a_rekey_a_new_checkpoint_needs_the_present_key():
    note = note_by(PRESENT)
    assert check_checkpoint(note, GENESIS, PRESENT.public) == Checkpoint(5, ROOT, note)
    assert "not signed" in refusal(check_checkpoint, note_by(VALIDATOR), GENESIS, PRESENT.public)


@pytest.mark.parametrize(
    ("signer", "validator"), [(VALIDATOR, VALIDATOR), (VALIDATOR, PRESENT), (PRESENT, PRESENT)]
)
def test_a_kept_checkpoint_by_the_first_or_the_present_key_is_checked(signer, validator):
    note = note_by(signer)
    assert check_kept_checkpoint(note, GENESIS, validator.public) == Checkpoint(5, ROOT, note)
    assert "not signed" in refusal(check_kept_checkpoint, resized(note), GENESIS, validator.public)


def test_a_kept_checkpoint_by_another_key_binds_only_after_a_rekey_and_for_its_own_log():
    note = note_by(BETWEEN)
    assert check_kept_checkpoint(note, GENESIS, PRESENT.public) == Checkpoint(5, ROOT, note)
    assert "not signed" in refusal(check_kept_checkpoint, note, GENESIS, VALIDATOR.public)
    for text, words in (
        (f"other\n5\n{ENCODED}\n", "of another log"),
        (f"{ORIGIN}\n5\n{ENCODED}\n\nmore\n", "not a checkpoint"),
    ):
        false = sign_note(text, ORIGIN, BETWEEN)
        assert words in refusal(check_kept_checkpoint, false, GENESIS, PRESENT.public)


def test_a_checkpoint_claims_the_key_that_signed_it_even_if_it_was_altered_since():
    for note in (note_by(PRESENT), resized(note_by(PRESENT))):
        assert claims_signer(note, GENESIS, PRESENT.public)
        assert not claims_signer(note, GENESIS, VALIDATOR.public)


def test_extension_lines_are_ignored():
    assert parse_checkpoint(f"log\n{10**18 - 1}\n{ENCODED}\nmore\n") == ("log", 10**18 - 1, ROOT)


@pytest.mark.parametrize(
    "text",
    [
        f"log\n0\n{ENCODED}\n",
        f"log\n05\n{ENCODED}\n",
        f"log\n{10**18}\n{ENCODED}\n",
        f"log\n5\n{ENCODED[4:]}\n",
        f"log\n5\n{ENCODED}",
        f"\n5\n{ENCODED}\n",
    ],
)
def test_any_other_text_is_no_checkpoint(text):
    assert refusal(parse_checkpoint, text) == "the note is not a checkpoint"
