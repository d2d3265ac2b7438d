"""Rotated keys and accounts with several signers, as people with separate homes use them."""

import json
import re
from pathlib import Path

import pytest

from chain import wire
from chain.encoding import encode
from chain.transaction import parse_transaction
from tests.support.commands import finish
from tests.support.signing import address, approved, key_of, signers, stranger
from tests.support.stand_ins import hurried_client
from wallet import (
    AsyncClient,
    AsyncWallet,
    BadInput,
    Client,
    InteractiveWallet,
    NeedsApprovals,
    NotAuthorized,
    NotKnownYet,
    Order,
    Wallet,
    decode,
    verify_receipt,
)
from wallet.errors import LullError, NoReply, Unreachable
from wallet.remote.api import AsyncApi

PASSWORD = "correct horse"
ANA, BEN, CARA = map(key_of, ("ana", "ben", "cara"))
SHOP = stranger(1)


pytestmark = pytest.mark.usefixtures("quick_passwords")


class Office:
    """A real ledger, whose treasury's key is in the default home."""

    def __init__(self, commands):
        commands.real_ledger()
        self._commands, self._node = commands, commands.start("--data ledger")
        self.run, self.url = commands.wallet, self._node.url
        self.treasury = self.run("key address treasury").out.strip()

    def key(self, name):
        """Makes a key in a home of the same name, and returns its address."""
        return self.run(f"key new {name} --home {name} --json").json["address"]

    def signers(self):
        return self.run(f"signers show {self.treasury} --json").json["keys"]

    def approve_and_submit(self, file, *names):
        for name in names:
            self.run(f"approve {file} --with {name} --home {name} --yes")
        return self.run(f"submit {file}")

    def back_up(self):
        self._commands.node("backup copy --data ledger")

    def restore(self, *homes):
        self._node.kill()
        self._commands.start("--data copy --promote", self._node.listen)
        return [self.run(f"audit --accept --home {at}") for at in (*homes, "home")][-1]


@pytest.fixture
def office(commands):
    return Office(commands)


def test_a_rotation_keeps_the_account_and_outlasts_a_restore(office):
    run, pay = office.run, f"send 1 --from treasury --to {SHOP}"
    leaked = Wallet.open(Client(office.url), "treasury", PASSWORD)
    paid = run(f"{pay} --key before --json").json
    office.back_up()
    phrase = (rotated := run("key rotate treasury --json")).json["phrase"]
    assert " ".join(phrase.split()[:8]) not in rotated.err
    assert run("key address treasury").out.strip() == office.treasury
    assert run(f"{pay} --key before --json").json["hash"] == paid["hash"]
    with pytest.raises(NotAuthorized, match="Nothing was sent"):
        leaked.send(SHOP, 1)
    Path("rows.csv").write_text(f"to,amount\n{SHOP},2\n")
    run("payout rows.csv --from treasury --run may --yes")
    assert "signs for treasury" in run("key remove treasury --yes", code=2).err

    assert office.treasury in run("key import bare --home other", stdin=phrase).err
    assert office.treasury in run("balance bare --home other").err
    run(f"send 1 --from {office.treasury} --to {SHOP} --home other --key by-address")
    run(f"key import mine --account {office.treasury} --home third", stdin=phrase)
    assert (
        "Already paid" in run(f"send 1 --from mine --to {SHOP} --home third --key by-address").out
    )

    (new,) = office.signers()
    assert office.restore().out.startswith("WARNING: the restore has undone these changes")
    assert office.signers() == [office.treasury]
    with pytest.raises(NotAuthorized, match="restore has undone"):
        Wallet.open(Client(office.url), "treasury", PASSWORD).send(SHOP, 1)
    assert "review replay" in run(pay, code=2).err
    run("review replay --lost")
    assert office.signers() == [new]
    run(pay)
    assert "WARNING" not in run("audit --accept").out
    run("key remove treasury.old1 --yes")


