"""A change of signers never gives an account to a replaced key."""

from pathlib import Path

import pytest

from tests.support.signing import ALICE, BOB, CAROL, address, approved, key_of, signers
from wallet import Client, NotAuthorized, Wallet

K1, K2 = map(key_of, ("k1", "k2"))


def change_of_alice(lull, *keys):
    """A change that a wallet would not write, as whoever has a leaked key could."""
    return approved(lull.client.genesis.chain_id, 0, signers(1, *keys), [ALICE]).raw


def test_a_retired_key_is_refused_from_any_home(lull, cli):
    lull.bob.set_signers([K1, K2], 2)
    Path("change.tx").write_bytes(change := change_of_alice(lull, BOB))
    for home in ("", "--home other"):
        for who in ("bob", address(BOB)):
            refused = cli(f"signers set {who} --from alice {home}", code=2).err
            assert "bob has replaced it" in refused
        for who in ("bob", "alice"):
            refused = cli(f"approve change.tx --with {who} --yes {home}", code=2).err
            assert "bob has replaced it" in refused
    with pytest.raises(NotAuthorized) as raised:
        lull.alice.set_signers([BOB])
    assert raised.value.code == "replaced_key"
    assert lull.client.signers("alice").keys == [address(ALICE)]
    assert Path("change.tx").read_bytes() == change


def test_so_is_a_key_that_came_from_a_rotation(lull):
    lull.bob.set_signers([K1])
    Wallet(lull.client, K1, address(BOB)).set_signers([K2])
    with pytest.raises(NotAuthorized, match="bob has replaced it"):
        lull.alice.sign_signers([address(K1)])
    with pytest.raises(NotAuthorized, match="bob has replaced it"):
        lull.alice.approve(change_of_alice(lull, K1))


def test_a_replaced_key_may_stay_but_not_gain_power(lull):
    lull.alice.set_signers([BOB, CAROL], 2)
    lull.bob.set_signers([K1])
    carol = Wallet(lull.client, CAROL, address(ALICE))
    assert lull.client.approvals(carol.sign_signers(["bob", "carol", K2], 2)).required
    with pytest.raises(NotAuthorized, match="bob has replaced it"):
        carol.sign_signers(["bob", "carol"], 1)


def test_with_no_node_a_home_refuses_the_key_that_it_has_replaced(lull, no_node):
    terms = {"chain_id": lull.client.status().chain_id, "decimals": 8}
    bob, change = (
        Wallet(Client(no_node, home=lull.home), BOB),
        change_of_alice(lull, BOB),
    )
    assert bob.approve(change, **terms) != change
    lull.bob.set_signers([K1, K2], 2)
    with pytest.raises(NotAuthorized, match="bob has replaced it"):
        bob.approve(change, **terms)
