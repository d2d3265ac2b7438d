"""What a verifier has to trust: a chain id, and the validator's key if that has been replaced.

Genesis names only the first key. No message signed with that key can introduce its successor,
since a thief could sign one too. So people hand out the new key as they did the chain id.
"""

import re

from msgspec import Struct

from chain.encoding import Malformed
from chain.genesis import Genesis

_TEXT = re.compile(r"(?:0x)?([0-9a-f]{64})(?:\.([0-9a-f]{64}))?")


class Identity(Struct, frozen=True):
    """A chain id, with the only key that counts as its validator. None means the key in genesis.

    As text, it is `CHAIN_ID`, or the *full chain id* `CHAIN_ID.KEY`.
    """

    chain_id: bytes
    validator: bytes | None = None

    def __str__(self) -> str:
        return self.chain_id.hex() + (f".{self.validator.hex()}" if self.validator else "")


def identity_of(genesis: Genesis, validator: bytes) -> Identity:
    """Returns a chain's identity under a key. It leaves out the key that genesis names."""
    return Identity(genesis.chain_id, None if validator == genesis.validator else validator)


def parse_identity(text: str) -> Identity:
    """Returns the identity in `CHAIN_ID` or `CHAIN_ID.KEY`. Raises `Malformed`."""
    if not (found := _TEXT.fullmatch(text.strip().lower())):
        raise Malformed(
            "A chain id is 64 hex digits. If the validator's key has been replaced, a dot and the "
            "64 digits of the new key follow. Copy the whole of it."
        )
    return Identity(bytes.fromhex(found[1]), bytes.fromhex(found[2]) if found[2] else None)
