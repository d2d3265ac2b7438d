"""Signs and opens notes in the C2SP signed-note format, with Ed25519 keys."""

import re
from base64 import b64decode, b64encode
from functools import lru_cache
from hashlib import sha256

from chain.keys import PrivateKey, is_signed_by
from chain.proofs.receipts import BadProof

MAX_NOTE_CHARACTERS = 16_384

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")
_ED25519 = b"\x01"
_DASH = "\N{EM DASH}"


def sign_note(text: str, name: str, key: PrivateKey) -> str:
    """Returns `text`, which must end in a newline, followed by a signature under `name`."""
    signature = _key_id(name, key.public) + key.sign(text.encode())
    return f"{text}\n{_DASH} {name} {b64encode(signature).decode()}\n"


def open_note(note: str, name: str, public: bytes) -> str:
    """Returns a note's text. Raises `BadProof` unless `public` signed it under `name`.

    Other signatures, such as a witness's, are ignored.
    """
    if len(note) > MAX_NOTE_CHARACTERS or _CONTROL.search(note):
        raise BadProof("the note is too long, or holds control characters")
    text, gap, lines = note.rpartition("\n\n")
    if not gap or not lines.endswith("\n"):
        raise BadProof("the note has no signature lines")
    try:
        signed = (text + "\n").encode()
        signatures = [_parse_signature(line) for line in lines[:-1].split("\n")]
    except ValueError:
        raise BadProof("the note has a malformed line") from None
    ours = [data[4:] for by, data in signatures if (by, data[:4]) == (name, _key_id(name, public))]
    if not ours or not all(is_signed_by(public, signature, signed) for signature in ours):
        raise BadProof(f"the note is not signed by {name}")
    return text + "\n"


def names_key(note: str, name: str, public: bytes) -> bool:
    """Returns whether a note claims a signature by this key. It does not check that signature."""
    return _start_of_signature(name, public) in note


def verifier_key(name: str, public: bytes) -> str:
    """Returns a public key in the form that other tools for signed notes accept."""
    return f"{name}+{_key_id(name, public).hex()}+{b64encode(_ED25519 + public).decode()}"


@lru_cache(maxsize=8)
def _start_of_signature(name: str, public: bytes) -> str:
    # The first five digits of base64 hold nothing but bits of the key's id.
    return f"\n{_DASH} {name} {b64encode(_key_id(name, public)).decode()[:5]}"


def _parse_signature(line: str) -> tuple[str, bytes]:
    dash, name, data = line.split(" ")
    if dash != _DASH:
        raise ValueError(line)
    return name, b64decode(data, validate=True)


def _key_id(name: str, public: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + public).digest()[:4]
