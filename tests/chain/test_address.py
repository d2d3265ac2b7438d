import pytest
from bech32m import codecs
from hypothesis import given
from hypothesis import strategies as st

from chain.address import format_address, parse_address
from chain.encoding import Malformed
from tests.support.signing import ALICE, address
from tests.support.vectors import vectors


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


@given(st.binary(min_size=32, max_size=32))
def test_an_address_is_what_the_library_makes_of_its_key(public):
    groups = bytes(codecs.convertbits(public, 8, 5))
    expected = codecs.bech32_encode("lull", groups, codecs.Encoding.BECH32M)
    assert (format_address(public), parse_address(expected)) == (expected, public)
