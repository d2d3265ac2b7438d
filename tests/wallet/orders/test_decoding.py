from pathlib import Path

import pytest

from tests.support.vectors import SAMPLES
from wallet import BadInput, decode


def test_the_fields_of_a_transaction_are_its_very_bytes(lull):
    signed = lull.alice.sign("bob", "1.5", memo="lunch", nonce=7)
    found = {each.name: each for each in decode(signed).fields}
    assert (found["nonce"].value, found["body.amount"].value) == ("7", "150000000")
    assert found["body.to"].value == lull.bob.address
    rest = signed.hex()
    for field in found.values():
        rest = rest[rest.index(field.cbor) + len(field.cbor) :]
    assert not rest


def test_decode_says_which_signature_does_not_hold(commands, lull):
    Path("good.tx").write_bytes(signed := lull.alice.sign("bob", 1, memo="a\x1b[2J"))
    Path("bad.tx").write_bytes(signed[:-1] + bytes([signed[-1] ^ 1]))
    shown = commands.wallet("decode good.tx --node http://127.0.0.1:1").out
    assert "Every signature holds" in shown and "\x1b" not in shown
    assert commands.wallet("decode bad.tx --json", code=1).json["signatures"] == {
        "signature": False
    }


@pytest.mark.parametrize("name", ["1/payment", "2/split", "2/settle", "4/payment"])
def test_a_receipt_is_decoded_and_no_changed_byte_passes(name):
    data = (SAMPLES / f"{name}.receipt").read_bytes()
    found = decode(data)
    assert found.fault is None and [*found.signatures.values()] == [True] * 4
    for at in range(0, len(data), 7):
        try:
            assert decode(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]).fault, at
        except BadInput as error:
            assert "cannot be used" in str(error)
