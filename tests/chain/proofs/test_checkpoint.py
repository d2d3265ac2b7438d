from base64 import b64encode

import pytest

from chain.proofs.checkpoint import (
    Checkpoint,
    check_checkpoint,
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
ROOT = bytes(range(32))
ENCODED = b64encode(ROOT).decode()


def test_a_checkpoint_states_its_origin_size_and_root():
    note = sign_checkpoint(VALIDATOR, GENESIS.chain_id, 5, ROOT)
    assert note == sign_note(f"{ORIGIN}\n5\n{ENCODED}\n", ORIGIN, VALIDATOR)
    assert check_checkpoint(note, GENESIS) == Checkpoint(5, ROOT, note)


def test_a_checkpoint_needs_its_own_chain_s_key_and_origin():
    resized = sign_checkpoint(VALIDATOR, GENESIS.chain_id, 5, ROOT).replace("\n5\n", "\n6\n")
    for false in (resized, sign_checkpoint(ALICE, GENESIS.chain_id, 5, ROOT)):
        assert refusal(check_checkpoint, false, GENESIS) == f"the note is not signed by {ORIGIN}"
    other_log = sign_note(f"other\n5\n{ENCODED}\n", origin(GENESIS.chain_id), VALIDATOR)
    assert refusal(check_checkpoint, other_log, GENESIS) == "the checkpoint is of another log"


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
