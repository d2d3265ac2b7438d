"""`Wallet.sign`, `client.submit` and `decode`, with which the tour's lessons become tests."""

from pathlib import Path

import pytest

from tests.support.vectors import SAMPLES
from wallet import BadInput, Client, InteractiveWallet, NotKnownYet, Wallet, decode


def test_the_same_bytes_are_a_duplicate(lull):
    signed = lull.alice.sign("bob", 5)
    assert lull.bob.balance() == 1_000_000
    first, again = lull.client.submit(signed), lull.client.submit(signed)
    assert (first.outcome, again.code, again.outcome) == ("ok", "duplicate", None)
    assert first.hash == again.hash and lull.bob.balance() == 1_000_005


def test_a_nonce_that_comes_early_fails_for_free_and_succeeds_later(lull):
    first, second = (lull.alice.sign("bob", 1, nonce=nonce) for nonce in (0, 1))
    assert [each.code for each in lull.client.submit([second, first])] == ["nonce_too_high", "ok"]
    assert lull.client.submit(second).verdict == "ok"


def test_bytes_that_are_only_queued_have_no_outcome(lull):
    lull.pause()
    queued = lull.client.submit(lull.alice.sign("bob", 1), wait=False)
    waited = lull.client.submit(lull.carol.sign("bob", 1), timeout=0)
    assert [(each.code, each.outcome) for each in (queued, waited)] == [
        ("pending", None),
        ("not_known_yet", None),
    ]


def test_sign_warns_if_its_key_has_already_paid(cli, lull):
    sign = "sign 5 --from alice --to bob --key rent --out"
    assert cli(f"{sign} first.tx").err == ""
    paid = lull.alice.send("bob", 5, key="rent")
    assert f"can pay nothing, since {paid.hash} has used" in cli(f"{sign} second.tx").err


def test_signing_needs_no_node_and_is_recorded(lull):
    offline = Wallet(Client("http://127.0.0.1:1", home=lull.home), lull.alice.key)
    terms = {"nonce": 0, "chain_id": lull.client.status().chain_id, "decimals": 8}
    signed = offline.sign("bob", "2.5", key="k", **terms)
    with pytest.raises(NotKnownYet, match="earlier attempt"):
        lull.alice.send("bob", 10**9, key="k")
    assert lull.client.submit(signed).outcome == "ok"


@pytest.mark.parametrize("wrong", [{"nonce": -1}, {"nonce": "1"}, {"expires_in": float("nan")}])
def test_what_cannot_be_signed_is_bad_input(lull, wrong):
    with pytest.raises(BadInput):
        lull.alice.sign("bob", 1, **wrong)


@pytest.mark.parametrize("wrong", [b"junk", "text", [], [None], None])
def test_so_is_what_cannot_be_submitted(lull, wrong):
    with pytest.raises(BadInput):
        lull.client.submit(wrong)


def test_an_interactive_wallet_asks_once_and_only_for_an_order_that_can_be_signed(lull):
    lull.faucet(lull.client.create_key("mine", "secret").address, 9)
    asked = []
    wallet = InteractiveWallet(lull.client, "mine", lambda why: asked.append(why) or "secret")
    with pytest.raises(BadInput):
        wallet.send("nobody", 1)
    wallet.send("bob", 2)
    wallet.send("bob", 3)
    assert asked == ["pay 2 to bob"]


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


@pytest.mark.parametrize("name", ["1/payment", "2/split", "2/settle"])
def test_a_receipt_is_decoded_and_no_changed_byte_passes(name):
    data = (SAMPLES / f"{name}.receipt").read_bytes()
    found = decode(data)
    assert found.fault is None and [*found.signatures.values()] == [True] * 4
    for at in range(0, len(data), 7):
        try:
            assert decode(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]).fault, at
        except BadInput as error:
            assert "cannot be used" in str(error)
