"""The accounts of a dev chain. Their signing keys come from their names, so they are not secret."""

from functools import cache
from hashlib import sha256

from chain.keys import PrivateKey

NAMES = ("alice", "bob", "carol", "dave", "erin", "frank", "grace", "heidi", "ivan", "judy")
FAUCET = "faucet"
ALL_NAMES = (*NAMES, FAUCET)


@cache
def dev_key(name: str) -> PrivateKey:
    return PrivateKey(sha256(b"lull/dev/" + name.encode()).digest())


def dev_name(public: bytes) -> str | None:
    """Returns the name of the dev account with this public key, or None."""
    return _names_by_key().get(public)


@cache
def _names_by_key() -> dict[bytes, str]:
    return {dev_key(name).public: name for name in ALL_NAMES}