def test_a_rotation_that_is_cut_short_leaves_the_account_usable(office):
    def die(new):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        InteractiveWallet(Client(office.url), "treasury", lambda why: PASSWORD).rotate(die)
    assert "not finished" in office.run(f"send 1 --from treasury --to {SHOP}").err
    assert Wallet.open(Client(office.url), "treasury", PASSWORD).send(SHOP, 1).outcome == "ok"
    office.run("key rotate treasury")
    assert office.signers() == [Client(office.url).keystore.key_address("treasury")]


def test_two_of_three_officers_pay_from_separate_homes(office):
    run, officers = office.run, [office.key(name) for name in ("ana", "ben", "cara")]
    change = f"signers set {' '.join(officers)} --need 2 --from treasury"
    assert "--out FILE" in run(change, code=2).err
    run(f"{change} --out change.tx")
    assert "not_authorized" in run("submit change.tx", code=1).out
    run("approve change.tx --with cara --home cara --yes")
    assert "would make it a signer" in run("key remove cara --home cara --yes", code=2).err
    office.approve_and_submit("change.tx", "ana", "ben")
    assert set(office.signers()) == set(officers)

    order = f"5 --from {office.treasury} --to {SHOP} --home ana"
    Path("rows.csv").write_text(f"to,amount\n{SHOP},2\n")
    height = run("status --json").json["tip_height"]
    assert "approve FILE" in run(f"send {order}", code=2).err
    run(f"send {order} --nonce 1", code=2)
    payout = f"payout rows.csv --from {office.treasury} --run may --yes --home ana"
    assert "top up" in run(payout, code=2).text
    assert "top up" in run(f"lease acquire x --from {office.treasury} --home ana", code=2).err
    assert "no key that signs" in run(f"send 5 --from treasury --to {SHOP}", code=2).err
    assert run("status --json").json["tip_height"] == height

    for name in "abc":
        signed = run(f"sign {order} --key {name} --memo rent --out {name}.tx").out
        assert "1 more of" in signed and re.search(r"amount +5\n", signed)
    unapproved = Path("a.tx").read_bytes()
    declined = run("approve a.tx --with ben --home ben", stdin="n\n", code=1)
    assert all(words in declined.out for words in (SHOP, "5 from", "rent", "1 more of"))
    run("approve a.tx --with treasury --yes", code=2)
    assert Path("a.tx").read_bytes() == unapproved
    run("submit a.tx --dry-run", code=1)
    run("submit a.tx --home ana", code=1)
    assert "lacked approvals" in run(f"payment a --from {office.treasury} --home ana", code=3).text
    listed = run("review list --home ana").out
    assert "present signers approve" in listed and "Fix a row" not in listed
    office.approve_and_submit("b.tx", "cara")
    paid = re.search(r"hash +(\w+)", office.approve_and_submit("a.tx", "ben").out)[1]
    run(f"review cancel --key c --from {office.treasury} --home ana --out cancel.tx")
    office.approve_and_submit("cancel.tx", "ben")
    assert run(f"balance {SHOP}").out.strip() == "10"

    chain_id = run(f"receipt {paid} --out a.receipt --json").json["chain_id"]
    run(f"verify a.receipt --chain-id {chain_id} --to {SHOP} --amount 5")
    assert "changes.0.approvals.3.signature" in run("decode a.receipt").out
    run(f"payment a --from {office.treasury} --to {SHOP} --home shop")
    assert "signs for" in run("key remove ben --home ben --yes", code=2).err


def test_what_a_restore_undid_is_written_for_the_others_to_approve(office):
    run, ana = office.run, office.key("ana")
    office.back_up()
    run(f"send 3 --from treasury --to {SHOP}")
    run("review cancel --key never --from treasury")
    run(f"signers set treasury {ana} --need 2 --from treasury --out change.tx")
    run("approve change.tx --with ana --home ana --yes")
    run("submit change.tx --home courier")
    office.restore("ana", "courier")
    for home in ("ana", "courier"):
        assert [each["kind"] for each in run(f"review list --json --home {home}").json] == [
            "signers"
        ]
    (change,) = [each["id"] for each in run("review list --json").json if each["signers"]]
    assert "Made 2 of 2" in run("review replay --lost").out  # It never saw the change succeed.
    assert run(f"balance {SHOP}").out.strip() == "3" and office.signers() == [office.treasury]
    (file,) = re.findall(r"\S+\.tx", run(f"review replay {change}", code=3).err)
    run(f"approve {file} --with ana --home ana --yes")
    waiting = run(f"review replay {change}", code=3).err
    assert file in waiting  # The approval is kept.
    assert "treasury: It cannot be made yet" in waiting
    run(f"submit {file}")
    for home in ("home", "ana", "courier"):
        assert run(f"review list --json --home {home}").json == []


