import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from chain.keys import PrivateKey, is_signed_by, is_weak_point
from tests.support.vectors import vectors

P = 2**255 - 19
ORDER_8 = 0x5FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826


def test_signatures_match_rfc_8032():
    for case in vectors("ed25519_rfc8032"):
        key, message = PrivateKey(bytes.fromhex(case["secret_key"])), bytes.fromhex(case["message"])
        assert key.public.hex() == case["public_key"]
        assert key.sign(message).hex() == case["signature"]
        assert is_signed_by(key.public, key.sign(message), message)
        assert not is_signed_by(key.public, key.sign(message), message + b"!")


def test_the_identity_key_fools_the_library_and_not_us():
    identity = (1).to_bytes(32, "little")
    forged = identity + bytes(32)
    Ed25519PublicKey.from_public_bytes(identity).verify(forged, b"anything")
    assert not is_signed_by(identity, forged, b"anything")


@pytest.mark.parametrize("y", [0, 1, P - 1, P, P + 1, 2**255 - 1, ORDER_8, P - ORDER_8])
@pytest.mark.parametrize("sign_bit", [0, 2**255])
def test_small_order_and_non_canonical_points_are_weak(y, sign_bit):
    assert is_weak_point((y + sign_bit).to_bytes(32, "little"))
