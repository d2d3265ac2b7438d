"""Holds PyNaCl to cryptography's verdicts, on the signatures where Ed25519 libraries differ."""

import hashlib
import random
from collections import Counter

from nacl.bindings import crypto_core_ed25519_add as add
from nacl.bindings import crypto_scalarmult_ed25519_base_noclamp as times_base

from chain.keys import PrivateKey, is_signed_by
from node.admission import sodium
from node.admission.sodium import NEEDS_THE_COFACTOR, choose_check, is_signed_by_sodium

P = 2**255 - 19
ORDER = 2**252 + 27742317777372353535851937790883648493
SIGN_BIT = 2**255


def written(number):
    return number.to_bytes(32, "little")


def number_in(data):
    return int.from_bytes(data, "little")


# The eight points of small order: the multiples of one that has order 8.
SMALL = [written(1)]
for _ in range(7):
    SMALL.append(
        add(SMALL[-1], written(0x5FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826))
    )


def challenge(r_point, public, message):
    return number_in(hashlib.sha512(r_point + public + message).digest()) % ORDER


def some_point(chance):
    """Returns a kind of point, its multiple of the base point, and its encoding."""
    kind = chance.choice(["prime", "prime", "mixed", "mixed", "mixed", "small", "alias", "noise"])
    if kind == "small":
        return kind, 0, chance.choice(SMALL)
    if kind == "alias":  # A y that is not reduced, or an x of minus zero.
        y = chance.choice([1, P - 1, P, P + 1, chance.randrange(P, SIGN_BIT)])
        return kind, 0, written(y + chance.choice([0, SIGN_BIT]))
    scalar = chance.randrange(1, ORDER)
    if kind == "noise":  # Half of these are not on the curve.
        return kind, scalar, chance.randbytes(32)
    point = times_base(written(scalar))
    return kind, scalar, add(point, chance.choice(SMALL[1:])) if kind == "mixed" else point


def test_both_libraries_agree_on_odd_points_and_scalars():
    chance, accepted, refused = random.Random(25519), Counter(), Counter()
    for _ in range(3000):
        key_kind, secret, public = some_point(chance)
        r_kind, nonce, r_point = some_point(chance)
        message = chance.randbytes(chance.randrange(200))
        s = (nonce + challenge(r_point, public, message) * secret) % ORDER
        excess = chance.choice([0, 0, 0, 0, 1, chance.randrange(2, 15)])
        claim = public, r_point + written(s + excess * ORDER), message
        verdict = is_signed_by(*claim)
        assert is_signed_by_sodium(*claim) == verdict, [each.hex() for each in claim]
        (accepted if verdict else refused)[key_kind, r_kind, bool(excess)] += 1
    # With a key of mixed order, the verdict depends on the hash, so both must have come up.
    by_luck = {("mixed", "prime", False), ("mixed", "mixed", False)}
    assert set(accepted) == {("prime", "prime", False), *by_luck}
    assert len(refused) == 5 * 5 * 2 - 1


def test_both_libraries_refuse_any_flipped_bit_and_a_moved_boundary():
    key, message = PrivateKey(bytes(range(32))), b"pay"
    signature = key.sign(message)
    assert is_signed_by_sodium(key.public, signature, message)
    whole = key.public + signature + message
    spoiled = [(number_in(whole) ^ 1 << bit).to_bytes(99, "little") for bit in range(8 * 99)]
    claims = [(each[:32], each[32:96], each[96:]) for each in spoiled]
    claims += [(key.public, whole[32:at], whole[at:]) for at in (95, 97)]
    assert not any(is_signed_by_sodium(*claim) or is_signed_by(*claim) for claim in claims)


def test_the_probe_is_wrong_only_by_a_point_of_small_order():
    public, signature, message = NEEDS_THE_COFACTOR
    assert public == times_base(written(1))
    nonce = (number_in(signature[32:]) - challenge(signature[:32], public, message)) % ORDER
    assert signature[:32] in [add(times_base(written(nonce)), each) for each in SMALL[1:]]
    assert not is_signed_by(*NEEDS_THE_COFACTOR)


def test_a_libsodium_that_accepts_more_is_not_used(monkeypatch):
    assert choose_check() is is_signed_by_sodium
    monkeypatch.setattr(sodium, "crypto_sign_open", lambda signed, public: b"")
    assert choose_check() is is_signed_by