def test_what_a_vault_has_lost_is_written_for_its_signers_to_approve(office):
    run, ana = office.run, office.key("ana")
    run(f"signers set treasury {ana} --need 2 --from treasury --out change.tx")
    office.approve_and_submit("change.tx", "ana")
    office.back_up()
    run("review cancel --key never --from treasury --out cancel.tx")
    office.approve_and_submit("cancel.tx", "ana")
    run(f"sign 3 --from treasury --to {SHOP} --out pay.tx")
    office.approve_and_submit("pay.tx", "ana")
    office.restore("ana")
    cancel, payment = re.findall(r"\S+\.tx", run("review replay --lost", code=3).err)
    office.approve_and_submit(cancel, "ana")
    run(f"approve {payment} --with ana --home ana --yes")
    run(f"submit {payment} --home ana")
    assert "Made 1 of 1" in run("review replay --lost").out
    assert run("review list --json").json == [] and run(f"balance {SHOP}").out.strip() == "3"
    assert run("review list --json --home ana").json == []


def test_a_lost_change_does_not_overwrite_a_later_one(office):
    run, client = office.run, Client(office.url, home="elsewhere")
    elsewhere = Wallet(client, Wallet.open(Client(office.url), "treasury", PASSWORD).key)
    office.back_up()
    run("key rotate treasury")
    office.restore()
    elsewhere.set_signers([elsewhere.key, ANA], 1)
    assert "changed them since" in run("review replay --lost", code=3).err
    run(f"send 1 --from treasury --to {SHOP}", code=2)
    (item,) = run("review list --json").json
    run(f"review cancel {item['id']}")
    run(f"send 1 --from treasury --to {SHOP}")
    assert address(ANA) in office.signers() and "WARNING" not in run("audit --accept").out


@pytest.mark.parametrize("was_submitted", [True, False])
def test_a_restore_that_undid_two_changes_reports_both(office, was_submitted):
    run, ana, pay = office.run, office.key("ana"), f"send 1 --from treasury --to {SHOP}"
    office.back_up()
    run("key rotate treasury")
    rotated = office.signers()
    run(f"signers set {ana} --from treasury --out change.tx")
    if was_submitted:  # This home cannot tell.
        run("approve change.tx --with ana --home ana --yes")
        run("submit change.tx --home ana")
    assert ana in office.restore("ana").out
    older, newer = run("review list --json").json
    assert (older["signers"]["keys"], newer["signers"]["keys"]) == (rotated, [ana])

    assert (older["reason"], newer["reason"]) == ("lost_in_restore", "may_have_paid")
    replayed = run("review replay --lost --json").json
    assert replayed["made_again"] == 1 and office.signers() == rotated
    assert f"drop {newer['id']}" in run(pay, code=2).err
    if was_submitted:
        (file,) = re.findall(r"\S+\.tx", run(f"review replay {newer['id']}", code=3).err)
        office.approve_and_submit(file, "ana")
        assert office.signers() == [ana]
    else:
        run(f"review drop {newer['id']}")
        run(pay)
    assert run("review list --json").json == [] and "WARNING" not in run("audit --accept").out


def test_a_home_that_submits_a_change_and_does_not_wait_still_notices_its_loss(office):
    run, ana = office.run, office.key("ana")
    office.back_up()
    run(f"signers set {ana} --from treasury --out change.tx")
    run("submit change.tx --home courier", code=1)  # Ana has not approved it.
    run("approve change.tx --with ana --home ana --yes")
    run("submit change.tx --no-wait --home clerk")
    run("submit change.tx --home late", code=1)  # Its nonce is used by now.
    office.restore("clerk", "courier", "late")
    (lost,) = run("review list --json --home clerk").json
    assert lost["signers"]["keys"] == [ana]
    assert [run(f"review list --json --home {at}").json for at in ("courier", "late")] == [[], []]


