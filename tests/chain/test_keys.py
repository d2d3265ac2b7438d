import pytest
from bech32m import codecs
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given
from hypothesis import strategies as st

from chain.address import format_address, parse_address
from chain.amounts import format_coins, parse_coins, parse_payable
from chain.encoding import MAX_UINT, Malformed
from chain.keys import PrivateKey, is_signed_by, is_weak_point
from chain.text.display import printable
from tests.support.signing import ALICE, address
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


def test_the_checksum_matches_bip_350():
    cases = vectors("bech32m_bip350")
    for text in cases["valid"]:
        assert codecs.bech32_decode(text)[2] is codecs.Encoding.BECH32M
    for text in cases["valid"] + [case["string"] for case in cases["invalid"]]:
        with pytest.raises(Malformed):
            parse_address(text)


@given(st.binary(min_size=32, max_size=32))
def test_an_address_reads_back_in_either_case(public):
    text = format_address(public)
    assert parse_address(text) == parse_address(text.upper()) == public


def test_one_capital_is_called_mixed_case_and_not_a_typing_error():
    with pytest.raises(Malformed, match="mixed case"):
        parse_address(address(ALICE).capitalize())


def test_every_mistyped_character_is_caught():
    text = address(ALICE)
    for at in range(len(text)):
        for wrong in set("qpz1bQé") - {text[at]}:
            with pytest.raises(Malformed):
                parse_address(text[:at] + wrong + text[at + 1 :])


def test_the_older_checksum_and_stray_padding_are_refused():
    groups = bytes(codecs.convertbits(ALICE.public, 8, 5))
    padded = groups[:-1] + bytes([groups[-1] | 1])
    for data, checksum in ((groups, codecs.Encoding.BECH32), (padded, codecs.Encoding.BECH32M)):
        with pytest.raises(Malformed):
            parse_address(codecs.bech32_encode("lull", data, checksum))


@given(st.integers(0, MAX_UINT), st.integers(0, 18))
def test_amounts_are_exact(units, decimals):
    assert parse_coins(format_coins(units, decimals), decimals) == units


@pytest.mark.parametrize(
    "text",
    [
        "",
        ".",
        "0",
        "0.00",
        "-1",
        "+1",
        "1e3",
        "1,5",
        "1_000",
        "nan",
        "\u0661",
        "0.001",
        "1 ",
        "9" * 18,
    ],
)
def test_only_a_plain_positive_decimal_within_the_precision_is_payable(text):
    with pytest.raises(Malformed):
        parse_payable(text, decimals=2)


def test_printable_text_keeps_letters_and_spells_out_controls():
    assert printable("Zoë 日本 \x1b[2J\n\x9b\u202e") == "Zoë 日本 \\x1b[2J\\n\\x9b\\u202e"
    assert printable("\u2028\u2029\u2067\x85\udc80") == "\\u2028\\u2029\\u2067\\x85\\udc80"
    ordinary = "山田\u3000太郎 1\u202f200\xa0€ \u0645\u200c\u062e\u200f 👩\u200d💻 \U0001fae9"
    assert printable(ordinary) == ordinary


@given(st.binary(min_size=32, max_size=32))
def test_an_address_is_what_the_library_makes_of_its_key(public):
    groups = bytes(codecs.convertbits(public, 8, 5))
    expected = codecs.bech32_encode("lull", groups, codecs.Encoding.BECH32M)
    assert (format_address(public), parse_address(expected)) == (expected, public)
