"""The signature worker's check, which uses libsodium through PyNaCl.

`is_signed_by` defines which signatures are valid. libsodium gives the same verdicts in little more
than half the time.
"""

from collections.abc import Callable

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

# An invalid signature, whose R is off by a point of order 8. RFC 8032 lets a library accept it.
NEEDS_THE_COFACTOR = (
    bytes.fromhex("5866666666666666666666666666666666666666666666666666666666666666"),
    bytes.fromhex(
        "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2"
        "a740471e19e5af796b8edcce2d1b69fbe40981a710e31583aaee7ff4f87e0b05"
    ),
    b"",
)


def choose_check() -> Callable[[bytes, bytes, bytes], bool]:
    """Returns libsodium's check, unless the installed build accepts more than the chain does."""
    if not is_signed_by_sodium(*NEEDS_THE_COFACTOR):
        return is_signed_by_sodium
    from chain.keys import is_signed_by  # Otherwise the worker starts sooner without it.

    return is_signed_by


def is_signed_by_sodium(public: bytes, signature: bytes, message: bytes) -> bool:
    if len(public) != 32 or len(signature) != 64:  # libsodium takes both lengths on trust.
        return False
    try:
        crypto_sign_open(signature + message, public)
    except BadSignatureError:
        return False
    return True
