"""`Wallet.sign`, `client.submit` and `decode`, with which the tour's lessons become tests."""

import pytest

from wallet import BadInput, Client, NotKnownYet, Wallet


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
