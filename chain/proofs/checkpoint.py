"""Signs and checks checkpoints, in the C2SP format.

The hashes of the final blocks are the leaves of an append-only Merkle tree, called the log. A
checkpoint is the log's size and root, signed by the validator.
"""

import re
from base64 import b64encode
from binascii import a2b_base64

from msgspec import Struct

from chain.genesis import Genesis
from chain.keys import PrivateKey
from chain.proofs.notes import names_key, open_note, sign_note
from chain.proofs.receipts import BadProof

_TEXT = re.compile(r"(.+)\n([1-9][0-9]{0,17})\n([A-Za-z0-9+/]{43}=)\n(?:.+\n)*")


class Checkpoint(Struct, frozen=True):
    """A verified checkpoint: the log's size in blocks, its root, and the signed note."""

    size: int
    root: bytes
    note: str


def origin(chain_id: bytes) -> str:
    """Returns the name of a chain's log, and of the key that signs it."""
    return f"lull/{chain_id.hex()}"


def sign_checkpoint(key: PrivateKey, chain_id: bytes, size: int, root: bytes) -> str:
    name = origin(chain_id)
    return sign_note(f"{name}\n{size}\n{b64encode(root).decode()}\n", name, key)


def check_checkpoint(note: str, genesis: Genesis, validator: bytes | None = None) -> Checkpoint:
    """Returns the checkpoint. Raises `BadProof` unless `validator` signed it for this chain.

    The validator is by default the key in genesis.
    """
    text = open_note(note, origin(genesis.chain_id), validator or genesis.validator)
    return _of_chain(text, note, genesis)


def check_kept_checkpoint(note: str, genesis: Genesis, validator: bytes) -> Checkpoint:
    """Returns a checkpoint that the verifier has kept. Raises `BadProof` if it is damaged.

    It binds by its size and root, whichever of the chain's keys signed it. Of those keys, only the
    first and the present one are known here, so a signature by one in between goes unchecked.
    """
    for key in (validator, genesis.validator):
        if validator == genesis.validator or claims_signer(note, genesis, key):
            return check_checkpoint(note, genesis, key)
    return _of_chain(note.rpartition("\n\n")[0] + "\n", note, genesis)


def claims_signer(note: str, genesis: Genesis, validator: bytes) -> bool:
    """Returns whether a checkpoint says that this key signed it, which may be false."""
    return names_key(note, origin(genesis.chain_id), validator)


def parse_checkpoint(text: str) -> tuple[str, int, bytes]:
    """Returns the origin, size and root in a note's text.

    Raises `BadProof`, but checks no signature.
    """
    if match := _TEXT.fullmatch(text):
        return match[1], int(match[2]), a2b_base64(match[3])
    raise BadProof("the note is not a checkpoint")


def _of_chain(text: str, note: str, genesis: Genesis) -> Checkpoint:
    found, size, root = parse_checkpoint(text)
    if found != origin(genesis.chain_id):
        raise BadProof("the checkpoint is of another log")
    return Checkpoint(size, root, note)
