"""Makes and checks Ed25519 signatures. It refuses the weak keys that the library would accept."""

from functools import lru_cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_FIELD_PRIME = 2**255 - 19
_ORDER_8_Y = 0x5FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_SMALL_ORDER_Y = (0, 1, _FIELD_PRIME - 1, _ORDER_8_Y, _FIELD_PRIME - _ORDER_8_Y)
_NON_CANONICAL_Y = range(_FIELD_PRIME, 2**255)
# A point is written as its y, with the sign of its x in the top bit.
_WEAK_POINTS = frozenset(
    (y + sign).to_bytes(32, "little")
    for y in (*_SMALL_ORDER_Y, *_NON_CANONICAL_Y)
    for sign in (0, 2**255)
)


# One signature to check: the public key, the signature, and the signed message.
Claim = tuple[bytes, bytes, bytes]


class PrivateKey:
    """A signing key, made from a 32-byte seed. `public` is the 32 bytes that name its account."""

    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = self._key.public_key().public_bytes_raw()

    def sign(self, message: bytes) -> bytes:
        """Returns the 64-byte Ed25519 signature of a message."""
        return self._key.sign(message)


def is_signed_by(public: bytes, signature: bytes, message: bytes) -> bool:
    """Returns whether a signature is valid. It is not if the public key or its R is weak."""
    if not (key := _load_key(public)) or is_weak_point(signature[:32]):
        return False
    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True


def is_weak_point(point: bytes) -> bool:
    """Returns whether a curve point has small order or a non-canonical encoding.

    Anyone could forge signatures for such a public key.
    """
    return point in _WEAK_POINTS


@lru_cache(maxsize=1024)
def _load_key(public: bytes) -> Ed25519PublicKey | None:
    return None if is_weak_point(public) else Ed25519PublicKey.from_public_bytes(public)