def test_a_change_that_failed_is_not_made_after_a_restore(office, monkeypatch):
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    office.back_up()
    treasury.set_signers([ANA])

    async def refuse(self, raws, *rest):
        return [
            wire.Problem(title="", status=400, code="malformed", detail="", retryable=False)
        ], None

    with monkeypatch.context() as patched, pytest.raises(LullError):
        patched.setattr(AsyncApi, "submit_for_evidence", refuse)
        Wallet(treasury.client, ANA, account=treasury.address).set_signers([BEN])
    office.restore()
    (lost,) = office.run("review list --json").json
    assert lost["signers"]["keys"] == [address(ANA)]


def test_a_submitted_change_that_never_left_is_not_called_undone(office, monkeypatch):
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    change, courier = treasury.sign_signers([ANA]), Client(office.url, home="courier")
    office.back_up()

    async def fail(*arguments):
        raise Unreachable("No connection.")

    with monkeypatch.context() as patched, pytest.raises(Unreachable):
        patched.setattr(AsyncApi, "submit", fail)
        courier.submit(change)
    office.restore("courier")
    assert office.run("review list --json --home courier").json == []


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
    run(f"signers set new {office.treasury} --need 1 --home new --out again.tx")
    run("approve again.tx --with treasury --yes", code=2)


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


def test_approving_drops_the_approval_of_a_key_that_was_replaced(lull):
    client, account = lull.client, lull.alice.address
    ana, ben, cara = (Wallet(client, key, account=account) for key in (ANA, BEN, CARA))
    with pytest.raises(NeedsApprovals):
        lull.alice.set_signers([ANA, BEN, address(CARA)], 2)
    lull.alice.set_signers([ANA, BEN, CARA], 2)
    waiting = ana.sign("bob", 1)
    assert client.submit(ben.sign_signers([BEN, CARA], 2)).outcome == "ok"
    assert client.approvals(waiting).short == 2
    signed = cara.approve(ben.approve(waiting))
    assert client.approvals(signed).is_complete and not decode(signed).fault
    assert client.submit(signed).outcome == "ok"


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


def test_an_accounts_address_does_not_bring_its_replaced_key_back(office):
    office.run("key rotate treasury")
    before = office.signers()
    for others in ("treasury", f"{address(ANA)} --out change.tx"):
        change = f"signers set {office.treasury} {others} --need 1 --from treasury"
        assert "write treasury" in office.run(change, code=2).err
    assert office.signers() == before and not Path("change.tx").exists()


def test_a_file_that_cannot_succeed_is_not_called_ready(lull):
    client, account = lull.client, lull.alice.address
    ana, ben, cara = (Wallet(client, key, account=account) for key in (ANA, BEN, CARA))
    lull.alice.set_signers([ANA, BEN, CARA], 2)
    by_all = cara.approve(ben.approve(ana.sign("bob", 1, key="k")))
    overtaken = ana.sign_signers([ANA], 1)
    client.submit(cara.approve(ben.sign_signers([BEN, CARA], 2)))
    assert not client.approvals(by_all).is_complete
    assert client.submit(ben.approve(by_all)).outcome == "ok"
    for void in (overtaken, by_all, ben.sign("bob", 2, key="k")):
        with pytest.raises(BadInput, match="has been used"):
            cara.approve(void)


def test_a_rotation_whose_phrase_was_not_shown_says_to_rotate_again(lull, commands):
    Path("password").write_text(PASSWORD)
    options = f"--json --password-file password --node {lull.url}"
    lull.faucet(commands.wallet(f"key new shop {options}").json["address"], 1)
    with Path("/dev/full").open("w") as full:
        failed = finish(commands.spawn(f"lull-wallet key rotate shop {options}", stdout=full))
    assert failed.code == 1 and "key rotate` again" in failed.err
    lull.pause()
    failed = commands.wallet(f"key rotate shop --timeout 0.3 {options}", code=None)
    assert failed.code and "key rotate` again" in failed.json["detail"]
