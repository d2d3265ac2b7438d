"""Rotated keys and accounts with several signers, as people with separate homes use them."""

import json

import pytest

from chain.encoding import encode
from chain.transaction import parse_transaction
from tests.support.office import PASSWORD
from tests.support.signing import address, approved, key_of, signers, stranger
from tests.support.stand_ins import hurried_client
from wallet import (
    AsyncClient,
    AsyncWallet,
    BadInput,
    Client,
    NeedsApprovals,
    NotKnownYet,
    Order,
    Wallet,
    verify_receipt,
)
from wallet.errors import NoReply

ANA, BEN, CARA = map(key_of, ("ana", "ben", "cara"))
SHOP = stranger(1)
pytestmark = pytest.mark.usefixtures("quick_passwords")


def test_an_account_with_several_signers_is_told_what_to_do_instead(office):
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    treasury.send(address(CARA), 10)
    paid = (cara := Wallet(treasury.client, CARA)).send("treasury", 2)
    cara.hold("treasury", 3, ttl=60, key="h")
    treasury.set_signers([treasury.key, ANA], 2)
    with pytest.raises(NeedsApprovals, match="Ask the payer for a transfer"):
        treasury.settle(cara.address, "h", 3)
    with pytest.raises(NeedsApprovals, match="Sign a transfer to the payer"):
        treasury.refund(paid.hash)
    with pytest.raises(NeedsApprovals, match="Sign the transaction"):
        treasury.send_batch([Order(SHOP, 1), Order(SHOP, 2)])
    refused = office.run(f"hold settle h 3 --payer {cara.address} --from treasury", code=2).err
    assert "Ask the payer for a transfer" in refused and "top up" not in refused
    refused = office.run(f"refund {paid.hash} --from treasury", code=2).err
    assert "Sign a transfer to the payer" in refused and "top up" not in refused


def test_the_office_recovers_a_member_and_a_replaced_key_never_becomes_a_signer(office):
    run, maria, new = office.run, office.key("maria"), office.key("new")
    run(f"send 9 --from treasury --to {maria}")
    run(f"signers set maria {office.treasury} --need 1 --from maria --home maria --out join.tx")
    run("approve join.tx --with treasury --yes")
    run("submit join.tx")
    run(f"signers set {new} treasury --need 1 --from {maria} --out recover.tx")
    office.approve_and_submit("recover.tx", "new")
    run(f"use {office.url} --from {maria} --home new")
    run(f"send 1 --to {SHOP} --home new")
    run(f"send 1 --from maria --to {SHOP} --home maria", code=2)

    assert maria in run("key rotate treasury").err
    run(f"signers set new {office.treasury} --need 1 --from {maria} --home new --out still.tx")
    run("approve still.tx --with treasury --yes")  # The old key still signs for this account.
    run("signers set new --home new")
    run(f"signers set new {office.treasury} --need 1 --home new --out again.tx", code=2)


def test_a_payment_is_proved_although_a_stranger_changed_its_form(office):
    def get_in_first(send, body):
        ours = parse_transaction(body)
        Client(office.url, home="stranger").submit(
            encode([ours.payload, [*ours.approvers.items()]])
        )
        raise NoReply("The reply was lost.")

    client, transport = hurried_client(office.url, get_in_first)

    def hide_effects(path, answer):
        hidden = {"effects": {}} if "briefing" in path else {}
        return json.dumps(json.loads(answer) | hidden).encode()

    transport.on_answer = hide_effects  # So that the wallet must prove its own attempt.
    paid = Wallet.open(client, "treasury", PASSWORD).send(SHOP, 1)
    assert verify_receipt(client.receipt_file(paid.hash), client.chain().id).hash == paid.hash


def test_evidence_without_the_changes_proves_nothing(office):
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    treasury.set_signers([ANA])
    stateless = Client(office.url, stateless=True, chain_id=treasury.client.chain().id.hex())
    Wallet(stateless, ANA, account=office.treasury).send(SHOP, 1, key="k")
    client, transport = hurried_client(office.url)
    assert client.payment(office.treasury, "k").amount == 1
    transport.on_answer = lambda path, answer: answer.replace(b'"changes"', b'"ignored"')
    with pytest.raises(NotKnownYet, match="not shown to be its account's signers"):
        client.payment(office.treasury, "k")


def test_a_payment_that_a_change_overtakes_is_not_called_failed(lull):
    def change_first(send, body):
        lull.client.submit(
            approved(lull.client.chain().id, 0, signers(1, ANA), [lull.alice.key, ANA]).raw
        )
        return send()

    alice = Wallet.open(hurried_client(lull.url, change_first)[0], "alice")
    for _ in range(2):  # Its bytes would pay if the old key became a signer again.
        with pytest.raises(NotKnownYet):
            alice.send("bob", 1, key="k")
    assert not Wallet(lull.client, ANA, account=alice.address).send("bob", 1, key="k").already_paid


@pytest.mark.parametrize(
    ("keys", "need"),
    [([], 1), ("bob", 1), (["bob", "bob"], 1), (["bob", "carol"], None), (["bob"], 2), ([5], 1)],
)
def test_a_change_that_makes_no_sense_is_bad_input(lull, keys, need):
    with pytest.raises(BadInput) as raised:
        lull.alice.sign_signers(keys, need)
    assert raised.value.code in ("bad_input", "need_missing")


async def test_one_signer_holds_leases_and_settles_as_the_own_key_did(lull):
    async with AsyncClient(lull.url) as client:
        await AsyncWallet(client, lull.alice.key).set_signers([ANA])
        ana = AsyncWallet(client, ANA, account=lull.alice.address)
        lull.bob.hold("alice", 5, ttl=60, key="h")
        assert (await ana.settle("bob", "h", 3)).to == ana.address
        async with ana.lease("job") as lease:
            assert (await ana.send("bob", 1, fence=lease.fence)).sender == ana.address
