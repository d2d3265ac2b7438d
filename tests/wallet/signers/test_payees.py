"""A contact that was saved at a signing key's own address is not paid by mistake."""

from pathlib import Path

import pytest

from tests.support.signing import address, key_of
from wallet import BadInput, Order, Wallet

NEW, NEWER = map(key_of, ("new", "newer"))


@pytest.fixture
def robert(lull, cli):
    """A contact at the address of the key that bob has rotated to."""
    lull.bob.set_signers([NEW])
    lull.client.add_contact("Robert", address(NEW))
    cli(f"contact add Robert {address(NEW)}")  # The command has another home.


@pytest.mark.parametrize(
    "pay",
    [
        lambda wallet: wallet.send("Robert", 1),
        lambda wallet: wallet.send_all(" robert "),
        lambda wallet: wallet.send_batch([Order("carol", 1), Order("Robert", 1)]),
        lambda wallet: wallet.split({"carol": 1, "Robert": 1}),
        lambda wallet: wallet.hold("Robert", 1, ttl=60, key="job"),
        lambda wallet: wallet.sign("Robert", 1),
    ],
    ids=["send", "send_all", "send_batch", "split", "hold", "sign"],
)
def test_a_contact_at_a_rotated_key_is_not_paid(lull, robert, pay):
    before = lull.alice.balance()
    with pytest.raises(BadInput, match=lull.bob.address) as raised:
        pay(lull.alice)
    assert raised.value.code == "contact_is_a_signer"
    assert lull.alice.balance() == before


def test_a_payout_with_such_a_contact_pays_no_row(lull, cli, robert):
    before = lull.alice.balance()
    Path("pay.csv").write_text("to,amount\ncarol,1\nRobert,2\n")
    assert "only a signing key" in cli("payout pay.csv --from alice --run may --yes", code=2).err
    assert lull.alice.balance() == before


def test_a_contact_at_a_replaced_key_does_not_pay_its_thief(lull, cli, robert):
    Wallet(lull.client, NEW, lull.bob.address).set_signers([NEWER])
    assert "only a signing key" in cli("send 1 --from alice --to Robert", code=2).err
    assert lull.client.balance(address(NEW)) == 0


def test_an_officer_is_paid_by_name_once_their_address_has_been_paid(lull):
    lull.client.add_contact("Olga", address(NEW))
    lull.bob.set_signers([NEW, NEWER], 2)
    with pytest.raises(BadInput, match="pay that address once"):
        lull.alice.send("Olga", 1)
    lull.alice.send(address(NEW), 1)
    lull.alice.send("Olga", 2)
    assert lull.client.balance("Olga") == 3


def test_a_new_member_is_paid_by_name(lull):
    lull.client.add_contact("Maria", address(NEW))
    assert lull.alice.send("Maria", 1).outcome == "ok"
