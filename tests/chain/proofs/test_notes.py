from base64 import b64decode, b64encode
from hashlib import sha256

import pytest

from chain.keys import PrivateKey
from chain.proofs.checkpoint import parse_checkpoint
from chain.proofs.notes import open_note, sign_note, verifier_key
from chain.proofs.receipts import BadProof
from tests.chain.proofs.refusals import refusal
from tests.support.signing import ALICE, BOB
from tests.support.vectors import vectors

TEXT = "a first paragraph\n\nand a second\n"
NOTE = sign_note(TEXT, "log", ALICE)
KEY_ID = sha256(b"log\n\x01" + ALICE.public).digest()[:4]


def signature_line(data, name="log"):
    return f"\N{EM DASH} {name} {b64encode(data).decode()}\n"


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


def test_a_key_is_known_by_four_bytes_of_the_hash_of_its_name_type_and_bytes():
    typed = b64encode(b"\x01" + ALICE.public).decode()
    assert verifier_key("log", ALICE.public) == f"log+{KEY_ID.hex()}+{typed}"
    assert f"{TEXT}\n{signature_line(KEY_ID + ALICE.sign(TEXT.encode()))}" == NOTE


def test_the_signatures_of_other_keys_and_names_are_ignored():
    others = signature_line(bytes(68)) + signature_line(KEY_ID + bytes(64), "witness")
    assert open_note(NOTE + others, "log", ALICE.public) == TEXT


def test_a_note_may_have_16_384_characters_and_no_more():
    longest = "x" * (16_384 - len(NOTE)) + TEXT
    assert open_note(sign_note(longest, "log", ALICE), "log", ALICE.public) == longest
    too_long = sign_note("x" + longest, "log", ALICE)
    assert refusal(open_note, too_long, "log", ALICE.public).startswith("the note is too long")


@pytest.mark.parametrize(
    ("note", "message"),
    [
        (sign_note("a\tb\n", "log", ALICE), "the note is too long, or holds control characters"),
        ("text\n", "the note has no signature lines"),
        (NOTE[:-1], "the note has no signature lines"),
        (NOTE.replace("\N{EM DASH}", "-"), "the note has a malformed line"),
        (NOTE.replace(" log ", "  log "), "the note has a malformed line"),
        (NOTE.replace(" log ", " log !"), "the note has a malformed line"),
        (NOTE + "\N{LINE SEPARATOR}\n", "the note has a malformed line"),
        ("\ud800" + NOTE, "the note has a malformed line"),
        ("x" + NOTE, "the note is not signed by log"),
        (sign_note(TEXT, "log", BOB), "the note is not signed by log"),
        (sign_note(TEXT, "other", ALICE), "the note is not signed by log"),
        (NOTE + signature_line(KEY_ID + bytes(64)), "the note is not signed by log"),
    ],
)
def test_a_bad_note_is_refused_with_the_reason(note, message):
    assert refusal(open_note, note, "log", ALICE.public) == message
