import cbor2
import pytest

from chain.encoding import MAX_UINT, NO_TAGS, Malformed, Uint, array_length, decode, encode
from chain.transaction import (
    MAX_TTL_MS,
    Acquire,
    Cancel,
    Fence,
    Release,
    Renew,
    has_good_signature,
    parse_transaction,
)
from tests.support.signing import ALICE, BOB, signed, transfer
from tests.support.vectors import vectors

CHAIN = bytes(32)
TRANSFER = [BOB.public, 1, "", "", None]


def raw(kind=0, body=TRANSFER, version=1, nonce=0, sender=ALICE.public):
    return cbor2.dumps([cbor2.dumps([version, CHAIN, sender, nonce, 5, kind, body]), bytes(64)])


def is_in_profile(value):
    if type(value) is list:
        return all(map(is_in_profile, value))
    return (
        value is None
        or type(value) in (str, bytes)
        or (type(value) is int and 0 <= value <= MAX_UINT)
    )


def shape_of(value):
    """The nearest shape that consensus data could ask for."""
    if isinstance(value, list):
        return tuple[tuple(map(shape_of, value))] if value else list[Uint]
    return type(value) if type(value) in (str, bytes) else Uint | None


def test_of_the_rfc_examples_exactly_those_in_the_profile_decode():
    accepted = 0
    for example in vectors("cbor_appendix_a"):
        data = bytes.fromhex(example["hex"])
        value = example.get("decoded", cbor2.loads(data) if data[0] >> 5 == 2 else object())
        if example["roundtrip"] and is_in_profile(value):
            assert encode(decode(data, shape_of(value))) == data
            accepted += 1
        else:
            with pytest.raises(Malformed):
                decode(data, shape_of(value))
    assert accepted > 20


@pytest.mark.parametrize(
    "tagged", ["c249010000000000000000", "c11a514b67b0", "d8236161", "d81c01", "d9d9f701"]
)
def test_the_library_lets_us_refuse_a_tag_before_it_is_decoded(tagged):
    with pytest.raises(cbor2.CBORDecodeError):
        cbor2.loads(bytes.fromhex(tagged), semantic_decoders=NO_TAGS)


@pytest.mark.parametrize(
    "body",
    [
        transfer(amount=MAX_UINT, memo="é" * 128, key="k" * 128, fence=Fence("r" * 128, MAX_UINT)),
        Cancel("k"),
        Acquire("r", "h", MAX_TTL_MS),
        Renew("r", bytes(32), 1),
        Release("r", bytes(32)),
    ],
)
def test_every_kind_reads_back_as_it_was_signed(body):
    transaction = parse_transaction(signed(CHAIN, 7, body).raw)
    assert (transaction.body, transaction.nonce, transaction.sender) == (body, 7, ALICE.public)
    assert has_good_signature(transaction)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        raw() + b"\x00",
        raw()[:-1],
        b"\x9f" + raw()[1:] + b"\xff",
        b"\x98\x02" + raw()[1:],
        b"\x81" * 900,
        raw(version=2),
        raw(version=True),
        raw(kind=5),
        raw(kind=False),
        raw(nonce=-1),
        raw(nonce=2**63),
        raw(nonce=0.0),
        raw(sender=bytes(31)),
        raw(body=TRANSFER[:4]),
        raw(body=[*TRANSFER, None]),
        raw(body={"to": BOB.public}),
        raw(body=[BOB.public, 0, "", "", None]),
        raw(body=[BOB.public, True, "", "", None]),
        raw(body=[BOB.public, 1, "é" * 129, "", None]),
        raw(body=[BOB.public, 1, b"", "", None]),
        raw(body=[BOB.public, 1, "", "k" * 129, None]),
        raw(body=[BOB.public, 1, "", "", ["", 1]]),
        raw(body=[BOB.public, 1, "", "", cbor2.undefined]),
        raw(1, [""]),
        raw(2, ["r", "", 1]),
        raw(2, ["r", "h", 0]),
        raw(3, ["r", bytes(32), MAX_TTL_MS + 1]),
    ],
    ids=lambda data: data[-24:].hex()[:12],
)
def test_anything_else_is_malformed(data):
    parse_transaction(raw())
    with pytest.raises(Malformed):
        parse_transaction(data)


@pytest.mark.parametrize("length", [0, 23, 24, 255, 256, 70_000])
def test_an_array_s_length_is_read_from_its_first_bytes(length):
    assert array_length(encode([0] * length)[:9]) == length
