"""Approving on a machine that has no node."""

import re
from pathlib import Path

import pytest

from chain.transaction import parse_transaction
from tests.support.signing import ALICE, BOB, CAROL, approved, key_of, stranger, transfer
from wallet import BadInput, Client, NotAuthorized, NotKnownYet, Wallet


@pytest.fixture
def waiting(lull):
    """A payment from alice that bob has signed, and carol must approve."""
    lull.alice.set_signers([BOB, CAROL], 2)
    return Wallet(lull.client, BOB, lull.alice.address).sign("dave", "2.5", key="k")


def test_it_says_what_it_could_not_check_and_is_recorded(lull, cli, waiting, no_node):
    Path("pay.tx").write_bytes(waiting)
    approve = f"approve pay.tx --with carol --yes --home cold --node {no_node} --timeout 0"
    assert "--chain-id and --decimals" in cli(approve, code=4).err
    full_id = f"{lull.client.status().chain_id}.{'ab' * 32}"
    said = cli(f"{approve} --chain-id {full_id} --decimals 8").out
    assert "2.5 from alice to dave" in said and re.search("base units +250,000,000", said)
    assert "could not check" in said and "has all its approvals" not in said
    assert "bob's first key (it may have been replaced)" in said
    with pytest.raises(NotKnownYet):
        Client(lull.url, home="cold").payment("alice", "k")
    assert "Paid" in cli("submit pay.tx").out


def test_what_can_never_be_sent_is_refused(lull, waiting, no_node):
    chain_id, client = lull.client.genesis.chain_id, Client(no_node)
    forged = waiting.replace(parse_transaction(waiting).approvals[0].signature, bytes(64))
    for code, signed, given in (
        ("wrong_chain", waiting, bytes(32)),
        ("bad_signature", forged, chain_id),
        ("expired", approved(chain_id, 0, transfer(), [BOB], expires_ms=1).raw, chain_id),
    ):
        with pytest.raises(BadInput) as raised:
            Wallet(client, CAROL).approve(signed, chain_id=given.hex(), decimals=8)
        assert raised.value.code == code
    found = client.approvals(waiting, chain_id=chain_id.hex())
    assert found.unchecked and not found.is_complete


def test_half_of_the_terms_are_checked_against_the_node(lull, waiting):
    chain_id = lull.client.status().chain_id
    for wrong in ({"decimals": 2}, {"chain_id": "0" * 64}, {"chain_id": f"{chain_id}.{'ab' * 32}"}):
        with pytest.raises(BadInput, match="another id or other decimals"):
            lull.carol.approve(waiting, **wrong)


def test_sign_takes_the_full_chain_id_too(lull, no_node):
    terms = {"chain_id": f"{lull.client.status().chain_id}.{'ab' * 32}", "decimals": 8}
    signed = Wallet(Client(no_node), ALICE).sign("bob", 1, nonce=0, **terms)
    assert lull.client.submit(signed).outcome == "ok"


def test_a_home_that_cannot_record_it_gives_no_approval(lull, cli, waiting):
    Path("pay.tx").write_bytes(waiting)
    Path("cold").write_text("This is no directory.")
    terms = f"--chain-id {lull.client.status().chain_id} --decimals 8"
    cli(f"approve pay.tx --with carol --yes --home cold {terms}", code=2)
    assert Path("pay.tx").read_bytes() == waiting


def test_it_obeys_the_review_queue(quick_passwords, office, no_node):
    client = Client(office.url)
    treasury, new = Wallet.open(client, "treasury", "correct horse"), key_of("new")
    terms = {"chain_id": client.status().chain_id, "decimals": client.genesis.decimals}
    elsewhere = Wallet(Client(office.url, home="elsewhere"), treasury.key)
    payment, change = elsewhere.sign(stranger(1), 1, key="k"), elsewhere.sign_signers([new])
    offline = Wallet(Client(no_node), treasury.key)
    office.back_up()
    treasury.cancel("k")
    treasury.set_signers([new])
    office.restore()
    with pytest.raises(NotAuthorized, match="restore has undone a change"):
        offline.approve(payment, **terms)
    assert offline.approve(change, **terms) == change
    (undone,) = (each for each in office.run("review list --json").json if each.get("signers"))
    office.run(f"review drop {undone['id']}")
    with pytest.raises(BadInput, match="had cancelled the key k"):
        offline.approve(payment, **terms)
